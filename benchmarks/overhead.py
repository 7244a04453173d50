"""What dbt-obs costs beside bare dbt and stock dagster-dbt, as CPU ratios within one run.

Run it with `make bench`. It exits 1 if a target is missed.
"""

import argparse
import shutil
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from datetime import UTC, datetime
from operator import truediv
from pathlib import Path
from statistics import median

from msgspec import structs

from benchmarks import daemon
from benchmarks.generated_project import generate
from benchmarks.processes import usage_of, verdict
from dbt_obs_dagster.archive.archive import Archive, Bundle
from dbt_obs_dagster.archive.contents.table_states import TABLE_STATES
from dbt_obs_dagster.dbt_io.command import Command
from dbt_obs_dagster.dbt_io.process import DbtProcess
from dbt_obs_dagster.domain.records import Envelope
from dbt_obs_dagster.runs.attempts.seal import conclude, read_contents, seal
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.store.load import load_pending
from dbt_obs_dagster.store.store import open_store
from tests.support.workspace import Workspace

STOCK = Path(__file__).with_name("stock_dagster_dbt.py")


def cpu_of(command: list[str], cwd: Path, **variables: str) -> float:
    return usage_of(command, cwd, **variables).cpu_s


def build_for_sealing(settings: Settings, folder: Path) -> None:
    profile = Profile.of(settings)
    error = DbtProcess.of(Command("build"), profile, folder).run()
    assert error is None, error


def seal_and_load(settings: Settings, left_by_dbt: Path, attempt_id: str) -> tuple[float, float]:
    """CPU and wall seconds of the dearer case: the archive and the store lack the manifest."""
    fresh = settings.model_copy(update={"state_dir": settings.state_dir / attempt_id})
    folder = shutil.copytree(left_by_dbt, fresh.state_dir / "work")
    archive, store = Archive(fresh), open_store(fresh)
    load_pending(archive, store)
    envelope = Envelope(
        attempt_id=attempt_id, started_at=datetime.now(UTC), policy=fresh.policy, command="build"
    )
    cpu, wall = time.process_time(), time.monotonic()
    contents = read_contents(envelope, folder, Profile.of(fresh).scrubber())
    seal(archive, conclude(contents, None), contents, folder)
    loaded = load_pending(archive, store)
    spent = time.process_time() - cpu, time.monotonic() - wall
    assert loaded.added["raw_node_results"] == len(contents.record.results) > 0
    return spent


def record_one(settings: Settings, top: Path) -> float:
    """`dbt-obs record` with one attempt waiting, which is a copy of the last one."""
    archive = Archive(settings)
    last = max(filter(None, map(archive.record, archive.sealed_ids())), key=lambda r: r.at)
    files = archive.bundle(last.attempt_id, files=(TABLE_STATES.name,)).files
    now = datetime.now(UTC)
    copy = structs.replace(
        last,
        envelope=structs.replace(last.envelope, attempt_id=str(uuid.uuid4()), started_at=now),
        ending=structs.replace(last.ending, invocation_id=str(uuid.uuid4()), finished_at=now),
    )
    archive.seal(Bundle(copy, files))
    return cpu_of(["dbt-obs", "record"], top, DAGSTER_HOME="")


def measure(top: Path, models: int, rounds: int) -> dict[str, list[float]]:
    project, domains = top / "project", ["finance", "growth", "product"]
    generate(project, models)
    (top / "stock_home").mkdir()
    workspace = Workspace(top)
    workspace.configure(domains=domains)
    settings = workspace.settings
    commands = {
        "bare dbt build": lambda: cpu_of(["dbt", "build"], project),
        "stock dagster-dbt": lambda: cpu_of(
            ["dagster", "job", "execute", "-f", str(STOCK), "-j", "everything"],
            top,
            BENCHMARK_PROJECT=str(project),
            DAGSTER_HOME=str(top / "stock_home"),
        ),
        "dbt-obs run all": lambda: cpu_of(["dbt-obs", "run", "all"], top, DAGSTER_HOME=""),
        "dbt-obs record": lambda: record_one(settings, top),
    }
    # This fills the parse caches, creates Dagster's databases and builds the marts.
    for command in commands.values():
        command()
    build_for_sealing(settings, top / "left")

    seconds: dict[str, list[float]] = defaultdict(list)
    for number in range(rounds):
        for name, command in commands.items():
            seconds[name].append(command())
        seconds["seal and load"].append(seal_and_load(settings, top / "left", f"n{number}")[0])
        with daemon.settled(workspace, domains=domains) as dev:
            seconds["under the daemon"].append(daemon.run_and_record(dev, "all"))
    return seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=150)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as top:
        seconds = measure(Path(top), options.models, options.rounds)
    for name, values in seconds.items():
        print(f"{name:20} {median(values):7.2f} CPU s  ({min(values):.2f} to {max(values):.2f})")
    missed = False
    for ours, baseline, target in (
        ("seal and load", "bare dbt build", 0.03),
        ("dbt-obs run all", "bare dbt build", 1.4),
        ("dbt-obs run all", "stock dagster-dbt", 0.55),
        ("under the daemon", "bare dbt build", 1.7),
        ("dbt-obs record", "bare dbt build", 0.08),
    ):
        ratio = median(map(truediv, seconds[ours], seconds[baseline]))
        missed |= verdict(f"{ours} / {baseline}", ratio, target)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
