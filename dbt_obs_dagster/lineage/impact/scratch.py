"""The temporary folders of `impact`, which hold compiled SQL and so must not outlast a kill."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

import msgspec

from dbt_obs_dagster.archive.processes import Process

_PREFIX, _OWNER = "dbt_obs_impact_", "owner.json"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """First removes this user's folders whose process has ended."""
    for folder in Path(gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError, msgspec.DecodeError):
            if folder.lstat().st_uid == os.getuid() and _owner(folder).is_alive() is False:
                shutil.rmtree(folder, ignore_errors=True)
    with TemporaryDirectory(prefix=_PREFIX) as name:
        Path(name, _OWNER).write_bytes(msgspec.json.encode(Process.of()))
        yield Path(name)


def _owner(folder: Path) -> Process:
    return msgspec.json.decode((folder / _OWNER).read_bytes(), type=Process)
