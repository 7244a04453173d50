"""Recording, and the observer's idle sensors, with a year of hourly runs and with none.

Run it with `python -m benchmarks.ageing`. It exits 1 if either takes longer with the year, beyond
the noise of the measurement, or if recording takes over 500 MB. Making the year takes a quarter of
an hour, which `--keep` saves.
"""

import argparse
import os
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import dagster as dg

from benchmarks.long_history import copied_to_postgres, long_history, seal_attempt
from benchmarks.processes import Usage, middle, usage_of, verdict
from dbt_obs_dagster.orchestration.instance import dagster_home
from dbt_obs_dagster.orchestration.observer.definitions import build_definitions
from dbt_obs_dagster.orchestration.runs import job_tags
from dbt_obs_dagster.settings import Settings
from tests.support.postgres_server import PostgresServer

_MODELS, _NOISE, _MEGABYTES = 500, 1.1, 500
_TICKS = 20


def age(settings: Settings, instance: dg.DagsterInstance, hours: int) -> None:
    """Gives Dagster as many runs as the store has."""
    for _ in range(instance.get_runs_count() // 2, hours):
        for job in ("hourly", "record"):
            status, tags = dg.DagsterRunStatus.SUCCESS, job_tags(settings, job)
            instance.add_run(dg.DagsterRun(job, str(uuid.uuid4()), status=status, tags=tags))


def record(settings: Settings) -> Usage:
    seal_attempt(settings, _MODELS, uuid.uuid4().hex)
    return usage_of(["dbt-obs", "record"], settings.state_dir.parent, DAGSTER_HOME="")


def idle_ticks(settings: Settings, instance: dg.DagsterInstance) -> Usage:
    definitions = build_definitions(settings)
    sensors = [definitions.resolve_sensor_def(n) for n in ("record_ended_runs", "alert_sweep")]
    cpu, wall = time.process_time(), time.monotonic()
    for sensor in sensors * _TICKS:
        assert isinstance(sensor(dg.build_sensor_context(instance)), dg.SkipReason)
    return Usage((time.process_time() - cpu) / _TICKS, (time.monotonic() - wall) / _TICKS, 0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--keep", type=Path, help="A folder that keeps the stores between runs.")
    parser.add_argument("--postgres", action="store_true", help="Copy the stores to Postgres.")
    options = parser.parse_args()
    os.environ.pop("DAGSTER_HOME", None)
    with tempfile.TemporaryDirectory() as temporary, ExitStack() as stack:
        top, measures = (options.keep or Path(temporary)).resolve(), {}
        postgres = stack.enter_context(PostgresServer()) if options.postgres else None
        for name, hours in (("none", 1), ("year", 8760)):
            settings = long_history(top / name, _MODELS, hours)
            if postgres:
                folder = Path(temporary, "postgres", name)
                settings = copied_to_postgres(settings, folder, _MODELS, postgres)
            home = str(dagster_home(settings))
            instance = stack.enter_context(dg.DagsterInstance.from_config(home))
            # Enough runs in both for the sensors to read a whole page of them.
            age(settings, instance, max(hours, 12))
            record(settings)
            measures[f"dbt-obs record, {name}"] = partial(record, settings)
            measures[f"idle sensors, {name}"] = partial(idle_ticks, settings, instance)
        fresh, fresh_idle, old, old_idle = middle(options.rounds, measures)
    misses = [
        verdict("record, a year / none", old.wall_s / fresh.wall_s, _NOISE),
        verdict("record, with a year", old.megabytes, _MEGABYTES, "MB"),
        verdict("idle sensors, a year / none", old_idle.cpu_s / fresh_idle.cpu_s, _NOISE),
    ]
    return int(any(misses))


if __name__ == "__main__":
    sys.exit(main())
