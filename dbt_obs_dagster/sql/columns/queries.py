"""Walks a statement's CTEs, unions and FROM clauses, and gives its analysis."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from sqlglot import exp

from dbt_obs_dagster.sql.analysis import (
    EPHEMERAL_PREFIX,
    Analysis,
    Caution,
    KnownTable,
    Rest,
)
from dbt_obs_dagster.sql.columns.expressions import traced
from dbt_obs_dagster.sql.columns.hidden_columns import restore_columns
from dbt_obs_dagster.sql.columns.relations import (
    Relation,
    Trace,
    combined,
    either,
    stacked_by_name,
    stacked_by_position,
)
from dbt_obs_dagster.sql.columns.scopes import Notes, VisibleNames
from dbt_obs_dagster.sql.columns.select_list import SelectList, ordering
from dbt_obs_dagster.sql.parsing import QUERIES, UnreadableError, parse_query
from dbt_obs_dagster.warehouses.adapters import adapter_for
from dbt_obs_dagster.warehouses.facts import Grammar

# Finds the node that a table's dotted name, in lower case, stands for.
Finder = Callable[[tuple[str, ...]], KnownTable | None]

_JOIN_WORDS = ("side", "kind", "method")
_NOT_A_CLAUSE = ("this", "expression", "with_", "alias", "db", "catalog", "joins", "pivots")
_HOLD_A_CALL = (exp.Table, exp.Lateral, exp.TableFromRows)
# A function that sqlglot does not know is judged by its name, as it is anywhere else.
_ROWS_FROM_ARGUMENTS = (
    exp.Values,
    exp.Unnest,
    exp.Explode,
    exp.GenerateSeries,
    exp.Generator,
    exp.Anonymous,
)


def analyse_sql(sql: str, dialect: str | None, find: Finder, caution: Caution | None) -> Analysis:
    walker = _Walker(adapter_for(dialect).grammar, find, Notes(caution=caution))
    try:
        query = parse_query(sql, dialect).query
        restore_columns(query, dialect)
        return walker.analysis(query)
    except UnreadableError as error:
        return Analysis(unknown=str(error))
    except RecursionError:
        return Analysis(unknown="its SQL is nested too deeply")


class _Walker:
    def __init__(self, grammar: Grammar, find: Finder, notes: Notes) -> None:
        self._grammar = grammar
        self._find = find
        self._notes = notes

    def analysis(self, statement: Any) -> Analysis:
        notes = self._notes
        result = self._query(statement, {}, None)
        if not self._grammar.numbers_repeated_columns:
            counts = Counter(name for name, _ in result.columns)
            notes.faults |= {f"it has two columns named {n}" for n in counts if counts[n] > 1}
        return Analysis(
            {name: trace.formula() for name, trace in result.by_name.items()},
            tuple(Rest(r.node_id, tuple(sorted(r.hidden)), r.extra.formula()) for r in result.rest),
            result.rows.formula(),
            tuple(sorted(notes.named)),
            tuple(sorted(notes.tables)),
            tuple(sorted(notes.unresolved)),
            tuple(sorted(notes.ambiguous)),
            tuple(sorted(notes.faults)),
            tuple(sorted(notes.missing)),
        )

    def _subquery(self, query: Any, scope: VisibleNames) -> Relation:
        return self._query(query, scope.ctes, scope)

    def _trace(self, expression: Any, scope: VisibleNames) -> Trace:
        return traced(expression, scope, self._subquery)

    def _query(
        self, query: Any, ctes: Mapping[str, Relation], outer: VisibleNames | None
    ) -> Relation:
        scope = VisibleNames(self._notes, self._with(query.args.get("with_"), ctes, outer), outer)
        if isinstance(query, exp.Select):
            self._from(query, scope)
            return SelectList(query, scope, self._subquery, self._grammar).relation()
        if isinstance(query, exp.SetOperation):
            return self._with_clauses(query, self._set_operation(query, scope), scope)
        if isinstance(query, exp.Subquery):
            return self._with_clauses(query, self._query(query.this, scope.ctes, outer), scope)
        if isinstance(query, exp.Pivot):
            return self._pivoted(self._source(query.this, scope), [query], scope)
        self._add_source(query, scope, is_alone=not query.args.get("joins"))
        return scope.star

    def _with(
        self, clause: Any, ctes: Mapping[str, Relation], outer: VisibleNames | None
    ) -> Mapping[str, Relation]:
        if not clause:
            return ctes
        ctes = dict(ctes)
        for cte in clause.expressions:
            name, body, columns = cte.alias.lower(), cte.this, _column_names(cte)
            ephemeral = self._find((name,)) if name.startswith(EPHEMERAL_PREFIX) else None
            if ephemeral and not ephemeral.is_inlined:
                # An ephemeral model is a node with an analysis of its own.
                continue
            if not isinstance(body, (*QUERIES, exp.Values, exp.Pivot, exp.Table)):
                raise UnreadableError("one of its CTEs is not a SELECT")
            union = body.unnest() if isinstance(body, exp.Subquery) else body
            may_recur = isinstance(union, exp.SetOperation) and (
                clause.recursive or name not in ctes
            )
            if may_recur and any(_is_bare(t, name) for t in union.expression.find_all(exp.Table)):
                ctes[name] = self._query(union.this, ctes, outer).renamed(columns)
                # Each round carries a value one column further.
                for _ in ctes[name].columns:
                    ctes[name] = self._query(body, ctes, outer).renamed(columns)
            ctes[name] = self._query(body, ctes, outer).renamed(columns)
            if ephemeral:
                self._notes.tables.add(ephemeral.node_id)
                ctes[name] = ctes[name].as_node(ephemeral.node_id)
        return ctes

    def _set_operation(self, query: exp.SetOperation, scope: VisibleNames) -> Relation:
        # A loop, since a macro can write a union of more tables than Python's recursion allows.
        chain = [query]
        while isinstance(first := chain[-1].this, exp.SetOperation) and not _clauses_of(first):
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
            how = f"{step.key} {is_distinct} {step.text('side')} {step.text('kind')}"
            result = replace(result, rows=combined(how, [left.rows, right.rows, *compared]))
        return result

    def _with_clauses(self, query: Any, relation: Relation, around: VisibleNames) -> Relation:
        """Applies an ORDER BY, LIMIT or sample that follows a union, a bracket or a table."""
        scope = _scope_of(relation, around)
        steps = [
            ordering(clause, relation, scope, self._subquery)
            if key == "order"
            else self._trace(clause, scope).marked(key)
            for key, clause in _clauses_of(query)
        ]
        rows = combined("clauses", [relation.rows, *steps]) if steps else relation.rows
        return replace(relation, rows=rows)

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
        if isinstance(source, exp.Subquery) and not source.alias and _joins_within(source):
            inner = VisibleNames(self._notes, scope.ctes, scope.outer)
            self._add_source(source.this, inner)
            mark = str(len(scope.sources))
            added = [(alias, relation.marked(mark)) for alias, relation in inner.sources]
            relation = inner.star.marked(mark)
        else:
            relation = self._source(source, scope)
            # In a join of a table with itself, the place tells `a.id` from `b.id`.
            relation = relation if is_alone else relation.marked(str(len(scope.sources)))
            added = [(_alias_of(source), relation)]
        is_first = not scope.sources
        scope.sources += added
        scope.star = relation if is_first else self._joined(scope, relation, join)
        if join and (pivots := join.args.get("pivots")):
            scope.star = self._pivoted(scope.star, pivots, scope)
            scope.sources = [(pivots[-1].alias.lower(), scope.star)]
        for nested in source.args.get("joins") or ():
            self._add_source(nested.this, scope, nested)

    def _joined(self, scope: VisibleNames, right: Relation, join: Any) -> Relation:
        left, args = scope.star, join.args if join else {}
        side, kind, method = (str(args.get(word) or "").upper() for word in _JOIN_WORDS)
        shared = [name.name.lower() for name in args.get("using") or ()]
        conditions = []
        if method == "NATURAL":
            shared = [name for name in left.by_name if name in right.by_name]
            conditions += [left.values, right.values] if left.rest or right.rest else []
        for name in shared:
            sides = [_scope_of(relation, scope).resolve([name]) for relation in (left, right)]
            scope.merged[name] = either(sides)
            conditions.append(scope.merged[name])
        keys = [(name, scope.merged[name]) for name in shared]
        own = [[c for c in relation.columns if c[0] not in shared] for relation in (left, right)]
        if self._grammar.using_keeps_place and left.by_name.keys() >= set(shared):
            keys, own[0] = [], [(n, scope.merged[n] if n in shared else t) for n, t in left.columns]
        rest = tuple(part.without(shared) for part in (*left.rest, *right.rest))
        scope.star = Relation((*keys, *own[0], *own[1]), rest, starred=left.starred + right.starred)
        stated = [args.get(key) for key in ("on", "match_condition", "expressions")]
        conditions += [self._trace(condition, scope) for condition in stated if condition]
        how = f"join {side} {'' if kind in ('INNER', 'OUTER') else kind} {method}"
        rows = combined(how, [left.rows, right.rows, *conditions])
        if kind in ("SEMI", "ANTI") and side != "RIGHT":
            scope.sources.pop()
            return replace(left, rows=rows)
        return replace(scope.star, rows=rows)

    def _source(self, source: Any, scope: VisibleNames) -> Relation:
        if isinstance(source, exp.Table) and isinstance(source.this, (exp.Identifier, exp.Dot)):
            relation = self._with_clauses(source, self._table(source, scope), scope)
        elif isinstance(source, QUERIES):
            relation = self._subquery(source, scope)
        elif isinstance(source, exp.Lateral) and isinstance(source.this, QUERIES):
            relation = self._subquery(source.this, scope)
        else:
            relation = self._function(source, scope)
        relation = relation.renamed(_column_names(source))
        pivots = source.args.get("pivots")
        return self._pivoted(relation, pivots, scope) if pivots else relation

    def _table(self, table: exp.Table, scope: VisibleNames) -> Relation:
        parts = tuple(part.name.lower() for part in table.parts)
        if len(parts) == 1 and parts[0] in scope.ctes:
            return scope.ctes[parts[0]]
        if known := self._find(parts):
            self._notes.tables.add(known.node_id)
            return Relation.of(known)
        if len(parts) > 1 and scope.source(parts[0]):
            return Relation.opaque(scope.resolve(parts))
        return Relation.opaque(Trace.outside(".".join(part.name for part in table.parts)))

    def _function(self, source: Any, scope: VisibleNames) -> Relation:
        """UNNEST, FLATTEN, VALUES and table functions."""
        call = [[k, v] for k, v in sorted(source.args.items()) if k not in _NOT_A_CLAUSE[3:] and v]
        trace = self._trace([source.key, call], scope)
        # A function can be given a whole table or CTE by its name.
        given = [self._table(t, scope).whole for t in source.find_all(exp.Table) if t is not source]
        names = (word.name.lower() for word in source.find_all(exp.Column, exp.Literal))
        given += [scope.ctes[name].whole for name in names if name in scope.ctes]
        callee = source.this if isinstance(source, _HOLD_A_CALL) else source
        if not isinstance(callee, _ROWS_FROM_ARGUMENTS):
            given.append(Trace.outside("table"))
        trace = combined("function", [trace, *given])
        names_given = _column_names(source)
        if isinstance(offset := source.args.get("offset"), exp.Identifier):
            names_given.append(offset.name.lower())
        if names_given and not self._grammar.unnests_fields:
            columns = [(name, trace.marked(str(i))) for i, name in enumerate(names_given)]
            if isinstance(source, (exp.Values, exp.Lateral, exp.Unnest)):
                return Relation(tuple(columns), (), trace)
        return Relation.opaque(trace)

    def _pivoted(self, relation: Relation, pivots: list[Any], around: VisibleNames) -> Relation:
        """The columns that a pivot does not name are its keys, so each one counts for all."""
        scope = VisibleNames(Notes(named=self._notes.named, tables=self._notes.tables), around.ctes)
        scope.sources, scope.star = [("", relation)], relation
        stated = [
            [[k, v] for k, v in sorted(pivot.args.items()) if k not in ("this", "with_") and v]
            for pivot in pivots
        ]
        return Relation.opaque(combined("pivot", [relation.whole, self._trace(stated, scope)]))


def _scope_of(relation: Relation, around: VisibleNames) -> VisibleNames:
    return VisibleNames(around.notes, around.ctes, around.outer, [("", relation)], relation)


def _clauses_of(query: Any) -> list[tuple[str, Any]]:
    ignored = (*_NOT_A_CLAUSE, "distinct", "by_name", "side", "kind")
    clauses = [(k, v) for k, v in sorted(query.args.items()) if v and k not in ignored]
    if query.args.get("match"):
        raise UnreadableError("it uses MATCH_RECOGNIZE")
    return clauses


def _joins_within(source: Any) -> bool:
    """Whether it is a join in brackets."""
    if isinstance(source, exp.Select):
        return False
    is_bracket = isinstance(source, exp.Subquery)
    return bool(source.args.get("joins")) or (is_bracket and _joins_within(source.this))


def _alias_of(source: Any) -> str:
    pivots = source.args.get("pivots")
    name = source.name if isinstance(source, exp.Table) else ""
    return str((pivots and pivots[-1].alias) or source.alias or name).lower()


def _column_names(source: Any) -> list[str]:
    return [name.lower() for name in source.alias_column_names]


def _is_bare(table: exp.Table, name: str) -> bool:
    return not table.db and table.name.lower() == name
