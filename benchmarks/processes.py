"""What a whole process takes."""

import os
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import astuple, dataclass
from pathlib import Path
from statistics import median

BIN = Path(sys.executable).parent
# Stock dagster-dbt runs `dbt --version`, which asks the package index for newer releases. A proxy
# on a closed loopback port makes that fail at once.
_OFFLINE = {
    "HTTPS_PROXY": "http://127.0.0.1:9",
    "https_proxy": "http://127.0.0.1:9",
    "DO_NOT_TRACK": "1",
    "DAGSTER_DISABLE_TELEMETRY": "yes",
}
# A process starts with its parent's peak of memory, so a small parent has to stand between.
_MEASURE = """
import resource, subprocess, sys, time
began = time.monotonic()
code = subprocess.call(sys.argv[1:], stdout=sys.stderr)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, time.monotonic() - began, used.ru_maxrss / 1024)
sys.exit(code)
"""


@dataclass(frozen=True)
class Usage:
    # User and system seconds, its descendants' too.
    cpu_s: float
    wall_s: float
    # The peak of the largest process.
    megabytes: float


def usage_of(command: list[str], cwd: Path, **variables: str) -> Usage:
    path = {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        [sys.executable, "-I", "-c", _MEASURE, *command],
        cwd=cwd,
        env=os.environ | _OFFLINE | path | variables,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr[-4000:]}")
    return Usage(*map(float, done.stdout.split()))


def middle(rounds: int, measures: Mapping[str, Callable[[], Usage]]) -> list[Usage]:
    """Takes the measures in turn, so that a busy spell hits all. Prints and gives the medians."""
    taken = [[measure() for measure in measures.values()] for _ in range(rounds)]
    medians = [
        Usage(*map(median, zip(*map(astuple, usages), strict=True)))
        for usages in zip(*taken, strict=True)
    ]
    for name, usage in zip(measures, medians, strict=True):
        print(f"{name:36} {usage.cpu_s:7.3f} CPU s {usage.wall_s:7.3f} s {usage.megabytes:6.0f} MB")
    return medians


def verdict(name: str, value: float, target: float, unit: str = "") -> bool:
    """Prints a figure beside its target, and says whether it missed."""
    missed = value > target
    print(f"{name:52} {value:8.3f} {unit:6} at most {target:g}{'  MISSED' if missed else ''}")
    return missed
