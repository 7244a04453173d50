"""Puts subqueries in the place of tables, and leaves the rest of the SQL exactly as it is.

It reads tokens and no syntax tree, so it also works on SQL that sqlglot cannot parse.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from sqlglot import TokenType, exp
from sqlglot.errors import TokenError

from dbt_obs_dagster.sql.parsing import dialect_of

Key = tuple[str, str, str]

_WORD = re.compile(r"[^\W\d][\w$]*")
# BigQuery lets a project's name have dashes without quotes.
_DASHED_PATH = re.compile(r"([A-Za-z]\w*(?:-\w+)+)\.`?(\w+)`?\.(`\w+`|\w+)")
_SET_OPERATORS = {"union", "intersect", "except", "minus"}
_ENDS_FROM = {"select", "where", "group", "having", "qualify", "window", "order", "limit", "for"}
_STARTS_QUERY = {"select", "with", "from", "values", "table", "pivot", "unpivot"}
_TAKE_FROM = {"extract", "substring", "substr", "trim", "overlay"}
_JOINS = {"join", "inner", "left", "right", "full", "cross", "natural"}
_NO_ALIAS = {
    *(*_ENDS_FROM, *_JOINS, "union", "intersect", "except", "offset", "fetch", "on", "using"),
    *("lateral", "tablesample"),
}
# Each of these is an alias, unless one of its words follows.
_NO_ALIAS_BEFORE = {
    **{word: {"("} for word in ("at", "before", "changes", "match_recognize", "match_condition")},
    **{word: {"(", "include", "exclude"} for word in ("pivot", "unpivot")},
    **dict.fromkeys(("asof", "positional", "semi", "anti"), _JOINS),
    "sample": {"(", "bernoulli", "row", "system", "block"},
    "minus": {"(", "select", "all"},
}


@dataclass
class _Name:
    """A name with dots in it. The offsets are into the SQL, and `after` is the next token's."""

    parts: list[str]
    # Each part as it is written, and where it ends.
    written: list[str]
    ends: list[int]
    start: int
    after: int
    # For a table: what has to go before its subquery, and the alias that it has to be given.
    prefix: str = ""
    alias: str | None = None


@dataclass
class _Query:
    outer: "_Query | None" = None
    tables: list[_Name] = field(default_factory=list)


@dataclass
class _Brackets:
    query: _Query
    # The word before the opening bracket.
    function: str = ""
    in_from: bool = False


def with_tables(sql: str, dialect: str, tables: Mapping[Key, str]) -> str:
    """Puts `(subquery)` wherever the SQL names one of the tables, whose keys are in lower case.

    A name of two parts counts if just one of the tables has that schema and name.
    """
    try:
        reader = _Reader(sql, dialect)
    except TokenError:
        # A quote or a comment is left open, which the warehouse will say.
        return sql
    names = list(reader.names())
    edits = []
    for name, query, is_table in names:
        if is_table and (key := _key(name.parts, tables)):
            namesakes = [t for t in query.tables if t.alias and t.parts[-1] == name.parts[-1]]
            if name.alias and len(namesakes) > 1:
                # `a.orders` can be joined to `b.orders`, but two subqueries need two names.
                name.alias = f"inlined_{name.start}"
            subquery = tables[key] + "\n" * bool(re.search(r"(--|//|#).*\Z", tables[key]))
            alias = f" as {name.alias} " if name.alias else ""
            alias = alias.rstrip() if sql[name.ends[-1] :][:1] in " \n)," else alias
            edits.append((name.start, name.ends[-1], f"{name.prefix}({subquery}){alias}"))
    for name, query, is_table in names:
        if not is_table and (found := _qualifier(name, query, tables)):
            edits.append((name.start, *found))
    pieces, done = [], 0
    for start, end, text in sorted(edits):
        pieces += [sql[done:start], text]
        done = end
    return "".join([*pieces, sql[done:]])


def _key(parts: list[str], tables: Mapping[Key, str]) -> Key | None:
    if len(parts) == 3:
        return key if (key := (parts[0], parts[1], parts[2])) in tables else None
    found = [key for key in tables if list(key[1:]) == parts] if len(parts) == 2 else []
    return found[0] if len(found) == 1 else None


def _qualifier(
    column: _Name, query: _Query | None, tables: Mapping[Key, str]
) -> tuple[int, str] | None:
    """Finds where the table's name ends in `schema.table.column`, and the alias to put there."""
    while query:
        for table in query.tables:
            if table.alias and (key := _key(table.parts, tables)):
                for length in (3, 2):
                    if len(column.parts) > length and tuple(column.parts[:length]) == key[-length:]:
                        return column.ends[length - 1], table.alias
        query = query.outer
    return None


