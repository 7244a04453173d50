"""Compares two versions of a project, and follows each difference to all that it reaches.

Both versions are analysed in full, so that an added column is seen wherever a `*` takes it up.
Where anything is unknown, a node counts as affected.
"""

import re
from collections import ChainMap
from collections.abc import Iterator, Mapping, Set
from dataclasses import replace

from dbt_obs_dagster.domain.project.column_lineage import ANY
from dbt_obs_dagster.domain.project.definitions import Definition
from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.domain.text import listed
from dbt_obs_dagster.lineage.rules.edges import unexplained_parents
from dbt_obs_dagster.lineage.rules.impact.edits import Edit, edit_of
from dbt_obs_dagster.lineage.rules.impact.effects import Effect, difference, inherit, touched
from dbt_obs_dagster.lineage.rules.impact.jinja import compiled_like, parts_of
from dbt_obs_dagster.lineage.rules.impact.versions import Version, sources_on_models
from dbt_obs_dagster.lineage.rules.last_built import without_run_values
from dbt_obs_dagster.lineage.rules.project import WITH_SQL, Analyser, CompiledProject
from dbt_obs_dagster.sql.analysis import ROWS, Analysis, Input
from dbt_obs_dagster.sql.words import is_harmless_hook

NEW = "it is new"
_OF_THE_RUN = ("run_started_at", "invocation_id", "modules")
_WORD = re.compile(r"\w+")
# The configs that name the columns by which an incremental model finds the rows to replace.
_KEYS = ("unique_key", "event_time", "partition_by", "incremental_predicates", "predicates")


