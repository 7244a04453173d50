"""Follows each difference between two versions of a project to all that it reaches.

Both versions are analysed, so that an added column is seen wherever a `*` takes it up. Where
anything is unknown, a node counts as affected.
"""

import re
from collections import ChainMap
from collections.abc import Iterator, Mapping, Set
from dataclasses import replace

from dbt_obs_dagster.domain.project.column_lineage import ANY
from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.domain.secrets import has_mask
from dbt_obs_dagster.domain.text import listed
from dbt_obs_dagster.lineage.rules.edges import unexplained_parents
from dbt_obs_dagster.lineage.rules.impact.edits import Edit, edits_between
from dbt_obs_dagster.lineage.rules.impact.effects import (
    Effect,
    difference,
    inherit,
    touched,
    with_bound_columns,
)
from dbt_obs_dagster.lineage.rules.impact.failures import Failures
from dbt_obs_dagster.lineage.rules.impact.hooks import has_writing_hook
from dbt_obs_dagster.lineage.rules.impact.reach import Reach
from dbt_obs_dagster.lineage.rules.impact.versions import IN_REFRESH, Bound, Version
from dbt_obs_dagster.lineage.rules.project import WITH_SQL, Analyser, CompiledProject
from dbt_obs_dagster.sql.analysis import ROWS, Analysis, Input

NEW = "it is new"
_SKIPPED = "dbt skips it"
_WORD = re.compile(r"\w+")
# The configs that name the columns by which an incremental model finds the rows to replace.
_KEYS = ("unique_key", "event_time", "partition_by", "incremental_predicates", "predicates")


