"""The description of a dbt adapter. Code elsewhere asks it, and never compares a name.

Each default is what is assumed of an adapter that dbt-obs does not know. This module and each
folder's `facts.py` and `faults.py` load nothing else, so that rules and short-lived processes can
use them.
"""

import re
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dbt_obs_dagster.settings.profile import Profile
    from dbt_obs_dagster.warehouses.binding import Binder
    from dbt_obs_dagster.warehouses.history import QueryHistory
    from dbt_obs_dagster.warehouses.publishing import Publisher
    from dbt_obs_dagster.warehouses.remote import RemoteWarehouse
    from dbt_obs_dagster.warehouses.stages import StageSchemas
    from dbt_obs_dagster.warehouses.table_states import TableReader


@dataclass(frozen=True, kw_only=True)
class Grammar:
    """What a reader of the users' SQL has to know, beyond what sqlglot does."""

    # Whether "this" is a string, and not a name.
    quotes_make_strings: bool = False
    # The case that a name without quotes takes, where a quoted name in another case differs.
    fold: Callable[[str], str] | None = None
    # Whether a second column of one name gets a number, and is not refused.
    numbers_repeated_columns: bool = False
    # Whether a column of USING stays in its place, and does not come first.
    using_keeps_place: bool = False
    # Whether `cast(x as text)` is a column named x, and whether `(x).y` is one named y.
    cast_keeps_name: bool = False
    field_gives_name: bool = True
    # Whether UNNEST makes a column of each field of an array's structs.
    unnests_fields: bool = False
    # Whether `doc->'a'` reads JSON, and whether `x.f(y)` means `f(x, y)`.
    has_json_arrow: bool = False
    chains_calls: bool = False
    # Whether `t.f` may mean `f(t)`.
    fields_call_functions: bool = False
    # Whether a part of a date is a bare word, as in `date_trunc(month, x)`, and not a value.
    date_parts_are_words: bool = False
    # Whether a column that is selected by its name keeps its table's case, however it is written.
    column_keeps_case: bool = False
    # Whether UNPIVOT puts the values before the column that names them.
    unpivots_value_first: bool = False
    # Whether any function may return a set of rows.
    has_set_functions: bool = False
    # Whether casting a string such as 'now' reads the clock.
    strings_read_clock: bool = False


@dataclass(frozen=True, kw_only=True)
class Builds:
    """How dbt's adapter builds a table, from its macros and its Python."""

    # Its incremental strategies, or none if they are not known, and the one that it takes unasked.
    strategies: tuple[str, ...] = ()
    default_strategy: str = "merge"
    # Those of dbt's own materializations that it has no macros for.
    lacks: tuple[str, ...] = ()
    # The strategies that leave a column empty if the model no longer has it. The others fail.
    inserts_by_name: tuple[str, ...] = ()
    # The names that no column can have, and the most characters in the name of a table.
    system_columns: tuple[str, ...] = ()
    longest_name: int | None = None
    # The constraints of a contract that the warehouse enforces.
    enforces: tuple[str, ...] = ("not_null", "check", "unique", "primary_key", "foreign_key")
    # The types that it reads as others in a contract.
    type_aliases: Mapping[str, str] = field(default_factory=lambda: {"string": "text"})
    # The configs that name columns by which a table is laid out. It ignores the others.
    layout_configs: tuple[str, ...] = ()
    # Whether a seed's values go into its table by their place, and not by their header.
    loads_seeds_by_position: bool = False
    # Whether a seed's column names are quoted unless `quote_columns` says otherwise.
    quotes_seed_columns: bool = True


@dataclass(frozen=True)
class TransientError:
    """An error that another try may not meet."""

    # A phrase that can follow "after".
    name: str
    # It is matched against the start of the error, where no value from a row can stand.
    pattern: str
    # Whether the statement is known to have had no effect. If not, it may even still be running.
    is_undone: bool = False

    def matches(self, line: str) -> bool:
        return bool(re.match(self.pattern, line))


@dataclass(frozen=True, kw_only=True)
class Faults:
    """What can go wrong for a moment, and what that leaves behind."""

    transient: tuple[TransientError, ...] = ()
    # Whether nothing that a node sends takes effect until dbt sends COMMIT, and the key with which
    # a profile turns that off.
    has_transactions: bool = False
    autocommit_key: str | None = None


