"""Which nodes will fail that did not before, and which dbt will skip for that.

Where the warehouse has bound a node, its word stands. Elsewhere our reading of the SQL has to do.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.lineage.rules.impact.effects import Effect
from dbt_obs_dagster.lineage.rules.impact.unit_tests import fixture_failures
from dbt_obs_dagster.lineage.rules.impact.versions import Bound, Failure, Version, types_of
from dbt_obs_dagster.lineage.rules.project import WITH_SQL, Analyser
from dbt_obs_dagster.sql.analysis import Analysis


@dataclass(frozen=True)
class Failures:
    before: Version
    after: Version
    old: Analyser
    new: Analyser
    # It grows while the comparison goes on.
    effects: Mapping[str, Effect]
    found: dict[str, list[Failure]] = field(default_factory=dict)
    # The name of the failing node or test that keeps dbt from building a node.
    stopped_by: dict[str, str] = field(default_factory=dict)

    def check(self, node: Node) -> None:
        node_id, bound = node.node_id, self.after.bound.get(node.node_id, Bound())
        found = list(bound.failures)
        if failing := self._failing_above(node):
            self.stopped_by[node_id] = failing
        if node.resource_type == "unit_test":
            found = list(fixture_failures(node, self.after, self._has_column))
            if found and node_id in self.before.graph.nodes:
                had = list(
                    fixture_failures(self.before.graph.node(node_id), self.before, self._had_column)
                )
                found = [failure for failure in found if failure not in had]
        elif node.resource_type in (*WITH_SQL, "test"):
            # The warehouse may have seen a table that is named without `ref` as it is today.
            lost = list(self._lost_columns(node, but_for=node.parents if bound.is_checked else ()))
            # Our own words name the parent that lost the column, and the warehouse's do not.
            found = lost + [f for f in found if not (lost and f.kind == "invalid_sql")]
            if not (found or bound.is_checked or failing):
                found = [Failure("invalid_sql", text) for text in self._mistakes(node)]
        if found:
            self.found[node_id] = found

    def stops(self, node_id: str) -> bool:
        return any(failure.stops for failure in self.found.get(node_id, ()))

    def _failing_above(self, node: Node) -> str | None:
        """dbt skips what is below a failure or a failed test, and a model whose unit test fails."""
        graph = self.after.graph
        if node.resource_type == "unit_test" or not self.found:
            return None
        causes = [own for own in graph.children(node.node_id) if own.resource_type == "unit_test"]
        for parent in graph.parents(node.node_id):
            if parent.node_id in self.stopped_by:
                return self.stopped_by[parent.node_id]
            causes += [] if parent.continues_on_error else [parent]
            if not node.is_test:
                tests = (own for own in graph.children(parent.node_id) if own.is_test)
                causes += [test for test in tests if node.node_id not in test.parents]
        return next((cause.label for cause in causes if self.stops(cause.node_id)), None)

    def _had_column(self, node_id: str, name: str) -> bool:
        table = self.before.bound.get(node_id, Bound()).table
        return not table or name in types_of(table)

    def _has_column(self, node_id: str, name: str) -> bool:
        bound = self.after.bound.get(node_id, Bound())
        if bound.table and not bound.guessed_from:
            return name in types_of(bound.table)
        return name not in self.effects.get(node_id, Effect()).removed

    def _was(self, node_id: str) -> Analysis:
        new = self.new.of(node_id)
        return self.old.of(node_id) if new.unresolved or new.ambiguous or new.faults else Analysis()

    def _lost_columns(self, node: Node, but_for: tuple[str, ...]) -> Iterator[Failure]:
        new, old = self.new.of(node.node_id), self._was(node.node_id)
        for parent, column in dict.fromkeys(new.named):
            is_removed = column in self.effects.get(parent, Effect()).removed
            # A seed whose columns were unknown before has none that count as removed.
            is_removed |= column in new.unresolved and (parent, column) in old.named
            table, bound = self.after.graph.node(parent), self.after.bound.get(parent, Bound())
            is_kept = table.resource_type == "snapshot" or (
                bound.is_checked and column in types_of(bound.table)
            )
            is_new = column not in old.unresolved and parent not in (node.node_id, *but_for)
            if is_removed and is_new and not is_kept:
                text = f"it still reads {table.label}.{column}, which is removed"
                yield Failure("column_still_read", text)

    def _mistakes(self, node: Node) -> Iterator[str]:
        new, old = self.new.of(node.node_id), self._was(node.node_id)
        # A parent's table can have columns that its SQL does not show, such as a hook's.
        known = set(old.unresolved).union(*(self.after.columns.get(i, ()) for i in node.parents))
        for name in (name for name in new.missing if name not in known):
            yield f"no table that it reads has the column {name}"
        for name in (name for name in new.ambiguous if name not in old.ambiguous):
            yield f"the column {name} is now in more than one of the tables that it joins"
        yield from (fault for fault in new.faults if fault not in old.faults)
