"""Finds what compiled SQL reads besides its inputs. Importing this imports sqlglot."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, NamedTuple

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.scope import traverse_scope
from sqlglot.tokenizer_core import Token, TokenType

from dbt_obs_dagster.domain.project.session_states import Name, SessionState
from dbt_obs_dagster.domain.secrets import MASKED
from dbt_obs_dagster.sql.parsing import UnreadableError, dialect_of, parse_query
from dbt_obs_dagster.sql.statements import words_in
from dbt_obs_dagster.sql.understood import not_understood
from dbt_obs_dagster.sql.words import BARE, CALLED, DATES, volatile_word
from dbt_obs_dagster.warehouses.adapters import adapter_for

_VOLATILE = (
    exp.Rand,
    exp.Randn,
    exp.Uuid,
    exp.NextValueFor,
    exp.TableSample,
    exp.HistoricalData,
    exp.Version,
)
# sqlglot's names for functions that read something other than their arguments.
_READS_ELSEWHERE = re.compile(r"Read|AI|ML|Predict|Generate(Text|Embedding)|VectorSearch|ToFile")
# Any other function with no arguments can only be telling something of the session or the clock.
_NEED_NO_ARGUMENT = frozenset(
    """row_number rank dense_rank percent_rank cume_dist pi count array map struct list_value
    object_construct array_construct json_object json_build_object jsonb_build_object
    json_build_array jsonb_build_array count_star""".split()  # noqa: SIM905
)
# Built-in functions that sqlglot has no class for, and that depend only on their arguments. The
# list serves where the warehouse does not say so itself.
_PLAIN = _NEED_NO_ARGUMENT | frozenset(
    """age array_dims array_lower array_ndims array_upper btrim cardinality date_part datepart
    date_sub epoch every gcd hash hashtext isfinite json_agg json_array_elements
    json_array_elements_text json_array_length json_each json_each_text json_typeof jsonb_agg
    jsonb_array_elements jsonb_array_elements_text jsonb_array_length jsonb_each jsonb_each_text
    jsonb_extract_path jsonb_extract_path_text jsonb_object_keys jsonb_set jsonb_strip_nulls
    jsonb_typeof justify_days justify_hours justify_interval lcm list_aggregate list_extract
    list_position list_sum list_unique make_date make_interval make_time make_timestamp num_nonnulls
    num_nulls octet_length printf product quote_ident quote_literal ratio_to_report regexp_match
    regexp_matches regexp_split_to_array regexp_split_to_table row row_to_json timezone to_date
    to_days to_hours to_json to_jsonb to_minutes to_months to_seconds to_timestamp to_varchar
    to_weeks to_years trunc try_strptime try_to_date try_to_timestamp""".split()  # noqa: SIM905
)
# These look like functions, and are in no catalog since they are a part of the grammar.
_SYNTAX = frozenset(
    """array case cast coalesce columns cube extract greatest grouping grouping_id ifnull least
    nullif position rollup row trim try try_cast unpack""".split()  # noqa: SIM905
)
_NOT_NAMES = (TokenType.STRING, TokenType.NUMBER, TokenType.HEREDOC_STRING)
# The strings that may read the clock when they are cast.
_MOMENT = re.compile(r"\s*(now|today|tomorrow|yesterday)\b[\s\d:.+-]*", re.IGNORECASE)
SYSTEM_COLUMNS = frozenset({"rowid", "ctid", "xmin", "xmax", "cmin", "cmax", "tableoid"})


class Doubt(NamedTuple):
    cause: Literal["volatile", "unseen_input"]
    # A clause that can follow "It was built because".
    text: str


@dataclass
class Judgement:
    doubts: list[Doubt] = field(default_factory=list)
    reads_date: bool = False
    tables: set[Name] = field(default_factory=set)
    # The functions and types that it uses, also through one another.
    names: set[str] = field(default_factory=set)


def judge_sql(
    sql: str, dialect: str, session: SessionState, *, may_write: bool = False
) -> Judgement:
    """With `may_write` it can be any one statement, and its tables include those it writes."""
    found, waiting = _judged(sql, dialect, session, may_write=may_write)
    waiting |= session.implicit
    followed = set()
    while waiting:
        followed.add(name := min(waiting))
        for definition in session.definitions.get(name, ()):
            if definition.queries is None:
                found.doubts.append(_unknown_function(name))
            for query in definition.queries or ():
                inner, more = _judged(query, dialect, session, may_write=False)
                waiting |= more
                found.names |= inner.names
                found.reads_date |= inner.reads_date
                found.doubts += (
                    Doubt(c, f"it uses {name}, and there {t}") for c, t in inner.doubts
                )
                found.doubts += [_unseen(f"it uses {name}, which reads a table")] * bool(
                    inner.tables
                )
        waiting -= followed
    found.doubts = list(dict.fromkeys(found.doubts))
    return found


def _judged(
    sql: str, dialect: str, session: SessionState, *, may_write: bool
) -> tuple[Judgement, set[str]]:
    """Also returns the names whose definitions are run."""
    try:
        tree, tokens = parse_query(sql, dialect, may_write=may_write)
        found = Judgement(list(_doubts(tree, dialect, session)), tables=_tables(tree))
    except (UnreadableError, SqlglotError, RecursionError, ValueError):
        doubts = [_volatile(word) for word in [volatile_word(sql)] if word]
        unread = [*doubts, _unseen("its SQL could not be parsed")]
        return Judgement(unread, names=_defined(words_in(sql), session)), set()
    if not may_write and tree.find(exp.DML, exp.DDL, exp.Into):
        found.doubts.append(_unseen("its SQL is more than a query"))
    if not (may_write or found.doubts):
        for what in filter(None, map(not_understood, tree.walk())):
            found.doubts.append(_unseen(f"its SQL has a construct that is not understood ({what})"))
    found.reads_date = any(map(_is_date, tree.walk()))
    words = [token for token in tokens if token.token_type not in _NOT_NAMES]
    calls = [
        a
        for a, b in pairwise(tokens)
        if b.token_type == TokenType.L_PAREN and a.token_type not in _NOT_NAMES
    ]
    called = {token.text.lower() for token in calls}
    defined = _defined({token.text.lower() for token in words}, session)
    found.names = defined | {name for name in called if name.isidentifier()}
    found.doubts += _doubts_of_catalog(tree, calls, dialect, session)
    if adapter_for(dialect).grammar.fields_call_functions:
        called |= {b.text.lower() for a, b in pairwise(tokens) if a.token_type == TokenType.DOT}
    types = {name for name in defined if any(d.is_type for d in session.definitions[name])}
    return found, (defined & called) | types


def _defined(words: set[str], session: SessionState) -> set[str]:
    """A word with a masked secret in it may be any name."""
    is_hidden = any(MASKED in word for word in words)
    return set(session.definitions) if is_hidden else words & session.definitions.keys()


def _doubts_of_catalog(
    tree: exp.Expr, calls: list[Token], dialect: str, session: SessionState
) -> Iterator[Doubt]:
    """Goes by each name as it was typed, since sqlglot gives many of them one meaning."""
    if session.builtins is None:
        return
    anonymous = {_name_of(f) for f in tree.find_all(exp.Anonymous, exp.AnonymousAggFunc)}
    of_sqlglot = dialect_of(dialect).parser_class.FUNCTIONS
    for token in calls:
        name = token.text.lower()
        trust = session.builtins.get(name)
        is_word = token.token_type in (TokenType.VAR, TokenType.IDENTIFIER)
        is_function = name in anonymous or (is_word and name.upper() in of_sqlglot)
        if trust == "volatile":
            yield _volatile(name)
        elif name in DATES | CALLED or trust == "steady":
            continue
        elif trust or (is_function and name not in _SYNTAX and name not in session.definitions):
            yield _unknown_function(name)


def _unknown_function(name: str) -> Doubt:
    return _unseen(f"it calls {name}, a function whose inputs are not known")


def _unseen(text: str) -> Doubt:
    return Doubt("unseen_input", text)


def _volatile(what: str) -> Doubt:
    return Doubt("volatile", f"it uses {what}, which differs in each run")


def _name_of(function: exp.Func) -> str:
    return (function.name if isinstance(function, exp.Anonymous) else function.sql_name()).lower()


def _has_arguments(function: exp.Func) -> bool:
    return next(function.iter_expressions(), None) is not None


def _is_date(part: exp.Expr) -> bool:
    """With an argument, `current_date` is the date in some other zone than the session's."""
    return isinstance(part, exp.Func) and _name_of(part) in DATES and not _has_arguments(part)