class Comparison:
    """A node that the change cannot reach needs no SQL in either version."""

    def __init__(
        self,
        before: Version,
        after: Version,
        cache: Mapping[str, Analysis] = {},
        job_vars: Set[str] = frozenset(),
        reach: Reach | None = None,
    ) -> None:
        self.before, self.after, self.graph = before, after, after.graph
        self.removed = [n for i, n in before.graph.nodes.items() if i not in after.graph.nodes]
        self.reach = reach or Reach(before, after, edits_between(before, after, job_vars))
        self.edits = self.reach.edits
        self.new = Analyser(self._compiled(after), cache)
        self.old = Analyser(self._compiled(before), ChainMap(self.new.used, dict(cache)))
        # What each node's own edit does, and what happens to it in all.
        self.own: dict[str, Effect] = {}
        self.effects = {node.node_id: Effect(rows="it is removed") for node in self.removed}
        self._failures = Failures(before, after, self.old, self.new, self.effects)
        self.failures, self.stopped_by = self._failures.found, self._failures.stopped_by
        recompiled = {i for i, sql in after.sql.items() if before.sql.get(i, sql) != sql}
        self._reached = self.reach.of(self.reach.edited | recompiled)
        # One pass is not enough where a model names a later one's table without `ref`.
        while self._follow():
            pass

    def _compiled(self, version: Version) -> CompiledProject:
        return CompiledProject(
            version.graph, version.sql, version.columns, version.homes, self.reach.stands_for
        )

    def edited(self, node_id: str) -> list[str]:
        """What differs in a node's own definition, as opposed to what it reads."""
        if (edit := self.edits.get(node_id)) is None:
            return []
        differs = self.before.sql.get(node_id) != self.after.sql.get(node_id)
        if edit.what:
            # An edit within `config(...)` is none of its SQL.
            is_of_config = edit.has("config") and not differs and node_id in self.after.sql
            return [
                what for what in edit.what if what != "its SQL" or not is_of_config
            ] or edit.what
        is_own = edit.unrecorded or edit.has("setting", "description")
        return ["its compiled SQL"] if differs and is_own and self.own.get(node_id) else []

    def label(self, read: Input) -> str:
        node = self.graph.nodes.get(read[0]) or self.before.graph.node(read[0])
        return node.label if read[1] in (ROWS, ANY) else f"{node.label}.{read[1]}"

    def is_only_skipped(self, node_id: str) -> bool:
        return (self.effects.get(node_id, Effect()).rows or "").startswith(_SKIPPED)

    def frozen_parents(self, node: Node) -> list[str]:
        """The models whose old table it still reads by name, although that is no longer built."""
        read = list(node.parents) if node.resource_type == "exposure" else []
        if model := self.reach.stands_for.get(node.node_id):
            is_still_built = self.graph.node(model).table_key == node.table_key
            read += [] if is_still_built and model in self.graph.built else [model]
        return [self.label((i, ROWS)) for i in read if i not in self.graph.nodes or self._moves(i)]

    def _moves(self, node_id: str) -> bool:
        return node_id in self.edits and self.edits[node_id].moves

    def _follow(self) -> bool:
        """Works out every node's effect once. Returns whether anything has grown."""
        has_grown, stopped = False, len(self.stopped_by)
        for node in self.graph.in_order:
            if node.node_id not in self._reached or node.resource_type in ("operation", "analysis"):
                continue
            effect, known = self._effect(node), self.effects.get(node.node_id, Effect())
            effect.rows = known.rows or effect.rows
            if effect and effect != known:
                self.effects[node.node_id], has_grown = effect, True
        return has_grown or len(self.stopped_by) > stopped

    def _effect(self, node: Node) -> Effect:
        node_id = node.node_id
        if node_id not in self.edits:
            self._failures.check(node)
            return Effect(rows=NEW)
        if node_id not in self.own:
            self.own[node_id] = self._own_effect(node)
        own = self.own[node_id]
        effect = replace(own, changed={*own.changed}, added={*own.added}, removed={*own.removed})
        effect.through = set()
        reached = [(parent, ANY) for parent in node.parents if parent in self.effects]
        if node.resource_type == "unit_test":
            # It has rows of its own for the model's parents.
            reached = [read for read in reached if self._reshapes(read[0])]
        if node.resource_type not in (*WITH_SQL, "test", "source", "seed"):
            self._failures.check(node)
            reads = self._reads("it reads", reached) if reached else None
            effect.rows = effect.rows or next(self._reasons_of_any_node(node), reads)
            return effect
        deciding = inherit(effect, self.new.of(node_id), self.effects)
        self._with_bound(node, effect)
        self._failures.check(node)
        effect.rows = effect.rows or next(self._reasons_for_rows(node, effect, deciding), None)
        # A test counts rows, whatever is in them.
        counts_rows = self.after.of(node_id).config.get("fail_calc", "count(*)") == "count(*)"
        return Effect(rows=effect.rows) if node.is_test and counts_rows else effect

    def _reshapes(self, model: str) -> bool:
        parents = (self.effects.get(parent, Effect()) for parent in self.graph.node(model).parents)
        return bool(self.own.get(model)) or any(p.added or p.removed or p.retyped for p in parents)

    def _own_effect(self, node: Node) -> Effect:
        edit, effect = self.edits[node.node_id], Effect()
        is_recompiled = edit.unrecorded or any(part.kind != "parent" for part in edit.parts)
        if node.resource_type in (*WITH_SQL, "seed") or (node.is_test and is_recompiled):
            effect = self._compared(node, edit)
            # What a parent's new columns do to it is no edit of its own.
            if edit.what:
                self._with_bound(node, effect)
        if node.is_asset or node.is_source:
            effect.rows = effect.rows or self.reach.start_hook
        effect.rows = edit.rewrites or effect.rows
        return effect

    def _compared(self, node: Node, edit: Edit) -> Effect:
        node_id = node.node_id
        old, new = self.old.of(node_id), self.new.of(node_id)
        sql = [version.sql.get(node_id) for version in (self.before, self.after)]
        if edit.what and any(has_mask(text or "") for text in sql):
            return Effect(rows=f"{edit.what[0]} changed, and a masked secret may hide how")
        if unknown := old.unknown or new.unknown:
            is_same = sql[0] == sql[1] if all(sql) else not (edit.parts and (edit.what or any(sql)))
            is_same |= self.after.of(node_id).entry.get("language") == "python"
            return Effect(rows=None if is_same else f"its SQL may differ, and {unknown}")
        effect = difference(old, new)
        if effect.rows and not edit.what and not edit.unrecorded:
            effect.rows = "its rows depend on which columns and tables it finds"
        return effect

    def _with_bound(self, node: Node, effect: Effect) -> None:
        old, new = (side.bound.get(node.node_id, Bound()) for side in (self.before, self.after))
        if old.columns and new.columns and new.is_checked:
            with_bound_columns(effect, old.columns, new.columns)
        if node.resource_type == "snapshot":
            # It keeps the column, which is empty in new rows.
            effect.changed |= effect.removed
            effect.removed = set()

    def _reasons_of_any_node(self, node: Node) -> Iterator[str]:
        node_id = node.node_id
        if self._failures.stops(node_id):
            yield "it will fail"
        if any(failure.kind == IN_REFRESH for failure in self.failures.get(node_id, ())):
            yield "a full refresh of it will fail"
        if node_id in self.stopped_by and (node.is_asset or node.is_ephemeral or node.is_test):
            yield f"{_SKIPPED}, since {self.stopped_by[node_id]} will fail"
        if frozen := self.frozen_parents(node):
            yield f"the table of {listed(frozen, 3)} that it reads is no longer built"
        for writer in sorted(self.reach.changed_writers(node_id, self.effects.keys())):
            yield f"a hook of {self.label((writer, ROWS))} may write it"

    def _reasons_for_rows(self, node: Node, effect: Effect, deciding: list[Input]) -> Iterator[str]:
        node_id, fingerprint = node.node_id, self.after.of(node.node_id)
        analysis = self.new.of(node_id)
        yield from self._reasons_of_any_node(node)
        if rows := [read for read in deciding if read[1] == ROWS and read[0] != node_id]:
            yield self._reads("it reads the rows of", rows)
        if deciding:
            yield self._reads("its rows depend on", deciding)
        unexplained = unexplained_parents(self.graph, node_id, analysis)
        if reached := touched(((i, ANY) for i in unexplained), self.effects):
            why = analysis.unknown or "its SQL does not show how it uses a parent"
            yield self._reads(f"{why}, so it counts as reading all of", reached)
        reached = touched(((parent, ANY) for parent in node.parents), self.effects)
        is_bound = self.after.bound.get(node_id, Bound()).is_checked
        asked = {"query", "existence", "unknown", *([] if is_bound else ["columns"])}
        if reached and fingerprint.asks(*asked):
            opening = "its SQL is written from what the warehouse holds, and reads"
            yield self._reads(opening, reached)
        if reached and node.is_microbatch:
            yield self._reads("its batches are cut from", reached)
        if (reached or effect) and (
            has_writing_hook(fingerprint) or fingerprint.names("build_macro")
        ):
            yield "it has a hook or a materialization that may read any column"
        if effect and node.resource_type == "snapshot":
            yield "a snapshot adds a row for each that changes"
        if effect and node.materialized == "incremental":
            named = _WORD.findall(str([fingerprint.config.get(key) or "" for key in _KEYS]).lower())
            if keys := sorted({word for word in named if effect.touches(word)}):
                yield f"it finds the rows to replace by {listed(keys, 3)}"

    def _reads(self, opening: str, inputs: list[Input]) -> str:
        return f"{opening} {listed(dict.fromkeys(map(self.label, inputs)), 3)}"
