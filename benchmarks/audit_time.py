"""What an audited run takes, beside the same run without.

Run it with `make bench-audit_time`. It exits 1 if the target is missed.
"""

import argparse
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.processes import Usage, middle, usage_of, verdict
from benchmarks.reuse import Bench
from tests.support.postgres_server import PostgresServer
from tests.support.warehouses import workspace_on

_EVENTS = """{{ config(materialized='incremental', unique_key='id',
    indexes=[{'columns': ['id']}]) }}
{% set first = '(select max(id) from ' ~ this ~ ')' if is_incremental() else 0 %}
select n as id, n % 50000 as customer_id, md5(n::text) as reference, n % 9000 as amount
from generate_series({{ first }} + 1, {{ first }} + {{ 10000 if is_incremental() else ROWS }}) as n
"""
_TESTS = "models: [{name: events, columns: [{name: id, data_tests: [unique, not_null]}]}]"


def compared(top: Path, select: str, rounds: int) -> float:
    """Returns the audited run's time over the other's, once each has run before."""

    def run(settings: str) -> Usage:
        (top / "dbt_obs.yml").write_text(f"project_dir: project\n{settings}")
        return usage_of(["dbt-obs", "run", "all"], top, DAGSTER_HOME="")

    audit = f"audit: {{select: {select}}}"
    measures = {"without audit": partial(run, ""), "with audit": partial(run, audit)}
    print("The first runs:")
    middle(1, measures)
    print("Later runs:")
    # A change of the settings has the project parsed again, so each run that counts is a second.
    twice = {name: lambda run=run: [run(), run()][1] for name, run in measures.items()}
    plain, audited = middle(rounds, twice)
    return audited.wall_s / plain.wall_s


def of_a_project(top: Path, models: int, rows: int, rounds: int) -> float:
    """One model is audited in each of the ten trees, at all depths."""
    Bench(top, models, rows)
    return compared(top, " ".join(f"s{tree}_m{tree + 1}" for tree in range(10)), rounds)


def of_a_large_table(top: Path, rows: int, rounds: int) -> float:
    with PostgresServer() as server:
        workspace = workspace_on(server, top)
        shutil.rmtree(workspace.project / "models")
        workspace.write("models/events.sql", _EVENTS.replace("ROWS", str(rows)))
        workspace.write("models/events.yml", _TESTS)
        return compared(top, "events", rounds)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=150)
    parser.add_argument("--rows", type=int, default=300_000, help="in each model")
    parser.add_argument("--table-rows", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=("project", "table"))
    given, missed = parser.parse_args(), False
    with tempfile.TemporaryDirectory() as name:
        if given.only != "table":
            ratio = of_a_project(Path(name, "project"), given.models, given.rows, given.rounds)
            missed = verdict("10 of the models audited / none", ratio, 1.4)
        if given.only != "project":
            ratio = of_a_large_table(Path(name, "table"), given.table_rows, given.rounds)
            print(f"one large incremental table, audited / not: {ratio:.2f}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
