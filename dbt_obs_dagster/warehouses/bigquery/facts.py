"""What is true of BigQuery."""

from dbt_obs_dagster.warehouses.bigquery.faults import FAULTS
from dbt_obs_dagster.warehouses.facts import Adapter, Builds, Compares, Grammar, lazily

_SORTED = "array_agg({0} ignore nulls order by {0})"
# The API has the names of legacy SQL.
STANDARD_TYPES = {"INTEGER": "INT64", "FLOAT": "FLOAT64", "BOOLEAN": "BOOL"}


def backquoted(exact: str) -> str:
    return "`" + exact.replace("\\", "\\\\").replace("`", "\\`") + "`"


BIGQUERY = Adapter(
    name="bigquery",
    title="BigQuery",
    faults=FAULTS,
    grammar=Grammar(
        quotes_make_strings=True,
        unnests_fields=True,
        date_parts_are_words=True,
        unpivots_value_first=True,
    ),
    builds=Builds(
        strategies=("merge", "microbatch", "insert_overwrite"),
        enforces=("not_null",),
        type_aliases={"text": "string", "float": "float64"},
        layout_configs=("partition_by", "cluster_by"),
    ),
    types={
        "VARCHAR": "STRING",
        "BIGINT": "INT64",
        "DOUBLE": "FLOAT64",
        "BOOLEAN": "BOOL",
        "TIMESTAMP": "DATETIME",
        "TIMESTAMPTZ": "TIMESTAMP",
    },
    epoch_sql="unix_seconds(cast({} as timestamp))",
    utc_now_sql="current_datetime('UTC')",
    hash_sql="farm_fingerprint(to_json_string(struct({})))",
    # Its own aggregate is only approximate.
    median_sql=f"({_SORTED}[safe_offset(div(count({{0}}) - 1, 2))] + "
    f"{_SORTED}[safe_offset(div(count({{0}}), 2))]) / 2",
    warehouse=lazily("bigquery.warehouse:BigQuery"),
    binder=lazily("bigquery.binding:BigQueryBinder"),
    stages=lazily("bigquery.stages:BigQueryStages"),
    publisher=lazily("bigquery.publishing:BigQueryPublisher"),
    compares=Compares(
        text_sql="to_json_string({})",
        uncollated_sql="collate({}, '')",
        digits_sql="format('%.9e', {})",
        sorted_text_sql="(select string_agg(c, '' order by c) from unnest(split({}, '')) as c)",
        overflowing=("INT64", "INTEGER"),
    ),
    is_slow_to_sign_in=True,
    dagster_resource="BigQueryResource",
    history=lazily("bigquery.history:BigQueryHistory"),
    rate="tib_price",
    is_metered=True,
    bills_reads=True,
)
