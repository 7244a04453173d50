"""Gives a table a token that moves only when its rows do.

On Snowflake and BigQuery every write moves the warehouse's own, even a MERGE of no rows, so a
loader that has run dry would look healthy. A large table on DuckDB or Postgres has none at all.
"""

from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.domain.project.table_states import TableState
from dbt_obs_dagster.monitors.rules.tables.counts import Counts
from dbt_obs_dagster.monitors.rules.tables.history import TableHistory
from dbt_obs_dagster.monitors.rules.values.figures import Values


def token_of(
    node: Node, state: TableState, history: TableHistory, values: Values | None, is_checksum: bool
) -> str | None:
    if state.token and is_checksum:
        return state.token
    is_same = history.values.has_seen(values) if values and history.values else None
    if is_same is None and state.token:
        # A source that loads by adding rows has not loaded while its count stays.
        is_same = state.token == (history.write_token or history.token) or (
            node.is_source and bool(history.counts) and Counts.of(history).grows
        )
    if is_same is None and not values:
        return None
    has_moved = is_same is False or not history.token
    return state.read_at.isoformat() if has_moved else history.token