def _doubts(query: exp.Expr, dialect: str, session: SessionState) -> Iterator[Doubt]:
    strings_read_clock = adapter_for(dialect).grammar.strings_read_clock
    for part in query.walk():
        if isinstance(part, _VOLATILE):
            yield _volatile(part.sql(dialect).strip().split("(")[0].lower() or "a sample")
        elif isinstance(part, exp.DynamicIdentifier) or (
            isinstance(part, exp.TableFromRows) and not isinstance(part.this, exp.Func)
        ):
            yield _unseen("it takes the name of a table or column from a text")
        elif isinstance(part, exp.Func) and not _is_date(part):
            yield from _doubts_about_function(part, session)
        elif isinstance(part, exp.Column) and part.name.lower() in BARE:
            yield _volatile(part.name.lower())
        elif isinstance(part, exp.Column) and part.name.lower() in SYSTEM_COLUMNS:
            yield _unseen(f"it reads {part.name}")
        elif isinstance(part, exp.Dot) and part.name.lower() in BARE:
            yield _volatile(part.name.lower())
        elif isinstance(part, exp.Literal) and part.is_string and strings_read_clock:
            if _MOMENT.fullmatch(part.name):
                yield _volatile(f"'{part.name}'")
        elif isinstance(part, exp.Parameter | exp.SessionParameter | exp.Placeholder):
            yield _unseen("it reads a variable of the session")
        elif isinstance(part, exp.Command):
            yield _unseen("its SQL is more than a query")
        elif isinstance(part, exp.Pivot) and not (part.args.get("unpivot") or _lists_values(part)):
            yield _unseen("its PIVOT takes its columns from the rows")


