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
from dbt_obs_dagster.lineage.rules.impact.hooks import has_writing_hook, hooks_of
from dbt_obs_dagster.lineage.rules.impact.kept_tables import keeps_table, table_after_run
from dbt_obs_dagster.lineage.rules.impact.reach import Reach
from dbt_obs_dagster.lineage.rules.impact.versions import Bound, Failure, Table, Version, types_of
from dbt_obs_dagster.lineage.rules.project import WITH_SQL
from dbt_obs_dagster.sql.inlining import with_tables

# Stands for a node that has yet to be compiled, or that is below one.
_WAITING = Bound(
    not_checked="dbt was not started again to compile it", guessed_from="a model above it"
)
_QUALIFIED = re.compile(r"""(\w+)["`]?\.["`]?(?=(\w+))""")
_QUERY = re.compile(r"\s*(select|with)\b", re.IGNORECASE)
_THIS = re.compile(r"\{\{-?\s*this\s*-?\}\}")
_PLAIN = ("table", "view", "incremental", "ephemeral", "snapshot", "seed", "test")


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
        self._tables = {
            n.table_key[1:]: n for n in map(self._graph.node, sorted(self._graph.assets))
        }
        self._scope: set[str] = set()
        self.bound: dict[str, Bound] = {}
        self.sql: dict[str, str] = {}

    def bind(self, scope: Set[str], *, with_tests: bool = True) -> None:
        """Binds these nodes, and those above them that have no table to stand for them."""
        self._scope = set(scope & self._graph.nodes.keys())
        for node in reversed(self._graph.in_order):
            for parent in self._graph.parents(node.node_id) if node.node_id in self._scope else ():
                above = self._reach.stands_for.get(parent.node_id, parent.node_id)
                if (
                    above not in self._scope
                    and above in self._graph.nodes
                    and not self._stored(above)
                ):
                    self._scope.add(above)
        for node in self._graph.in_order:
            if node.node_id in self._scope and (with_tests or not node.is_test):
                self.of(node.node_id)

    def of(self, node_id: str) -> Bound:
        if node_id not in self.bound:
            # A node that is read again while it is being bound counts as it is in the warehouse.
            self.bound[node_id] = Bound(table=self._stored(node_id))
            self.bound[node_id] = self._bind(self._graph.node(node_id))
        return self.bound[node_id]

    def _here(self, node_id: str) -> Table | None:
        return self._side.warehouse(node_id).table(self.version.relation(node_id))

    def _stored(self, node_id: str) -> Table | None:
        """Production's table comes first, since that of a pull request's target may be stale."""
        if self._graph.node(node_id).is_test:
            return None
        built_as = (self._earlier or self).version.built_as.get(node_id)
        there = self._side.warehouse(node_id).table(built_as) if self._stays(node_id) else None
        return there or self._here(node_id)

    def _stays(self, node_id: str) -> bool:
        before = (self._earlier or self).version
        return node_id in before.graph.nodes and before.relation(node_id) == self.version.relation(
            node_id
        )

    def _bind(self, node: Node) -> Bound:
        node_id, stored = node.node_id, self._stored(node.node_id)
        model = self._graph.nodes.get(self._reach.stands_for.get(node_id, ""))
        if model and model.table_key == node.table_key:
            theirs = self.of(model.node_id)
            return (
                theirs
                if theirs is _WAITING
                else Bound(table=theirs.table, guessed_from=theirs.guessed_from)
            )
        if node_id not in self._scope or node.never_runs:
            return Bound(table=stored)
        if node.resource_type not in (*WITH_SQL, "seed", "test"):
            # A unit test's fixtures name the columns of its model's parents.
            for tested in node.parents if node.is_test else ():
                for parent in self._graph.parents(tested):
                    self.of(parent.node_id)
            return Bound(table=stored)
        # A test before the change matters only if it fails after it.
        was = (
            self._earlier.of(node_id)
            if self._earlier and self._stays(node_id) and not node.is_test
            else None
        )
        found = stored if was is None or was is _WAITING else was.table
        bound = (
            self._bind_seed(node, found)
            if node.resource_type == "seed"
            else self._bind_sql(node, found)
        )
        if bound is _WAITING or was is _WAITING:
            return _WAITING
        return self._without_old_failures(
            node, replace(bound, found=found, table=bound.table or found)
        )

    def _without_old_failures(self, node: Node, bound: Bound) -> Bound:
        if not (
            bound.failures and self._earlier and node.node_id in self._earlier.version.graph.nodes
        ):
            return bound
        was = self._earlier.of(node.node_id)
        if was is _WAITING:
            return _WAITING
        old = [failure for failure in bound.failures if failure in was.failures]
        why = f"it fails here before the change too: {old[0].text}" if old else bound.not_checked
        return replace(
            bound, failures=tuple(f for f in bound.failures if f not in old), not_checked=why
        )

    def told(self, node_id: str) -> Told:
        reads, tables = self.version.reads(node_id), []
        for other in [*self._graph.tables_read(node_id)] if "columns" in reads else ():
            would, here = self.of(other).table, self._here(other)
            if would and would != here:
                tables.append((".".join(self._graph.node(other).table_key), would, here or ()))
        # Production's next run finds the table, also where this target has none.
        node = self._graph.node(node_id)
        is_hidden = (
            "own_table" in reads and "query" not in reads and node.materialized == "incremental"
        )
        is_hidden = (
            is_hidden
            and keeps_table(node)
            and not self._here(node_id)
            and bool(self._stored(node_id))
        )
        return Told(tuple(tables), is_hidden or None)

    def _bind_sql(self, node: Node, found: Table | None) -> Bound:
        node_id, fingerprint = node.node_id, self.version.of(node.node_id)
        parents = {i: self.of(i) for i in self._graph.tables_read(node_id)}
        if fingerprint.entry.get("language") == "python":
            return self._unknown(node, "it is a Python model")
        compiled = self._side.compiled(node_id, self.told(node_id))
        if compiled is None or any(parent is _WAITING for parent in parents.values()):
            return _WAITING
        if compiled.masked:
            self.sql[node_id] = compiled.masked
        if compiled.error:
            return self._refused(node, Failure("does_not_compile", compiled.error))
        if compiled.sql is None:
            return self._unknown(node, compiled.left_out or "it was not compiled")
        sql = as_dbt_runs_test(compiled.sql, fingerprint.config) if node.is_test else compiled.sql
        answer = self._ask(node, sql, found)
        if answer.refusal and node.is_ephemeral:
            # dbt runs it only as a part of its readers, and blames those.
            return Bound()
        if answer.refusal:
            return self._refused(node, Failure("invalid_sql", answer.refusal))
        if answer.columns is None:
            return self._unknown(node, answer.not_bound or "")
        bound = self._checked(node, answer.columns, found)
        failures = (*bound.failures, *self._of_other_queries(node, compiled, bound.table))
        guess = next(filter(None, (parent.guessed_from for parent in parents.values())), None)
        if guess:
            return replace(
                bound,
                failures=(),
                not_checked=f"{guess} above it was not checked",
                guessed_from=guess,
            )
        return replace(bound, failures=failures)

    def _ask(self, node: Node, sql: str, own: Table | None) -> Answer:
        warehouse = self._side.warehouse(node.node_id)
        tables = self._replaced(node, sql) | (
            {node.node_id: own} if own and own != self._here(node.node_id) else {}
        )
        empty = (
            {self._graph.node(i).table_key: warehouse.empty(table) for i, table in tables.items()}
            if warehouse.binder
            else {}
        )
        dialect = self.version.graph_of(node.node_id).adapter_type or ""
        return warehouse.ask(with_tables(sql, dialect, empty) if empty else sql)

    def _replaced(self, node: Node, sql: str = "") -> dict[str, Table]:
        """The tables that it reads, with or without `ref`, and that would differ from today's."""
        read = set(self._graph.tables_read(node.node_id))
        named = {
            self._tables[n].node_id for n in _QUALIFIED.findall(sql.lower()) if n in self._tables
        }
        if named := named - read - {node.node_id}:
            read |= named - self._graph.descendants(node.node_id)
        return {
            i: table for i in sorted(read) if (table := self.of(i).table) and table != self._here(i)
        }

    def _unknown(self, node: Node, why: str) -> Bound:
        parents = (self.of(i).guessed_from for i in self._graph.tables_read(node.node_id))
        may_differ = self._earlier and (
            node.node_id in self._reach.edited or self._is_reshaped(node)
        )
        return Bound(
            not_checked=why,
            guessed_from=next(filter(None, parents), node.label if may_differ else None),
        )

    def _is_reshaped(self, node: Node) -> bool:
        earlier, read = self._earlier or self, self._graph.tables_read(node.node_id)
        return any(
            i not in earlier.version.graph.nodes or earlier.of(i).table != self.of(i).table
            for i in read
        )

    def _refused(self, node: Node, failure: Failure) -> Bound:
        """A refusal counts only if nothing that a build would do first could explain it."""
        if self._earlier and (excuse := next(self._excuses(node), None)):
            return self._unknown(node, f"{excuse}, and here it fails: {failure.text}")
        return replace(self._unknown(node, ""), failures=(failure,), not_checked=None)

    def _excuses(self, node: Node) -> Iterator[str]:
        node_id, earlier = node.node_id, self._earlier or self
        for parent in map(self._graph.node, self._graph.tables_read(node_id)):
            if guess := self.of(parent.node_id).guessed_from:
                yield f"{guess} above it was not checked"
            # A source that is edited to name no table is as wrong as a mistyped name.
            is_edited = parent.is_source and parent.node_id in self._reach.edited
            if not (self.of(parent.node_id).table or is_edited):
                yield f"the table of {parent.label} could not be read"
        if self.version.reads(node_id) & {"query", "existence", "unknown"} and self._replaced(node):
            yield "its SQL is written from tables that are not yet as they would be"
        old, new = (side.version.of(node_id) for side in (earlier, self))
        keys = ("pre-hook", "sql_header")
        if has_writing_hook(new, *keys) and hooks_of(old, *keys) != hooks_of(new, *keys):
            yield "its new hook may make what it reads"
        if self._reach.start_hook:
            yield "an edited on-run-start hook may make what it reads"
        if any(i.startswith("function.") and i in self._reach.edited for i in node.parents):
            yield "it calls a function that is not built yet"

    def _checked(self, node: Node, columns: Table, found: Table | None) -> Bound:
        node_id, fingerprint = node.node_id, self.version.of(node.node_id)
        adapter, warehouse = self.version.adapter_of(node_id), self._side.warehouse(node_id)
        checks = Checks(node, fingerprint, adapter.builds, warehouse)
        failures, not_checked, made = [*checks.of_strategy()], None, columns
        if not self._side.can_build(node_id):
            failures.append(Failure("config", f"there is no materialization {node.materialized}"))
        elif node.materialized not in _PLAIN:
            not_checked = f"dbt-obs does not know the materialization {node.materialized}"
        if node_id in self._reach.edited:
            failures += checks.of_place()
        if not node.is_test:
            failures += checks.of_columns(columns, found if keeps_table(node) else None)
        if promised := checks.contract():
            failures += checks.of_contract(promised, columns)
            not_checked = not_checked or promised.not_bound
            made = columns if node.materialized == "view" else promised.columns or columns
        types = map(adapter.column_type, ("VARCHAR", "TIMESTAMP"))
        table = table_after_run(node, fingerprint.config, found, made, *types)
        if found and (has_writing_hook(fingerprint) or fingerprint.names("build_macro")):
            # A hook or a materialization may add columns, and will do so again.
            had = (
                self._earlier.of(node_id).columns
                if self._earlier and self._stays(node_id)
                else None
            ) or columns
            table += tuple(c for c in found if c.name.lower() not in types_of((*had, *table)))
        return Bound(columns, found, table, tuple(failures), not_checked)

    def _of_other_queries(
        self, node: Node, compiled: Compiled, table: Table | None
    ) -> Iterator[Failure]:
        """Binds what its Jinja asked of the old tables, and its hooks that only read."""
        is_asking = (
            self._earlier and "query" in self.version.reads(node.node_id) and self._replaced(node)
        )
        for sql in compiled.queries if is_asking else ():
            refusal = self._ask(node, sql, table).refusal
            if refusal and self._side.warehouse(node.node_id).ask(sql).columns:
                yield Failure("invalid_sql", f"a query in its Jinja is refused: {refusal}")
        for hook in hooks_of(self.version.of(node.node_id), "post-hook"):
            sql = _THIS.sub(lambda _: self.version.relation(node.node_id) or "", hook).strip("; \n")
            if (
                _QUERY.match(sql)
                and "{" not in sql
                and (refusal := self._ask(node, sql, table).refusal)
            ):
                yield Failure("hook", f"its post-hook is refused: {refusal}")

    def _bind_seed(self, node: Node, found: Table | None) -> Bound:
        node_id, config = node.node_id, self.version.of(node.node_id).config
        warehouse, adapter = self._side.warehouse(node_id), self.version.adapter_of(node_id)
        seed = self._side.seed(node_id)
        if seed is None or (found and node_id not in self._reach.edited):
            return Bound(found) if found else self._unknown(node, "its file could not be read")
        if seed.problem or not seed.values:
            return self._refused(node, Failure("seed", seed.problem or "its file is empty"))
        is_quoted = config.get("quote_columns")
        quote = (
            warehouse.quote
            if is_quoted or (is_quoted is None and adapter.builds.quotes_seed_columns)
            else str
        )
        stored = types_of(found) if keeps_table(node) else {}
        given = config.get("column_types") or {}
        types = {
            n: stored.get(n.lower()) or given.get(n) or adapter.column_type(seed.kind(n))
            for n in seed.values
        }
        answer = warehouse.ask(
            "select " + ", ".join(f"cast(null as {t}) as {quote(n)}" for n, t in types.items())
        )
        if answer.refusal:
            return self._refused(node, Failure("seed", answer.refusal))
        if answer.columns is None:
            return self._unknown(node, answer.not_bound or "")
        bound = self._checked(node, answer.columns, found)
        unfit = (
            Failure("seed", f"{n} has a value that is no {t}")
            for n, t in types.items()
            if not seed.fits(n, t)
        )
        # It has to be fully refreshed to take other columns, and its readers then see those.
        return replace(bound, table=answer.columns, failures=(*bound.failures, *unfit))
