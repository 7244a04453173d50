"""What `impact --diff` takes beside two full builds, and its comparison beside one outer join.

Run it with `make bench-diff_time`. It exits 1 if a target is missed.
"""

import argparse
import shutil
import sys
import tempfile
import time
import tracemalloc
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.mutations.product import commit_all
from benchmarks.processes import Usage, middle, usage_of, verdict
from benchmarks.reuse import Bench
from dbt_obs_dagster.diff import tables
from dbt_obs_dagster.diff.rules.answer import ModelDiff
from dbt_obs_dagster.diff.warehouse import Warehouse
from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.warehouses.scans import ScanBudget
from tests.support.postgres_server import PostgresServer
from tests.support.warehouses import workspace_on

_ROWS = """select n as id, n % 50000 as customer_id, md5(n::text) as reference,
    (n % 9000 + {more} * (n % 100 = 0)::int)::numeric(12, 2) as amount,
    timestamp '2024-01-01' + n * interval '1 second' as placed_at
from generate_series(1 + {more}, {rows} + {more}) as numbers (n)"""
_COLUMNS = ("customer_id", "reference", "amount", "placed_at")
_JOIN = f"""select count(*) filter (where b.id is null), count(*) filter (where a.id is null),
    count(*) filter (where a.id = b.id and (
        {" or ".join(f"a.{name} is distinct from b.{name}" for name in _COLUMNS)}))
from s.before as b full outer join s.after as a on a.id = b.id"""


def of_a_project(top: Path, models: int, rows: int, rounds: int) -> bool:
    """The edit is at the top of one of ten trees, and changes every model in that."""
    bench, archive = Bench(top, models, rows), top / ".dbt_obs"
    bench.ours("measure", 0)
    commit_all(top)
    edited = top / "project" / "models" / "s0_m1.sql"
    edited.write_text(edited.read_text().replace("% 1000", "% 999"))
    diff = ["dbt-obs", "impact", "--diff", "--base=main", "--json"]

    def with_no_archive() -> Usage:
        archive.rename(aside := top / "aside")
        try:
            return usage_of(diff, top)
        finally:
            shutil.rmtree(archive, ignore_errors=True)
            aside.rename(archive)

    def plain() -> Usage:
        shutil.rmtree(copy := top.with_name("copy"), ignore_errors=True)
        shutil.copytree(top / "project", copy)
        profile = (copy / "profiles.yml").read_text()
        (copy / "profiles.yml").write_text(profile.replace(str(top / "project"), str(copy)))
        return usage_of(["dbt", "build"], copy)

    whole, *ours = middle(
        rounds,
        {
            "one full build with plain dbt": plain,
            "diff, with production up to date": partial(usage_of, diff, top),
            "diff, building both sides": with_no_archive,
        },
    )
    names = ("production up to date", "building both sides")
    ratios = zip(names, (own.wall_s / (2 * whole.wall_s) for own in ours), strict=True)
    return sum(verdict(f"diff / two builds, {name}", ratio, 0.3) for name, ratio in ratios) > 0


def of_two_tables(warehouse: Warehouse, database: str, rows: int, rounds: int) -> tuple[float, int]:
    """Returns the comparison's time over the join's, and the most bytes that Python held."""
    sides = []
    for more, name in enumerate(("before", "after")):
        select = _ROWS.format(rows=rows, more=more)
        warehouse.run(f"drop table if exists s.{name}; create table s.{name} as {select}")
        warehouse.run(f"analyze s.{name}")
        node = Node(node_id=name, name=name, resource_type="model", schema="s", database=database)
        sides.append(warehouse.side(node))
    # The first read of new rows writes their hint bits.
    warehouse.run(_JOIN)
    ratios, empty = [], ModelDiff(node_id="m", name="m", status="new")
    tracemalloc.start()
    for _ in range(rounds):
        began = time.monotonic()
        [right] = warehouse.run(_JOIN)
        joined = time.monotonic()
        asked = tables.Asked([("id",)])
        diff = tables.compared(warehouse.run, warehouse.adapter, empty, *sides, asked)
        assert (diff.rows_added, diff.rows_removed, diff.rows_changed) == right
        join_s, ours_s = joined - began, time.monotonic() - joined
        print(f"{rows:,} rows: the join {join_s:.2f} s, the comparison {ours_s:.2f} s")
        ratios.append(ours_s / join_s)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return median(ratios), peak


def on_postgres(top: Path, rows: int, rounds: int) -> bool:
    with PostgresServer() as server:
        workspace = workspace_on(server, top)
        with closing(Warehouse(workspace.settings, ScanBudget(0, 7200))) as warehouse:
            warehouse.run("create schema s")
            measure = partial(of_two_tables, warehouse, workspace.target["database"])
            (_, few), (ratio, many) = measure(rows // 100, rounds), measure(rows, rounds)
    missed = verdict("comparison / one outer join", ratio, 1.5)
    return verdict("our memory / that for a hundredth of the rows", many / few, 1.2) or missed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=150)
    parser.add_argument("--rows", type=int, default=300_000, help="in each model")
    parser.add_argument("--table-rows", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=("project", "tables"))
    given, missed = parser.parse_args(), False
    with tempfile.TemporaryDirectory() as name:
        if given.only != "tables":
            missed |= of_a_project(Path(name, "repository"), given.models, given.rows, given.rounds)
        if given.only != "project":
            missed |= on_postgres(Path(name, "tables"), given.table_rows, given.rounds)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
