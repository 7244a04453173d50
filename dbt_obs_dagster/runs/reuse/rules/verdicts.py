"""Judges what a node or a hook really sent to the warehouse, from dbt's log."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from msgspec import structs

from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.domain.project.session_states import ANY_TABLE, Name, SessionState, may_be
from dbt_obs_dagster.domain.records import WholeStatement
from dbt_obs_dagster.domain.text import digest
from dbt_obs_dagster.runs.reuse.rules.facts import Reason, Verdict, is_own, unseen
from dbt_obs_dagster.runs.reuse.rules.knowledge import Knowledge
from dbt_obs_dagster.sql.statements import name_of, named_writes, pieces_of, words_in, writes_of

_NOT_JUDGED = Verdict(doubts=(Reason("no_good_build", "its SQL has not been judged yet"),))
_FLAGS = re.IGNORECASE | re.VERBOSE | re.DOTALL
# The statements with which dbt's adapters ask for a table's columns, and for a schema's tables.
_COLUMNS = re.compile(
    r"""describe\s+table\s+(?P<path>\S+)
    |select\s+column_name,\s+column_type\s+as\s+data_type,[\w\s(),]+\(describe\s+(?P<inner>\S+)\)
    |select\s+column_name,\s+data_type,\s+character_maximum_length,\s+numeric_precision,
        \s+numeric_scale\s+from\s+\S*information_schema\.columns\s+where\s+table_name\s=\s'(?P<name>[^']+)'
        (\s+and\s+\S*table_schema\S*\s=\s'(?P<schema>[^']+)')?(\s+and\s+\S*table_catalog\S*\s=\s\S+)?
        \s+order\s+by\s+ordinal_position""",
    _FLAGS,
)
_TABLES = re.compile(
    r"select\s+'[^']*'\s+as\s+database,\s+table_?name\s+as\s+name,|show\s+(terse\s+)?objects\s",
    _FLAGS,
)
# What dbt asks during a build. These are its own only if the project's Jinja asks nothing.
_ASKED_BY_DBT = re.compile(
    r"describe\s*\(.*|select\s+version\(\)|select\s[\w\s,]+\sfrom\s+\w+\(\)\s+where\s.*", _FLAGS
)
_LOADS_SEED = re.compile(
    r"""insert\s+into\s+\S+\s+\([^()]*\)\s+values\s+\((%s|\?)
    |copy\s+\S+\s+from\s+'[^']+\.csv'\s+\(format\s+csv""",
    _FLAGS,
)
_MOVES_TABLE = re.compile(r"(drop|truncate)\s|alter\s+(table|view)\s+\S+\s+rename\s+to\s", _FLAGS)


