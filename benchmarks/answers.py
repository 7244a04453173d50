"""`why` and the report as whole processes, on a small history and on a year of a large project.

Run it with `python -m benchmarks.answers`. The targets are in seconds, so each is also given as a
multiple of a bare query in the same run. It exits 1 if a target is missed.
"""

import argparse
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.processes import Usage, middle, usage_of, verdict


def prepare(folder: Path, models: int, hours: int) -> None:
    from benchmarks.long_history import long_history

    long_history(folder, models, hours)


def measure(folder: Path, models: int, hours: int, rounds: int) -> tuple[Usage, Usage]:
    # Elsewhere, because a child process starts with its parent's peak of memory.
    with ProcessPoolExecutor(1) as pool:
        pool.submit(prepare, folder, models, hours).result()

    print(f"{models} models, {2 * models} tests, {hours} runs: {3 * models * hours:,} results")
    commands = (
        ["sql", "select 1"],
        ["why", f"model_{models - 1}"],
        ["report", "-o", "report.html"],
    )
    measures = {line[0]: partial(usage_of, ["dbt-obs", *line], folder) for line in commands}
    bare, why, report = middle(rounds, measures)
    print(f"CPU / sql: why {why.cpu_s / bare.cpu_s:.1f}, report {report.cpu_s / bare.cpu_s:.1f}")
    return why, report


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="A folder that keeps the stores between runs.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        top = (options.keep or Path(temporary)).resolve()
        small_why, small_report = measure(top / "small", 150, 24, options.rounds)
        why, report = measure(top / "year", 500, 8760, options.rounds)
        size = (top / "year" / "report.html").stat().st_size / 1e6
    misses = [
        verdict("why, 150 models", small_why.cpu_s, 1, "CPU s"),
        verdict("report, 150 models", small_report.cpu_s, 2, "CPU s"),
        verdict("why, a year", why.wall_s, 2, "s"),
        verdict("why, a year", why.megabytes, 1000, "MB"),
        verdict("report, a year", report.wall_s, 10, "s"),
        verdict("report, a year", report.megabytes, 1000, "MB"),
        verdict("the report's file, a year", size, 15, "MB"),
    ]
    return int(any(misses))


if __name__ == "__main__":
    sys.exit(main())
