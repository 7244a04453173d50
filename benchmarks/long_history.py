"""A store with a long history: one attempt loaded for real, then repeated hour by hour.

One run in twenty has a failed test, each a different one. The manifest changes every day, and the
set of nodes every week. A model sends five statements, and a test one. Half of the
nodes could have been reused.

The archive has a bundle for each of the last 60 hours and for each day before, so the nodes' state
has seen every manifest. The other hours have only a line in the index, and a link to a bundle.
"""

import hashlib
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

import duckdb
import msgspec
import pyarrow as pa
import yaml

from dbt_obs_dagster.archive.archive import Archive, Bundle
from dbt_obs_dagster.archive.index import IndexEntry, add_to_index
from dbt_obs_dagster.costs.collect import collect_costs
from dbt_obs_dagster.domain.records import (
    Ending,
    Envelope,
    NodeResult,
    Record,
    ReuseDecision,
    Statement,
)
from dbt_obs_dagster.runs.states import States
from dbt_obs_dagster.settings import Settings, load_settings
from dbt_obs_dagster.store.load import load_pending
from dbt_obs_dagster.store.marts.build import ensure_marts
from dbt_obs_dagster.store.store import open_store
from dbt_obs_dagster.store.tables.raw import RAW_TABLES
from tests.support.postgres_server import PostgresServer

_SETTINGS = """project_dir: .
domains: [finance, growth, product]
sla_minutes: {hourly: 30}
costs: {hourly_rate: 2}
"""
_WIDTH, _THREADS = 25, 8
_REPEAT = """
use dbt_obs;
create temp table hours as
select h, md5(h::text) as id, to_hours(h) as back, md5('day' || h // 24) as snapshot,
    if(hash(h) % 20 = 0, 'test.bench.unique_model_' || hash(h, 1) % {models}, null) as failed
from generate_series({hours} - 1, 1, -1) as series(h);
create temp table days as select distinct snapshot from hours;
create temp table results as from raw_node_results;
create temp table statements as from raw_statements;
insert into raw_nodes select n.* replace (snapshot as snapshot_id) from raw_nodes as n, days;
insert into raw_edges select e.* replace (snapshot as snapshot_id) from raw_edges as e, days;
insert into raw_bundles
select b.* replace (id as bundle_id, snapshot as snapshot_id, seen_at - back as seen_at)
from raw_bundles as b, hours;
insert into raw_attempts
select a.* replace (
    id as attempt_id, uuid()::text as invocation_id, uuid()::text as dagster_run_id,
    snapshot as snapshot_id, started_at - back as started_at, finished_at - back as finished_at,
    if(failed is null, 'success', 'failed') as status, failed || ': Got 3 results' as error_message,
    md5(concat(h // 168, failed)) as outcome_set_id)
from raw_attempts as a, hours order by h desc;
delete from raw_node_results;
delete from raw_statements;
"""
_REPEAT_DAYS = """
insert into raw_node_results
select r.* replace (
    id as attempt_id, started_at - back as started_at, finished_at - back as finished_at,
    reported_at - back as reported_at, next_due_at - back as next_due_at,
    duration_s * (0.8 + random() / 5) as duration_s,
    if(node_id = failed, 'fail', status) as status,
    if(node_id = failed, 'failure', outcome) as outcome)
from results as r, hours where h // 100 = {part} order by h desc, result_index;
insert into raw_statements
select s.* replace (
    id as attempt_id, started_at - back as started_at,
    duration_s * (0.8 + random() / 5) as duration_s)
from statements as s, hours where h // 100 = {part} order by h desc, statement_index;
"""


def manifest(models: int, days_ago: int = 0) -> dict[str, dict[str, object]]:
    """Layers of models, each of which reads two of the layer above and has two tests."""
    nodes: dict[str, object] = {}

    def add(kind: str, name: str, parents: list[str], **more: object) -> None:
        nodes[f"{kind}.bench.{name}"] = {
            "unique_id": f"{kind}.bench.{name}",
            "name": name,
            "resource_type": kind,
            "package_name": "bench",
            "original_file_path": f"models/{name}.sql",
            "config": {"materialized": "table" if kind == "model" else "test"},
            "depends_on": {"nodes": parents},
            **more,
        }

    for number in range(models):
        name = f"model_{number}"
        above = [n for n in (number - _WIDTH, number - _WIDTH - 1) if n >= 0]
        tags = ["hourly", ("finance", "growth", "product")[number % 3]]
        parents = [f"model.bench.model_{n}" for n in above]
        about = {"description": f"One row for each {name}. " * 5, "schema": "main", "alias": name}
        # One model is edited each day.
        add("model", name, parents, tags=tags, checksum=f"{days_ago > number} {name}", **about)
        for test in ("unique", "not_null"):
            add("test", f"{test}_{name}", [f"model.bench.{name}"])
    if week := days_ago // 7:
        add("model", f"removed_{week}", [], tags=["hourly"], checksum=f"{week} removed")
    return {"metadata": {"project_name": "bench", "adapter_type": "duckdb"}, "nodes": nodes}


