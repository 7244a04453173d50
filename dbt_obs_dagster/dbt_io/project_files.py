"""What can be learnt from a project's files without starting dbt, which takes seconds."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from dbt_obs_dagster.dbt_io.command import ProjectPaths
from dbt_obs_dagster.domain.secrets import Scrubber, is_secret_name
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import PROFILES_FILE as PROFILES_FILE
from dbt_obs_dagster.settings.profile import PROJECT_FILE as PROJECT_FILE
from dbt_obs_dagster.settings.profile import Profile

_RESOURCE_FOLDERS = {
    "model-paths": "models",
    "seed-paths": "seeds",
    "snapshot-paths": "snapshots",
    "test-paths": "tests",
    "analysis-paths": "analyses",
    "macro-paths": "macros",
    "function-paths": "functions",
    "docs-paths": "docs",
    "packages-install-path": "dbt_packages",
}
_PROJECT_LEVEL = (PROJECT_FILE, "packages.yml", "dependencies.yml", "selectors.yml", ".dbtignore")
_PARSED_SUFFIXES = (".sql", ".yml", ".yaml", ".md", ".csv", ".py", ".jinja", ".j2")
_ENV_VAR = re.compile(r"""env_var\(\s*\\?['"]+(\w+)""")


@dataclass(frozen=True)
class ProjectFiles:
    """Whatever is missing or broken here reads as unknown, and dbt reports it when it runs."""

    paths: ProjectPaths
    profile: Profile

    @classmethod
    def of(cls, settings: Settings, environ: Mapping[str, str] = os.environ) -> "ProjectFiles":
        profile = Profile.of(settings, environ)
        return cls(ProjectPaths(profile.project_dir, profile.file.parent, settings.target), profile)

    @property
    def name(self) -> str | None:
        return self.profile.text(self.profile.project.get("name"))

    @property
    def target_name(self) -> str | None:
        return self.profile.target_name

    def connection(self, key: str) -> str | None:
        return self.profile.connection(key)

    def require(self) -> None:
        self.profile.require()

    def scrubber(self) -> Scrubber:
        return self.profile.scrubber()

    def fingerprint(self) -> str:
        """Changes with anything that could change the manifest: files, variables, dbt itself."""
        digest = hashlib.sha256(
            repr((version("dbt-core"), self.profile.name, self.target_name)).encode()
        )
        variables: set[str] = set()
        root = f"{self.paths.project_dir}{os.sep}"
        for path in [self.profile.file, *sorted(set(self._parsed_files()), key=str)]:
            if path.is_file():
                data = path.read_bytes()
                name = str(path).removeprefix(root) if path != self.profile.file else ""
                digest.update(repr((name, len(data))).encode() + data)
                if b"env_var" in data:
                    variables.update(_ENV_VAR.findall(data.decode(errors="replace")))
        environ = self.profile.environ
        for name in sorted(variables):
            # A secret's value is left out, so that the digest is no help in guessing it.
            value = name in environ if is_secret_name(name) else environ.get(name)
            digest.update(repr((name, value)).encode())
        return digest.hexdigest()[:32]

    def _parsed_files(self) -> Iterator[Path]:
        root = self.paths.project_dir
        yield from (root / name for name in _PROJECT_LEVEL)
        for key, default in _RESOURCE_FOLDERS.items():
            given = self.profile.project.get(key, default)
            for folder in given if isinstance(given, list) else [given]:
                yield from _files_below(root / (self.profile.text(folder) or default))


def scrubber_for(settings: Settings) -> Scrubber:
    return ProjectFiles.of(settings).scrubber() if settings.project_dir else Scrubber.of(os.environ)


def _files_below(top: Path) -> Iterator[Path]:
    seen = set()
    # dbt installs a local package as a link, often to a folder that holds this project.
    for folder, subfolders, names in os.walk(top, followlinks=True):
        real = Path(folder).resolve()
        if real in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(
            s for s in subfolders if not s.startswith(".") and not _is_output(Path(folder), s)
        )
        yield from (Path(folder, name) for name in names if name.endswith(_PARSED_SUFFIXES))


def _is_output(folder: Path, name: str) -> bool:
    return name in ("target", "logs") and (folder / PROJECT_FILE).exists()
