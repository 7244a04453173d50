"""Binds the nodes of one version in the warehouse, each against its parents as they would be.

A parent whose table would differ from the one in the warehouse is replaced by a select that has its
columns and no row. So nothing is scanned or written, and a query stays short however deep it lies.
"""

import re
from collections.abc import Iterator, Set
from dataclasses import replace
from typing import Protocol

from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.lineage.impact.checks import Checks, as_dbt_runs_test
from dbt_obs_dagster.lineage.impact.compiler import Compiled
from dbt_obs_dagster.lineage.impact.rewrites import Told
from dbt_obs_dagster.lineage.impact.seeds import SeedFile
from dbt_obs_dagster.lineage.impact.warehouse import Answer, Warehouse
from dbt_obs_dagster.lineage.rules.impact.hooks import has_writing_hook, hooks_of, names_written
from dbt_obs_dagster.lineage.rules.impact.kept_tables import keeps_table
from dbt_obs_dagster.lineage.rules.impact.reach import Reach
from dbt_obs_dagster.lineage.rules.impact.versions import NO_TABLE, Bound, Failure, Table, Version
from dbt_obs_dagster.lineage.rules.project import WITH_SQL
from dbt_obs_dagster.sql.inlining import with_tables
from dbt_obs_dagster.sql.volatility import SYSTEM_COLUMNS
from dbt_obs_dagster.warehouses.binding import SEVERAL_STATEMENTS

# Stands for a node that has yet to be compiled, or that is below one.
_WAITING = Bound(
    not_checked="dbt was not started again to compile it", guessed_from="a model above it"
)
_QUALIFIED = re.compile(r"""(\w+)["`]?\.["`]?(?=(\w+))""")
_QUERY = re.compile(r"\s*(select|with)\b", re.IGNORECASE)
_THIS = re.compile(r"\{\{-?\s*this\s*-?\}\}")


class Side(Protocol):
    """One version of the projects, and the way to each node's files and warehouse."""

    @property
    def version(self) -> Version: ...

    def compiled(self, node_id: str, told: Told) -> Compiled | None:
        """None until dbt has been started for it."""

    def seed(self, node_id: str) -> SeedFile | None: ...

    def warehouse(self, node_id: str) -> Warehouse: ...

    def can_build(self, node_id: str) -> bool:
        """Whether there is a macro for its materialization."""


