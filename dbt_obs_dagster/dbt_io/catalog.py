"""Reads catalog.json."""

from typing import Any

from msgspec import Struct

from dbt_obs_dagster.dbt_io.results import as_count


class _Where(Struct):
    type: str | None = None
    database: str | None = None
    schema: str | None = None
    name: str | None = None
    owner: str | None = None


class _Column(Struct):
    name: str
    type: str | None = None
    index: int | None = None
    comment: str | None = None


class _Stat(Struct):
    value: Any = None


class Relation(Struct):
    metadata: _Where
    columns: dict[str, _Column] = {}
    stats: dict[str, _Stat] = {}

    @property
    def row_count(self) -> int | None:
        return self._stat("row_count", "num_rows", "rows")

    @property
    def size_bytes(self) -> int | None:
        return self._stat("bytes", "num_bytes")

    def _stat(self, *names: str) -> int | None:
        """Each adapter has its own name for a statistic."""
        values = (self.stats[name].value for name in names if name in self.stats)
        return next((n for n in map(as_count, values) if n is not None), None)


class Catalog(Struct):
    nodes: dict[str, Relation]
    sources: dict[str, Relation] = {}

    @property
    def relations(self) -> dict[str, Relation]:
        return self.nodes | self.sources
