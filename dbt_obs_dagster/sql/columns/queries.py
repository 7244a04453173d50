"""Walks a statement's CTEs, unions and FROM clauses, and gives its analysis."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sqlglot import exp

from dbt_obs_dagster.sql.analysis import EPHEMERAL_PREFIX, Analysis, Caution, KnownTable, Rest
from dbt_obs_dagster.sql.bound import UnreadableError, bounded, spend
from dbt_obs_dagster.sql.columns.expressions import traced
from dbt_obs_dagster.sql.columns.hidden_columns import restore_columns
from dbt_obs_dagster.sql.columns.joins import joined
from dbt_obs_dagster.sql.columns.loose_words import LooseWords
from dbt_obs_dagster.sql.columns.pivots import pivoted
from dbt_obs_dagster.sql.columns.relations import (
    Relation,
    Trace,
    combined,
    stacked_by_name,
    stacked_by_position,
)
from dbt_obs_dagster.sql.columns.remainders import Remainders
from dbt_obs_dagster.sql.columns.scopes import Finder, Notes, VisibleNames
from dbt_obs_dagster.sql.columns.select_list import SelectList, ordering
from dbt_obs_dagster.sql.columns.table_functions import table_function
from dbt_obs_dagster.sql.names import is_quoted, key_of, plain
from dbt_obs_dagster.sql.parsing import QUERIES, Parsed, parse_query
from dbt_obs_dagster.warehouses.adapters import adapter_for

Ctes = Mapping[str, Relation | None]

_NOT_A_CLAUSE = ("this", "expression", "with_", "alias", "db", "catalog", "joins", "pivots")


def analyse_sql(sql: str, dialect: str | None, find: Finder, caution: Caution | None) -> Analysis:
    try:
        parsed = parse_query(sql, dialect)
        with bounded():
            restore_columns(parsed.query, dialect)
            notes = Notes(adapter_for(dialect).grammar, find, caution)
            return _Walker(parsed, notes).analysis()
    except UnreadableError as error:
        return Analysis(unknown=str(error))


class _Walker:
    def __init__(self, parsed: Parsed, notes: Notes) -> None:
        self._statement = parsed.query
        self._notes = notes
        self._grammar = notes.grammar
        self._remainders = Remainders(LooseWords(parsed, notes.grammar, self._has_own_analysis))

    def analysis(self) -> Analysis:
        notes = self._notes
        result = self._remainders.added_to(self._query(self._statement, {}, None))
        if self._grammar.numbers_repeated_columns:
            is_repeated = len(result.by_name) < len(result.columns)
            result = result.numbered() if is_repeated and not result.rest else result
        else:
            counts = Counter(name for name, _ in result.columns)
            notes.faults |= {f"it has two columns named {n}" for n in counts if counts[n] > 1}
        alike = Counter(map(plain, result.by_name))
        columns, exact_names = {}, {}
        for key, trace in result.by_name.items():
            name = key if alike[plain(key)] > 1 else plain(key)
            if exact := key[1:-1] if is_quoted(key) else trace.spelling:
                exact_names[name] = exact
            columns[name] = trace.marked(exact).formula()
        rest = [(r.node_id, sorted(map(plain, r.hidden)), r.extra.formula()) for r in result.rest]
        not_understood = self._remainders.not_understood
        return Analysis(
            columns,
            tuple(Rest(node_id, tuple(hidden), formula) for node_id, hidden, formula in rest),
            result.rows.formula(),
            tuple(sorted(notes.named)),
            tuple(sorted(notes.tables)),
            tuple(sorted(notes.unresolved)),
            tuple(sorted(notes.ambiguous)),
            tuple(sorted(notes.faults)),
            # A construct that is not understood may give names of its own.
            () if not_understood else tuple(sorted(notes.missing)),
            exact_names=exact_names,
            not_understood=not_understood,
        )

    def _ephemeral(self, cte: Any) -> KnownTable | None:
        name = cte.alias.lower()
        return self._notes.find((name,)) if name.startswith(EPHEMERAL_PREFIX) else None

    def _has_own_analysis(self, cte: Any) -> bool:
        return bool((ephemeral := self._ephemeral(cte)) and not ephemeral.is_inlined)

    def _subquery(self, query: Any, scope: VisibleNames) -> Relation:
        return self._query(query, scope.ctes, scope)

    def _trace(self, expression: Any, scope: VisibleNames) -> Trace:
        return traced(expression, scope, self._subquery)

    def _query(self, query: Any, ctes: Ctes, outer: VisibleNames | None) -> Relation:
        spend(25)
        scope = VisibleNames(self._notes, self._with(query.args.get("with_"), ctes, outer), outer)
        if isinstance(query, exp.Select):
            self._from(query, scope)
            result = SelectList(query, scope, self._subquery, self._remainders).relation()
        elif isinstance(query, exp.SetOperation):
            result = self._with_clauses(query, self._set_operation(query, scope), scope)
            scope = scope.only(result)
        elif isinstance(query, exp.Subquery):
            result = self._with_clauses(query, self._query(query.this, scope.ctes, outer), scope)
            scope = scope.only(result)
        elif isinstance(query, exp.Pivot):
            scope = scope.only(self._source(query.this, scope))
            result = pivoted(scope.star, [query], scope, self._trace)
        else:
            self._add_source(query, scope, is_alone=not query.args.get("joins"))
            return scope.star
        if extra := self._remainders.of(query, scope):
            return result.with_rows(combined("with", [result.rows, extra]))
        return result

    def _with(self, clause: Any, around: Ctes, outer: VisibleNames | None) -> Ctes:
        if not clause:
            return around
        own = [cte for cte in clause.expressions if not self._has_own_analysis(cte)]
        names = [key_of(cte.args["alias"].this, self._grammar) for cte in own]
        spend(len(around) // 8)
        # Some warehouses let a CTE read a later one, with or without RECURSIVE.
        waiting = dict.fromkeys(names)
        ctes = {**around, **waiting} if clause.recursive else {**waiting, **around}
        for name, cte in zip(names, own, strict=True):
            if not clause.recursive and ctes[name] is None:
                del ctes[name]
            body, columns = cte.this, self._notes.column_names(cte)
            if not isinstance(body, (*QUERIES, exp.Values, exp.Pivot, exp.Table)):
                raise UnreadableError("one of its CTEs is not a SELECT")
            start = union = body.unnest() if isinstance(body, exp.Subquery) else body
            while isinstance(start, exp.SetOperation):
                start = start.this
            # Snowflake needs no RECURSIVE.
            may_recur = start is not union and ctes.get(name) is None
            if may_recur and any(_is_bare(t, name) for t in union.find_all(exp.Table)):
                inner = self._with(union.args.get("with_"), ctes, outer)
                ctes[name] = first = self._query(start, inner, outer).renamed(columns)
                # Each round carries a value one column further.
                for _ in first.columns:
                    ctes[name] = self._query(body, ctes, outer).renamed(columns)
            ctes[name] = result = self._query(body, ctes, outer).renamed(columns)
            if ephemeral := self._ephemeral(cte):
                self._notes.tables.add(ephemeral.node_id)
                ctes[name] = result.as_node(ephemeral.node_id)
        return ctes

    def _set_operation(self, query: exp.SetOperation, scope: VisibleNames) -> Relation:
        # A loop, since a macro can write a union of more tables than Python's recursion allows.
        chain = [query]
        while isinstance(first := chain[-1].this, exp.SetOperation) and not (
            _clauses_of(first) or first.ctes
        ):
            chain.append(first)
        result = self._query(first, scope.ctes, scope.outer)
        for step in reversed(chain):
            left, right = result, self._query(step.expression, scope.ctes, scope.outer)
            if step.args.get("by_name"):
                result = stacked_by_name(left, right)
            else:
                result = stacked_by_position(left, right)
                if not (left.rest or right.rest) and len(left.columns) != len(right.columns):
                    fault = f"the sides of its {step.key.upper()} differ in their number of columns"
                    self._notes.faults.add(fault)
            is_distinct = bool(step.args.get("distinct"))
            compared = [result.values] if is_distinct or not isinstance(step, exp.Union) else []
            # sqlglot reads from left to right, but without brackets INTERSECT comes first.
            comes_first = step.key == "intersect" and isinstance(step.this, exp.Union | exp.Except)
            if comes_first and any(other.args.get("by_name") for other in chain):
                raise UnreadableError("it mixes INTERSECT and BY NAME without brackets")
            how = f"{step.key} {is_distinct} {comes_first}"
            result = result.with_rows(combined(how, [left.rows, right.rows, *compared]))
        return result

    def _with_clauses(self, query: Any, relation: Relation, around: VisibleNames) -> Relation:
        """Applies an ORDER BY, LIMIT or sample that follows a union, a bracket or a table."""
        # After a union, ORDER BY may also use the names of its other sides and their tables.
        scope = around.only(relation).lenient()
        steps = [
            ordering(clause, relation, scope, self._subquery)
            if key == "order"
            else self._trace(clause, scope).marked(key)
            for key, clause in _clauses_of(query)
        ]
        rows = combined("clauses", [relation.rows, *steps]) if steps else relation.rows
        return relation.with_rows(rows)

    def _from(self, select: exp.Select, scope: VisibleNames) -> None:
        joins = select.args.get("joins") or []
        laterals = select.args.get("laterals") or []
        if source := select.args.get("from_"):
            is_alone = not (joins or laterals or _joins_within(source.this))
            self._add_source(source.this, scope, is_alone=is_alone)
        for join in joins:
            self._add_source(join.this, scope, join)
        for lateral in laterals:
            self._add_source(lateral, scope)

    def _add_source(
        self, source: Any, scope: VisibleNames, join: Any = None, *, is_alone: bool = False
    ) -> None:
        is_bracket = isinstance(source, exp.Subquery) and not source.alias and _joins_within(source)
        # `a JOIN b JOIN c ON x ON y` joins b and c first, as if they were in brackets.
        is_nested = bool(join and source.args.get("joins"))
        if is_bracket or is_nested:
            inner = VisibleNames(self._notes, scope.ctes, scope)
            self._add_source(source if is_nested else source.this, inner)
            mark = str(len(scope.sources))
            added = [(alias, relation.marked(mark)) for alias, relation in inner.sources]
            relation = inner.star.marked(mark)
        else:
            relation = self._source(source, scope)
            # In a join of a table with itself, the place tells `a.id` from `b.id`.
            relation = relation if is_alone else relation.marked(str(len(scope.sources)))
            added = [(self._alias_of(source), relation)]
        is_first = not scope.sources
        scope.sources += added
        scope.star = relation if is_first else joined(scope, relation, join, self._trace)
        if join and (pivots := join.args.get("pivots")):
            scope.star = pivoted(scope.star, pivots, scope, self._trace)
            scope.sources = [(self._alias_of(join), scope.star)]
        for nested in () if is_nested else source.args.get("joins") or ():
            self._add_source(nested.this, scope, nested)

    def _alias_of(self, source: Any) -> str:
        aliases = [n.args.get("alias") for n in (*(source.args.get("pivots") or ())[-1:], source)]
        names = [alias.this if isinstance(alias, exp.TableAlias) else alias for alias in aliases]
        names += [source.parts[-1]] if isinstance(source, exp.Table) and source.parts else []
        return next((key_of(name, self._grammar) for name in names if name), "")

    def _source(self, source: Any, scope: VisibleNames) -> Relation:
        if isinstance(source, exp.Table) and isinstance(source.this, (exp.Identifier, exp.Dot)):
            relation = self._with_clauses(source, self._table(source, scope), scope)
        elif isinstance(source, (*QUERIES, exp.Pivot)):
            relation = self._subquery(source, scope)
        elif isinstance(source, exp.Lateral) and isinstance(source.this, QUERIES):
            relation = self._subquery(source.this, scope)
        else:
            relation = table_function(source, scope, self._trace)
        before = relation = relation.renamed(self._notes.column_names(source))
        if pivots := source.args.get("pivots"):
            relation = pivoted(relation, pivots, scope, self._trace)
        within = VisibleNames(self._notes, scope.ctes, scope, [("", before)], before)
        if extra := self._remainders.of(source, within):
            return replace(
                relation.with_added(extra), rows=combined("with", [relation.rows, extra])
            )
        return relation

    def _table(self, table: exp.Table, scope: VisibleNames) -> Relation:
        parts = [key_of(part, self._grammar) for part in table.parts]
        if len(parts) == 1 and parts[0] in scope.ctes:
            if (cte := scope.ctes[parts[0]]) is None:
                raise UnreadableError("a CTE reads a later one, or itself outside a plain UNION")
            return cte
        if known := self._notes.find(tuple(map(plain, parts))):
            return self._notes.table(known)
        # BigQuery unnests an array that is named in FROM.
        if len(parts) > 1 and (scope.has_source(parts[0]) or self._is_array(parts, scope)):
            return Relation.opaque(scope.resolve(parts))
        return Relation.opaque(Trace.outside(repr([parts, table.name])))

    def _is_array(self, parts: list[str], scope: VisibleNames) -> bool:
        return self._grammar.unnests_fields and scope.lists(parts[0])


def _clauses_of(query: Any) -> list[tuple[str, Any]]:
    ignored = (*_NOT_A_CLAUSE, "distinct", "by_name")
    return [(k, v) for k, v in sorted(query.args.items()) if v and k not in ignored]


def _joins_within(source: Any) -> bool:
    """Whether it is a join in brackets."""
    if isinstance(source, exp.Select):
        return False
    is_bracket = isinstance(source, exp.Subquery)
    return bool(source.args.get("joins")) or (is_bracket and _joins_within(source.this))


def _is_bare(table: exp.Table, name: str) -> bool:
    return not table.db and table.name.lower() == plain(name)
