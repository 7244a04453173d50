"""Starts dbt in a target folder of its own, follows it, and makes sure that it is gone."""

import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from dbt_obs_dagster.dbt_io import events
from dbt_obs_dagster.dbt_io.command import Command, ProjectPaths, environment
from dbt_obs_dagster.domain.secrets import Scrubber

_CONSOLE = "console.txt"
_PARTIAL_PARSE = "partial_parse.msgpack"
# Matches every parse cache, so that those made for other locations of the project can be deleted.
_CACHES = "partial_parse*.msgpack"
_POLL_S = 0.05
_STOP_TIMEOUT_S = 25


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
        folder.mkdir(parents=True, exist_ok=True)
        (folder / events.FILE_NAME).touch()
        if parse_cache:
            with suppress(FileNotFoundError):
                shutil.copyfile(parse_cache, folder / _PARTIAL_PARSE)
        # Output goes to files, so dbt never blocks on a reader that is slow or dead. Its own
        # session keeps a terminal's Ctrl-C from reaching it before we have noted the cancel.
        with (folder / _CONSOLE).open("wb") as console:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "dbt_obs_dagster.dbt_io.entry", "dbt", command.name],
                stdin=subprocess.PIPE,
                stdout=console,
                stderr=subprocess.STDOUT,
                cwd=project.working_dir or project.project_dir,
                env=environment(os.environ) | dict(variables or {}),
                start_new_session=True,
            )
        self._request = events.Request(
            command.arguments(project, folder),
            sorted(command.planned or ()),
            scrubber.secrets,
            str(folder / events.FILE_NAME),
            command.listings(project, folder),
        )
        self.listed: dict[str, events.ListResult] = {}

    @property
    def pid(self) -> int:
        return self._process.pid

    def follow(self) -> Iterator[events.Event]:
        """Lets dbt begin, and yields its events until it exits."""
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.write(msgspec.json.encode(self._request) + b"\n")
            self._process.stdin.flush()
        unfinished = b""
        with (self._folder / events.FILE_NAME).open("rb") as log:
            while True:
                exited = self._process.poll() is not None
                *lines, unfinished = (unfinished + log.read()).split(b"\n")
                yield from events.decode(lines)
                if exited:
                    return
                time.sleep(_POLL_S)

    def stop(self) -> int:
        """Interrupts a running dbt, so that it cancels its queries. Returns its exit code."""
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.close()
        try:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_STOP_TIMEOUT_S)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
        if self._process.wait() >= 0 and self._parse_cache:
            with suppress(OSError):
                self._parse_cache.parent.mkdir(parents=True, exist_ok=True)
                (self._folder / _PARTIAL_PARSE).replace(self._parse_cache)
                for other in set(self._parse_cache.parent.glob(_CACHES)) - {self._parse_cache}:
                    other.unlink()
        return self._process.returncode

    def console_tail(self) -> str:
        """The end of what dbt printed outside its events, such as a traceback."""
        text = (self._folder / _CONSOLE).read_text(errors="replace")
        return self._scrubber.text(text).strip()[-2000:]

    def run(self) -> str | None:
        """Runs dbt to its end. Returns None on success, and otherwise dbt's error."""
        try:
            seen = list(self.follow())
        finally:
            code = self.stop()
        self.listed = {e.label: e.listed for e in seen if isinstance(e, events.Selected)}
        if code == 0:
            return None
        ended = events.LogSummary.of(seen).ended
        error_lines = [
            event.text
            for event in seen
            if isinstance(event, events.ConsoleLine) and event.level == "error"
        ]
        final_error = ended.error if ended else None
        return (
            final_error
            or "\n".join(error_lines)
            or self.console_tail()
            or f"dbt exited with code {code}."
        )
