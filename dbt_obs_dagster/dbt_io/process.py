"""Starts dbt in a target folder of its own, follows it, and makes sure that it is gone."""

import json
import math
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from dbt_obs_dagster.dbt_io import events, refusals
from dbt_obs_dagster.dbt_io.artifacts import MANIFEST, file_name, knowing_names
from dbt_obs_dagster.dbt_io.command import (
    PLANNED_RESULTS,
    Command,
    ProjectPaths,
    deferral,
    environment,
)
from dbt_obs_dagster.dbt_io.forks.serving import forked_dbt
from dbt_obs_dagster.dbt_io.wrapper_secrets import with_added
from dbt_obs_dagster.domain.dbt_versions import dotenv_in, has_foreign_dotenv, reads_dotenv
from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.domain.secrets import MASK, Scrubber
from dbt_obs_dagster.domain.text import without_colour
from dbt_obs_dagster.settings.installation import BUNDLED_DBT_VARIABLE, Installation
from dbt_obs_dagster.settings.profile import Profile

_SUPERVISOR = "dbt_obs_dagster.dbt_io.supervisor"
_CONSOLE = "console.txt"
PARTIAL_PARSE = "partial_parse.msgpack"
# Matches every parse cache, so that those made for other locations of the project can be deleted.
_CACHES = "partial_parse*.msgpack"
LOST_LEASE = (
    "dbt was stopped because this worker could not renew its lease in the archive, and another run "
    "may have been about to write the same tables. Check that the worker can reach the archive."
)
_POLL_S = 0.05
_STOP_TIMEOUT_S = 25
# How dbt reports a wrong project file or option, which it finds before it has set up its log.
_EARLY_ERROR = re.compile(r".*Encountered an error:\s*(.+)|^Usage: dbt .*^Error: (.+)", re.S | re.M)


