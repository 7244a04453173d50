"""The raw tables. Their columns are flat and typed, so the marts need no JSON functions."""

from dbt_obs_dagster.store.tables.costs import COST_TABLES
from dbt_obs_dagster.store.tables.queued import QUEUED_TABLES
from dbt_obs_dagster.store.tables.table import define, define_queued

# Any change to the tables below needs a step in migrations.py, under this version.
SCHEMA_VERSION = 3

BUNDLES = define(
    "raw_bundles",
    "One row for each bundle loaded from the archive, with the manifest that it saw.",
    bundle_id="text",
    project_name="text",
    target_name="text",
    snapshot_id="text",
    seen_at="timestamp",
    loaded_at="timestamp",
)
ATTEMPTS = define(
    "raw_attempts",
    "One row for each attempt to run dbt, however it ended.",
    attempt_id="text",
    invocation_id="text",
    project_name="text",
    target_name="text",
    job_name="text",
    command="text",
    arguments="text",
    status="text",
    error_message="text",
    full_refresh="boolean",
    started_at="timestamp",
    finished_at="timestamp",
    duration_s="float",
    dagster_run_id="text",
    dbt_version="text",
    adapter_type="text",
    threads="integer",
    is_ingested="boolean",
    snapshot_id="text",
    # The same for attempts in which the same nodes had the same outcomes.
    outcome_set_id="text",
    node_count="integer",
    threads_used="integer",
    busy_s="float",
    span_s="float",
    critical_path="text",
    critical_path_s="float",
    # The Dagster run that this attempt retried.
    retry_of="text",
    # The target that dbt ran on, if the job has its own. `target_name` is the deployment's.
    job_target="text",
    # The on-run-start hook that failed, if one did.
    failed_hook_id="text",
    git_commit="text",
    git_dirty="boolean",
    # Its statements' durations added up, if its cost is estimated from them.
    statement_s="float",
)
NODE_RESULTS = define(
    "raw_node_results",
    "One row for each node in an attempt that executes nodes.",
    attempt_id="text",
    result_index="integer",
    node_id="text",
    name="text",
    resource_type="text",
    status="text",
    outcome="text",
    message="text",
    blocked_by="text",
    domain="text",
    cadence="text",
    lane="text",
    thread="text",
    started_at="timestamp",
    finished_at="timestamp",
    duration_s="float",
    reported_at="timestamp",
    next_due_at="timestamp",
    failures="integer",
    rows_affected="integer",
    batch_size="integer",
    bytes_processed="integer",
    bytes_billed="integer",
    slot_ms="integer",
    query_id="text",
    checksum="text",
    compiled_sql="text",
    critical_step="integer",
    # For a microbatch model that was given a range of event time.
    event_time_end="timestamp",
    is_backfill="boolean",
    # NULL where reuse was not judged. `built_in` is the attempt whose build a reused node kept.
    reusable="boolean",
    reuse_cause="text",
    reuse_reason="text",
    saved_s="float",
    built_in="text",
    # As in raw_attempts, for this node alone.
    statement_s="float",
)
COMPILED_EPHEMERALS = define(
    "raw_compiled_ephemerals",
    "One row for each ephemeral model that an attempt compiled into a node that it ran.",
    attempt_id="text",
    node_id="text",
)
DEADLINES = define(
    "raw_deadlines",
    "One row for each attempt and scheduled job, with the job's first deadline after the attempt.",
    attempt_id="text",
    job_name="text",
    due_at="timestamp",
)
UNREACHED = define(
    "raw_unreached_nodes",
    "One row for each table that an attempt was to build or load, but ended before reaching.",
    attempt_id="text",
    node_id="text",
)
FRESHNESS = define(
    "raw_source_freshness",
    "One row for each source in a freshness check.",
    attempt_id="text",
    node_id="text",
    name="text",
    domain="text",
    status="text",
    outcome="text",
    message="text",
    max_loaded_at="timestamp",
    checked_at="timestamp",
    age_s="float",
    warn_after_s="integer",
    error_after_s="integer",
)
STATEMENTS = define(
    "raw_statements",
    "One row for each SQL statement that dbt sent, with its timing.",
    attempt_id="text",
    statement_index="integer",
    node_id="text",
    status="text",
    started_at="timestamp",
    duration_s="float",
    query_id="text",
    sql_start="text",
)
NODES = define(
    "raw_nodes",
    "One row for each node in each distinct manifest.",
    snapshot_id="text",
    node_id="text",
    name="text",
    resource_type="text",
    package_name="text",
    file_path="text",
    materialized="text",
    domain="text",
    cadence="text",
    lane="text",
    owner="text",
    description="text",
    meta="text",
    version="text",
    source_name="text",
    database_name="text",
    schema_name="text",
    identifier="text",
    attached_node_id="text",
    checksum="text",
    first_due_at="timestamp",
    # Its job's cron schedule, time zone and grace period.
    timetable="text",
    # False if the deployment's selector leaves it out.
    is_selected="boolean",
    never_runs="boolean",
    has_freshness="boolean",
)
EDGES = define(
    "raw_edges",
    "One row for each dependency in each distinct manifest.",
    snapshot_id="text",
    parent_id="text",
    child_id="text",
)
TAGS = define(
    "raw_node_tags",
    "One row for each tag of a node in each distinct manifest.",
    snapshot_id="text",
    node_id="text",
    tag_name="text",
)
COLUMNS = define(
    "raw_node_columns",
    "One row for each documented column in each distinct manifest.",
    snapshot_id="text",
    node_id="text",
    column_name="text",
    data_type="text",
    description="text",
)
CATALOG_RELATIONS = define(
    "raw_catalog_relations",
    "One row for each table or view in a catalog.",
    bundle_id="text",
    node_id="text",
    relation_type="text",
    database_name="text",
    schema_name="text",
    identifier="text",
    owner="text",
    row_count="integer",
    size_bytes="integer",
)
CATALOG_COLUMNS = define(
    "raw_catalog_columns",
    "One row for each column in a catalog.",
    bundle_id="text",
    node_id="text",
    column_index="integer",
    column_name="text",
    data_type="text",
    description="text",
)
ALERTS = define(
    "raw_alerts",
    "One row for each alert that was delivered or withdrawn.",
    alert_id="text",
    attempt_id="text",
    project_name="text",
    target_name="text",
    job_name="text",
    dagster_run_id="text",
    kind="text",
    status="text",
    domain="text",
    channel="text",
    title="text",
    message="text",
    subjects="text",
    subject_count="integer",
    tries="integer",
    fallback_reason="text",
    created_at="timestamp",
    delivered_at="timestamp",
)
LAUNCHES = define(
    "raw_launches",
    "One row for each launch of the manual job.",
    launch_id="text",
    attempt_id="text",
    dagster_run_id="text",
    project_name="text",
    target_name="text",
    launched_at="timestamp",
    launched_by="text",
    command="text",
    selection="text",
    exclusion="text",
    macro_name="text",
    vars="text",
    full_refresh="boolean",
    reason="text",
    status="text",
    refusal="text",
    node_count="integer",
)
THRESHOLDS = define(
    "raw_thresholds",
    "One row for each threshold and SLA in each version of the settings. The last version counts.",
    version="integer",
    threshold_name="text",
    job_name="text",
    threshold="float",
    set_at="timestamp",
)
BATCHES = define_queued(
    "raw_batches",
    "One row for each batch of rows that a feature queued in the archive.",
    # NULL if the batch outlives the retention.
    prunable_at="timestamp",
)

RAW_TABLES = {
    table.name: table
    for table in (
        BUNDLES,
        ATTEMPTS,
        NODE_RESULTS,
        COMPILED_EPHEMERALS,
        DEADLINES,
        UNREACHED,
        FRESHNESS,
        STATEMENTS,
        NODES,
        EDGES,
        TAGS,
        COLUMNS,
        CATALOG_RELATIONS,
        CATALOG_COLUMNS,
        ALERTS,
        LAUNCHES,
        THRESHOLDS,
        BATCHES,
        *QUEUED_TABLES,
        *COST_TABLES,
    )
}
