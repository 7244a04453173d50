"""Makes a copy of the project as it was at the merge base of a git ref, for `impact --base`."""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.dbt_io import git
from dbt_obs_dagster.dbt_io.package_files import PackageFiles
from dbt_obs_dagster.dbt_io.project_files import PACKAGE_FILES, ProjectFiles
from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.runs.packages import install_missing_packages
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import PROFILES_FILE, PROJECT_FILE, Profile, mapping_in

_BLOCK = re.compile(rb"\{%[-+]?\s*(macro|test|data_test|materialization|snapshot)\s")


class Checkout(NamedTuple):
    # None if the project did not exist at that commit.
    project_dir: Path | None
    commit: str


def checked_out(settings: Settings, ref: str, scratch: Path) -> Checkout:
    """Writes only below `scratch`. The copy has its packages installed."""
    now = Profile.of(settings)
    project_dir = now.project_dir.resolve()
    root = git.repository_of(project_dir)
    commit = git.merge_base(root, ref)
    scratch.mkdir(parents=True, exist_ok=True)
    mirror = _Mirror(root, commit, scratch.resolve())
    copy = mirror.fetch(project_dir)
    mirror.add_ignored(now)
    if not (copy / PROJECT_FILE).is_file():
        return Checkout(None, commit)
    places = {"project_dir": copy, "working_dir": now.working_dir, "profiles_dir": now.file.parent}
    apart = {"state_dir": scratch / "base_state", "archive": None}
    then = Profile.of(settings.model_copy(update=places | apart))
    _install_packages(now, then, mirror)
    return Checkout(copy, commit)


def differ_only_in_nodes(one: Profile, other: Profile) -> bool:
    """Whether each file that differs holds one model, test or seed, and nothing else."""
    own, theirs = map(_contents, (one, other))
    differing = own.items() ^ theirs.items()
    return all(
        name.endswith((".sql", ".csv")) and not _BLOCK.search(text) for name, text in differing
    )


def _contents(project: Profile) -> dict[str, bytes]:
    files = filter(Path.is_file, ProjectFiles(project).parsed_files())
    return {os.path.relpath(file, project.project_dir): file.read_bytes() for file in files}


class _Mirror:
    """Has each file below its own full path, so that a relative path means the same as before."""

    def __init__(self, root: Path, commit: str, scratch: Path) -> None:
        self.root = root
        self.top = scratch / "base"
        self._snapshot = git.Snapshot(root, commit, self._place(root), scratch)

    def _place(self, path: Path) -> Path:
        return self.top / path.relative_to(path.anchor)

    def _original(self, path: Path) -> Path:
        path = Path(os.path.normpath(path))
        return (
            self.root.anchor / path.relative_to(self.top) if path.is_relative_to(self.top) else path
        )

    def fetch(self, path: Path) -> Path:
        """Takes a path in the working tree or the mirror, and returns the base's version of it."""
        path = self._original(path)
        if not path.is_relative_to(self.root) and path.resolve().is_relative_to(self.root):
            path = path.resolve()
        place = self._place(path)
        if not path.is_relative_to(self.root):
            # What is outside the repository has only one version.
            if self._is_free(place):
                place.parent.mkdir(parents=True, exist_ok=True)
                place.symlink_to(path)
            return path
        for link in self._snapshot.write(path.relative_to(self.root)):
            target = link.parent / link.readlink()
            link.unlink()
            link.symlink_to(self.fetch(target))
        return place

    def _is_free(self, place: Path) -> bool:
        """Whether nothing is there, and no link above it would take a write out of the mirror."""
        real = Path(os.path.realpath(place.parent))
        return not os.path.lexists(place) and real.is_relative_to(self.top)

    def add_ignored(self, now: Profile) -> None:
        """Adds the files that dbt parses and git ignores, since those are no part of a change."""
        files = ProjectFiles(now)
        parsed = {f for f in files.parsed_files() if f.is_file() and f.name != PROFILES_FILE}
        steps = {step for file in parsed for step in (file, *file.parents)}
        links = {step.parent.resolve() / step.name for step in steps if step.is_symlink()}
        packages = files.packages_folder.resolve()
        paths = [
            path
            for path in links | {file.resolve() for file in parsed}
            if path.is_relative_to(self.root) and not path.is_relative_to(packages)
            if path != files.packages_folder.parent.resolve() / files.packages_folder.name
        ]
        for path in sorted(git.ignored(self.root, paths)):
            if self._is_free(place := self._place(path)):
                place.parent.mkdir(parents=True, exist_ok=True)
                if path.is_symlink():
                    place.symlink_to(self.fetch(path.resolve()))
                else:
                    shutil.copyfile(path, place)


