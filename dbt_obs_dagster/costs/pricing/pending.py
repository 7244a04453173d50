"""Finds the times whose statements have to be priced again, because an attempt has come since."""

from datetime import datetime

from dbt_obs_dagster.store.tables.table import define
from dbt_obs_dagster.warehouses.adapters import KEEP_HISTORY_SQL
from dbt_obs_dagster.warehouses.session import naive_utc

# An attempt with no manifest names no adapter, so it may have run on any.
WITH_HISTORY = f"(adapter_type is null or adapter_type in ({KEEP_HISTORY_SQL}))"
PENDING = define(
    "pending",
    "One row for each span of time that has to be priced.",
    started_at="timestamp",
    finished_at="timestamp",
    loaded_at="timestamp",
)


def literal(moment: datetime) -> str:
    """Unlike a parameter, a literal always lets a warehouse skip the blocks of other times."""
    return f"'{naive_utc(moment).isoformat(' ')}'"


def pending_source(priced_through: datetime | None, *, everything: bool) -> str:
    """SQL for a relation with the columns of `PENDING`. `everything` includes all of history."""
    select = f"""select a.started_at, a.finished_at, b.loaded_at
        from raw_bundles as b inner join raw_attempts as a on b.bundle_id = a.attempt_id
        where {WITH_HISTORY}"""
    if everything:
        select += """
            union all select min(started_at), max(finished_at), null from raw_queries
            union all select min(started_at), max(started_at), null from raw_metering"""
    elif priced_through:
        select += f" and b.loaded_at > {literal(priced_through)}"
    return f"({select}) as pending where started_at is not null and finished_at is not null"
