"""`machine.py NAME COMMAND...` runs one of Dagster's commands as a container would.

It has a host name of its own, so nothing can tell from its process id whether it lives, and a
private copy of the image, which is deleted when it ends.
"""

import os
import shutil
import socket
import sys
from importlib.metadata import entry_points
from pathlib import Path


def run(name, *command):
    sys.argv = list(command)
    socket.gethostname = lambda: name
    disk = Path(os.environ["DISKS"], name)
    shutil.copytree(os.environ["IMAGE"], disk)
    os.chdir(disk)
    os.environ["DBT_OBS_CONFIG"] = str(disk / "dbt_obs.yml")
    try:
        entry_points(group="console_scripts")[sys.argv[0]].load()()
    finally:
        shutil.rmtree(disk)


if __name__ == "__main__":
    run(*sys.argv[1:])
