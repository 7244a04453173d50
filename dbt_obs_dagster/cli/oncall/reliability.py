"""The reliability command, and the digest that `alerts digest` prints."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated

import typer
from msgspec import structs

from dbt_obs_dagster.answers.health import health_beside, shown_together
from dbt_obs_dagster.answers.reliability import words
from dbt_obs_dagster.answers.reliability.digest import compose_digests
from dbt_obs_dagster.answers.reliability.reading import read_reliability
from dbt_obs_dagster.answers.rules.reliability import Reliability
from dbt_obs_dagster.channels.file import body_text
from dbt_obs_dagster.cli.output import AsJson, Project, Target, print_json, say
from dbt_obs_dagster.cli.state import warn_of_archive
from dbt_obs_dagster.cli.store_reading import settings_for_reading
from dbt_obs_dagster.cli.tables import print_table
from dbt_obs_dagster.costs.rules.totals import NO_DOMAIN, Period
from dbt_obs_dagster.domain.alerts import Message
from dbt_obs_dagster.domain.errors import EmptyStoreError, InputError, did_you_mean
from dbt_obs_dagster.domain.targets import choose
from dbt_obs_dagster.settings.projects import recorded_name
from dbt_obs_dagster.store.store import read_store

_MOST_MODELS = 5


def reliability(
    days: Annotated[int, typer.Option(min=1, max=3650, help="Times 24 hours, up to now.")] = 7,
    domain: Annotated[str | None, typer.Option(help="Only this domain.")] = None,
    project: Project = None,
    target: Target = None,
    as_json: AsJson = False,
) -> None:
    settings, period = settings_for_reading(), Period(days, datetime.now(UTC))
    with read_store(settings).reader() as reader:
        targets = health_beside(reader, settings)
        shown = shown_together(choose(targets, recorded_name(settings, project), target))
        found = read_reliability(settings, reader, {own.scope for own in shown}, period)
    if domain is not None:
        known = {row.domain: row for row in found.domains if row.domain}
        if domain not in known:
            hint = did_you_mean(domain, known)
            raise InputError(f"No domain {domain!r} is recorded in {period.words}.{hint}")
        found = structs.replace(found, total=known[domain], domains=[known[domain]])
    if as_json:
        print_json(found)
    else:
        print_reliability(found, "; ".join(own.title for own in shown), period)
    warn_of_archive(settings)


def print_digest(domain: str) -> None:
    settings = settings_for_reading()
    if domain not in settings.domains:
        raise InputError(f"There is no domain {domain!r}.{did_you_mean(domain, settings.domains)}")
    with read_store(settings).reader() as reader:
        digests = compose_digests(settings, reader, [domain], datetime.now(UTC))
    if not digests:
        raise EmptyStoreError("Nothing has been recorded yet. Run `dbt-obs run all`.")
    covers, items = digests[domain]
    print(body_text(Message("", covers, tuple(items))))


def print_reliability(found: Reliability, title: str, period: Period) -> None:
    if found.total.current is None:
        say(f"{title}: nothing was recorded in {period.words}. Try more --days.")
        return
    say(f"{title}: {period.words}, against the {period.length} before.", "")
    named = [(row.domain or NO_DOMAIN, row) for row in found.domains]
    sayings = (words.on_time, words.incidents, words.recovery, words.manual)
    print_table(
        ["domain", "builds due", "on time", "incidents", "time to recover", "manual runs"],
        [
            [
                name,
                row.current.builds_due if row.current else 0,
                *(words.against(say, row.current, row.before) for say in sayings),
            ]
            for name, row in named + [("all", found.total)] * (len(named) != 1)
        ],
    )
    total = found.total
    _print_ranking("Changed most", [(c.name, c.kind, words.cause(c)) for c in total.causes])
    _print_ranking("Failed most", [(m.name, m.domain, words.failing(m)) for m in total.failing])
    _print_ranking("Slowed most", [(m.name, m.domain, words.slowed(m)) for m in total.slowed])
    if trouble := words.manual_trouble(total.current):
        say("", f"Manual runs are counted apart: {trouble}.")
    if found.total.current.still_open:
        say("", f"Still open: {found.total.current.still_open:,}. `dbt-obs alerts` lists them.")


def _print_ranking(heading: str, models: Sequence[tuple[str, str | None, str]]) -> None:
    if models:
        say("", f"{heading}:")
    for name, remark, said in models[:_MOST_MODELS]:
        say(f"- {name} ({remark}) {said}" if remark else f"- {name} {said}")
