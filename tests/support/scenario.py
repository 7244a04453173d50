"""A history that gives every mart some rows. Add to it when a new mart would be empty."""

import json
from datetime import timedelta

from dbt_obs_dagster.archive.archive import Bundle
from dbt_obs_dagster.domain.alerts import Delivery, Origin
from dbt_obs_dagster.domain.records import (
    Ending,
    Envelope,
    FreshnessResult,
    Launch,
    NodeResult,
    Record,
    ReuseDecision,
)
from dbt_obs_dagster.store.queued_rows import queue_rows
from dbt_obs_dagster.store.tables.queued import (
    COLUMN_EDGES,
    FAILING_ROWS,
    INCIDENTS,
    LINEAGE_NODES,
    MONITOR_RESULTS,
)
from tests.support.artifacts import AT, entry, metadata
from tests.support.costs import TEST, A, B, collect, statement
from tests.support.history import History, at, comment

SOURCE = "source.shop.orders"
COSTS = {
    "hourly_rate": 2,
    "snowflake": {"credit_price": 3, "multipliers": {"gen2": 1.35}},
    "backfill_days": 1,
}
# Low enough for these few short runs to earn advice.
ADVICE = {"flaky_flips": 1, "regression_seconds": 1, "queued_seconds": 1, "queued_percent": 0}
_NODES = [
    entry(SOURCE, source_name="raw"),
    entry(A, SOURCE, tags=["hourly", "finance"], materialized="incremental", description="Café's"),
    entry(B, A, tags=["nightly", "growth"]),
    entry(TEST, A, attached_node=A),
]
_NEEDED = ReuseDecision(False, "input_changed", "raw.orders changed")
# It is in the first manifest only.
_REMOVED = entry("model.shop.old", A, database="shop", schema="main", alias="old")


def seal(archive, policy, name, start, adapter="postgres", status="success", extra=(), **parts):
    about = {"project_name": "shop", "adapter_type": adapter}
    manifest = {
        "metadata": metadata("manifest", 12, "", AT) | about,
        "nodes": {node["unique_id"]: node for node in [*_NODES, *extra]},
    }
    envelope = Envelope(
        attempt_id=name,
        started_at=start,
        policy=policy,
        command="build",
        project_name="shop",
        target_name="prod",
        job_name="hourly",
        dagster_run_id=f"run-{name}" if "statements" in parts else None,
    )
    end = start + timedelta(minutes=50, microseconds=123456)
    ending = Ending(status=status, finished_at=end, invocation_id=f"inv-{name}")
    manifest_id = archive.put_manifest(json.dumps(manifest).encode())
    parts |= {"manifest_id": manifest_id, "hides_row_values": True}
    archive.seal(Bundle(Record(envelope=envelope, ending=ending, **parts)))


def _ran(node_id, start, status="success", took=2.5, **more):
    end = start + timedelta(seconds=took)
    times = {"started_at": start, "finished_at": end, "duration_s": took}
    return NodeResult(node_id=node_id, status=status, **times, **more)


def _queue_analyses(archive, start):
    scope = {"project_name": "shop", "target_name": "prod"}
    measured = scope | {"attempt_id": "failed", "node_id": A, "name": "a", "measured_at": start}
    measured |= {"monitor": "volume", "unit": "rows", "value": 5.0, "status": "anomaly"}
    measured |= {"expected_low": 9.5, "expected_high": 12.0}
    row = scope | {"attempt_id": "failed", "node_id": TEST, "sampled_at": start, "place": 1}
    sample = (FAILING_ROWS, [row | {"row_json": '{"id": "Café"}'}])
    queue_rows(archive, "monitors", start, (MONITOR_RESULTS, [measured]), sample)
    # The second batch replaces the first.
    for minutes, column in enumerate(("id", "total")):
        node = scope | {"node_id": B, "column_names": json.dumps([column])}
        edge = {"node_id": B, "column_name": column, "kind": "value"}
        edge |= {"parent_node_id": A, "parent_column_name": column}
        rows = (LINEAGE_NODES, [node]), (COLUMN_EDGES, [edge])
        queue_rows(archive, f"lineage-{column}", start + timedelta(minutes=minutes), *rows)


