"""Checks what dbt was really told, from the lines that it logs before it parses the project.

A wrapper script stands between the guard and dbt. So dbt may go on only once its version, its
environment and its command line have all been seen. What cannot be read counts as a refusal.
"""

import os
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil

from dbt_obs_dagster.dbt_io import events, refusals
from dbt_obs_dagster.dbt_io.supervisor.json_log import MANIFEST_FILE, Line

# Each of these shows that dbt is past the lines that are checked.
_UNDER_WAY = frozenset({"AdapterRegistered", "FoundStats", "NodeStart", "SQLQuery"})


class _Version(msgspec.Struct):
    version: str


class _Flags(msgspec.Struct):
    invocation_command: str


class _Arguments(msgspec.Struct):
    args: _Flags


class Clearance:
    def __init__(self, request: events.Request) -> None:
        self._request = request
        self._name = request.program[0]
        self._manifest = Path(request.log).with_name(MANIFEST_FILE)
        self._has_version = self._has_environment = self._has_arguments = False
        self._has_debug_lines = False

    @property
    def is_given(self) -> bool:
        return self._has_version and self._has_environment and self._has_arguments

    @property
    def is_overdue(self) -> bool:
        """Whether dbt has parsed the project unchecked, as when a script holds its log back."""
        return not self.is_given and self._manifest.exists()

    def refusal_at(self, line: Line, dbt: psutil.Process | None) -> str | None:
        """`dbt` is the process that wrote the line, if it is in sight."""
        self._has_debug_lines |= line.info.level == "debug"
        try:
            if line.info.name == "MainReportVersion":
                version = msgspec.json.decode(line.data, type=_Version).version
                return self._check_start(version.lstrip("="), dbt)
            if line.info.name == "MainReportArgs":
                received = msgspec.json.decode(line.data, type=_Arguments).args.invocation_command
                self._has_arguments = True
                return refusals.changed_flags(self._name, self._request.arguments, received)
        except Exception as error:
            return refusals.cannot_tell(self._name, f"its {line.info.name} line ({error})")
        return self.what_is_missing() if line.info.name in _UNDER_WAY else None

    def what_is_missing(self) -> str | None:
        if not self._has_version:
            return refusals.late_log(self._name)
        if not self._has_debug_lines:
            return refusals.hidden_log(self._name)
        if not self._has_arguments:
            return refusals.cannot_tell(self._name, "the command line that dbt got")
        return None if self._has_environment else refusals.out_of_sight(self._name)

    def _check_start(self, version: str, dbt: psutil.Process | None) -> str | None:
        # A script may start dbt more than once, and each start is checked anew.
        self._has_version, self._has_environment, self._has_arguments = True, False, False
        if refusal := refusals.unsupported(self._name, version):
            return refusal
        seen = (dict(os.environ), Path.cwd()) if self._request.is_bundled else None
        # A dbt that has already ended cannot be read either, so it is refused only if it goes on.
        with suppress(psutil.Error):
            if dbt and (environ := dbt.environ()):
                seen = environ, Path(dbt.cwd())
        self._has_environment = seen is not None
        return refusals.added_values(self._name, version, *seen) if seen else None
