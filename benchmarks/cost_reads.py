"""Filtered reads of the cost marts beside a read of all history, as CPU ratios within one run.

Run it with `python -m benchmarks.cost_reads`. It exits 1 if a filter saves too little.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import duckdb

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.costs.collect import collect_costs
from dbt_obs_dagster.costs.latest import latest_costs
from dbt_obs_dagster.costs.ranking import rank_costs
from dbt_obs_dagster.settings import Settings, load_settings
from dbt_obs_dagster.store.marts.build import ensure_marts
from dbt_obs_dagster.store.store import open_store

NOW = datetime(2026, 3, 1, tzinfo=UTC)
TARGET = 0.1
# An attempt each hour, a new manifest each day, and three statements for each node.
FILL = """
insert into raw_attempts (attempt_id, invocation_id, dagster_run_id, project_name, target_name,
    job_name, status, adapter_type, snapshot_id, started_at, finished_at, duration_s)
select md5(h::text), md5('i' || h), md5('r' || h), 'shop', 'prod', 'hourly', 'success', 'duckdb',
    md5((h // 24)::text), started_at, started_at + interval '30 minutes', 1800
from (select h, timestamp '{now}' - to_hours({hours} - h) as started_at
    from range({hours}) as hours(h));
insert into raw_nodes (snapshot_id, node_id, name, resource_type, domain)
select snapshot_id, 'model.shop.m' || n, 'm' || n, 'model', 'domain' || n % 5
from (select distinct snapshot_id from raw_attempts) as s, generate_series(1, {nodes}) as nodes(n);
insert into raw_node_results (attempt_id, node_id, name, resource_type, status, outcome,
    started_at, reported_at, duration_s)
select md5((i // {nodes})::text), 'model.shop.m' || 1 + i % {nodes}, 'm' || 1 + i % {nodes},
    'model', 'success', 'success', moment, moment, random()
from (select i, timestamp '{now}' - to_hours({hours} - i // {nodes}) as moment
    from range({hours} * {nodes}) as results(i));
insert into raw_statements (attempt_id, statement_index, node_id, status, started_at, duration_s)
select attempt_id, 3 * (rowid % {nodes}) + unnest([0, 1, 2]), node_id, status, started_at,
    duration_s / 3
from raw_node_results;
"""


def fill(top: Path, hours: int, nodes: int) -> Settings:
    (top / "dbt_obs.yml").write_text(
        "project_dir: .\nstore: {local: true}\ncosts: {hourly_rate: 2}"
    )
    settings = load_settings(top / "dbt_obs.yml")
    archive, store = Archive(settings), open_store(settings)
    collect_costs(settings, archive, store)
    ensure_marts(settings, archive, store)
    with duckdb.connect(store.location) as db:
        db.execute("use dbt_obs")
        if not db.execute("select 1 from raw_attempts limit 1").fetchall():
            db.execute(FILL.format(now=NOW.replace(tzinfo=None), hours=hours, nodes=nodes))
    return settings


def cpu_of(read: Callable[[], object]) -> float:
    before = time.process_time()
    assert read()
    return time.process_time() - before


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=int, default=8760)
    parser.add_argument("--nodes", type=int, default=1500)
    parser.add_argument("--keep", type=Path, help="A folder that keeps the store between runs.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as top:
        store = open_store(fill(options.keep or Path(top), options.hours, options.nodes))

        def read(sql: str, *parameters: object) -> Callable[[], object]:
            return lambda: store.query(sql, parameters)[1][0][0]

        week = (NOW - timedelta(days=7)).replace(tzinfo=None)
        nodes = "select sum(cost), max(cost_method), max(status), max(domain) from fct_node_costs"
        whole = cpu_of(read(nodes))
        print(f"{options.hours * options.nodes:,} node executions, with 3 statements each")
        print(f"{'fct_node_costs, whole':34} {whole:7.2f} CPU s")
        missed = False
        for name, filtered in {
            "fct_node_costs, one node": read(f"{nodes} where node_id = ?", "model.shop.m7"),
            "fct_node_costs, a week": read(f"{nodes} where attempt_started_at >= ?", week),
            "fct_invocation_costs, a week": read(
                "select sum(cost) from fct_invocation_costs where started_at >= ?", week
            ),
            "cost_by_day, a week": read(
                "select sum(cost), max(domain) from cost_by_day where cost_date >= ?", week.date()
            ),
            "dbt-obs cost": lambda: rank_costs(store, "model", 7, NOW).ranked,
            "latest costs, after each run": partial(latest_costs, store, NOW),
        }.items():
            spent = cpu_of(filtered)
            missed |= spent / whole > TARGET
            print(f"{name:34} {spent:7.2f} CPU s  {spent / whole:.3f} (target: at most {TARGET})")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
