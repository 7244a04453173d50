"""Whether the packages that are installed are those that the project declares and locks."""

import os
import re
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from dbt_obs_dagster.dbt_io.project_files import (
    LOCK_FILE,
    PACKAGE_FILES,
    PROJECT_FILE,
    ProjectFiles,
)
from dbt_obs_dagster.domain.text import digest
from dbt_obs_dagster.settings.profile import Profile, mapping_in
from dbt_obs_dagster.settings.templates import is_template

# Says what the packages beside it were installed from. `dbt deps` empties that folder, so the
# stamp never outlives them, whoever runs it.
_STAMP = ".dbt_obs_installed"
_STAMP_VERSION = 1
# Ends the stamp of packages that are in doubt, and that `dbt deps` failed to replace.
_KEPT = " kept"
_TRY_AGAIN_AFTER_S = 3600
_SOURCES = ("package", "git", "local", "tarball")
# The lock has these as they were declared. A range, a tag or a branch is resolved in it.
_EXACT = {"version": r"\d+\.\d+\.\d+", "revision": r"[0-9a-f]{40}"}

Entry = dict[str, Any]


@dataclass(frozen=True)
class PackageFiles:
    profile: Profile

    @property
    def folder(self) -> Path:
        return ProjectFiles(self.profile).packages_folder

    def declared(self) -> list[Entry]:
        return [entry for name in PACKAGE_FILES for entry in self._entries(name)]

    def locked(self) -> list[Entry]:
        return self._entries(LOCK_FILE)

    def state(self) -> Literal["installed", "outdated", "in_doubt"]:
        """Packages are `in_doubt` if only the times of the files speak against them."""
        folder, declared, locked = self.folder, self.declared(), self.locked()
        # Their folders can have any name, so they are only counted.
        installed = len(list(folder.glob(f"*/{PROJECT_FILE}")))
        if installed < len(declared):
            return "outdated"
        if self._holds_originals():
            return "installed"
        stamp, expected = self._stamp(), self._stamp_for(declared)
        if stamp == expected + _KEPT:
            is_due = time.time() - (folder / _STAMP).stat().st_mtime > _TRY_AGAIN_AFTER_S
            return "in_doubt" if is_due else "installed"
        if stamp is not None:
            return "installed" if stamp == expected else "outdated"
        # The team ran `dbt deps` itself, which leaves no note of what it installed.
        if locked and (installed < len(locked) or not all(_is_in(locked, e) for e in declared)):
            return "outdated"
        named = (self.profile.project_dir / name for name in (*PACKAGE_FILES, LOCK_FILE))
        edited = max(path.stat().st_mtime_ns for path in named if path.exists())
        is_newer = edited > folder.stat().st_mtime_ns
        return "in_doubt" if is_newer and os.access(folder, os.W_OK) else "installed"

    def note_installed(self, declared: list[Entry]) -> None:
        """`declared` is what was read before, in case the files have been edited since."""
        if self._stamp() is None:
            self._write_stamp(self._stamp_for(declared))

    def copy_to(self, folder: Path) -> None:
        shutil.copytree(self.folder, folder, symlinks=True)

    def restore(self, kept_in: Path) -> None:
        folder = self.folder
        shutil.rmtree(folder, ignore_errors=True)
        # What could not be deleted is still in place.
        with suppress(shutil.Error):
            shutil.copytree(kept_in, folder, symlinks=True, dirs_exist_ok=True)
        self._write_stamp(self._stamp_for(self.declared()) + _KEPT)

    def _entries(self, name: str) -> list[Entry]:
        listed = mapping_in(self.profile.project_dir / name).get("packages")
        return [e for e in listed if isinstance(e, dict)] if isinstance(listed, list) else []

    def _holds_originals(self) -> bool:
        """Whether a local package's own files are in the folder, which `dbt deps` would delete."""
        root, folder = self.profile.project_dir, os.path.normpath(self.folder)
        local = (root / str(entry["local"]) for entry in self.declared() if "local" in entry)
        return any(Path(os.path.normpath(path)).is_relative_to(folder) for path in local)

    def _stamp_for(self, declared: list[Entry]) -> str:
        texts = [str(value) for entry in declared for value in entry.values()]
        values = ProjectFiles(self.profile).values_read("\n".join(texts))
        return f"{_STAMP_VERSION} {digest(repr((declared, self.locked(), values)))}"

    def _stamp(self) -> str | None:
        with suppress(OSError):
            return (self.folder / _STAMP).read_text(errors="replace")
        return None

    def _write_stamp(self, text: str) -> None:
        # The project may be read-only. The file is replaced whole, as other processes read it.
        with suppress(OSError):
            draft = self.folder / f"{_STAMP}.{os.getpid()}"
            draft.write_text(text)
            draft.replace(draft.with_name(_STAMP))


def _is_in(locked: list[Entry], declared: Entry) -> bool:
    """Whether the lock may be the one that dbt made for this entry."""

    def name(entry: Entry, key: str) -> str:
        return str(entry.get(key)).lower().removesuffix(".git")

    key = next((key for key in _SOURCES if key in declared), None)
    if key is None or is_template(str(declared[key])):
        return True
    pins = {k: declared[k] for k in _EXACT if re.fullmatch(_EXACT[k], str(declared.get(k)))}
    same = (entry for entry in locked if name(entry, key) == name(declared, key))
    return any(pins.items() <= entry.items() for entry in same)
