"""The raw tables behind costs. They come from the warehouse and the settings, not the archive."""

from dbt_obs_dagster.store.tables.table import define

QUERIES = define(
    "raw_queries",
    "One row for each statement in the warehouse's query history, without its text.",
    query_id="text",
    history_source="text",
    parent_query_id="text",
    user_name="text",
    statement_type="text",
    status="text",
    started_at="timestamp",
    finished_at="timestamp",
    duration_s="float",
    execution_s="float",
    queued_s="float",
    # When the query executed, counted from 1970, since warehouses differ in date arithmetic.
    from_ms="integer",
    until_ms="integer",
    first_hour="integer",
    last_hour="integer",
    warehouse_name="text",
    warehouse_size="text",
    cluster_number="integer",
    credits_per_hour="float",
    bytes_scanned="integer",
    bytes_spilled_local="integer",
    bytes_spilled_remote="integer",
    bytes_sent_over_network="integer",
    partitions_scanned="integer",
    partitions_total="integer",
    bytes_billed="integer",
    slot_ms="integer",
    reservation_id="text",
    comment_invocation_id="text",
    comment_node_id="text",
    comment_target_name="text",
    label_invocation_id="text",
    collected_at="timestamp",
)
METERING = define(
    "raw_metering",
    "One row for each reading of a Snowflake warehouse's credits in an hour. The last one counts.",
    warehouse_name="text",
    started_at="timestamp",
    hour_number="integer",
    credits="float",
    collected_at="timestamp",
)
RATES = define(
    "raw_rates",
    "One row for each rate in each version of the settings. The last version counts.",
    version="integer",
    rate_name="text",
    warehouse_name="text",
    rate="float",
    set_at="timestamp",
)

COST_TABLES = (QUERIES, METERING, RATES)