class DbtProcess:
    def __init__(
        self,
        command: Command,
        project: ProjectPaths,
        folder: Path,
        scrubber: Scrubber,
        parse_cache: Path | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> None:
        self._folder = folder
        self._parse_cache = parse_cache
        self._scrubber = scrubber
        self._dbt = project.dbt
        folder.mkdir(parents=True, exist_ok=True)
        (folder / events.FILE_NAME).touch()
        if parse_cache:
            with suppress(FileNotFoundError):
                shutil.copyfile(parse_cache, folder / PARTIAL_PARSE)
        working_dir = project.working_dir or project.project_dir
        dotenv = dotenv_in(working_dir, os.environ)
        environ = environment(os.environ, dotenv) | dict(variables or {})
        if has_foreign_dotenv(working_dir):
            environ["PYTHON_DOTENV_DISABLED"] = "1"
        if command.planned is not None:
            (folder / PLANNED_RESULTS).parent.mkdir(exist_ok=True)
            (folder / PLANNED_RESULTS).write_bytes(msgspec.json.encode(command.planned_results()))
            loaded = dotenv if dotenv and reads_dotenv(self._dbt.known_version()) else {}
            environ |= deferral(loaded | dict(os.environ))
        # Output goes to files, so dbt never blocks on a reader that is slow or dead. Its own
        # session keeps a terminal's Ctrl-C from reaching it before we have noted the cancel.
        with (folder / _CONSOLE).open("ab") as console:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", _SUPERVISOR, "dbt", command.name],
                stdin=subprocess.PIPE,
                stdout=console,
                stderr=subprocess.STDOUT,
                cwd=working_dir,
                env=environ,
                start_new_session=True,
            )
        self._request: events.Request | None = events.Request(
            _program(project.dbt.executable and project.dbt.label),
            command.arguments(project, folder),
            scrubber.kinds,
            str(folder / events.FILE_NAME),
            is_bundled=project.dbt.executable is None,
        )
        self._sending = threading.Lock()
        self._code: int | None = None
        self._stop_by = math.inf
        # What dbt has said of itself so far.
        self.version: str | None = None
        self.adapter: events.AdapterLoaded | None = None
        self.refusal: str | None = None
        self.listed: events.ListResult | None = None

    @classmethod
    def of(
        cls, command: Command, profile: Profile, folder: Path, parse_cache: Path | None = None
    ) -> "DbtProcess":
        """Runs the user's project, with its secrets and those in the command masked."""
        scrubber = profile.scrubber(*command.given)
        return cls(command, ProjectPaths.of(profile), folder, scrubber, parse_cache)

    @property
    def pid(self) -> int:
        """The id of the supervisor, which lives for as long as dbt does."""
        return self._process.pid

    @property
    def scrubber(self) -> Scrubber:
        """Also masks the secrets that a wrapper script has given dbt."""
        return with_added(self._scrubber, self._folder)

    def begin(self) -> None:
        with self._sending:
            if self._request:
                self._send(self._request)
            self._request = None

    def run_until(self, moment: float, grace_s: float) -> None:
        """Has dbt interrupted at a time of `time.monotonic`, unless a later one is given first."""
        with self._sending:
            if self._request:
                self._request.run_until, self._request.last_grace_s = moment, grace_s
            else:
                self._send(moment)

    def _send(self, message: events.Request | float) -> None:
        assert self._process.stdin
        if not self._process.stdin.closed:
            with suppress(BrokenPipeError):
                self._process.stdin.write(msgspec.json.encode(message) + b"\n")
                self._process.stdin.flush()

    def follow(self, meanwhile: Callable[[], None] = lambda: None) -> Iterator[events.Event]:
        """Lets dbt begin, and yields its events until it exits. It calls `meanwhile` often."""
        self.begin()
        unfinished = b""
        with (self._folder / events.FILE_NAME).open("rb") as log:
            while True:
                exited = self._process.poll() is not None
                *lines, unfinished = (unfinished + log.read()).split(b"\n")
                yield from map(self._noted, events.decode(lines))
                if exited:
                    return
                meanwhile()
                if time.monotonic() > self._stop_by:
                    self.stop()
                time.sleep(_POLL_S)

    def _noted(self, event: events.Event) -> events.Event:
        match event:
            case events.DbtStarted():
                self.version = event.dbt_version
                if MASK not in self.version:
                    self._dbt.note_version(self.version)
            case events.AdapterLoaded():
                self.adapter = event
            case events.DbtEnded(refused=True):
                self.refusal = event.error
            case events.Selected():
                self.listed = event.listed
        return event

    def stop(self) -> int:
        """Interrupts a running dbt, so that it cancels its queries. Returns its exit code."""
        if self._code is None:
            self._code = self._stop()
        return self._code

    def interrupt(self) -> None:
        """Asks dbt to stop. Its events can still be followed until it has."""
        assert self._process.stdin
        self._stop_by = min(self._stop_by, time.monotonic() + _STOP_TIMEOUT_S)
        with self._sending, suppress(BrokenPipeError):
            self._process.stdin.close()

    def _stop(self) -> int:
        self.interrupt()
        try:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(max(self._stop_by - time.monotonic(), 0))
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
        code = self._process.wait()
        # A shell, and the supervisor too, report the signal that killed their child in this way.
        code = 128 - code if code - 128 in signal.valid_signals() else code
        if code >= 0 and self._parse_cache:
            with suppress(OSError, ValueError):
                self._keep_parse(self._parse_cache)
        return code

    def _keep_parse(self, cache: Path) -> None:
        """dbt's partial parse cannot be masked, so one that holds a secret is not kept."""
        parsed = self._folder / PARTIAL_PARSE
        if not parsed.exists():
            return
        scrubber = self.scrubber.without_chance_ones()
        text = parsed.read_bytes().decode(errors="replace") if any(scrubber.kinds) else ""
        held = scrubber.found_in(text)
        if held:
            manifest = json.loads((self._folder / file_name(MANIFEST)).read_bytes())
            held -= knowing_names(scrubber, manifest).names
        cache.parent.mkdir(parents=True, exist_ok=True)
        for other in set(cache.parent.glob(_CACHES)) - (set() if held else {cache}):
            other.unlink()
        if not held:
            parsed.replace(cache)

    def console_tail(self) -> str:
        """The end of what dbt printed outside its events, such as a traceback."""
        text = (self._folder / _CONSOLE).read_text(errors="replace")
        return self.scrubber.text(without_colour(text)).strip()[-2000:]

    def early_error(self) -> str | None:
        """Why the executable ended without a line of dbt's log, or None if it wrote one."""
        if self.version:
            return None
        printed = self.console_tail()
        if found := _EARLY_ERROR.search(printed):
            error = (found[1] or found[2]).strip()
            if not error.startswith("No such option"):
                return error
            return f"Your dbt ({self._dbt.label}) is too old for this command. {error}"
        if self._dbt.executable is None:
            return None
        return refusals.not_dbt(self._dbt.label, printed)

    def run(self, until: type[events.Event] | None = None) -> str | None:
        """Runs dbt to its end, or to an event. Returns dbt's error, or None on success."""
        seen = []
        try:
            for event in self.follow():
                if type(event) is until:
                    return None
                seen.append(event)
        finally:
            code = self.stop()
        if code == 0:
            return None
        summary = events.LogSummary.of(seen)
        if summary.lost_lease:
            return LOST_LEASE
        error_lines = [
            event.text
            for event in seen
            if isinstance(event, events.ConsoleLine) and event.level == "error"
        ]
        final_error = summary.ended.error if summary.ended else None
        return (
            final_error
            or "\n".join(error_lines)
            or self.early_error()
            or self.console_tail()
            or f"dbt exited with code {code}."
        )


def _program(executable: str | None) -> list[str]:
    if chosen := executable or os.environ.get(BUNDLED_DBT_VARIABLE):
        return [chosen]
    return list(forked_dbt) or [sys.executable, "-P", "-m", f"{_SUPERVISOR}.bundled"]


def version_of(dbt: Installation, working_dir: Path | None = None) -> str:
    """Reads the version from the installed files. Behind a wrapper, dbt has to be started once.

    `dbt --version` is never used, as it asks the package index.
    """
    version = dbt.known_version() or _reported_version(dbt, working_dir)
    if problem := refusals.unsupported(dbt.label, version):
        raise InputError(problem)
    return version


def _reported_version(dbt: Installation, working_dir: Path | None) -> str:
    # dbt logs its version first, and then finds that the empty folder is no project.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        paths = ProjectPaths(folder, folder, working_dir=working_dir or Path.cwd(), dbt=dbt)
        process = DbtProcess(Command("parse"), paths, folder, Scrubber.of(os.environ))
        error = process.run()
    if process.version is None or process.refusal:
        raise InputError(error or refusals.not_dbt(dbt.label, ""))
    return process.version
