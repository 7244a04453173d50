"""What a whole process takes."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

BIN = Path(sys.executable).parent
# Stock dagster-dbt runs `dbt --version`, which asks the package index for newer releases. A proxy
# on a closed loopback port makes that fail at once.
_OFFLINE = {
    "HTTPS_PROXY": "http://127.0.0.1:9",
    "https_proxy": "http://127.0.0.1:9",
    "DO_NOT_TRACK": "1",
    "DAGSTER_DISABLE_TELEMETRY": "yes",
}


@dataclass(frozen=True)
class Usage:
    # User and system seconds, its descendants' too.
    cpu_s: float
    wall_s: float
    # The peak of the largest process.
    megabytes: float


def usage_of(command: list[str], cwd: Path, **variables: str) -> Usage:
    path = {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    with tempfile.TemporaryFile("w+") as output:
        began = time.monotonic()
        process = subprocess.Popen(
            command, cwd=cwd, env=os.environ | _OFFLINE | path | variables, stdout=output, stderr=output
        )
        _, status, used = os.wait4(process.pid, 0)
        wall_s, process.returncode = time.monotonic() - began, status
        if status:
            output.seek(0)
            sys.exit(f"{command} failed:\n{output.read()[-4000:]}")
    return Usage(used.ru_utime + used.ru_stime, wall_s, used.ru_maxrss / 1024)


def verdict(name: str, value: float, target: float, unit: str = "") -> bool:
    """Prints a figure beside its target, and says whether it missed."""
    missed = value > target
    print(f"{name:52} {value:8.3f} {unit:6} at most {target:g}{'  MISSED' if missed else ''}")
    return missed