class Comparison:
    def __init__(
        self,
        before: Version,
        after: Version,
        cache: Mapping[str, Analysis] = {},
        job_vars: Set[str] = frozenset(),
    ) -> None:
        self.before, self.after, self.graph = before, after, after.graph
        self.removed = [n for i, n in before.graph.nodes.items() if i not in after.graph.nodes]
        self.edits = {
            node_id: edit_of(node, before, after, job_vars)
            for node_id, node in after.graph.nodes.items()
            if node_id in before.graph.nodes
        }
        self._stands_for = sources_on_models([before.graph, after.graph])
        self.new = Analyser(self._compiled(after, before), cache)
        self.old = Analyser(self._compiled(before, after), ChainMap(self.new.used, dict(cache)))
        self._start_hook = next(
            filter(None, map(self._edited_start_hook, self.graph.in_order)), None
        )
        # What each node's own edit does, and what happens to it in all.
        self.own: dict[str, Effect] = {}
        self.effects = {node.node_id: Effect(rows="it is removed") for node in self.removed}
        # What a node's SQL will fail on.
        self.failures: dict[str, list[str]] = {}
        # The name of the failing node at or above a node.
        self._stopped_by: dict[str, str] = {}
        # One pass is not enough where a model names a later one's table without `ref`.
        while self._follow():
            pass

    def definition(self, node_id: str) -> Definition:
        return self.after.definitions.get(node_id, Definition())

    def edited(self, node_id: str) -> list[str]:
        """What differs in a node's own definition, as opposed to what it reads."""
        if (edit := self.edits.get(node_id)) is None or edit.what:
            return edit.what if edit else []
        differs = self.old.project.sql.get(node_id) != self.new.project.sql.get(node_id)
        return ["its compiled SQL"] if differs and self.own.get(node_id) else []

    def maybe_first_builds(self) -> set[str]:
        """The incremental models that may differ only because their last build was their first."""
        return {
            node_id
            for node_id, own in self.own.items()
            if own.rows and not self.edits[node_id].rewrites and node_id in self.before.sql
            if self.edits[node_id].has_other_inputs and node_id not in self.old.of(node_id).tables
            if "is_incremental" in self.definition(node_id).words
        }

    def label(self, read: Input) -> str:
        node = self.graph.nodes.get(read[0]) or self.before.graph.node(read[0])
        return node.label if read[1] in (ROWS, ANY) else f"{node.label}.{read[1]}"

    def _compiled(self, version: Version, other: Version) -> CompiledProject:
        """Takes a node's SQL from the other version wherever that shows only the edit.

        Two compilations also differ in the target, the time, and whether an incremental model's
        table existed. The SQL of the version before may be missing, and so may that of the version
        after, if it does not compile.
        """
        sql, graphs = dict(version.sql), dict(version.compiled_in)
        for node_id, edit in self.edits.items():
            theirs, is_before = other.sql.get(node_id), version is self.before
            if not theirs or edit.has_other_inputs or (node_id in sql and not is_before):
                continue
            is_incremental = self.graph.nodes[node_id].materialized == "incremental"
            if not edit.may_recompile or is_incremental or node_id not in sql:
                code, their_code = (
                    v.definitions.get(node_id, Definition()).code for v in (version, other)
                )
                if (
                    same := compiled_like(code, their_code, theirs)
                    if edit.may_recompile
                    else theirs
                ):
                    sql[node_id], graphs[node_id] = same, other.graph_of(node_id)
        return CompiledProject(version.graph, sql, version.columns, graphs, self._stands_for)

    def _edited_start_hook(self, node: Node) -> str | None:
        edit = self.edits.get(node.node_id)
        if not node.is_start_hook or (edit and not edit.what):
            return None
        is_harmless = is_harmless_hook(self.definition(node.node_id).code)
        return None if is_harmless else "an on-run-start hook changed, and may write any table"

    def _follow(self) -> bool:
        """Works out every node's effect once. Returns whether any has grown."""
        has_grown = False
        for node in self.graph.in_order:
            if node.is_hook or node.resource_type == "analysis":
                continue
            effect, known = self._effect(node), self.effects.get(node.node_id, Effect())
            effect.rows = known.rows or effect.rows
            if effect and effect != known:
                self.effects[node.node_id], has_grown = effect, True
        return has_grown

    def _effect(self, node: Node) -> Effect:
        node_id = node.node_id
        if node_id not in self.edits:
            self._check(node)
            return Effect(rows=NEW)
        if node_id not in self.own:
            self.own[node_id] = self._own_effect(node)
        own = self.own[node_id]
        effect = replace(own, changed={*own.changed}, added={*own.added}, removed={*own.removed})
        effect.through = set()
        if node.is_test and not effect and self.effects.keys().isdisjoint(node.parents):
            return effect
        if node.resource_type not in (*WITH_SQL, "test", "source", "seed"):
            reached = [(parent, ANY) for parent in node.parents if parent in self.effects]
            effect.rows = effect.rows or (self._reads("it reads", reached) if reached else None)
            return effect
        analysis = self.new.of(node_id)
        deciding = inherit(effect, analysis, self.effects)
        self._check(node)
        reason = next(self._reasons_for_rows(node, effect, deciding), None)
        effect.rows = effect.rows or reason
        # A test counts rows, whatever is in them.
        counts_rows = self.definition(node_id).config.get("fail_calc", "count(*)") == "count(*)"
        return Effect(rows=effect.rows) if node.is_test and counts_rows else effect

    def _own_effect(self, node: Node) -> Effect:
        node_id, edit = node.node_id, self.edits[node.node_id]
        if node.is_test:
            is_edited = any(not what.startswith("the config") for what in edit.what)
            effect = Effect(rows=f"{listed(tuple(edit.what), 3)} changed" if is_edited else None)
            sql = [v.sql.get(node_id) for v in (self.before, self.after)]
            if not effect and edit.may_recompile and all(sql):
                effect.rows = self._compared(node, edit).rows
        elif node.resource_type in (*WITH_SQL, "seed"):
            effect = self._compared(node, edit)
        else:
            effect = Effect()
        if node.is_asset or node.is_source:
            effect.rows = effect.rows or self._start_hook
        effect.rows = edit.rewrites or effect.rows
        return effect

    def _compared(self, node: Node, edit: Edit) -> Effect:
        node_id = node.node_id
        old, new = self.old.of(node_id), self.new.of(node_id)
        sql = [analyser.project.sql.get(node_id) for analyser in (self.old, self.new)]
        if unknown := old.unknown or new.unknown:
            is_same = not edit.may_recompile or (all(sql) and sql[0] == sql[1])
            is_same |= self.definition(node_id).facts.get("language") == "python"
            return Effect(rows=None if is_same else f"its SQL may differ, and {unknown}")
        if not edit.what and sql[0] and sql[1] and self._differ_by_run(node_id, sql[0], sql[1]):
            old = self.old.with_sql(node_id, sql[1], self.after.graph_of(node_id))
        if old.rows != new.rows and (first := self._as_first_build(node_id)):
            new = first if first.rows == old.rows else new
        effect = difference(old, new)
        if effect.rows and sql[0] == sql[1]:
            effect.rows = "its rows depend on which columns its parents have"
        return effect

    def _as_first_build(self, node_id: str) -> Analysis | None:
        """An incremental model's analysis for a first build, if its last build may have been one.

        None if a difference in the other branch could then go unseen.
        """
        first_build, sql = self.after.first_build_sql.get(node_id), self.after.sql.get(node_id)
        code = self.definition(node_id).code
        blocks = [part for part in parts_of(code).jinja if "is_incremental" in part]
        if not first_build or not sql or any("var(" in block for block in blocks):
            return None
        unedited = compiled_like(self.before.definitions[node_id].code, code, sql)
        was = self.old.with_sql(node_id, unedited, self.after.graph_of(node_id))
        is_same = not was.unknown and was.rows == self.new.of(node_id).rows
        return self.new.with_sql(node_id, first_build) if is_same else None

    def _differ_by_run(self, node_id: str, old: str, new: str) -> bool:
        """Whether the SQL differs only in what each run writes into it, such as its start."""
        writes_run = not self.definition(node_id).words.isdisjoint(_OF_THE_RUN)
        return writes_run and old != new and without_run_values(old) == without_run_values(new)

    def _reasons_for_rows(self, node: Node, effect: Effect, deciding: list[Input]) -> Iterator[str]:
        node_id, definition = node.node_id, self.definition(node.node_id)
        analysis = self.new.of(node_id)
        if node_id in self.failures:
            self._stopped_by[node_id] = node.label
            yield "its SQL will fail"
        if failing := next(filter(None, map(self._stopped_by.get, node.parents)), None):
            self._stopped_by[node_id] = failing
            yield f"dbt skips it, since {failing} will fail"
        if rows := [read for read in deciding if read[1] == ROWS and read[0] != node_id]:
            yield self._reads("it reads the rows of", rows)
        if deciding:
            yield self._reads("its rows depend on", deciding)
        unexplained = unexplained_parents(self.new.project.graph, node_id, analysis)
        if reached := touched(((i, ANY) for i in unexplained), self.effects):
            why = analysis.unknown or "its SQL does not show how it uses a parent"
            yield self._reads(f"{why}, so it counts as reading all of", reached)
        reached = touched(((parent, ANY) for parent in node.parents), self.effects)
        if reached and definition.introspects:
            yield self._reads(
                "its SQL is written from what the warehouse holds, and reads", reached
            )
        if reached and node.is_microbatch:
            yield self._reads("its batches are cut from", reached)
        if (reached or effect) and _has_writing_hook(definition):
            yield "it has a hook, which may read any column"
        if effect and node.resource_type == "snapshot":
            yield "a snapshot adds a row for each that changes"
        if effect and node.materialized == "incremental":
            named = _WORD.findall(str([definition.config.get(key) or "" for key in _KEYS]).lower())
            if keys := sorted({word for word in named if effect.touches(word)}):
                yield f"it finds the rows to replace by {listed(tuple(keys), 3)}"

    def _reads(self, opening: str, inputs: list[Input]) -> str:
        return f"{opening} {listed(tuple(dict.fromkeys(map(self.label, inputs))), 3)}"

    def _check(self, node: Node) -> None:
        """Notes what the node's SQL will fail on, and did not fail on before."""
        if node.resource_type not in (*WITH_SQL, "test"):
            return
        node_id, new = node.node_id, self.new.of(node.node_id)
        gone = [
            (parent, column)
            for parent, column in new.named
            if parent != node_id and column in self.effects.get(parent, Effect()).removed
        ]
        # A seed whose columns were unknown before has none that count as removed.
        old = self.old.of(node_id) if new.unresolved or new.ambiguous or new.faults else Analysis()
        gone += [(p, c) for p, c in new.named if c in new.unresolved and (p, c) in old.named]
        gone = [read for read in dict.fromkeys(gone) if read[1] not in old.unresolved]
        found = [f"it still reads {self.label(read)}, which is removed" for read in gone]
        # A parent's table can have columns that its SQL does not show, such as a hook's.
        explained = {*old.unresolved, *(column for _, column in gone)}.union(
            *(self.after.columns.get(parent, ()) for parent in node.parents)
        )
        found += [
            f"no table that it reads has the column {name}"
            for name in new.missing
            if name not in explained
        ]
        found += [
            f"the column {name} is now in more than one of the tables that it joins"
            for name in new.ambiguous
            if name not in old.ambiguous
        ]
        found += [fault for fault in new.faults if fault not in old.faults]
        if found:
            self.failures[node_id] = found


def _has_writing_hook(definition: Definition) -> bool:
    hooks = [hook for key in ("pre-hook", "post-hook") for hook in definition.config.get(key) or ()]
    return not all(is_harmless_hook(str(hook.get("sql"))) for hook in hooks)
