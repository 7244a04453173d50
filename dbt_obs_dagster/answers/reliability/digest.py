"""The weekly digest of each domain that asks for one.

It is composed by the first `record` after its time, because a schedule would wake the warehouse.
"""

from collections.abc import Collection, Mapping
from datetime import datetime

from dbt_obs_dagster.alerts.rules.incidents import Thread
from dbt_obs_dagster.alerts.stored_state import changing_alerts
from dbt_obs_dagster.alerts.sweep import rules_in
from dbt_obs_dagster.answers.health import health_beside, shown_together
from dbt_obs_dagster.answers.reliability import words
from dbt_obs_dagster.answers.reliability.reading import read_reliability
from dbt_obs_dagster.answers.rules.reliability import DomainReliability
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.costs.rules.totals import Period, Total, totals_by
from dbt_obs_dagster.costs.spending import read_spending
from dbt_obs_dagster.domain.alerts import DIGEST, Item, Origin
from dbt_obs_dagster.domain.text import amount, counted, moment, span
from dbt_obs_dagster.domain.timetables import next_tick
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.store.marts.reading import read_rows
from dbt_obs_dagster.store.marts.rows import Advice, scope_of
from dbt_obs_dagster.store.store import Reader, Store

_DAYS = 7
_TOP = 3
# When digests were last composed, or first asked for.
_CURSOR = "digested"


def queue_digests(settings: Settings, archive: Archive, store: Store, now: datetime) -> None:
    """Returns at once unless a digest is due. The next sweep sends what this queues."""
    domains = [name for name, domain in settings.domains.items() if domain.digest]
    if not domains:
        return
    if last := archive.cursor(_CURSOR, datetime).get():
        tick = next_tick(settings.alerts.digest_cron, settings.timezone, last)
        if tick > now:
            return
        with store.reader() as reader:
            digests = compose_digests(settings, reader, domains, now)
        rules = rules_in(settings)
        with changing_alerts(archive) as state:
            for domain, (covers, figures) in digests.items():
                # Each tick of the schedule gives one digest, even if the cursor is not saved.
                if state.is_first_time(f"{DIGEST} {domain} {tick.isoformat()}", now):
                    for channel in rules.channels(domain, DIGEST, pagers=False):
                        notice = state.post(DIGEST, Origin(at=now), Thread(domain, channel), now)
                        notice.notes, notice.figures = [covers], figures
    archive.cursor(_CURSOR, datetime).put(now)


def compose_digests(
    settings: Settings, reader: Reader, domains: Collection[str], now: datetime
) -> dict[str, tuple[str, list[Item]]]:
    """Returns a line on what it covers, and the figures, for each domain."""
    if not (targets := health_beside(reader, settings)):
        return {}
    shown, period = shown_together(targets), Period(_DAYS, now)
    scopes = {target.scope for target in shown}
    found = {row.domain: row for row in read_reliability(settings, reader, scopes, period).domains}
    spending = read_spending(
        reader, ["domain", "node_id"], [period.start, period.before.start], now
    )
    costs = totals_by(spending, lambda use: (use.used_by, use.period, use.domain))
    of_nodes = totals_by(spending, lambda use: (use.period, use.node_id))

    def weight(row: Advice) -> tuple[float, float, str]:
        total = of_nodes.get((0, row.node_id)) or Total()
        return -(total.cost or 0), -(total.execution_s or 0), row.name

    advice = sorted(read_rows(reader, Advice, "model_advice order by advice"), key=weight)
    covers = f"{'; '.join(t.title for t in shown)}: the {period.length} from {moment(period.start)}"
    digests = {}
    for domain in domains:
        items = _figures(found.get(domain) or DomainReliability(domain, None, None, [], []))
        items.append(_cost(costs, domain, settings.costs.currency))
        own = [row for row in advice if row.domain == domain and scope_of(row) in scopes]
        items += [Item(f"Advice for {a.name}:", f"{a.suggestion} {a.evidence}") for a in own[:_TOP]]
        digests[domain] = covers, items
    return digests


def _figures(row: DomainReliability) -> list[Item]:
    now, then = row.current, row.before
    if now is None:
        return [Item("Runs:", "none recorded")]
    on_time, incidents, recovery = (
        words.against(say, now, then) for say in (words.on_time, words.incidents, words.recovery)
    )
    on_time += f", of {counted(now.builds_due, 'scheduled build')}"
    incidents += f", with {now.still_open:,} still open" if now.still_open else ""
    recovery += f", and {span(now.longest_recovery_s or 0)} at worst"
    manual = words.against(words.manual, now, then), words.manual_trouble(now)
    return [
        Item("On time:", on_time if now.builds_due else "no scheduled build was due"),
        Item("Incidents:", "unknown" if now.incidents is None else incidents),
        *([Item("Median time to recover:", recovery)] if now.median_recovery_s is not None else []),
        Item("Manual runs, counted apart:", "; ".join(filter(None, manual))),
        *(Item(model.name, words.failing(model)) for model in row.failing[:_TOP]),
        *(Item(model.name, words.slowed(model)) for model in row.slowed[:_TOP]),
    ]


def _cost(costs: Mapping[tuple[str, int, str | None], Total], domain: str, currency: str) -> Item:
    now, then = (costs.get(("dbt", period, domain)) or Total() for period in (0, 1))
    if now.cost is None:
        return Item("Cost:", "unknown. `dbt-obs cost` says what is missing")
    before = "" if then.cost is None else f" (was {amount(then.cost)})"
    caveat = f", {now.caveat}" if now.caveat else ""
    return Item("Cost:", f"{amount(now.cost)} {currency}{before}{caveat}")
