"""Traces what is left of each part of a query once its tree has been followed."""

from typing import Any

from dbt_obs_dagster.domain.text import digest
from dbt_obs_dagster.sql.bound import spend
from dbt_obs_dagster.sql.columns.loose_words import LooseWords, Part, Word, is_date_part
from dbt_obs_dagster.sql.columns.relations import Relation, Trace, combined
from dbt_obs_dagster.sql.columns.scopes import VisibleNames
from dbt_obs_dagster.sql.names import quoted


class Remainders:
    def __init__(self, loose: LooseWords) -> None:
        self._loose = loose
        self._scopes: list[VisibleNames] = []
        self.not_understood = tuple(
            sorted({p.not_understood or "" for p in loose.parts.values()} - {""})
        )

    def is_unknown(self, node: Any) -> bool:
        return bool((part := self._loose.parts.get(id(node))) and part.not_understood)

    def of(self, node: Any, scope: VisibleNames) -> Trace | None:
        """What else goes into an item, a source or a query. Ask after tracing its tree."""
        if not self._scopes or self._scopes[-1] is not scope:
            self._scopes.append(scope)
        if (part := self._loose.parts.get(id(node))) is None:
            return None
        part.is_traced = True
        return self._traced(part, scope)

    def added_to(self, result: Relation) -> Relation:
        """What no part took may stand anywhere, so it counts for the rows and for every column."""
        parts = [part for part in self._loose.parts.values() if not part.is_traced]
        parts = [part for part in parts if part.words or part.columns or part.not_understood]
        found = [self._traced(part, scope) for part in parts for scope in self._scopes]
        if not (traces := list(dict.fromkeys(filter(None, found)))):
            return result
        extra = combined("unplaced", traces)
        result = result.with_added(extra) if extra.inputs else result
        return result.with_rows(combined("with", [result.rows, extra]))

    def _traced(self, part: Part, scope: VisibleNames) -> Trace | None:
        notes = scope.notes
        missed = [column for column in part.columns if id(column) not in notes.seen]
        if not (missed or part.words or part.not_understood):
            return None
        spend(1 + len(part.words) // 4)
        words = [
            *part.words,
            *(Word(n.name, True, True, n.args.get("quoted")) for c in missed for n in c.parts),
        ]
        traces = [trace for word in words if (trace := _column(word, part, scope))]
        if part.not_understood:
            traces.append(scope.everything().marked(self._loose.digest))
        return combined(digest(*(word.text for word in words)), traces)


def _column(word: Word, part: Part, scope: VisibleNames) -> Trace | None:
    name, fold = word.text.lower(), scope.notes.grammar.fold
    if not word.may_be_listed or name in part.other_names:
        return None
    key = quoted(word.text) if word.is_quoted and fold and fold(word.text) != word.text else name
    if word.has_parts and scope.has_source(key):
        return None
    is_sure = not (word.is_part or is_date_part(name) or scope.notes.grammar.date_parts_are_words)
    if name in part.units and is_sure:
        return scope.resolve([key])
    return scope.lenient().lookup([key]) if word.may_be_unlisted or scope.lists(key) else None
