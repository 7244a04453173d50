"""Decides whether an edit to the project is behind a column that a model has lost or retyped."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from dbt_obs_dagster.domain.project.column_lineage import ANY
from dbt_obs_dagster.domain.project.fingerprints import CODE, NodeFingerprint, Part, differences
from dbt_obs_dagster.domain.project.graph import Graph, Node
from dbt_obs_dagster.domain.records import Record
from dbt_obs_dagster.lineage.rules.impact.effects import difference
from dbt_obs_dagster.lineage.rules.project import Analyser, CompiledProject
from dbt_obs_dagster.monitors.rules.earlier import Earlier
from dbt_obs_dagster.monitors.rules.tables.history import TableHistory
from dbt_obs_dagster.monitors.rules.tables.schema import ColumnChange
from dbt_obs_dagster.sql.analysis import Analysis, Input

# The configs that shape a table apart from its SQL.
_SHAPING = (
    *("materialized", "on_schema_change", "contract", "column_types", "quote_columns"),
    *("post-hook", "snapshot_meta_column_names", "hard_deletes", "strategy", "updated_at"),
)
# With these, its Jinja can write other SQL although nothing was edited.
_FOLLOWS_THE_DATA = ("columns", "existence", "query", "run", "unknown")


@dataclass(frozen=True)
class Edits:
    """The edits since a table's last build."""

    node: Node
    history: TableHistory
    # The tables that it reads, as this attempt has left them.
    above: Mapping[str, TableHistory]
    record: Record
    graph: Graph
    earlier: Earlier
    is_built: bool

    def reach(self, change: ColumnChange) -> bool:
        if self.node.is_source:
            return False
        name, is_lost = change.name.lower(), change.new_type is None
        if any(part.name in _SHAPING for part in self._parts if part.kind == "config"):
            return True
        if self._changes_own(name) or self._inherits(name):
            return True
        # An incremental model's table shows an older edit only at a full refresh.
        if not is_lost:
            is_refresh = self.is_built and self.record.envelope.full_refresh
            return is_refresh and self.node.materialized == "incremental"
        new = self._new
        is_unselected = new and name not in new.columns and all(name in r.hidden for r in new.rest)
        return bool(is_unselected) and not self._follows_the_data

    def _changes_own(self, name: str) -> bool:
        if not (self._old and self._new):
            return bool(self._parts)
        inlined = self.graph.inlined(self.node.node_id)
        if any(part.kind == "parent" for part in self._parts) and inlined & self._read_for(name):
            return True
        effect = difference(self._old, self._new)
        is_changed = not {name, ANY}.isdisjoint(effect.changed | effect.removed)
        return is_changed and (not self._follows_the_data or self._may_write(name))

    def _may_write(self, name: str) -> bool:
        """Whether the edit, and not the data, can have made its Jinja write this column anew."""
        old = self.earlier.fingerprint(self.history.manifest_id, self.node.node_id)
        new = self._fingerprint
        if self._parts != [CODE] or not (old and new) or old.jinja != new.jinja:
            return bool(self._parts)
        edited = set(old.code.lower().splitlines()) ^ set(new.code.lower().splitlines())
        return any(name in line for line in edited)

    def _read_for(self, name: str) -> set[str]:
        return {node_id for node_id, _ in self._inputs(name)}

    def _inputs(self, name: str) -> list[Input]:
        assert self._new
        if formula := self._new.columns.get(name):
            return list(formula.inputs)
        return [(rest.node_id, name) for rest in self._new.rest if rest.node_id]

    def _inherits(self, name: str) -> bool:
        edited = {
            (node_id, column)
            for node_id, above in self.above.items()
            for column, at in above.edits.items()
            if at > self.history.built_at
        }
        # What comes through an ephemeral model, or through Jinja, is not followed.
        if not self._new or self._follows_the_data or self._read_for(name) - self.above.keys():
            return bool(edited)
        return not edited.isdisjoint(self._inputs(name))

    @cached_property
    def _fingerprint(self) -> NodeFingerprint | None:
        manifest_id = self.record.envelope.manifest_id or self.record.manifest_id
        return self.earlier.fingerprint(manifest_id, self.node.node_id)

    @property
    def _follows_the_data(self) -> bool:
        return bool(self._fingerprint and self._fingerprint.asks(*_FOLLOWS_THE_DATA))

    @cached_property
    def _parts(self) -> list[Part]:
        old = self.earlier.fingerprint(self.history.manifest_id, self.node.node_id)
        if old and self._fingerprint:
            return [p for p in differences(old, self._fingerprint) if p.kind != "description"]
        return [CODE] * (self.history.checksum != self.node.checksum)

    @cached_property
    def _old(self) -> Analysis | None:
        return self._analysed(self.earlier.sql(self.history.compiled_in, self.node.node_id))

    @cached_property
    def _new(self) -> Analysis | None:
        if sql := self.record.compiled_sql.get(self.node.node_id) if self.is_built else None:
            return self._analysed(sql)
        return None if self._parts else self._old

    def _analysed(self, sql: str | None) -> Analysis | None:
        """A parent still counts as having a column that it lost with no edit."""
        columns = {i: tuple(map(str.lower, above.columns)) for i, above in self.above.items()}
        analyser = Analyser(CompiledProject(self.graph, {}, columns))
        analysis = analyser.with_sql(self.node.node_id, sql) if sql else None
        return analysis if analysis and not analysis.unknown else None
