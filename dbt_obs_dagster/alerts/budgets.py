"""Alerts when a domain's cost in a day passes its budget."""

from datetime import datetime, time, timedelta

from dbt_obs_dagster.alerts.rules.problems import Findings, Problem
from dbt_obs_dagster.alerts.sweep import queue_once
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.costs.rules.totals import totals_by
from dbt_obs_dagster.costs.spending import read_spending
from dbt_obs_dagster.domain.alerts import Origin
from dbt_obs_dagster.domain.text import amount
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.store.store import Store


def check_budgets(settings: Settings, archive: Archive, store: Store, now: datetime) -> None:
    budgets = {name: d.daily_budget for name, d in settings.domains.items() if d.daily_budget}
    if not budgets:
        return
    # Yesterday is checked too, because its last hours are only metered today.
    since = datetime.combine(now.date() - timedelta(days=1), time.min)
    with store.reader() as reader:
        spending = read_spending(reader, ["cost_date", "domain"], [since], now)
    daily = totals_by(spending, lambda use: (str(use.cost_date), use.domain or ""))
    currency, problems = settings.costs.currency, []
    for (day, domain), total in sorted(daily.items()):
        if domain in budgets and total.cost is not None and total.cost > budgets[domain]:
            verdict = (
                f"cost {amount(total.cost)} {currency} on {day} (UTC), over its daily budget of "
                f"{amount(budgets[domain])} {currency}"
            )
            if total.caveat:
                verdict += f", {total.caveat}"
            problems.append(
                Problem(
                    kind="budget",
                    subject=f"{domain} {day}",
                    name=domain,
                    verdict=f"{verdict}. `dbt-obs cost --days 2` shows on what",
                    domains=(domain,),
                )
            )
    if problems:
        queue_once(settings, archive, Findings(Origin(at=now), problems))
