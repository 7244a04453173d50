"""Checks sqlglot's tree against the SQL's tokens, and against the list of what is understood.

The tree loses things: the column `unit` of `date_trunc(unit, day)` becomes a keyword in it, and
functions that differ get one class. So each word that the tree does not account for is handed to
the part of the query in which it stands. There it goes into the digest, and may name a column.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sqlglot import Dialect, exp
from sqlglot.tokenizer_core import Token, TokenType

from dbt_obs_dagster.domain.text import digest
from dbt_obs_dagster.sql.bound import UnreadableError, spend
from dbt_obs_dagster.sql.columns.hidden_columns import is_bound
from dbt_obs_dagster.sql.parsing import CLOSING, OPENING, Parsed
from dbt_obs_dagster.sql.understood import gives_shape, not_understood
from dbt_obs_dagster.warehouses.facts import Grammar


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# The tree is trusted to keep what these mean, and they are no column unless it says so.
_KEYWORDS = _words(
    """all and anti as asc asof between by case cast cross desc distinct else end except exclude
    exists false from full having ilike in inner intersect is join lateral left like limit
    materialized natural not null offset on or outer over positional qualify recursive rename
    replace right select semi then true union using values when where window with"""
) | {"group by", "order by", "partition by"}
_CONSTANTS = _words("null true false all")
# These are no column either, but the digest keeps them.
_SYNTAX = _words(
    """unbounded preceding following nulls ignore respect within group interval at to for into
    both leading trailing escape collate similar without ordinality fetch only lambda if"""
)
_PHRASES = {
    tuple(phrase.split())
    for phrase in """nulls first, nulls last, current row, time zone, rows between, range between,
    groups between, rows unbounded, range unbounded, rows only, fetch first, timestamp with,
    timestamp without, include nulls""".split(",")  # noqa: SIM905
}
_SYNONYMS = {"integer": "int", "bool": "boolean", "numeric": "decimal", "ifnull": "coalesce"}
_BEFORE_NO_COLUMN = frozenset({TokenType.DCOLON, TokenType.ALIAS})
_AFTER_NO_COLUMN = frozenset({TokenType.L_PAREN, TokenType.STRING, TokenType.FARROW})
_START_A_CLAUSE = frozenset(
    TokenType[name]
    for name in _words(
        """COMMA SELECT FROM JOIN ON USING WHERE GROUP_BY HAVING QUALIFY WINDOW ORDER_BY LIMIT
        UNION EXCEPT INTERSECT"""
    )
)
# The commonest tokens, which need no further look.
_PLAIN_WORDS = frozenset({TokenType.VAR, TokenType.IDENTIFIER, TokenType.STRING, TokenType.NUMBER})
_SIGNS = frozenset({TokenType.DOT, TokenType.EQ, TokenType.DCOLON})
_LITERALS = frozenset(kind for kind in TokenType if kind.name.endswith(("STRING", "NUMBER")))
# The places in the tree where a name is given, or is that of something else than a column.
_OTHER_NAMES = _words(
    """Alias.alias PivotAlias.alias TableAlias.this TableAlias.columns Table.this Table.db
    Table.catalog Window.this Window.alias Join.using Dot.expression PropertyEQ.this Kwarg.this
    ColumnDef.this Lambda.expressions Comprehension.expression Comprehension.position
    Collate.expression DataType.kind Unnest.offset Anonymous.this Extract.this Interval.unit
    IntervalSpan.this IntervalSpan.expression JSONPath.expressions Pivot.expressions"""
)
_QUERIES = _words("Select Union Except Intersect Subquery")
_START_A_PART = _words("Select.expressions Select.laterals Star.replace From.this Join.this")


class Word(NamedTuple):
    text: str
    # Whether it may be a column that is known, and whether it may be one that is not.
    may_be_listed: bool = False
    may_be_unlisted: bool = False
    is_quoted: bool = False
    # Whether a dot follows it, and whether one comes before it.
    has_parts: bool = False
    is_part: bool = False


@dataclass(eq=False, slots=True)
class Part:
    """One item of a SELECT list, one source in FROM, or the rest of one query."""

    words: list[Word] = field(default_factory=list)
    # The tree's columns, each of which has to be traced.
    columns: list[Any] = field(default_factory=list)
    # What the tree has without its position: names of other things, and parts of dates.
    other_names: tuple[str, ...] = ()
    units: tuple[str, ...] = ()
    not_understood: str | None = None
    is_traced: bool = False


class LooseWords:
    def __init__(self, parsed: Parsed, grammar: Grammar, is_skipped: Callable[[Any], bool]) -> None:
        """`is_skipped` picks the CTEs that are no part of this analysis."""
        self._tokens = parsed.tokens
        self._grammar = grammar
        # The parts by the id of their node. The words that have no part are under 0.
        self.parts = {0: Part()}
        # By position: the part of each token that the tree has, and whether that explains it.
        self._placed: dict[int, tuple[Part, bool]] = {}
        self._survey(parsed.query, is_skipped)
        self._hand_out()

    @property
    def digest(self) -> str:
        """Of the whole SQL, without its layout and comments."""
        return digest([(token.token_type.name, token.text) for token in self._tokens])

    def _survey(self, query: Any, is_skipped: Callable[[Any], bool]) -> None:
        # Each node comes with its part, its place, and whether it is outside a skipped CTE.
        stack = [(query, self.parts[0], "From.this", True)]
        while stack:
            node, part, place, counts = stack.pop()
            kind = type(node).__name__
            if kind == "CTE" and is_skipped(node):
                part, counts = Part(), False
            elif counts and (place in _START_A_PART or kind in _QUERIES):
                part = self.parts[id(node)] = Part()
            if counts and (unknown := not_understood(node)):
                if gives_shape(node):
                    raise UnreadableError(f"it has a clause that is not understood ({unknown})")
                part.not_understood = unknown
            if (start := node.meta_get("start")) is not None:
                is_name = kind == "Identifier" and self._is_known(node, place)
                self._placed[start] = part, is_name or kind == "Literal"
            elif place in _OTHER_NAMES:
                spend(len(part.other_names) // 32)
                part.other_names += (node.name.lower(),)
            elif place.endswith(".unit"):
                part.units += (node.name.lower(),)
            if kind == "UnpivotColumns":
                part.other_names += ("name", "value")
            elif kind == "Column":
                part.columns.append(node)
            for child in node.iter_expressions():
                if kind == "Column" and type(child) is exp.Identifier:
                    self._placed[child.meta_get("start")] = part, True
                else:
                    stack.append((child, part, f"{kind}.{child.arg_key}", counts))

    def _is_known(self, name: Any, place: str) -> bool:
        if place in _OTHER_NAMES:
            return True
        # What stands before a function is its schema, unless `hidden_columns` made it a column.
        if place == "Dot.this" and not self._grammar.chains_calls:
            return True
        return is_bound(name, name.name) or _is_made_by_unpivot(name)

    def _hand_out(self) -> None:
        """A word that has no position in the tree goes to the parts on both sides of it."""
        tokens, placed = self._tokens, self._placed
        for passage in _passages(tokens):
            last: Part | None = None
            waiting: list[Word] = []
            for at in passage:
                part, is_explained = placed.get(tokens[at].start, (None, False))
                if part:
                    if part is not last:
                        part.words += waiting
                    last, waiting = part, []
                if not is_explained and (word := self._word(at)):
                    if last:
                        last.words.append(word)
                    waiting += [] if part else [word]
            if not last:
                self.parts[0].words += waiting

    def _word(self, at: int) -> Word | None:
        token = self._tokens[at]
        kind, text = token.token_type, token.text.lower()
        if kind in _LITERALS:
            return Word(repr(token.text))
        if not (kind == TokenType.IDENTIFIER or text[:1].isalpha() or text[:1] == "_"):
            return None
        before, after = self._tokens[at - 1], self._tokens[min(at + 1, len(self._tokens) - 1)]
        dots = after.token_type == TokenType.DOT, before.token_type == TokenType.DOT
        if kind == TokenType.IDENTIFIER:
            return Word(token.text, True, True, True, *dots)
        if self._grammar.date_parts_are_words and is_date_part(text):
            return Word(text)
        # Whatever it is elsewhere, a word that is a whole argument or follows a dot can be a name.
        is_argument = before.text in ("(", ",") and after.text in (",", ")")
        if not (dots[1] or (is_argument and text not in _CONSTANTS)):
            if text in _KEYWORDS:
                return None
            if text in _SYNTAX or _neighbours_rule_out(before, text, after):
                return Word(_SYNONYMS.get(text, text))
        is_call = after.token_type == TokenType.L_PAREN
        return Word(text, not is_call, kind == TokenType.VAR, False, *dots)


def _neighbours_rule_out(before: Token, word: str, after: Token) -> bool:
    if before.token_type in _BEFORE_NO_COLUMN or after.token_type in _AFTER_NO_COLUMN:
        return True
    return not _PHRASES.isdisjoint([(before.text.lower(), word), (word, after.text.lower())])


def is_date_part(word: str) -> bool:
    return word.upper() in Dialect.VALID_INTERVAL_UNITS


def _is_made_by_unpivot(name: Any) -> bool:
    holder = name.parent.parent if isinstance(name.parent, exp.In | exp.Tuple) else None
    return isinstance(holder, exp.Pivot) and holder.unpivot


def _passages(tokens: list[Token]) -> Iterator[list[int]]:
    """Cuts the tokens at each clause and item. A subquery is left out of the passage around it."""
    passage: list[int] = []
    # For each open bracket that holds a query, the passage around it.
    around: list[list[int] | None] = []
    for at, token in enumerate(tokens):
        kind = token.token_type
        if kind in _PLAIN_WORDS:
            passage.append(at)
        elif kind in _SIGNS:
            continue
        elif kind in OPENING:
            around.append(None)
        elif kind in CLOSING:
            if around and (outer := around.pop()) is not None:
                yield passage
                passage = outer
        elif around and around[-1] is None:
            is_first = tokens[at - 1].token_type == TokenType.L_PAREN
            if kind == TokenType.SELECT or (is_first and kind in (TokenType.FROM, TokenType.WITH)):
                around[-1], passage = passage, []
            else:
                passage.append(at)
        elif kind in _START_A_CLAUSE:
            yield passage
            passage = [] if kind == TokenType.COMMA else [at]
        else:
            passage.append(at)
    yield passage
