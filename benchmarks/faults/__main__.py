"""Run it with `python -m benchmarks.faults`. It exits 1 if anything was lost, doubled or stuck.

The seed fixes the order of the faults and their delays, but not how fast the machine is.
"""

import argparse
import math
import sys
import tempfile
from pathlib import Path

from benchmarks.faults.campaign import campaign
from benchmarks.faults.site import Site
from tests.support.postgres_server import PostgresServer


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--each", type=int, default=20, help="The most of each of the 15 kinds.")
    parser.add_argument("--settle", type=int, default=1200, help="Seconds allowed for clearing up.")
    parser.add_argument("--pause", action="store_true", help="On a violation, wait for Enter.")
    parser.add_argument("--faults", type=int, default=math.inf, help="Stop at this many in all.")
    parser.add_argument("--minutes", type=float, default=math.inf, help="Strike no longer.")
    parser.add_argument("--no-forks", action="store_true", help="Start each process afresh.")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as root,
        PostgresServer() as postgres,
        Site(Path(root), postgres, forks=not options.no_forks) as site,
    ):
        print(f"In {root}, with Dagster at {site.url} and Postgres on {postgres.port}", flush=True)
        struck, found = campaign(
            site, options.seed, options.each, options.settle, 60 * options.minutes, options.faults
        )
        for name, count in [*sorted(struck.items()), ("faults", struck.total())]:
            print(f"{count:6} {name}")
        for name, count in sorted(found.counts.items()):
            print(f"{count:6} {name}")
        print("\n".join(found.violations) or "No violation.", flush=True)
        if found.violations and options.pause:
            input()
    return int(bool(found.violations))


if __name__ == "__main__":
    sys.exit(main())
