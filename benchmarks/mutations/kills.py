"""Kills `impact --diff` at each of its steps, which it tells by its lines of progress."""

import re
import signal
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import duckdb
import psutil

from benchmarks.mutations.plain import database_of
from tests.support.workspace import EXECUTABLE

# After each of these lines it is killed at once, and again a little later, as dbt is starting.
_STEP = re.compile(r"Building|Running|Comparing|  before|  after")
_PAUSES_S = (0, 0.7)


def killed_runs(root: Path, command: list[str], progress: str) -> Iterator[str]:
    """`progress` is that of a whole run. It yields once the database is free after each kill."""
    steps = [found[0] for line in progress.splitlines() if (found := _STEP.match(line))]
    for place, step in enumerate(steps):
        if place and step == steps[place - 1]:
            continue
        for pause_s in _PAUSES_S if step in ("Building", "Running") else _PAUSES_S[:1]:
            if _kill_after(root, command, place + 1, pause_s):
                _wait_until_free(database_of(root / "project"))
                yield f"{pause_s} s after step {place + 1}, {step.strip()}"


def _kill_after(root: Path, command: list[str], steps: int, pause_s: float) -> bool:
    """Says whether it was still running."""
    with psutil.Popen(
        [EXECUTABLE, *command],
        cwd=root,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        for line in process.stderr:
            steps -= bool(_STEP.match(line))
            if not steps:
                time.sleep(pause_s)
                break
        children = process.children(recursive=True)
        process.kill()
    psutil.wait_procs(children, 60)
    return bool(process.returncode == -signal.SIGKILL)


def _wait_until_free(database: Path) -> None:
    for _ in range(300):
        try:
            return duckdb.connect(database).close()
        except duckdb.IOException:
            time.sleep(0.2)
    raise TimeoutError(f"A killed diff's dbt still holds {database}.")