def fill_archive(archive, policy):
    built = [_ran(_REMOVED["unique_id"], at("06:00"))]
    seal(archive, policy, "before", at("06:00"), extra=[_REMOVED], results=built)
    for adapter, hour in (("postgres", "08:00"), ("snowflake", "10:00"), ("bigquery", "12:00")):
        start = at(hour)
        results = [
            _ran(A, start, batch_size=10, rows_affected=10, reuse=_NEEDED),
            _ran(B, start, reuse=ReuseDecision(True, "unchanged", "nothing changed", 2.5)),
            _ran(TEST, start, "pass", failures=0),
        ]
        sent = [statement(A, start, 1 / 3, f"{adapter} 1"), statement(B, start, 7)]
        seal(archive, policy, adapter, start, adapter, results=results, statements=sent)
    again = ReuseDecision(True, "unchanged", "nothing changed", 2.5, built_in="snowflake")
    reused = [NodeResult(node_id=B, status="reused", finished_at=at("13:00"), reuse=again)]
    seal(archive, policy, "reusing", at("13:00"), "snowflake", results=reused)
    start = at("14:00", day=2)
    _queue_analyses(archive, start)
    failed = [
        _ran(A, start, took=9.25),
        _ran(TEST, start, "fail", failures=3, message='Got 3 "results"'),
        NodeResult(node_id=B, status="skipped"),
    ]
    seal(archive, policy, "failed", start, status="failed", results=failed)
    seal(archive, policy, "killed", at("15:00", day=2), status="killed")
    stale = FreshnessResult(
        node_id=SOURCE, status="warn", max_loaded_at=at("01:00"), checked_at=start, age_s=133200.5
    )
    seal(archive, policy, "freshness", at("13:00", day=2), freshness=[stale])

    origin = Origin(at=start, project="shop", target="prod", job="hourly", attempt_id="failed")
    told = {"title": "finance: 1 test failed", "text": "t\nfailed", "subjects": (TEST,)}
    delivery = Delivery(
        alert_id="alert",
        kind="failure",
        status="delivered",
        origin=origin,
        domain="finance",
        channel="file",
        created_at=start,
        closed_at=start + timedelta(seconds=1),
        tries=1,
        **told,
    )
    archive.deliveries.add(delivery.alert_id, delivery)
    opened = {"project_name": "shop", "target_name": "prod", "opened_at": start, "kind": "test"}
    opened |= {"incident_id": "incident", "node_id": TEST, "domains": "finance", "revision": 1}
    resolved = opened | {"revision": 2, "resolved_at": at("16:00", day=2)}
    queue_rows(archive, "incidents", start, (INCIDENTS, [opened, resolved]))
    launch = Launch(
        launch_id="launch",
        dagster_run_id="run",
        project_name="shop",
        target_name="prod",
        launched_at=start,
        command="build",
        selection="a+",
        full_refresh=True,
        status="needs_confirmation",
        **dict.fromkeys(("launched_by", "exclusion", "macro_name", "vars", "reason")),
    )
    archive.launches.add(launch.launch_id, launch)


def collect_history(workspace):
    """Both warehouses' histories go into every store, so that all of the SQL runs on each."""
    snowflake = History("snowflake")
    snowflake.query("snowflake 1", at("10:00"), 700, "METERED", queued=2, bytes_scanned=2**40)
    snowflake.query("across", at("10:40"), 1900, "METERED", query_text=comment(B, "inv-snowflake"))
    snowflake.query("theirs", at("10:05"), 300, "METERED")
    snowflake.query("estimated", at("10:10"), 100, "GEN2", "Large", query_text=comment(B))
    snowflake.query("overlapping", at("10:11"), 100, "GEN2", "Large", queued=3)
    snowflake.query("free", at("10:12"), 1, None, None, query_text=comment(A, "inv-snowflake"))
    for hour, credits in (("10:00", 1.1), ("11:00", 0.5), ("13:00", 0.2)):
        snowflake.meter("METERED", at(hour), credits)
    bigquery, noon = History("bigquery"), at("12:00:05")
    bigquery.job("bigquery 1", 2**40, start=noon, total_slot_ms=5000)
    bigquery.job("script", 2**31, "inv-bigquery", noon, statement_type="SCRIPT", query=comment(B))
    bigquery.job("child", 2**31, start=noon, parent_job_id="script")
    bigquery.job("reserved", 1, "inv-bigquery", noon, reservation_id="r", total_slot_ms=7_000_000)
    bigquery.job("hidden", None, "inv-bigquery", noon)
    for history in (snowflake, bigquery):
        warnings = collect(workspace, history, at("23:00")).warnings
        assert not warnings, warnings
