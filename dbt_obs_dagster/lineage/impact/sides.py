"""Compiles and binds both versions of what a change may reach, now and in the same warehouse.

A model's SQL may be written from its parents' columns, which are known only once those are bound.
So compiling and binding take turns, until nothing more is asked of dbt.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Protocol

from dbt_obs_dagster.lineage.impact.binding import Binding
from dbt_obs_dagster.lineage.impact.compiler import Compiled
from dbt_obs_dagster.lineage.impact.rewrites import Told
from dbt_obs_dagster.lineage.impact.seeds import SeedFile
from dbt_obs_dagster.lineage.impact.warehouse import Warehouse
from dbt_obs_dagster.lineage.rules.impact.edits import edits_between
from dbt_obs_dagster.lineage.rules.impact.reach import Reach
from dbt_obs_dagster.lineage.rules.impact.recorded_sql import (
    may_branch_by_var,
    renamed,
    with_same_clock,
)
from dbt_obs_dagster.lineage.rules.impact.versions import Version, merged, types_of
from dbt_obs_dagster.lineage.rules.project import WITH_SQL

_MOST_ROUNDS = 12
_RESTORED = ("code", "macro")
_NOT_RESTORED = ("variable", "description", "setting")
# SQL that is written from these can differ from one compilation to the next, with no edit.
_UNSTEADY = {"query", "existence", "unknown", "target", "command"}


class Files(Protocol):
    """One version's files."""

    def compile(self, asked: Mapping[str, Told]) -> Mapping[str, Compiled]: ...

    def seed(self, node_id: str) -> SeedFile | None: ...

    def can_build(self, node_id: str) -> bool: ...


@dataclass(frozen=True)
class Pair:
    """One project before and after the change."""

    before: Version
    after: Version
    warehouse: Warehouse
    # None for a project that counts as unchanged, and whose recorded SQL is used.
    files: Files | None = None
    # Its files as they were, or else the files of today with the recorded code put back.
    old_files: Files | None = None
    is_checked_out: bool = False


@dataclass
class _Side:
    sides: "Sides"
    version: Version
    is_after: bool
    # What each set of files has yet to compile.
    asked: dict[Files, dict[str, Told]] = field(default_factory=lambda: defaultdict(dict))

    def compiled(self, node_id: str, told: Told) -> Compiled | None:
        pair = self.sides.pair_of(node_id)
        if pair.files is None:
            return _as_recorded(self.version.sql.get(node_id))
        if self.is_after:
            return self.from_files(pair.files, node_id, told)
        return self.sides.old_sql(node_id, told)

    def from_files(self, files: Files, node_id: str, told: Told) -> Compiled | None:
        if (found := self.sides.results.get((files, node_id, told))) is None:
            self.asked[files].setdefault(node_id, told)
        return found

    def seed(self, node_id: str) -> SeedFile | None:
        pair = self.sides.pair_of(node_id)
        is_today = self.is_after or node_id not in self.sides.reach.edited
        files = pair.files if is_today else pair.old_files if pair.is_checked_out else None
        return files.seed(node_id) if files else None

    def warehouse(self, node_id: str) -> Warehouse:
        return self.sides.pair_of(node_id).warehouse

    def can_build(self, node_id: str) -> bool:
        files = self.sides.pair_of(node_id).files
        return not (self.is_after and files) or files.can_build(node_id)


def _as_recorded(sql: str | None) -> Compiled:
    return Compiled(sql, sql) if sql else Compiled(left_out="no SQL of it is recorded")