@dataclass(frozen=True, kw_only=True)
class Compares:
    """SQL by which the value `{}` is compared with another."""

    # The text of a value that is no number, time, text or truth value, and the types that differ.
    text_sql: str = "cast({} as text)"
    texts_of_types: Mapping[str, str] = field(default_factory=dict)
    # A text by its characters alone, since a collation may take 'a' and 'A' for the same.
    uncollated_sql: str = '{} collate "C"'
    # A pattern of the types, other than floats, of which equal values can have other texts.
    loose_types: str | None = None
    # A float's first ten digits, with its exponent.
    digits_sql: str = "to_char({}, '9.999999999EEEE')"
    # A text with its characters in order.
    sorted_text_sql: str = "array(select unnest(string_to_array({}, null)) order by 1)::text"
    # The types of integers that are added up as floats, since their sum may not fit.
    overflowing: tuple[str, ...] = ()
    # Whether a `limit` stops a join as soon as it has that many rows, at no further cost.
    stops_joins: bool = False


@dataclass(frozen=True, kw_only=True)
class Adapter:
    # The profile's `type`, which is also the name of the extra and of sqlglot's dialect.
    name: str
    title: str = ""
    grammar: Grammar = Grammar()
    builds: Builds = Builds()
    compares: Compares = Compares()
    faults: Faults = Faults()
    # Whether dbt replaces a table with `drop ... cascade`, which takes the views on it along.
    drops_views: bool = False
    # Whether a function of the team's that a query calls can write, or advance a sequence.
    functions_can_write: bool = False

    # Its names for the types of `session.Columns`, where they differ.
    types: Mapping[str, str] = field(default_factory=dict)
    # The decimal type, if any, as which it reports every column of integers.
    integers_as: str | None = None
    # SQL for the seconds from 1970 to the time `{}`, and for the time now in UTC with no zone.
    epoch_sql: str = "extract(epoch from {})"
    utc_now_sql: str = "(now() at time zone 'UTC')"
    # SQL for a 64-bit hash of the columns `{}`, whatever their types.
    hash_sql: str = "hash({})"
    # SQL for the exact median of `{0}` in a group, which ignores NULL.
    median_sql: str = "percentile_cont(0.5) within group (order by {0})"

    # Imports the class that connects with the profile. With none, the store is a local file.
    warehouse: "Callable[[], type[RemoteWarehouse]] | None" = None
    is_slow_to_sign_in: bool = False
    # The class of Dagster resource that a team can give us to sign in with.
    dagster_resource: str | None = None
    # For a database in files, the profile's paths. A writer holds them whole, so runs queue.
    files: "Callable[[Profile], list[str | None]] | None" = None
    # Opens the tables of such a database, or gives None if its files are not here.
    local_tables: "Callable[[Profile], AbstractContextManager[TableReader | None]] | None" = None
    # Whether a table's token moves only when its rows differ, and not with every write.
    tokens_are_checksums: bool = False
    # Imports the class that binds queries. It takes the profile, and the warehouse if there is one.
    binder: "Callable[[], Callable[..., Binder]] | None" = None
    # Imports the class that makes and drops the schemas of a stage.
    stages: "Callable[[], type[StageSchemas]] | None" = None
    # Imports the class that puts a tested table in the place of production's.
    publisher: "Callable[[], type[Publisher]] | None" = None

    # Imports the reader of its query history. With none, costs are estimated from dbt's log.
    history: "Callable[[], type[QueryHistory]] | None" = None
    # Its main rate in `Costs.prices`, which is set under `costs.NAME`.
    rate: str | None = None
    # Whether our own statements can cost money, and so wait for a run of the team's.
    is_metered: bool = False
    # Whether a statement is billed for all the rows of the tables that it reads.
    bills_reads: bool = False

    def column_type(self, kind: str) -> str:
        return self.types.get(kind, kind)


def lazily(name: str) -> Callable[[], Any]:
    """Returns a function that imports a class of this package, named as `module:Class`."""
    return partial(resolve_name, f"{__package__}.{name}")
