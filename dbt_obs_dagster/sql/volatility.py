"""Finds what compiled SQL reads besides its inputs. Importing this imports sqlglot."""

import re
from collections.abc import Iterator, Set
from typing import Literal, NamedTuple

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.scope import traverse_scope

from dbt_obs_dagster.sql.parsing import UnreadableError, parse_query
from dbt_obs_dagster.sql.words import BARE, CALLED, DATES, volatile_word
from dbt_obs_dagster.warehouses.adapters import adapter_for

# A table's database, schema and name, in lower case.
Name = tuple[str, str, str]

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
# Built-in functions that sqlglot has no class for, and that depend only on their arguments.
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
# The strings that may read the clock when they are cast.
_MOMENT = re.compile(r"\s*(now|today|tomorrow|yesterday)\b[\s\d:.+-]*", re.IGNORECASE)
_SYSTEM_COLUMNS = frozenset({"rowid", "ctid", "xmin", "xmax", "tableoid"})


class Doubt(NamedTuple):
    cause: Literal["volatile", "unseen_input"]
    # A clause that can follow "It was built because".
    text: str


class Judgement(NamedTuple):
    doubts: tuple[Doubt, ...] = ()
    reads_date: bool = False


def judge_sql(sql: str, dialect: str, inputs: Set[Name]) -> Judgement:
    """`inputs` are the tables that the node may read."""
    try:
        query = parse_query(sql, dialect).query
        if not isinstance(query, exp.Pivot):
            dates = [part for part in query.walk() if _is_date(part)]
            doubts = [*_doubts(query, dialect), *_other_tables(query, inputs)]
            return Judgement(tuple(dict.fromkeys(doubts)), reads_date=bool(dates))
    except (UnreadableError, SqlglotError, RecursionError, ValueError):
        pass
    doubts = [_unseen("its SQL could not be parsed")]
    if word := volatile_word(sql):
        doubts.insert(0, _volatile(word))
    return Judgement(tuple(doubts))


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


def _doubts(query: exp.Expr, dialect: str) -> Iterator[Doubt]:
    strings_read_clock = adapter_for(dialect).grammar.strings_read_clock
    for part in query.walk():
        if isinstance(part, _VOLATILE):
            yield _volatile(part.sql(dialect).strip().split("(")[0].lower() or "a sample")
        elif isinstance(part, exp.DynamicIdentifier) or (
            isinstance(part, exp.TableFromRows) and not isinstance(part.this, exp.Func)
        ):
            yield _unseen("it takes the name of a table or column from a text")
        elif isinstance(part, exp.Func) and not _is_date(part):
            yield from _doubts_about_function(part)
        elif isinstance(part, exp.Column) and part.name.lower() in BARE:
            yield _volatile(part.name.lower())
        elif isinstance(part, exp.Column) and part.name.lower() in _SYSTEM_COLUMNS:
            yield _unseen(f"it reads {part.name}")
        elif isinstance(part, exp.Dot) and part.name.lower() in BARE:
            yield _volatile(part.name.lower())
        elif isinstance(part, exp.Literal) and part.is_string and strings_read_clock:
            if _MOMENT.fullmatch(part.name):
                yield _volatile(f"'{part.name}'")
        elif isinstance(part, exp.Parameter | exp.SessionParameter | exp.Placeholder):
            yield _unseen("it reads a variable of the session")
        elif isinstance(part, exp.DML | exp.DDL | exp.Into | exp.Command):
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


def _doubts_about_function(function: exp.Func) -> Iterator[Doubt]:
    name = _name_of(function)
    # `age` with one argument counts up to today.
    if name in CALLED | DATES or (name == "age" and len(function.expressions) < 2):
        yield _volatile(name)
    elif (
        may_read_elsewhere(function)
        # A function in a schema is the team's own, whatever its name.
        or (isinstance(function.parent, exp.Dot) and function.arg_key == "expression")
    ):
        yield _unseen(f"it calls {name}, a function whose inputs are not known")
    elif not _has_arguments(function) and name not in _NEED_NO_ARGUMENT:
        yield _volatile(name)


def _other_tables(query: exp.Expr, inputs: Set[Name]) -> Iterator[Doubt]:
    own_queries = {
        id(table)
        for scope in traverse_scope(query)
        for table in scope.tables
        if not table.db and table.name.lower() in map(str.lower, scope.cte_sources)
    }
    for table in query.find_all(exp.Table):
        name = (table.catalog.lower(), table.db.lower(), table.name.lower())
        is_input = name in inputs or (not name[0] and any(name[1:] == i[1:] for i in inputs))
        # A function in FROM is judged as any other function is.
        if not (is_input or id(table) in own_queries or isinstance(table.this, exp.Func)):
            shown = ".".join(part.name for part in table.parts) or "a table"
            yield _unseen(f"it reads {shown} without ref or source")