class Sides:
    def __init__(self, pairs: Sequence[Pair], job_vars: Set[str] = frozenset()) -> None:
        self._pairs, self._job_vars = pairs, job_vars
        self._before = merged([pair.before for pair in pairs])
        self._after = merged([pair.after for pair in pairs])
        self.reach = Reach(
            self._before, self._after, edits_between(self._before, self._after, job_vars)
        )
        self.results: dict[tuple[Files, str, Told], Compiled] = {}
        self._old, self._new = _Side(self, self._before, False), _Side(self, self._after, True)
        self._doubts = dict(self._before.doubts)
        self.pair_of = cache(self._pair_of)
        names = ((self._after.relation(i), self._before.relation(i)) for i in self.reach.edits)
        self._old_names = {new: old for new, old in names if new and old and new != old}

    def _pair_of(self, node_id: str) -> Pair:
        version = self._after if node_id in self._after.graph.nodes else self._before
        home = version.graph_of(node_id)
        return next(p for p in self._pairs if home is p.before.graph or home is p.after.graph)

    def settled(self) -> tuple[Version, Version]:
        """Both versions, with the SQL and the columns of all that the change may reach."""
        reach, graph = self.reach, self._after.graph
        starts, deeper = set(reach.edited), set[str]()
        doubtful = {
            node_id
            for node_id, node in graph.nodes.items()
            if node.resource_type in (*WITH_SQL, "test") and node_id in reach.edits
            if any(part.kind == "variable" for part in reach.edits[node_id].unrecorded)
        }
        for _ in range(_MOST_ROUNDS):
            reached = reach.of(starts)
            # The warehouse may lag behind the base, so an edit's parents are not taken from it.
            above = graph.ancestors(*(reach.edited & graph.nodes.keys()), *deeper)
            scope = reached | {i for i in above if not self._after.reads(i) & {"query", "unknown"}}
            old = Binding(self._old, reach)
            new = Binding(self._new, reach, old)
            old.bind(scope, with_tests=False)
            new.bind(scope)
            grown = {i for i in doubtful - starts if self._differs(i, old, new)}
            failing = {i for i in reached if i in old.bound and old.bound[i].failures} - deeper
            starts, deeper = starts | grown, deeper | failing
            if not (self._compile() or grown or failing):
                break
        return self._with_results(old, new, reached)

    def _differs(self, node_id: str, old: Binding, new: Binding) -> bool:
        """For a node whose vars may have changed."""
        sql = [
            side.compiled(node_id, own.told(node_id))
            for side, own in ((self._old, old), (self._new, new))
        ]
        return bool(
            sql[0]
            and sql[1]
            and self._in_step(node_id, sql[0].masked, sql[1].masked) != sql[1].masked
        )

    def _compile(self) -> bool:
        """Returns whether anything was asked for."""
        batches = [item for side in (self._new, self._old) for item in side.asked.items()]
        for pair in self._pairs if batches else ():
            # Even a reader of DuckDB's file keeps dbt out.
            if pair.warehouse.binder:
                pair.warehouse.binder.close()
        self._new.asked.clear()
        self._old.asked.clear()
        for files, asked in batches:
            if left := {
                i: told for i, told in asked.items() if (files, i, told) not in self.results
            }:
                self.results |= {(files, i, left[i]): own for i, own in files.compile(left).items()}
        return bool(batches)

    def old_sql(self, node_id: str, told: Told) -> Compiled | None:
        """What the node's old version compiles to now, as far as that can be had."""
        pair, before = self.pair_of(node_id), self._before
        own = before.with_inlined(node_id)
        edits = [self.reach.edits.get(i) for i in own]
        assert pair.files
        if all(edit and not (edit.parts or edit.unrecorded) for edit in edits):
            return self._old.from_files(pair.files, node_id, told)
        if pair.is_checked_out and pair.old_files:
            return self._old.from_files(pair.old_files, node_id, told)
        recorded, reads = before.sql.get(node_id), before.reads(node_id)
        is_of_a_job = any(n in self._job_vars for i in own for n in before.of(i).names("variable"))
        if (recorded and not reads and not is_of_a_job) or not all(edits):
            return _as_recorded(recorded)
        known = [edit for edit in edits if edit]
        # Today's files have today's vars and YAML, so only recorded SQL shows what those were.
        is_inlined_alike = own == self._after.with_inlined(node_id)
        if any(edit.has(*_NOT_RESTORED) for edit in known) or not is_inlined_alike:
            return _as_recorded(recorded)
        files = pair.old_files if any(edit.has(*_RESTORED) for edit in known) else pair.files
        now = self._old.from_files(files, node_id, told) if files else Compiled()
        if now is None or files is None or now.sql is None or now.masked is None:
            return now and _as_recorded(recorded)
        now = replace(
            now, sql=renamed(now.sql, self._old_names), masked=renamed(now.masked, self._old_names)
        )
        if not any(edit.unrecorded for edit in known) or not recorded:
            return now
        return self._with_unrecorded_vars(node_id, files, told, now, recorded)

    def _with_unrecorded_vars(
        self, node_id: str, files: Files, told: Told, now: Compiled, recorded: str
    ) -> Compiled | None:
        def is_as_recorded(sql: str | None) -> bool:
            return bool(sql and with_same_clock(recorded, sql, self._after, node_id) == sql)

        if is_as_recorded(now.masked):
            return now
        reads = self._before.reads(node_id)
        if "own_table" in reads:
            # The recorded build may have been its first, or this target may lack its table.
            was_incremental = (self._before.relation(node_id) or "") in recorded
            other = self._old.from_files(
                files, node_id, told._replace(is_incremental=was_incremental)
            )
            if other is None:
                return None
            if is_as_recorded(other.masked):
                if may_branch_by_var(self._after.of(node_id).code):
                    self._doubts[node_id] = "a var may be in a branch of which no SQL is recorded"
                return now
        values = (
            v for i in self._after.with_inlined(node_id) for v in self._after.values.get(i, ())
        )
        shows_var = any(value in (now.masked or "") and value not in recorded for value in values)
        if (reads & _UNSTEADY or told.tables) and not shows_var:
            self._doubts[node_id] = "its SQL differs, which may be due to a var or to the warehouse"
            return now
        return _as_recorded(recorded)

    def _in_step(self, node_id: str, old: str | None, new: str | None) -> str | None:
        before, after = self._before, self._after
        is_same_jinja = all(
            (edit := self.reach.edits.get(i))
            and not edit.has("macro", "variable")
            and before.of(i).jinja == after.of(i).jinja
            for i in after.with_inlined(node_id)
        )
        return with_same_clock(old, new, after, node_id) if old and new and is_same_jinja else old

    def _with_results(
        self, old: Binding, new: Binding, reached: Set[str]
    ) -> tuple[Version, Version]:
        # A table above the change needs no analysis if the warehouse has told its columns.
        sql = {i: own for i, own in new.sql.items() if i in reached or not new.bound[i].table}
        old_sql = {i: own for i, own in old.sql.items() if i in sql or i in reached}
        for node_id in sql.keys() - old_sql.keys():
            if self._after.graph.node(node_id).is_test and node_id in self.reach.edits:
                found = self._old.compiled(node_id, old.told(node_id))
                old_sql |= {node_id: found.masked} if found and found.masked else {}
        old_sql = {i: self._in_step(i, own, sql.get(i)) or own for i, own in old_sql.items()}

        def columns(binding: Binding) -> dict[str, tuple[str, ...]]:
            bound = {i: tuple(types_of(own.table)) for i, own in binding.bound.items() if own.table}
            return {**self._before.columns, **bound}

        return (
            replace(self._before, sql=old_sql, columns=columns(old), bound=old.bound),
            replace(
                self._after, sql=sql, columns=columns(new), bound=new.bound, doubts=self._doubts
            ),
        )