class Sent:
    """The statements of one attempt."""

    def __init__(
        self,
        known: Knowledge,
        compiled_sql: Mapping[str, str],
        statements: Sequence[WholeStatement] | None,
    ) -> None:
        """`statements` is None if some were lost."""
        self._known, self._graph, self._compiled = known, known.graph, compiled_sql
        self._session = known.session or SessionState()
        self._is_whole = statements is not None
        self._by_node: dict[str | None, list[WholeStatement]] = defaultdict(list)
        for statement in statements or ():
            self._by_node[statement.node_id].append(statement)

    def _pieces(self, node: Node) -> Iterator[str]:
        """Leaves out what dbt alone wrote, and the node's compiled SQL."""
        code, sql = self._known.codes[node.node_id], self._compiled.get(node.node_id, "").strip()
        for own in self._by_node[node.node_id]:
            if code.has_scripts or (code.inspects and not own.is_building):
                is_wrapped = sql and own.is_building and not node.is_hook and code.has_sql
                yield from pieces_of(own.sql.replace(sql, "select 1") if is_wrapped else own.sql)
        # dbt compiles an ephemeral model once, for whichever of its readers comes first.
        for inlined in self._graph.inlined(node.node_id) if code.inspects else ():
            if self._known.codes[inlined].inspects:
                for other in {inlined, *self._inlining(inlined)} - {node.node_id}:
                    sent = (own.sql for own in self._by_node[other] if not own.is_building)
                    yield from (piece for sql in sent for piece in pieces_of(sql))

    def _inlining(self, ephemeral: str) -> Iterator[str]:
        for child in self._graph.children(ephemeral):
            yield child.node_id
            yield from self._inlining(child.node_id) if child.is_ephemeral else ()

    def writes(self, node: Node) -> frozenset[Name]:
        """The tables, other than its own, that the node or hook wrote."""
        code, writers = self._known.codes[node.node_id], self._session.writers
        found = {name for piece in self._pieces(node) for name in self._writes_of(piece, node)}
        calls_writer = writers and writers & words_in(self._compiled.get(node.node_id, ""))
        if calls_writer or not (self._is_whole or not (code.has_scripts or code.inspects)):
            found.add(ANY_TABLE)
        return frozenset(name for name in found if not is_own(name, node))

    def _writes_of(self, piece: str, node: Node) -> frozenset[Name]:
        return writes_of(piece, self._session.writers, may_set=node.is_hook)

    def writes_of_no_node(self) -> frozenset[Name]:
        found = (named_writes(own.sql) for own in self._by_node[None])
        return frozenset[Name]().union(*found) - {ANY_TABLE}

    def verdict(self, node: Node, last: Verdict) -> Verdict:
        """It has no context yet."""
        known = self._known
        code, sql = known.codes[node.node_id], self._compiled.get(node.node_id)
        if code.has_sql and sql is None:
            return _NOT_JUDGED
        # SQL that is ruled out already may be new in each run, and is not worth parsing.
        if set(code.doubts).intersection(known.doubts(node.node_id)):
            return _NOT_JUDGED
        read = [*self._graph.tables_read(node.node_id), *[node.node_id] * code.reads_itself]
        tables = {self._graph.node(node_id).table_key for node_id in read}
        key = digest(code.has_sql and sql, sorted(tables))
        is_plain = not (code.has_scripts or code.inspects)
        if key == last.digest and is_plain and known.has_same_context(node.node_id):
            return last
        verdict = Verdict(key)
        if sql is not None and code.has_sql:
            verdict = self._with_sql(verdict, sql, tables)
        # A unit test reads only its fixtures, and runs whenever its model does.
        for piece in self._pieces(node) if node.resource_type != "unit_test" else ():
            if code.asks or not _ASKED_BY_DBT.fullmatch(piece):
                verdict = self._with_piece(verdict, piece, node, tables)
        doubts = list(verdict.doubts)
        if not (is_plain or self._is_whole):
            doubts.append(Reason("no_good_build", "a part of dbt's log of its last run was lost"))
        if code.looks_up and self._session.relations is None:
            doubts.append(unseen("its Jinja looks for a table that it names itself"))
        return structs.replace(verdict, doubts=tuple(dict.fromkeys(doubts)))

    def _with_piece(self, verdict: Verdict, piece: str, node: Node, tables: set[Name]) -> Verdict:
        doubt = None
        if asked := _COLUMNS.fullmatch(piece):
            path = asked["path"] or asked["inner"]
            name = name_of(path or f"{asked['schema'] or ''}.{asked['name']}")
            if not is_own(name, node) and not (name[2] and any(may_be(name, t) for t in tables)):
                doubt = f"it reads the columns of {name[2] or 'a table'} without ref or source"
        elif others := sorted(n for n in self._writes_of(piece, node) if not is_own(n, node)):
            doubt = f"it has a hook or a macro that writes to {others[-1][2] or 'unknown tables'}"
        elif not _is_dbts(piece, node):
            return self._with_sql(verdict, piece, tables, node)
        return (
            structs.replace(verdict, doubts=(*verdict.doubts, unseen(doubt))) if doubt else verdict
        )

    def _with_sql(
        self, verdict: Verdict, sql: str, tables: set[Name], sender: Node | None = None
    ) -> Verdict:
        """A `sender` is given for a statement other than the node's compiled SQL."""
        from dbt_obs_dagster.sql.volatility import judge_sql

        dialect = self._graph.adapter_type or ""
        found = judge_sql(sql, dialect, self._session, may_write=sender is not None)
        others = {name for name in found.tables if not (sender and is_own(name, sender))}
        strays = sorted(n for n in others if not (n[1] and any(may_be(n, t) for t in tables)))
        paths = (".".join(filter(None, name)) or "a table" for name in strays)
        doubts = [
            *(Reason(*doubt) for doubt in found.doubts),
            *(unseen(f"it reads {path} without ref or source") for path in paths),
        ]
        return structs.replace(
            verdict,
            doubts=(*verdict.doubts, *doubts),
            reads_date=verdict.reads_date or found.reads_date,
            asks_rows=verdict.asks_rows or bool(sender and (others or found.reads_date)),
            names=tuple(sorted(found.names.union(verdict.names))),
            strays=tuple(sorted({*verdict.strays, *strays})),
        )


def _is_dbts(piece: str, node: Node) -> bool:
    """Whether it is one of dbt's own statements that read no rows, or that need not be judged."""
    # A snapshot reads the clock, but writes it only with a change.
    if node.resource_type == "snapshot" and "dbt_scd_id" in piece:
        return True
    is_load = node.resource_type == "seed" and _LOADS_SEED.match(piece)
    return bool(is_load or _TABLES.match(piece) or _MOVES_TABLE.match(piece))