def _lists_values(pivot: exp.Pivot) -> bool:
    columns = pivot.fields or pivot.expressions
    has_lists = all(isinstance(column, exp.In) and column.expressions for column in columns)
    return has_lists and not any(column.find(exp.PivotAny, exp.Select) for column in columns)


def may_read_elsewhere(function: exp.Func) -> bool:
    """Whether it may read data other than its arguments, as a team's own function can."""
    return (
        (isinstance(function, exp.Anonymous) and _name_of(function) not in _PLAIN)
        or isinstance(function, exp.AnonymousAggFunc)
        or bool(_READS_ELSEWHERE.match(type(function).__name__))
    )


def _doubts_about_function(function: exp.Func, session: SessionState) -> Iterator[Doubt]:
    name = _name_of(function)
    is_left_to_catalog = session.builtins is not None and isinstance(function, exp.Anonymous)
    # `age` with one argument counts up to today.
    if name in CALLED | DATES or (name == "age" and len(function.expressions) < 2):
        yield _volatile(name)
    elif session.builtins is None and (
        may_read_elsewhere(function)
        # A function in a schema is the team's own, whatever its name.
        or (isinstance(function.parent, exp.Dot) and function.arg_key == "expression")
        or (isinstance(function.parent, exp.Table) and function.parent.db)
    ):
        yield _unknown_function(name)
    # sqlglot has a class for `current_user` and the like, which need no brackets.
    elif not (_has_arguments(function) or name in _NEED_NO_ARGUMENT or is_left_to_catalog):
        yield _volatile(name)


def _tables(query: exp.Expr) -> set[Name]:
    own_queries = {
        id(table)
        for scope in traverse_scope(query)
        for table in scope.tables
        if not table.db and table.name.lower() in map(str.lower, scope.cte_sources)
    }
    return {
        (table.catalog.lower(), table.db.lower(), table.name.lower())
        for table in query.find_all(exp.Table)
        # A function in FROM is judged as any other function is.
        if id(table) not in own_queries and not isinstance(table.this, exp.Func)
    }


def may_read_rows(sql: str, dialect: str | None) -> bool:
    """False only if the query is known to make up all of its rows itself."""
    try:
        tree, _ = parse_query(sql, dialect)
        functions = (t.this for t in tree.find_all(exp.Table) if isinstance(t.this, exp.Func))
        return bool(_tables(tree)) or any(map(may_read_elsewhere, functions))
    except (UnreadableError, SqlglotError, RecursionError, ValueError):
        return True
