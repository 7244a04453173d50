"""`why` and the report as whole processes, on a day and on a year of a large project.

Run it with `python -m benchmarks.answers`. It exits 1 if a target is missed.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.processes import Usage, middle, usage_of, verdict

_MODELS = 500
# The report's time, as a multiple of that of a bare query.
_REPORT = 8.5


def prepare(folder: Path, models: int, hours: int) -> None:
    from benchmarks.long_history import long_history

    long_history(folder, models, hours)


def commands(folder: Path, hours: int) -> dict[str, Callable[[], Usage]]:
    # Elsewhere, because a child process starts with its parent's peak of memory.
    with ProcessPoolExecutor(1) as pool:
        pool.submit(prepare, folder, _MODELS, hours).result()
    usage_of(["dbt-obs", "record"], folder, DAGSTER_HOME="")
    lines = (["sql", "select 1"], ["why", f"model_{_MODELS - 1}"], ["report", "-o", "report.html"])
    return {
        f"{line[0]}, a {folder.name}": partial(usage_of, ["dbt-obs", *line], folder)
        for line in lines
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--keep", type=Path, help="A folder that keeps the stores between runs.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        top = (options.keep or Path(temporary)).resolve()
        measures = commands(top / "day", 24) | commands(top / "year", 8760)
        _, days_why, _, bare, why, report = middle(options.rounds, measures)
        size = (top / "year" / "report.html").stat().st_size / 1e6
    misses = [
        verdict("why, a year / a day", why.cpu_s / days_why.cpu_s, 1.1),
        verdict("why / sql, a year", why.cpu_s / bare.cpu_s, 1),
        verdict("report / sql, a year", report.cpu_s / bare.cpu_s, _REPORT),
        verdict("report, a year", report.megabytes, 500, "MB"),
        verdict("the report's file, a year", size, 15, "MB"),
    ]
    return int(any(misses))


if __name__ == "__main__":
    sys.exit(main())
