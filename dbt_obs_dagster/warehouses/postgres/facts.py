"""What is true of Postgres."""

from dbt_obs_dagster.warehouses.facts import Adapter, Builds, Compares, Grammar, lazily
from dbt_obs_dagster.warehouses.postgres.faults import FAULTS

POSTGRES = Adapter(
    name="postgres",
    title="Postgres",
    faults=FAULTS,
    grammar=Grammar(
        fold=str.lower,
        cast_keeps_name=True,
        has_json_arrow=True,
        fields_call_functions=True,
        has_set_functions=True,
        strings_read_clock=True,
    ),
    builds=Builds(
        strategies=("append", "delete+insert", "merge", "microbatch"),
        default_strategy="delete+insert",
        system_columns=("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"),
        longest_name=63,
        layout_configs=("indexes",),
    ),
    drops_views=True,
    types={"VARCHAR": "text", "DOUBLE": "double precision"},
    hash_sql="hashtextextended(cast(row({}) as text), 0)",
    tokens_are_checksums=True,
    warehouse=lazily("postgres.warehouse:Postgres"),
    binder=lazily("postgres.binding:PostgresBinder"),
    stages=lazily("postgres.stages:PostgresStages"),
    publisher=lazily("postgres.publishing:PostgresPublisher"),
    functions_can_write=True,
    compares=Compares(
        texts_of_types={"JSON": "cast(cast({} as jsonb) as text)"},
        loose_types="numeric|json",
        stops_joins=True,
    ),
)
