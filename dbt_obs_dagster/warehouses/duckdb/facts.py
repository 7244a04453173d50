"""What is true of DuckDB."""

from contextlib import AbstractContextManager, suppress
from typing import TYPE_CHECKING

from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.warehouses.duckdb.faults import FAULTS
from dbt_obs_dagster.warehouses.facts import Adapter, Builds, Compares, Grammar, lazily

if TYPE_CHECKING:
    from dbt_obs_dagster.settings.profile import Profile
    from dbt_obs_dagster.warehouses.table_states import TableReader


def _files(profile: "Profile") -> list[str | None]:
    paths = [profile.connection("path")]
    # Even a reader keeps a writer out, so a file that dbt attaches is held too.
    with suppress(InputError, TypeError, KeyError):
        paths += [attached["path"] for attached in profile.output().get("attach") or ()]
    return paths


def _tables(profile: "Profile") -> "AbstractContextManager[TableReader | None]":
    from dbt_obs_dagster.warehouses.duckdb.table_states import open_tables

    return open_tables(profile)


DUCKDB = Adapter(
    name="duckdb",
    title="DuckDB",
    faults=FAULTS,
    grammar=Grammar(
        numbers_repeated_columns=True,
        using_keeps_place=True,
        field_gives_name=False,
        has_json_arrow=True,
        chains_calls=True,
        column_keeps_case=True,
        has_set_functions=True,
    ),
    builds=Builds(
        strategies=("append", "delete+insert", "merge", "microbatch"),
        default_strategy="delete+insert",
        inserts_by_name=("merge",),
        lacks=("materialized_view",),
        layout_configs=("indexes",),
        loads_seeds_by_position=True,
    ),
    epoch_sql="epoch(cast({} as timestamptz))",
    tokens_are_checksums=True,
    files=_files,
    local_tables=_tables,
    binder=lazily("duckdb.binding:DuckDbBinder"),
    stages=lazily("duckdb.stages:DuckDbStages"),
    publisher=lazily("duckdb.publishing:DuckDbPublisher"),
    functions_can_write=True,
    compares=Compares(
        texts_of_types={"JSON": "cast(json({}) as text)"},
        loose_types="json",
        digits_sql="printf('%.9e', {})",
        sorted_text_sql="array_to_string(list_sort(string_split({}, '')), '')",
        overflowing=("HUGEINT", "UHUGEINT"),
    ),
)
