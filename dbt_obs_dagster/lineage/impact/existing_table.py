"""Whether the table that the next run finds can take the new rows, without a full refresh."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.lineage.impact.warehouse import Warehouse
from dbt_obs_dagster.lineage.rules.impact.kept_tables import (
    Config,
    on_schema_change,
    snapshot_columns,
    strategy_of,
)
from dbt_obs_dagster.lineage.rules.impact.versions import NEEDS_REFRESH, Failure, Table, types_of
from dbt_obs_dagster.warehouses.facts import Adapter

_IS_TEXT = re.compile(r"char|text|string", re.IGNORECASE)
# dbt widens a text column by itself.
_LENGTH = re.compile(r"\(\d+\)$")


@dataclass(frozen=True)
class ExistingTable:
    """Each failure is of one column, so that one from before the change is told apart."""

    node: Node
    config: Config
    adapter: Adapter
    warehouse: Warehouse
    found: Table
    columns: Table

    def failures(self) -> Iterator[Failure]:
        if self.node.resource_type == "snapshot":
            own = (
                name for name in snapshot_columns(self.config) if name.lower() not in self._stored
            )
            yield from (Failure("snapshot", f"its table has no column {name}") for name in own)
            texts = self._of_types(into_new=False)
        elif self.node.resource_type == "seed":
            texts = self._of_seed()
        else:
            texts = self._of_incremental() if self.node.materialized == "incremental" else iter(())
        yield from (Failure(NEEDS_REFRESH, f"until a full refresh, {text}") for text in texts)

    @property
    def _stored(self) -> dict[str, str]:
        return types_of(self.found)

    def _of_seed(self) -> Iterator[str]:
        if not (self.adapter.builds.loads_seeds_by_position and self.config.get("fast", True)):
            yield from (
                f"its table lacks {n}" for n in types_of(self.columns) if n not in self._stored
            )
        elif len(self.columns) != len(self.found):
            yield f"its table has {len(self.found)} columns, and its file {len(self.columns)}"

    def _of_incremental(self) -> Iterator[str]:
        mode, builds = on_schema_change(self.config), self.adapter.builds
        was, now = ({c.name: c.data_type or "" for c in own} for own in (self.found, self.columns))
        # dbt compares names exactly, also where the warehouse does not.
        ignores_case = self.adapter.grammar.fold is None
        added, removed = [n for n in now if n not in was], [n for n in was if n not in now]
        refused = f"which on_schema_change: {mode} does not allow"
        if mode == "fail":
            yield from (f"it gains {name}, {refused}" for name in added)
            yield from (f"it loses {name}, {refused}" for name in removed)
            for name in (name for name in now if name in was):
                if _LENGTH.sub("", was[name]) != _LENGTH.sub("", now[name]):
                    yield f"{name} becomes {now[name]}, {refused}"
            return
        if mode == "ignore" and strategy_of(self.config, builds) not in builds.inserts_by_name:
            gone = (
                n for n in removed if not (ignores_case and n.lower() in types_of(self.columns))
            )
            yield from (f"it loses {name}, {refused}" for name in gone)
        elif mode != "ignore" and ignores_case:
            twins = (name for name in added if name.lower() in self._stored)
            yield from (f"dbt adds {name}, which its table has in another case" for name in twins)
        yield from self._of_types(into_new=mode == "sync_all_columns")

    def _of_types(self, *, into_new: bool) -> Iterator[str]:
        """New values go into the stored type, unless dbt moves the stored ones into the new."""
        for name, kind in types_of(self.columns).items():
            stored = self._stored.get(name, kind)
            if stored != kind and not _IS_TEXT.search(kind if into_new else stored):
                both = f"select coalesce(cast(null as {kind}), cast(null as {stored}))"
                if self.warehouse.ask(both).refusal:
                    yield f"{name} becomes {kind}, and its table has {stored}"