class Binding:
    def __init__(self, side: Side, reach: Reach, earlier: "Binding | None" = None) -> None:
        """`earlier` is the binding of the version before, if this is the one after."""
        self._side, self._reach, self._earlier = side, reach, earlier
        self.version, self._graph = side.version, side.version.graph
        self._before = earlier.version if earlier else self.version
        self._tables = {self._graph.node(i).table_key[1:]: i for i in sorted(self._graph.assets)}
        views = (node for node in self._before.graph.nodes.values() if node.materialized == "view")
        self._old_views = {view.table_key for view in views}
        self._scope: set[str] = set()
        self.bound: dict[str, Bound] = {}
        self.sql: dict[str, str] = {}
        # Each node's SQL as the warehouse bound it.
        self.sent: dict[str, str] = {}

    def bind(self, scope: Set[str], *, with_tests: bool = True) -> None:
        """Binds these nodes, and those above them that have no table to stand for them."""
        self._scope = set(scope & self._graph.nodes.keys())
        for node in reversed(self._graph.in_order):
            if node.node_id in self._scope:
                above = {self._reach.stands_for.get(i, i) for i in node.parents} - self._scope
                self._scope |= {i for i in above if i in self._graph.nodes and not self._stored(i)}
        for node in self._graph.in_order:
            if node.node_id in self._scope and (with_tests or not node.is_test):
                self.of(node.node_id)

    def of(self, node_id: str) -> Bound:
        if node_id not in self.bound:
            # A node that is read again while it is being bound counts as it is in the warehouse.
            self.bound[node_id] = Bound(table=self._stored(node_id))
            self.bound[node_id] = self._bind(self._graph.node(node_id))
        return self.bound[node_id]

    def told(self, node_id: str) -> Told:
        reads, node = self.version.reads(node_id), self._graph.node(node_id)
        tables = tuple(
            (".".join(self._graph.node(i).table_key), table, self._here(i) or ())
            for i, table in (self._replaced(node) if "columns" in reads else {}).items()
        )
        # Production's next run finds the table, also where this target has none.
        asks = "own_table" in reads and "query" not in reads and node.materialized == "incremental"
        is_elsewhere = asks and not self._here(node_id) and self._stored(node_id)
        return Told(tables, True if is_elsewhere and keeps_table(node) else None)

    def _here(self, node_id: str) -> Table | None:
        if self._graph.node(node_id).is_test:
            return None
        return self._side.warehouse(node_id).table(self.version.relation(node_id))

    def _stored(self, node_id: str) -> Table | None:
        """Production's table comes first, since that of a pull request's target may be stale."""
        built_as = self._before.built_as.get(node_id) if self._stays(node_id) else None
        return self._side.warehouse(node_id).table(built_as) or self._here(node_id)

    def _stays(self, node_id: str) -> bool:
        is_named_alike = self._before.relation(node_id) == self.version.relation(node_id)
        return node_id in self._before.graph.nodes and is_named_alike

    def _was(self, node: Node) -> Bound | None:
        """The same table before the change. A test is bound then only if it fails after it."""
        if self._earlier and self._stays(node.node_id) and not node.is_test:
            return self._earlier.of(node.node_id)
        return None

    def _bind(self, node: Node) -> Bound:
        node_id, stored = node.node_id, self._stored(node.node_id)
        model = self._graph.nodes.get(self._reach.stands_for.get(node_id, ""))
        if model and model.table_key == node.table_key:
            if (theirs := self.of(model.node_id)) is _WAITING:
                return _WAITING
            return Bound(table=theirs.table, guessed_from=theirs.guessed_from)
        if node.is_source and not stored:
            return Bound(failures=tuple(self._of_moved_source(node)))
        if node.resource_type == "unit_test":
            # Its fixtures name the columns of its model's parents.
            for parent in self._graph.parents(next(iter(node.parents), "")):
                self.of(parent.node_id)
        is_bindable = node.resource_type in (*WITH_SQL, "seed", "test") and not node.never_runs
        if node_id not in self._scope or not is_bindable:
            return Bound(table=stored)
        was = self._was(node)
        found = was.table if was and was is not _WAITING else stored
        bind = self._bind_seed if node.resource_type == "seed" else self._bind_sql
        if (bound := bind(node, found)) is _WAITING or was is _WAITING:
            return _WAITING
        bound = replace(bound, found=found, table=bound.table or found)
        if bound.failures and self._earlier and node_id in self._before.graph.nodes:
            return _without_old_failures(bound, self._earlier.of(node_id))
        return bound

    def _of_moved_source(self, node: Node) -> Iterator[Failure]:
        """Jinja that asks for a missing table gets nothing, so its readers' SQL may still bind."""
        node_id, name = node.node_id, self.version.relation(node.node_id)
        is_read = any(own.resource_type != "exposure" for own in self._graph.children(node_id))
        if not (self._earlier and is_read and self._is_mistyped(node)):
            return
        had_table = node_id in self._before.graph.nodes and self._earlier.of(node_id).table
        refusal = self._side.warehouse(node_id).ask(f"select * from {name}").refusal
        if had_table and refusal and not self._reach.start_hook:
            yield Failure(NO_TABLE, f"it now names {name}, and the warehouse says: {refusal}")

    def _is_mistyped(self, node: Node) -> bool:
        """For a node with no table: whether it is an edited source, whose table no hook makes."""
        if not (node.is_source and node.node_id in self._reach.edited):
            return False
        writers = map(self.version.of, self._reach.writers.get(node.node_id, ()))
        return not any(node.table_key[2] in names_written(writer) for writer in writers)

    def _bind_sql(self, node: Node, found: Table | None) -> Bound:
        node_id, fingerprint = node.node_id, self.version.of(node.node_id)
        is_waiting = [self.of(i) is _WAITING for i in self._graph.tables_read(node_id)]
        if fingerprint.entry.get("language") == "python":
            compiled: Compiled | None = Compiled(left_out="it is a Python model")
        else:
            compiled = self._side.compiled(node_id, self.told(node_id))
        if compiled is None or any(is_waiting):
            return _WAITING
        if compiled.masked:
            self.sql[node_id] = compiled.masked
        if compiled.error:
            return self._refused(node, Failure("does_not_compile", compiled.error))
        if compiled.sql is None:
            return self._unknown(node, compiled.left_out or "it was not compiled")
        sql = as_dbt_runs_test(compiled.sql, fingerprint.config) if node.is_test else compiled.sql
        sent = self._inlined(node, sql, found)
        answer = self._side.warehouse(node_id).ask(sent)
        if SEVERAL_STATEMENTS in (answer.not_bound or ""):
            # dbt puts it in parentheses, where no statement can end.
            answer = Answer(refusal="its SQL has a semicolon")
        if answer.refusal and node.is_ephemeral:
            # dbt runs it only as a part of its readers, and blames those.
            return Bound()
        if answer.refusal and (hidden := self._hidden_column(node, answer.refusal)):
            return self._unknown(node, f"it reads {hidden}, which only a parent's real table has")
        if answer.refusal:
            return self._refused(node, Failure("invalid_sql", answer.refusal))
        if answer.columns is None:
            return self._unknown(node, answer.not_bound or "")
        self.sent[node_id] = sent
        bound = self._checked(node, answer.columns, found)
        if guess := self._guess_above(node):
            why = f"{guess} above it was not checked"
            return replace(bound, failures=(), not_checked=why, guessed_from=guess)
        others = self._of_other_queries(node, compiled, bound.table)
        return replace(bound, failures=(*bound.failures, *others, *self._late_failures(node)))

    def _hidden_column(self, node: Node, refusal: str) -> str | None:
        """The select that stands for a table lacks the columns that `*` does not show."""
        named = SYSTEM_COLUMNS.intersection(re.findall(r"\w+", refusal.lower()))
        kinds = {self._graph.node(i).materialized for i in self._replaced(node)} if named else set()
        return min(named) if kinds - {"view"} else None

    def _late_failures(self, node: Node) -> Iterator[Failure]:
        node_id, late_errors = node.node_id, self._side.warehouse(node.node_id).late_errors
        if self._earlier is None or node.is_ephemeral:
            return
        if node_id not in self._reach.edited and not self._replaced(node):
            return
        errors = late_errors(self.sent[node_id])
        if errors and node_id in self._before.graph.nodes:
            # One that was there before has met only NULLs so far.
            self._earlier.of(node_id)
            old = self._earlier.sent.get(node_id)
            errors = errors - late_errors(old) if old else set()
        yield from (Failure("invalid_sql", error) for error in sorted(errors))

    def _bind_seed(self, node: Node, found: Table | None) -> Bound:
        node_id = node.node_id
        seed = self._side.seed(node_id) if not found or node_id in self._reach.edited else None
        if seed is None:
            return Bound(found) if found else self._unknown(node, "its file could not be read")
        answer, failures = self._checks(node).of_seed(seed, found)
        if answer.refusal:
            return self._refused(node, Failure("seed", answer.refusal))
        if answer.columns is None:
            return self._unknown(node, answer.not_bound or "")
        bound = self._checked(node, answer.columns, found)
        # It has to be fully refreshed to take other columns, and its readers then see those.
        return replace(bound, table=answer.columns, failures=(*bound.failures, *failures))

    def _checks(self, node: Node) -> Checks:
        own = node.node_id
        adapter, warehouse = self.version.adapter_of(own), self._side.warehouse(own)
        return Checks(node, self.version.of(own), adapter, warehouse)

    def _checked(self, node: Node, columns: Table, found: Table | None) -> Bound:
        node_id, checks, was = node.node_id, self._checks(node), self._was(node)
        is_table = node.table_key not in self._old_views
        bound = checks.of_table(columns, found if is_table else None, was.columns if was else None)
        failures = list(bound.failures)
        if not self._side.can_build(node_id):
            failures.append(Failure("config", f"there is no materialization {node.materialized}"))
        if found and not is_table and node.resource_type in ("seed", "snapshot"):
            failures.append(Failure("config", "a view has its name, and dbt will not replace that"))
        if node_id in self._reach.edited:
            failures += checks.of_place()
        return replace(bound, failures=tuple(failures))

    def _of_other_queries(
        self, node: Node, compiled: Compiled, table: Table | None
    ) -> Iterator[Failure]:
        """Binds what its Jinja asked of the old tables, and its hooks that only read."""
        node_id, warehouse = node.node_id, self._side.warehouse(node.node_id)
        if self._earlier and "query" in self.version.reads(node_id) and self._replaced(node):
            for sql in compiled.queries:
                if (
                    refusal := warehouse.ask(self._inlined(node, sql, table)).refusal
                ) and warehouse.ask(sql).columns:
                    yield Failure("invalid_sql", f"a query in its Jinja is refused: {refusal}")
        for hook in hooks_of(self.version.of(node_id), "post-hook"):
            sql = _THIS.sub(lambda _: self.version.relation(node_id) or "", hook).strip("; \n")
            is_plain = _QUERY.match(sql) and "{" not in sql
            if is_plain and (refusal := warehouse.ask(self._inlined(node, sql, table)).refusal):
                yield Failure("hook", f"its post-hook is refused: {refusal}")

    def _inlined(self, node: Node, sql: str, own: Table | None) -> str:
        """`own` is what `{{ this }}` stands for."""
        warehouse, tables = self._side.warehouse(node.node_id), self._replaced(node, sql)
        if own and own != self._here(node.node_id):
            tables[node.node_id] = own
        if tables and warehouse.binder:
            empty = {self._graph.node(i).table_key: warehouse.empty(t) for i, t in tables.items()}
            sql = with_tables(sql, self.version.adapter_of(node.node_id).name, empty)
        return sql

    def _replaced(self, node: Node, sql: str = "") -> dict[str, Table]:
        """The tables that it reads, with or without `ref`, and that would differ from today's."""
        read = set(self._graph.tables_read(node.node_id))
        named = {self._tables[n] for n in _QUALIFIED.findall(sql.lower()) if n in self._tables}
        if named := named - read - {node.node_id}:
            read |= named - self._graph.descendants(node.node_id)
        tables = {i: self.of(i).table for i in sorted(read)}
        return {i: table for i, table in tables.items() if table and self._differs(i, table)}

    def _differs(self, node_id: str, table: Table) -> bool:
        # A table that becomes a view loses its hidden columns, such as `rowid`.
        node = self._graph.node(node_id)
        is_new_view = node.materialized == "view" and node.table_key not in self._old_views
        return is_new_view or table != self._here(node_id)

    def _guess_above(self, node: Node) -> str | None:
        guesses = (self.of(i).guessed_from for i in self._graph.tables_read(node.node_id))
        return next(filter(None, guesses), None)

    def _unknown(self, node: Node, why: str | None) -> Bound:
        """Its readers are bound against its old table, which is a guess if it may get another."""
        earlier, read = self._earlier, self._graph.tables_read(node.node_id)
        may_differ = earlier is not None and (
            node.node_id in self._reach.edited
            or any(earlier.of(i).table != self.of(i).table for i in read)
        )
        guess = self._guess_above(node) or (node.label if may_differ else None)
        return Bound(not_checked=why, guessed_from=guess)

    def _refused(self, node: Node, failure: Failure) -> Bound:
        """A refusal counts only if nothing that a build would do first could explain it."""
        if self._earlier and (excuse := next(self._excuses(node), None)):
            return self._unknown(node, f"{excuse}, and here it fails: {failure.text}")
        return replace(self._unknown(node, None), failures=(failure,))

    def _excuses(self, node: Node) -> Iterator[str]:
        node_id = node.node_id
        if guess := self._guess_above(node):
            yield f"{guess} above it was not checked"
        for parent in map(self._graph.node, self._graph.tables_read(node_id)):
            if not (self.of(parent.node_id).table or self._is_mistyped(parent)):
                yield f"the table of {parent.label} could not be read"
        if self.version.reads(node_id) & {"query", "existence", "unknown"} and self._replaced(node):
            yield "its SQL is written from tables that are not yet as they would be"
        old, new = self._before.of(node_id), self.version.of(node_id)
        keys = ("pre-hook", "sql_header")
        if has_writing_hook(new, *keys) and hooks_of(old, *keys) != hooks_of(new, *keys):
            yield "its new hook may make what it reads"
        if self._reach.start_hook:
            yield "an edited on-run-start hook may make what it reads"
        if any(i.startswith("function.") and i in self._reach.edited for i in node.parents):
            yield "it calls a function that is not built yet"


def _without_old_failures(bound: Bound, was: Bound) -> Bound:
    if was is _WAITING:
        return _WAITING
    if not (old := [failure for failure in bound.failures if failure in was.failures]):
        return bound
    new = tuple(failure for failure in bound.failures if failure not in old)
    why = f"it fails here before the change too: {old[0].text}"
    return replace(bound, failures=new, not_checked=why)
