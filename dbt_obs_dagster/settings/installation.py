"""What can be known of the deployment's dbt without starting it."""

import hashlib
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from dbt_obs_dagster.settings.schema import Settings

# A program to run in place of the bundled dbt, and of the same version. The tests use it.
BUNDLED_DBT_VARIABLE = "DBT_OBS_BUNDLED_DBT"
_START_BYTES = 2**16
# The first lines of the script that pip, uv, pipx or conda installs. A long path is on the second.
_INTERPRETER = re.compile(rb"""\A#!(?:/bin/sh\n'''exec' ['"]?)?(/[^\n'"]*)/bin/python""")


@dataclass(frozen=True)
class Installation:
    """A dbt executable, or the bundled dbt if that is None."""

    executable: str | None = None
    # Where the version of a dbt behind a wrapper is noted, since only starting it can tell.
    state_dir: Path | None = None

    @classmethod
    def of(cls, settings: Settings) -> "Installation":
        return cls(settings.dbt_executable, settings.state_dir)

    @property
    def label(self) -> str:
        return shutil.which(self.executable) or self.executable if self.executable else "bundled"

    @property
    def identity(self) -> str:
        """Changes when another executable is named, or the wrapper script is edited."""
        named = repr((self.label, self._start())).encode()
        return hashlib.sha256(named).hexdigest()[:16]

    @property
    def is_wrapper(self) -> bool:
        """Whether it is a script of the team's own, which may give dbt other variables."""
        return self._installed_version() is None

    def known_version(self) -> str | None:
        if found := self._installed_version():
            return found
        with suppress(OSError):
            return self._note.read_text() or None if self._note else None
        return None

    def note_version(self, reported: str) -> None:
        """Remembers what dbt said of itself, so that an upgrade behind a wrapper is noticed."""
        if self._note and not self._installed_version() and reported != self.known_version():
            with suppress(OSError):
                self._note.parent.mkdir(parents=True, exist_ok=True)
                self._note.write_text(reported)

    @property
    def _note(self) -> Path | None:
        return self.state_dir and self.state_dir / f"dbt_version.{self.identity}.txt"

    def _installed_version(self) -> str | None:
        if self.executable is None:
            return version("dbt-core")
        script = self._start()
        if b"from dbt.cli.main import cli" in script and (found := _INTERPRETER.match(script)):
            environment = Path(found[1].decode(errors="replace"))
            installed = environment.glob("lib/python*/site-packages/dbt_core-*.dist-info")
            versions = {path.stem.removeprefix("dbt_core-") for path in installed}
            return versions.pop() if len(versions) == 1 else None
        return None

    def _start(self) -> bytes:
        if self.executable:
            with suppress(OSError), Path(self.label).open("rb") as file:
                return file.read(_START_BYTES)
        return b""
