"""Acts on new costs: checks the budgets, and puts each model's figures on its asset."""

import sys
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache
from typing import Any

import dagster as dg

from dbt_obs_dagster.alerts.budgets import check_budgets
from dbt_obs_dagster.answers.figures.kept import Cost
from dbt_obs_dagster.answers.figures.marts import keep_figures
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.contents.dagster_facts import last_costs
from dbt_obs_dagster.costs.latest import NodeCost, changed_costs, has_costs
from dbt_obs_dagster.costs.ranking import rank_costs
from dbt_obs_dagster.domain.errors import EmptyStoreError
from dbt_obs_dagster.domain.text import amount, amount_or_dash
from dbt_obs_dagster.orchestration.names import FOREGROUND_TAG
from dbt_obs_dagster.orchestration.runs import own_tag
from dbt_obs_dagster.orchestration.shown.metadata import text_table
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.store.store import ReadOnlyStore, Store

StepContext = dg.AssetExecutionContext | dg.OpExecutionContext
_WEEK_DAYS = 7
_DEAREST = 20


def warn(context: StepContext, message: str) -> None:
    context.log.warning(message)
    # A foreground run shows none of Dagster's log.
    if own_tag(context.run, FOREGROUND_TAG):
        print(f"Warning: {message}", file=sys.stderr, flush=True)


def act_on_costs(context: StepContext, settings: Settings, archive: Archive, store: Store) -> None:
    now = datetime.now(UTC)
    check_budgets(settings, archive, store, now)
    keys_in, currency = _key_finder(context.instance), settings.costs.currency
    with changed_costs(settings, archive, store, now) as changed:
        for cost in changed:
            if key := keys_in(cost.dagster_run_id).get(cost.node_id):
                context.log_event(dg.AssetObservation(key, metadata=_metadata(cost, currency)))
        last_costs(archive).add({cost.node_id: _in_words(cost, currency) for cost in changed})
        costs = {c.node_id: Cost(c.attempt_id, c.cost, c.credits, c.cost_method) for c in changed}
        keep_figures(settings, archive, store, costs if has_costs(settings, store) else None, now)


def weeks_cost(settings: Settings, store: ReadOnlyStore) -> dict[str, Any]:
    """Returns what `dbt-obs cost` says, as metadata. It is empty if nothing gives a cost."""
    if not has_costs(settings, store):
        return {}
    try:
        ranking = rank_costs(store, "model", _WEEK_DAYS, datetime.now(UTC))
    except EmptyStoreError:
        return {}
    total, currency = ranking.total, settings.costs.currency
    if total.cost is None:
        return {"week_cost": "unknown"}
    remark = f", {total.caveat}" if total.caveat else ""
    if ranking.comparison:
        remark += f". That is {ranking.comparison.words(currency)} in the week before"
    lines = ranking.ranked[:_DEAREST]
    rows = [
        (amount_or_dash(line.cost), amount_or_dash(line.previous_cost), line.name) for line in lines
    ]
    if more := len(ranking.ranked) - len(lines):
        rows.append(("", "", f"({more:,} more: see `dbt-obs cost`)"))
    return {
        "week_cost": f"{amount(total.cost)} {currency} in {ranking.period.words}{remark}",
        # The figure is exact, for plots and programs.
        "week_cost_exact": float(total.cost),
        # A long name would push the figures after it out of sight.
        "week_cost_by_model": text_table(("cost", "week before", "model"), rows),
    }


def _key_finder(instance: dg.DagsterInstance) -> Callable[[str], dict[str, dg.AssetKey]]:
    """Returns a function that maps a run's node ids to their asset keys.

    The observer has no manifest, so it reads them from the run's materializations.
    """

    @cache
    def keys_in(run_id: str) -> dict[str, dg.AssetKey]:
        entries = instance.all_logs(run_id, of_type=dg.DagsterEventType.ASSET_MATERIALIZATION)
        return {
            str(event.metadata["unique_id"].value): event.asset_key
            for entry in entries
            if (event := entry.asset_materialization) and "unique_id" in event.metadata
        }

    return keys_in


def _in_words(cost: NodeCost, currency: str) -> str:
    if cost.cost is not None:
        figure = f"{amount(cost.cost)} {currency}"
    elif cost.credits is not None:
        figure = f"{amount(cost.credits)} credits"
    else:
        return "unknown"
    at_least = "at least " if cost.unknown_cost_count else ""
    return f"{at_least}{figure} ({cost.cost_method}), in run {cost.dagster_run_id[:8]}"


def _metadata(cost: NodeCost, currency: str) -> dict[str, float | str]:
    metadata = {
        "last_cost": _in_words(cost, currency),
        # The figures are exact, for plots and programs.
        "cost": cost.cost,
        "currency": None if cost.cost is None else currency,
        "credits": cost.credits,
        "duration_s": cost.duration_s,
        "query_count": cost.query_count,
        "unknown_cost_count": cost.unknown_cost_count or None,
        "cost_method": cost.cost_method,
        "attempt_id": cost.attempt_id,
    }
    return {name: value for name, value in metadata.items() if value is not None}
