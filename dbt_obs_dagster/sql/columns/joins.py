"""The columns and rows of a join."""

from typing import Any

from dbt_obs_dagster.sql.columns.relations import Relation, Trace, combined, either
from dbt_obs_dagster.sql.columns.scopes import Tracer, VisibleNames
from dbt_obs_dagster.sql.names import key_of, plain

_WORDS = ("side", "kind", "method")


def joined(scope: VisibleNames, right: Relation, join: Any, trace: Tracer) -> Relation:
    """Joins the last of the scope's sources to those before it. A comma has no `join`."""
    left, args, grammar = scope.star, join.args if join else {}, scope.notes.grammar
    side, kind, method = (str(args.get(word) or "").upper() for word in _WORDS)
    shared = [key_of(name, grammar) for name in args.get("using") or ()]
    conditions = []
    if method == "NATURAL":
        theirs = set(map(plain, right.by_name))
        shared = [name for name in left.by_name if plain(name) in theirs]
        conditions += [left.values, right.values] if left.rest or right.rest else []
    for name in shared:
        sides = [scope.only(relation).resolve([name]) for relation in (left, right)]
        scope.merged[name] = either(sides).spelled(sides[0].spelling)
        conditions.append(scope.merged[name])
    keys = [(name, scope.merged[name]) for name in shared]
    own = [_without(relation, shared) for relation in (left, right)]
    if grammar.using_keeps_place and left.by_name.keys() >= set(shared):
        keys, own[0] = [], [(n, scope.merged[n] if n in shared else t) for n, t in left.columns]
    rest = tuple(part.without(shared) for part in (*left.rest, *right.rest))
    scope.star = Relation((*keys, *own[0], *own[1]), rest, starred=left.starred | right.starred)
    stated = [args.get(key) for key in ("on", "match_condition")]
    conditions += [trace(condition, scope) for condition in stated if condition]
    how = f"join {side} {'' if kind in ('INNER', 'OUTER') else kind} {method}"
    rows = combined(how, [left.rows, right.rows, *conditions])
    if kind in ("SEMI", "ANTI") and side != "RIGHT":
        scope.sources.pop()
        return left.with_rows(rows)
    return scope.star.with_rows(rows)


def _without(relation: Relation, names: list[str]) -> list[tuple[str, Trace]]:
    keys = set(map(relation.key_for, names))
    return [column for column in relation.columns if column[0] not in keys]
