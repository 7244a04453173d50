"""Edits to the text of SQL with Jinja in it. Nothing here knows whether an edit does harm."""

import re
from collections.abc import Callable, Iterator
from random import Random

from sqlglot import Dialect
from sqlglot.errors import TokenError

from benchmarks.mutations.edits.subject import NoPlaceError, pick

JINJA = re.compile(r"\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}", re.S)
TYPES = ("varchar", "integer", "bigint", "double", "decimal(18, 2)", "date", "timestamp", "boolean")
_CLAUSES = {"from", "where", "group by", "order by", "having", "qualify", "limit", "union"}
_SWAPS = (
    ("=", "!=", ">", ">=", "<", "<="),
    ("+", "-", "*", "/"),
    ("and", "or"),
    ("asc", "desc"),
    ("true", "false"),
    ("sum", "min", "max", "avg", "count"),
    ("row_number", "rank", "dense_rank"),
    ("coalesce", "nullif", "greatest"),
    ("lower", "upper", "trim"),
)
Span = tuple[int, int]


class Sql:
    def __init__(self, text: str, columns: list[str], chance: Random) -> None:
        self.text, self.columns, self.chance = text, columns or ["id"], chance
        masked = JINJA.sub(_mask, text)
        try:
            tokens = Dialect.get_or_raise("duckdb").tokenize(masked)
        except TokenError:
            raise NoPlaceError from None
        self.spans = [(token.start, token.end + 1) for token in tokens]
        self.words = [" ".join(masked[a:b].lower().split()) for a, b in self.spans]

    def find(self, pattern: str) -> list[int]:
        return [at for at, word in enumerate(self.words) if re.fullmatch(pattern, word)]

    def one(self, pattern: str) -> int:
        return pick(self.chance, self.find(pattern))

    def word(self, at: int) -> str:
        return self.words[at] if 0 <= at < len(self.words) else ""

    def part(self, span: Span) -> str:
        return self.text[span[0] : span[1]]

    def put(self, *edits: tuple[Span, str]) -> str:
        text = self.text
        for (start, end), new in sorted(edits, reverse=True):
            text = text[:start] + new + text[end:]
        return text

    def items(self, keyword: int) -> list[Span]:
        """What follows a clause's keyword, split at its commas."""
        found, first, depth = [], keyword + 1 + (self.word(keyword + 1) == "distinct"), 0
        for at in range(first, len(self.words) + 1):
            word = self.word(at)
            depth += (word in ("(", "[")) - (word in (")", "]"))
            is_last = depth < 0 or not word or (depth == 0 and word in _CLAUSES)
            if is_last or (depth == 0 and word == ","):
                if at > first:
                    found.append((self.spans[first][0], self.spans[at - 1][1]))
                first = at + 1
            if is_last:
                break
        return found

    def select_list(self, at_least: int = 1) -> list[Span]:
        """The last one counts double, as it most often gives the model's columns."""
        lists = [items for at in self.find("select") if len(items := self.items(at)) >= at_least]
        return pick(self.chance, lists + lists[-1:])

    def column(self) -> tuple[Span, str, str]:
        """A selected column's place, expression and name."""
        span = pick(self.chance, self.select_list())
        if named := re.fullmatch(r"(?is)(.+?)\s+as\s+(\w+)", self.part(span)):
            return span, named[1], named[2]
        if plain := re.fullmatch(r"(?:\w+\.)?(\w+)", self.part(span)):
            return span, plain[0], plain[1]
        raise NoPlaceError

    def condition(self) -> str:
        column = pick(self.chance, self.columns)
        return pick(self.chance, (f"{column} is not null", f"hash({column}) % 2 = 0"))


def _mask(jinja: re.Match[str]) -> str:
    """Keeps every offset. An expression reads as one name, and the rest as spaces."""
    is_value = jinja[0].startswith("{{") and not re.match(r"\{\{-?\s*config\b", jinja[0])
    return ("_" if is_value else " ") * len(jinja[0])


def drop_column(sql: Sql) -> str:
    items = sql.select_list(2)
    at = sql.chance.randrange(len(items))
    return sql.put(((items[at - 1][1], items[at][1]) if at else (items[0][0], items[1][0]), ""))


def rename_column(sql: Sql) -> str:
    span, expression, name = sql.column()
    new = pick(sql.chance, (f"{name}_new", f"{name}_new", name.upper(), *sql.columns[:1]))
    return sql.put((span, f"{expression} as {new}"))


def add_column(sql: Sql) -> str:
    end = pick(sql.chance, sql.select_list())[1]
    value = pick(sql.chance, ("1", "'x'", "null", "current_date", pick(sql.chance, sql.columns)))
    name = pick(sql.chance, ("added", "added", "name", "id", pick(sql.chance, sql.columns)))
    return sql.put(((end, end), f", {value} as {name}"))


def reorder_columns(sql: Sql) -> str:
    one, other = sql.chance.sample(sql.select_list(2), 2)
    return sql.put((one, sql.part(other)), (other, sql.part(one)))


