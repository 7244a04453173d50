"""A project of 2,000 models and 4,000 tests: loading each code location, and recording a run.

Run it with `python -m benchmarks.scale`. It exits 1 if a target is missed. Most of its time goes on
one real `dbt build`, which `--keep` saves for the next run.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import uuid
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.generated_project import generate
from benchmarks.overhead import STOCK, build_for_sealing, seal_and_load
from benchmarks.processes import Usage, middle, usage_of, verdict
from dbt_obs_dagster.domain.memory import collect_rarely
from dbt_obs_dagster.settings import load_settings

_LOCATION = "dbt_obs_dagster.orchestration.{}.definitions"


def prepare(top: Path, models: int) -> None:
    if not (top / "dbt_obs.yml").exists():
        generate(top / "project", models)
        usage_of(["dbt", "parse"], top / "project")
        (top / "dbt_obs.yml").write_text(
            "project_dir: project\ndomains: [finance, growth, product]"
        )
    usage_of(["dbt-obs", "check"], top)


def load_location(top: Path, *target: str) -> Usage:
    """As a code server does, up to the description of the location that it sends to the UI."""
    command = ["dagster", "definitions", "validate", *target]
    return usage_of(command, top, BENCHMARK_PROJECT=str(top / "project"), DAGSTER_HOME="")


def record(top: Path) -> Usage:
    collect_rarely()
    settings = load_settings(top / "dbt_obs.yml")
    cpu_s, wall_s = seal_and_load(settings, top / "left", uuid.uuid4().hex)
    return Usage(cpu_s, wall_s, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


def record_apart(top: Path) -> Usage:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(record, top).result()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="A folder that keeps the projects between runs.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        top = (options.keep or Path(temporary)).resolve()
        large, small = top / f"models_{options.models}", top / "models_15"
        prepare(large, options.models)
        prepare(small, 15)
        if not (large / "left" / "run_results.json").exists():
            build_for_sealing(load_settings(large / "dbt_obs.yml"), large / "left")
        observer = "-m", _LOCATION.format("observer")
        stock, ours, observer_large, observer_small, recording = middle(
            options.rounds,
            {
                "load stock dagster-dbt": lambda: load_location(large, "-f", str(STOCK)),
                "load pipelines": lambda: load_location(large, "-m", _LOCATION.format("pipelines")),
                "load observer": lambda: load_location(large, *observer),
                "load observer, 15 models": lambda: load_location(small, *observer),
                "seal and load": lambda: record_apart(large),
            },
        )
    misses = [
        verdict("pipelines / stock dagster-dbt", ours.cpu_s / stock.cpu_s, 1),
        verdict("observer, large / small", observer_large.cpu_s / observer_small.cpu_s, 1.1),
        verdict("seal and load", recording.wall_s, 2, "s"),
        verdict("seal and load", recording.megabytes, 500, "MB"),
    ]
    return int(any(misses))


if __name__ == "__main__":
    sys.exit(main())
