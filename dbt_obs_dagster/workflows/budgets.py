"""Alerts when a domain's cost in a day passes its budget."""

from datetime import datetime, time, timedelta

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.domain.alerts.problems import Findings, Origin, Problem, counted
from dbt_obs_dagster.domain.money import amount
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.warehouses.store import Store
from dbt_obs_dagster.workflows.notify import post_once

_SQL = """select domain, cast(started_at as date) as cost_date, sum(cost) as spent,
        sum(unknown_cost_count) as unknown_count
    from fct_queries where domain is not null and started_at >= ?
    group by 1, 2 order by 2, 1"""


def check_budgets(settings: Settings, archive: Archive, store: Store, now: datetime) -> None:
    budgets = {name: d.daily_budget for name, d in settings.domains.items() if d.daily_budget}
    if not budgets:
        return
    # Yesterday too, since its last hours are metered today.
    since = datetime.combine(now.date() - timedelta(days=1), time.min)
    currency, problems = settings.costs.currency, []
    for domain, day, spent, unknown in store.query(_SQL, [since])[1]:
        if domain in budgets and spent is not None and spent > budgets[domain]:
            verdict = (
                f"cost {amount(spent)} {currency} on {day} (UTC), over its daily budget of "
                f"{amount(budgets[domain])} {currency}"
            )
            if unknown:
                verdict += f", not counting {counted(int(unknown), 'statement')} of unknown cost"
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
        post_once(settings, archive, Findings(Origin(at=now), problems))