class _Reader:
    def __init__(self, sql: str, dialect: str) -> None:
        self._sql = sql
        self._dialect = dialect_of(dialect)
        self._tokens = self._dialect.tokenize(sql)
        # A string or a quoted name keeps its quotes here, so it is never taken for a keyword.
        self._written = [sql[token.start : token.end + 1] for token in self._tokens]
        self._words = [(text.lower().split() or [""])[0] for text in self._written]

    def _word(self, at: int) -> str:
        return self._words[at] if 0 <= at < len(self._words) else ""

    def _is_name(self, at: int) -> bool:
        return bool(self._word(at)) and (
            self._tokens[at].token_type == TokenType.IDENTIFIER
            or bool(_WORD.fullmatch(self._written[at]))
        )

    def names(self) -> Iterator[tuple[_Name, _Query, bool]]:
        """Yields the tables and the longer names of columns, each with its query."""
        stack, at, expects_table = [_Brackets(_Query())], 0, False
        while at < len(self._words):
            word, inside = self._words[at], stack[-1]
            if expects_table and (word in ("only", ":") or self._word(at + 1) == ":"):
                at += 1
            elif self._is_name(at) and (
                self._word(at + 1) == "." or (expects_table and word not in _STARTS_QUERY)
            ):
                name = self._name(at, expects_table)
                if expects_table and self._word(name.after) != "(":
                    self._as_table(name, at)
                    inside.query.tables.append(name)
                    yield name, inside.query, True
                elif len(name.parts) > 2:
                    yield name, inside.query, False
                at, expects_table = name.after, False
            else:
                expects_table = self._follow(stack, at, expects_table)
                at += 1

    def _follow(self, stack: list[_Brackets], at: int, expects_table: bool) -> bool:
        """Keeps track of the clause, and returns whether a table comes next."""
        word, before, inside = self._words[at], self._word(at - 1), stack[-1]
        if word in ("(", "[", "{"):
            is_join = expects_table and self._word(at + 1) not in _STARTS_QUERY
            stack.append(
                _Brackets(inside.query if is_join else _Query(inside.query), before, is_join)
            )
            return is_join
        if word in (")", "]", "}"):
            del stack[max(1, len(stack) - 1) :]
        elif before in ("as", ".") and word != "select":
            return False
        elif word == "from":
            compares = before == "distinct" and self._word(at - 2) in ("is", "not")
            if not compares and inside.function not in _TAKE_FROM:
                inside.in_from = True
                return True
        elif word in ("pivot", "unpivot", "table"):
            return before in ("", "(", ")", "all", *_SET_OPERATORS) and (
                not inside.in_from and (word != "table" or self._word(at + 1) != "(")
            )
        elif word in _SET_OPERATORS and before != "*":
            if word != "minus" or self._word(at + 1) in _NO_ALIAS_BEFORE[word]:
                inside.query, inside.in_from = _Query(inside.query.outer), False
        elif word in _ENDS_FROM:
            inside.in_from = False
            inside.function = "" if word == "select" else inside.function
        return word == "join" or (word == "," and inside.in_from)

    def _name(self, at: int, is_table: bool) -> _Name:
        start = self._tokens[at].start
        name = _Name([], [], [], start, at)
        if is_table and (path := _DASHED_PATH.match(self._sql, start)):
            name.written, name.ends = list(path.groups()), [path.end()] * 3
            name.parts = [part.strip("`").lower() for part in name.written]
            name.after += sum(token.start < path.end() for token in self._tokens[at:])
            return name
        while True:
            token, written = self._tokens[at], self._written[at]
            # One pair of backquotes may hold a whole path.
            inner = token.text.split(".") if written.startswith("`") else [token.text]
            name.parts += [part.lower() for part in inner]
            name.written += [f"`{part}`" for part in inner] if len(inner) > 1 else [written]
            name.ends += [token.end + 1] * len(inner)
            name.after = at + 1
            if self._word(at + 1) != "." or not (
                self._is_name(at + 2) or self._word(at + 2) == "*"
            ):
                return name
            at += 2

    def _as_table(self, name: _Name, at: int) -> None:
        before, after = self._word(at - 1), self._word(name.after)
        if before in ("only", "table"):
            # Neither word can stand before a subquery.
            name.start = self._tokens[at - 1].start
            name.prefix = "select * from " if before == "table" else ""
        is_clause = after in _NO_ALIAS or (
            self._word(name.after + 1) in _NO_ALIAS_BEFORE.get(after, ())
        )
        if before == ":" or (self._is_name(name.after) and not is_clause):
            return
        name.alias = name.written[-1]
        if _WORD.fullmatch(name.alias):
            # A reserved word needs no quotes after a dot, but does as an alias.
            folded = self._dialect.normalize_identifier(exp.to_identifier(name.alias, False))
            name.alias = exp.to_identifier(folded.name, True).sql(self._dialect)