class _Packages(NamedTuple):
    # The folders of the local packages, by their names.
    local: dict[str, Path]
    # What is declared or locked of the others.
    fetched: list[object]


def _packages_of(profile: Profile, mirror: _Mirror | None = None) -> _Packages:
    """With a mirror, this first fetches each local package, and the folders that dbt reads."""
    found, projects = _Packages({}, []), [profile.project_dir]
    for project in projects:
        if mirror:
            for folder in _named_folders(profile, project):
                mirror.fetch(folder)
        for entry in _declared(project):
            if "local" not in entry:
                found.fetched.append(entry)
                continue
            # dbt resolves the path from the root project, whichever package declares it.
            folder = profile.project_dir / (profile.project_text(entry["local"]) or "")
            folder = Path(os.path.realpath(mirror.fetch(folder) if mirror else folder))
            if folder not in projects:
                projects.append(folder)
                name = profile.text(mapping_in(folder / PROJECT_FILE).get("name")) or folder.name
                found.local[Path(name).name] = folder
    if found.fetched:
        found.fetched.append([e for e in PackageFiles(profile).locked() if "local" not in e])
    return found


def _declared(project: Path) -> Iterator[dict[str, object]]:
    for name in PACKAGE_FILES:
        entries = mapping_in(project / name).get("packages")
        yield from (e for e in entries if isinstance(e, dict)) if isinstance(entries, list) else ()


def _named_folders(profile: Profile, project: Path) -> Iterator[Path]:
    """The folders of keys such as `macro-paths`, which may lie outside the project's own."""
    for key, folders in mapping_in(project / PROJECT_FILE).items():
        if str(key).endswith("-paths") and isinstance(folders, list):
            yield from (project / text for text in map(profile.project_text, folders) if text)


def _install_packages(now: Profile, then: Profile, mirror: _Mirror) -> None:
    usual, wanted = _packages_of(now), _packages_of(then, mirror)
    installed, files = PackageFiles(now), PackageFiles(then)
    if not wanted.local and not wanted.fetched:
        return
    folder = files.folder.resolve()
    if not folder.is_relative_to(mirror.top):
        if wanted != usual:
            raise InputError(
                f"The base needs packages of its own, which would replace those in {folder}. "
                f"For --base, give `packages-install-path` in {PROJECT_FILE} a relative path."
            )
        return
    folder.mkdir(parents=True, exist_ok=True)
    if wanted.fetched and (wanted.fetched != usual.fetched or installed.state() == "outdated"):
        # Packages that git tracks were written with the rest, and are no older than it.
        folder.touch()
        install_missing_packages(then.settings, Archive(then.settings))
    elif wanted.fetched and not any(folder.glob(f"*/{PROJECT_FILE}")):
        for package in installed.folder.glob(f"*/{PROJECT_FILE}"):
            if package.parent.name not in usual.local:
                (folder / package.parent.name).symlink_to(package.parent.resolve())
    for name, source in wanted.local.items():
        link = folder / name
        if link.is_symlink():
            link.unlink()
        if not link.exists() and not source.is_relative_to(folder):
            link.symlink_to(source)
    files.note_installed(files.declared())
