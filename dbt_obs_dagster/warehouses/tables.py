"""The raw tables. Their columns are flat and typed, so the marts need no JSON functions."""

from dataclasses import dataclass
from typing import Any, Literal

SCHEMA = "dbt_obs"
# Raise it with any change to the tables below, and give the stores a migration.
SCHEMA_VERSION = 1

Kind = Literal["text", "integer", "float", "boolean", "timestamp"]
Row = dict[str, Any]


@dataclass(frozen=True)
class Table:
    name: str
    description: str
    columns: dict[str, Kind]


def _table(name: str, description: str, /, **columns: Kind) -> Table:
    return Table(name, description, columns)


BUNDLES = _table(
    "raw_bundles",
    "One row for each bundle loaded from the archive, with the manifest that it saw.",
    bundle_id="text",
    project_name="text",
    target_name="text",
    snapshot_id="text",
    seen_at="timestamp",
    loaded_at="timestamp",
)
ATTEMPTS = _table(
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
)
NODE_RESULTS = _table(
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
)
FRESHNESS = _table(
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
STATEMENTS = _table(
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
NODES = _table(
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
)
EDGES = _table(
    "raw_edges",
    "One row for each dependency in each distinct manifest.",
    snapshot_id="text",
    parent_id="text",
    child_id="text",
)
TAGS = _table(
    "raw_node_tags",
    "One row for each tag of a node in each distinct manifest.",
    snapshot_id="text",
    node_id="text",
    tag_name="text",
)
COLUMNS = _table(
    "raw_node_columns",
    "One row for each documented column in each distinct manifest.",
    snapshot_id="text",
    node_id="text",
    column_name="text",
    data_type="text",
    description="text",
)
CATALOG_RELATIONS = _table(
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
CATALOG_COLUMNS = _table(
    "raw_catalog_columns",
    "One row for each column in a catalog.",
    bundle_id="text",
    node_id="text",
    column_index="integer",
    column_name="text",
    data_type="text",
    description="text",
)
ALERTS = _table(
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
LAUNCHES = _table(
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

RAW_TABLES = {
    table.name: table
    for table in (
        BUNDLES,
        ATTEMPTS,
        NODE_RESULTS,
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
    )
}
