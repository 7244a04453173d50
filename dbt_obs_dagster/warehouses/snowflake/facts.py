"""What is true of Snowflake."""

from dbt_obs_dagster.warehouses.facts import Adapter, Builds, Compares, Grammar, lazily
from dbt_obs_dagster.warehouses.snowflake.faults import FAULTS

SNOWFLAKE = Adapter(
    name="snowflake",
    title="Snowflake",
    faults=FAULTS,
    grammar=Grammar(fold=str.upper, date_parts_are_words=True),
    builds=Builds(
        strategies=("append", "delete+insert", "merge", "microbatch", "insert_overwrite"),
        enforces=("not_null",),
        lacks=("materialized_view",),
        layout_configs=("cluster_by",),
        quotes_seed_columns=False,
    ),
    types={
        # With no length, a table made from a query may take that of its first values.
        "VARCHAR": "VARCHAR(16777216)",
        "TIMESTAMP": "TIMESTAMP_NTZ",
        "TIMESTAMPTZ": "TIMESTAMP_TZ",
    },
    integers_as="DECIMAL(38,0)",
    epoch_sql="date_part(epoch_second, {})",
    utc_now_sql="sysdate()",
    warehouse=lazily("snowflake.warehouse:Snowflake"),
    binder=lazily("snowflake.binding:SnowflakeBinder"),
    stages=lazily("snowflake.stages:SnowflakeStages"),
    publisher=lazily("snowflake.publishing:SnowflakePublisher"),
    compares=Compares(
        text_sql="to_json(to_variant({}))",
        texts_of_types=dict.fromkeys(("GEOGRAPHY", "GEOMETRY"), "st_asewkt({})"),
        uncollated_sql="collate({}, '')",
        loose_types="timestamp_tz.*",
        sorted_text_sql="to_json(array_sort(regexp_substr_all({}, '.', 1, 1, 's')))",
    ),
    is_slow_to_sign_in=True,
    dagster_resource="SnowflakeResource",
    history=lazily("snowflake.history:SnowflakeHistory"),
    rate="credit_price",
    is_metered=True,
)
