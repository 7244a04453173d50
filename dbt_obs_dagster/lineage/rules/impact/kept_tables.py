"""How dbt adds to a table that keeps its rows: an incremental model's, a snapshot's, a seed's."""

import re
from collections.abc import Mapping
from typing import Any

from dbt_obs_dagster.domain.project.graph import Column, Node
from dbt_obs_dagster.lineage.rules.impact.versions import Table, types_of
from dbt_obs_dagster.warehouses.facts import Adapter, Builds

Config = Mapping[str, Any]

BY_KEY = ("merge", "delete+insert")
# An ordinary run refreshes these with the SQL that they were made with.
KEEP_THEIR_QUERY = ("materialized_view", "dynamic_table")
INCREMENTAL_BRANCH = re.compile(r"\{%[^%]*\bif is_incremental\(\).*?\{%[-+\s]*(?:else|endif)", re.S)
_ON_SCHEMA_CHANGE = ("fail", "append_new_columns", "sync_all_columns")
_SNAPSHOT_TIMES = ("dbt_updated_at", "dbt_valid_from", "dbt_valid_to")


def keys_of(config: Config) -> set[str]:
    given = config.get("unique_key") or ()
    parts = given.split(",") if isinstance(given, str) else map(str, given)
    return {part.strip().lower() for part in parts}


def strategy_of(config: Config, builds: Builds) -> str:
    """How new rows meet the stored ones. With no key, a merge only appends."""
    strategy = str(config.get("incremental_strategy") or builds.default_strategy)
    return "append" if strategy in BY_KEY and not keys_of(config) else strategy


def on_schema_change(config: Config) -> str:
    given = config.get("on_schema_change")
    return str(given) if given in _ON_SCHEMA_CHANGE else "ignore"


def keeps_table(node: Node) -> bool:
    return node.resource_type == "snapshot" or (
        node.materialized in ("incremental", "seed", *KEEP_THEIR_QUERY) and not node.full_refresh
    )


def snapshot_columns(config: Config) -> dict[str, str]:
    """The columns that dbt adds to a snapshot, with their types."""
    own = {"dbt_scd_id": "VARCHAR", **dict.fromkeys(_SNAPSHOT_TIMES, "TIMESTAMP")}
    own |= {"dbt_is_deleted": "VARCHAR"} if config.get("hard_deletes") == "new_record" else {}
    names = config.get("snapshot_meta_column_names") or {}
    return {names.get(name) or name: kind for name, kind in own.items()}


def table_after_run(
    node: Node, config: Config, found: Table | None, columns: Table, adapter: Adapter
) -> Table:
    """The columns that an ordinary run leaves."""
    if node.resource_type == "snapshot" and not found:
        fold = adapter.grammar.fold or str
        own = snapshot_columns(config).items()
        return (*columns, *(Column(fold(name), adapter.column_type(kind)) for name, kind in own))
    if not found or not keeps_table(node):
        return columns
    now, mode = {column.name.lower(): column for column in columns}, on_schema_change(config)
    added = [column for name, column in now.items() if name not in types_of(found)]
    if node.resource_type == "snapshot":
        return (*found, *added)
    if node.materialized != "incremental" or mode in ("ignore", "fail"):
        return found
    if mode == "sync_all_columns":
        return (*(now[name] for name in types_of(found) if name in now), *added)
    return (*found, *added)


def adds_rows_alike(old: Config, new: Config, builds: Builds) -> bool:
    """Whether the two have the same strategy and key, however those are written."""
    if new.get("materialized") != "incremental":
        return keys_of(old) == keys_of(new)
    strategy = strategy_of(new, builds)
    is_same_key = strategy == "append" or keys_of(old) == keys_of(new)
    return strategy == strategy_of(old, builds) and is_same_key
