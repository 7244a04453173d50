"""Checks on random projects that `reuse: skip` leaves each table as plain dbt would.

Run it with `make bench-reuse_trial`. It exits 1 on any difference.
"""

import argparse
import os
import random
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from benchmarks.reuse_trial.databases import DuckDb, Postgres
from benchmarks.reuse_trial.trial import EVENTS, Trial
from dbt_obs_dagster.settings.installation import BUNDLED_DBT_VARIABLE
from tests.support import warm_dbt
from tests.support.postgres_server import PostgresServer


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--projects", type=int, default=4, help="on DuckDB and Postgres in turn")
    parser.add_argument("--graphs", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=25)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    counts, changes, mismatches = Counter[str](), Counter[str](), list[str]()
    with ExitStack() as stack:
        top = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ[BUNDLED_DBT_VARIABLE] = str(stack.enter_context(warm_dbt.serving()))
        server = stack.enter_context(PostgresServer())
        for seed in range(options.seed, options.seed + options.projects):
            folder, chance = top / str(seed), random.Random(seed)
            database = Postgres(server) if seed % 2 else DuckDb(folder)
            trial = Trial(folder, database, options.graphs, seed)
            for _ in range(options.rounds):
                trial.round(chance.choice(EVENTS) if chance.random() < 0.4 else None)
                print(
                    f"seed {seed} on {database.kind}: {dict(trial.counts)}",
                    dict(trial.causes),
                    *trial.mismatches,
                    sep="\n",
                    flush=True,
                )
                mismatches += trial.mismatches
                trial.mismatches.clear()
            counts, changes = counts + trial.counts, changes + trial.changes
    for name, count in [*counts.items(), *sorted(changes.items())]:
        print(f"{name:32} {count:6}")
    print(f"{len(mismatches)} differences")
    return int(bool(mismatches))


if __name__ == "__main__":
    sys.exit(main())
