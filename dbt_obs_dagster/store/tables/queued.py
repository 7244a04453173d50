"""The raw tables of monitors, incidents, column lineage and diffs, whose rows are queued."""

from dbt_obs_dagster.store.tables.table import define_queued

MONITOR_RESULTS = define_queued(
    "raw_monitor_results",
    "One row for each judgement of a monitor.",
    attempt_id="text",
    project_name="text",
    target_name="text",
    node_id="text",
    name="text",
    monitor="text",
    column_name="text",
    unit="text",
    measured_at="timestamp",
    value="float",
    expected_low="float",
    expected_high="float",
    status="text",
    detail="text",
    explained_by="text",
)
FAILING_ROWS = define_queued(
    "raw_failing_rows",
    "One row for each row in a failed test's sample, if samples are kept.",
    attempt_id="text",
    project_name="text",
    target_name="text",
    node_id="text",
    sampled_at="timestamp",
    place="integer",
    row_json="text",
)
INCIDENTS = define_queued(
    "raw_incidents",
    "One row for each change of an incident. Its highest revision counts.",
    incident_id="text",
    revision="integer",
    project_name="text",
    target_name="text",
    kind="text",
    node_id="text",
    name="text",
    summary="text",
    domain="text",
    domains="text",
    job_name="text",
    is_manual="boolean",
    attempt_id="text",
    opened_at="timestamp",
    told_at="timestamp",
    resolved_at="timestamp",
    duration_s="float",
    resolution="text",
    channels="text",
    was_muted="boolean",
    affected_model_count="integer",
    affected_models="text",
    affected_exposures="text",
    what_changed="text",
    git_commit="text",
)
# A node's lineage in its last batch replaces all that came earlier.
LINEAGE_NODES = define_queued(
    "raw_lineage_nodes",
    "One row for each time that a node's column lineage changed.",
    is_kept=True,
    project_name="text",
    target_name="text",
    node_id="text",
    # A JSON list.
    column_names="text",
    unknown_reason="text",
)
COLUMN_EDGES = define_queued(
    "raw_column_edges",
    "One row for each column edge of a node, each time that its column lineage changed.",
    is_kept=True,
    node_id="text",
    column_name="text",
    parent_node_id="text",
    parent_column_name="text",
    kind="text",
)
DIFF_STATEMENTS = define_queued(
    "raw_diff_statements",
    "One row for each statement of `impact --diff`, and one with only the id of each start of dbt.",
    statement_index="integer",
    project_name="text",
    target_name="text",
    adapter_type="text",
    invocation_id="text",
    query_id="text",
    started_at="timestamp",
    duration_s="float",
    status="text",
)

QUEUED_TABLES = (
    INCIDENTS,
    MONITOR_RESULTS,
    FAILING_ROWS,
    LINEAGE_NODES,
    COLUMN_EDGES,
    DIFF_STATEMENTS,
)