def retype_column(sql: Sql) -> str:
    span, expression, name = sql.column()
    cast = pick(sql.chance, ("cast", "try_cast"))
    return sql.put((span, f"{cast}({expression} as {pick(sql.chance, TYPES)}) as {name}"))


def change_expression(sql: Sql) -> str:
    span, old, name = sql.column()
    new = (
        f"case when false then {old} end",
        f"({old}) * 2",
        f"upper({old})",
        f"max({old}) over ()",
    )
    return sql.put((span, f"{pick(sql.chance, new)} as {name}"))


def change_literal(sql: Sql) -> str:
    span = sql.spans[sql.one(r"\d+|'.*'")]
    old = sql.part(span)
    new = (str(int(old) + 1),) if old.isdigit() else (f"{old[:-1]}x'", old.swapcase())
    return sql.put((span, pick(sql.chance, new)))


def change_operator(sql: Sql) -> str:
    places = [
        (at, other)
        for at, word in enumerate(sql.words)
        for group in _SWAPS
        if word in group and not (word == "*" and sql.word(at - 1) in ("select", ".", "(", ","))
        for other in group
        if other != word
    ]
    at, other = pick(sql.chance, places)
    return sql.put((sql.spans[at], other))


def change_join(sql: Sql) -> str:
    first = last = sql.one("join")
    while sql.word(first - 1) in ("left", "right", "full", "inner", "outer"):
        first -= 1
    kind = pick(sql.chance, ("left", "right", "full", "inner"))
    return sql.put(((sql.spans[first][0], sql.spans[last][1]), f"{kind} join"))


def change_filter(sql: Sql) -> str:
    if sql.find("where|on|having") and sql.chance.random() < 0.7:
        end = sql.spans[sql.one("where|on|having")][1]
        return sql.put(((end, end), pick(sql.chance, (f" {sql.condition()} and", " true or"))))
    if sql.text.rstrip().endswith("%}"):
        raise NoPlaceError
    return f"select * from (\n{sql.text}\n) as filtered where {sql.condition()}\n"


def change_grouping(sql: Sql) -> str:
    at = sql.one("group by|partition by|order by|union|select")
    end = sql.spans[at][1]
    if sql.words[at] in ("union", "select"):
        word = "all" if sql.words[at] == "union" else "distinct"
        has_it = sql.word(at + 1) == word
        return sql.put((sql.spans[at + 1], "") if has_it else ((end, end), f" {word}"))
    if len(items := sql.items(at)) > 1 and sql.chance.random() < 0.5:
        return sql.put(((items[0][0], items[1][0]), ""))
    return sql.put(((end, end), f" {pick(sql.chance, sql.columns)},"))


def mistype(sql: Sql) -> str:
    span = sql.spans[sql.one(r"[a-z]\w{2,}|,")]
    return sql.put((span, sql.part(span)[:-1]))


def comment(sql: Sql) -> str:
    start = sql.spans[sql.one("select|from|where")][0]
    remark = pick(sql.chance, ("-- A note.\n", "/* A note. */ ", "{# A note. #}"))
    return sql.put(((start, start), remark))


def layout(sql: Sql) -> str:
    return sql.put(
        *((sql.spans[at], f"\n  {sql.part(sql.spans[at])} ") for at in sql.find(",|from"))
    )


def keyword_case(sql: Sql) -> str:
    spans = [sql.spans[at] for at in sql.find("select|from|where|as|join|on|case|when|then|end")]
    return sql.put(*((span, sql.part(span).swapcase()) for span in spans))


def rename_relation(sql: Sql) -> str:
    """Of a CTE or a table's alias."""
    names = [
        word
        for at, word in enumerate(sql.words)
        if re.fullmatch(r"[a-z]\w*", word)
        and (sql.words[at + 1 : at + 3] == ["as", "("] or sql.word(at + 1) == ".")
    ]
    name = pick(sql.chance, names)
    places = [at for at in sql.find(name) if sql.word(at - 1) != "."]
    return sql.put(*((sql.spans[at], f"{name}_2") for at in places))


def change_jinja(sql: Sql) -> str:
    def edits() -> Iterator[tuple[Span, str]]:
        for block in JINJA.finditer(sql.text):
            if re.match(r"\{#|\{\{-?\s*(config|ref|source)\b", block[0]):
                continue
            for found in re.finditer(
                r"'[^']*'|\"[^\"]*\"|\b(?:\d+|if|[Tt]rue|[Ff]alse)\b", block[0]
            ):
                old, start = found[0], block.start() + found.start()
                new = {"if": "if not", "true": "false", "false": "true"}.get(old.lower())
                new = new or (str(int(old) + 1) if old.isdigit() else f"{old[:-1]}_x{old[-1]}")
                yield (start, start + len(old)), new

    return sql.put(pick(sql.chance, list(edits())))


EDITS: tuple[Callable[[Sql], str], ...] = (
    *2 * (drop_column, rename_column, retype_column),
    *(add_column, reorder_columns, change_expression, change_literal, change_operator),
    *(change_join, change_filter, change_grouping, change_jinja, mistype),
    *(comment, layout, keyword_case, rename_relation),
)