def seal_attempt(settings: Settings, models: int, attempt_id: str, hours_ago: int = 0) -> None:
    document = manifest(models, hours_ago // 24)
    start = datetime.now(UTC) - timedelta(hours=hours_ago, minutes=30)
    free, results, statements, sql = [start] * _THREADS, [], [], {}
    for number, node_id in enumerate(document["nodes"]):
        is_model = node_id.startswith("model")
        thread, seconds = free.index(min(free)), (2 + number % 11 if is_model else 0.5)
        began, free[thread] = free[thread], free[thread] + timedelta(seconds=seconds)
        results.append(
            NodeResult(
                node_id=node_id,
                status="success" if is_model else "pass",
                message="OK" if is_model else None,
                thread=f"Thread-{thread + 1}",
                started_at=began,
                finished_at=free[thread],
                duration_s=seconds,
                reuse=ReuseDecision(False, "input_changed", f"source_{number % 50} changed")
                if number % 2
                else ReuseDecision(True, "unchanged", "nothing had changed", seconds),
            )
        )
        sql[node_id] = "select\n" + "".join(f"    c_{number}_{n},\n" for n in range(60)) + "from t"
        sent = Statement(
            node_id=node_id,
            status="success",
            started_at=began,
            duration_s=seconds / 5,
            sql="select",
        )
        statements += [sent] * (5 if is_model else 1)
    archive = Archive(settings)
    envelope = Envelope(
        attempt_id=attempt_id,
        started_at=start,
        policy=settings.policy,
        project_name="bench",
        target_name="prod",
        job_name="hourly",
        command="build",
        dagster_run_id=attempt_id,
    )
    record = Record(
        hides_row_values=True,
        envelope=envelope,
        ending=Ending(status="success", finished_at=max(free), threads=_THREADS),
        manifest_id=archive.put_manifest(msgspec.json.encode(document)),
        results=results,
        statements=statements,
        compiled_sql=sql,
    )
    archive.seal(Bundle(record), alert=not hours_ago)


def age_archive(settings: Settings, models: int, hours: int) -> None:
    archive, lines = Archive(settings), {}
    bundles, latest = archive.folder("attempts", ".zip"), archive.bundle("latest").record
    for hour in range(hours - 1, 0, -1):
        attempt_id = hashlib.md5(str(hour).encode(), usedforsecurity=False).hexdigest()
        if hour < 60 or hour % 24 == 0:
            seal_attempt(settings, models, attempt_id, hour)
            for marks in (archive.to_load, archive.to_analyse):
                marks.delete(attempt_id)
        else:
            os.link(bundles.path("latest"), bundles.path(attempt_id))
            lines[attempt_id] = latest.at - timedelta(hours=hour)
    line = IndexEntry.of(latest)
    add_to_index(archive, {i: msgspec.structs.replace(line, at=at) for i, at in lines.items()})
    States(archive, alerted=True).save()


def long_history(folder: Path, models: int, hours: int) -> Settings:
    """In DuckDB. A folder that holds the history already is used as it is."""
    is_new = not (folder / "dbt_obs.yml").exists()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "dbt_obs.yml").write_text(_SETTINGS + "store: {local: true}\n")
    settings = load_settings(folder / "dbt_obs.yml")
    archive, store = Archive(settings), open_store(settings)
    if is_new:
        seal_attempt(settings, models, "latest")
        load_pending(archive, store)
        with duckdb.connect(store.location) as db:
            db.execute(_REPEAT.format(models=models, hours=hours))
            for part in range(hours // 100, -1, -1):
                db.execute(_REPEAT_DAYS.format(part=part))
            db.execute("insert into raw_node_results from results")
            db.execute("insert into raw_statements from statements")
        age_archive(settings, models, hours)
    collect_costs(settings, archive, store)
    ensure_marts(settings, archive, store)
    return settings


def copied_to_postgres(source: Settings, folder: Path, models: int, to: PostgresServer) -> Settings:
    folder.mkdir(parents=True)
    target = to.new_target()
    profile = {"bench": {"target": "prod", "outputs": {"prod": target}}}
    (folder / "profiles.yml").write_text(yaml.safe_dump(profile))
    (folder / "dbt_project.yml").write_text("name: bench\nprofile: bench\n")
    (folder / "dbt_obs.yml").write_text(_SETTINGS)
    settings = load_settings(folder / "dbt_obs.yml")
    archive, store = Archive(settings), open_store(settings)
    with store.writer() as writer:
        for table in RAW_TABLES:
            for batch in open_store(source).stream(f"select * from {table}"):
                writer.append({table: pa.table(batch)})
    # Autovacuum would have done this over the year.
    to.execute("vacuum analyze", target["database"])
    seal_attempt(settings, models, "latest")
    load_pending(archive, store)
    ensure_marts(settings, archive, store)
    return settings
