"""What can be learnt from a project's files without starting dbt, which takes seconds."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml

from dbt_obs_dagster.dbt_io.command import ProjectPaths
from dbt_obs_dagster.domain.errors import InputError, did_you_mean
from dbt_obs_dagster.domain.secrets import Scrubber, is_secret_name
from dbt_obs_dagster.settings import FILE_NAME, Settings

PROJECT_FILE = "dbt_project.yml"
PROFILES_FILE = "profiles.yml"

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
    config: dict[str, Any]
    profiles_file: Path
    profiles: dict[str, Any]
    environ: Mapping[str, str]

    @classmethod
    def of(cls, settings: Settings, environ: Mapping[str, str] = os.environ) -> "ProjectFiles":
        project_dir = settings.project_dir
        if project_dir is None:
            raise InputError(f"This needs a dbt project: set project_dir in {FILE_NAME}.")
        profiles_dir = settings.profiles_dir or _search_profiles(project_dir, environ)
        return cls(
            ProjectPaths(project_dir, profiles_dir, settings.target),
            _mapping_in(project_dir / PROJECT_FILE),
            profiles_dir / PROFILES_FILE,
            _mapping_in(profiles_dir / PROFILES_FILE),
            environ,
        )

    @property
    def name(self) -> str | None:
        return self._render(self.config.get("name"))

    @property
    def profile_name(self) -> str | None:
        return _dbt_variable(self.environ, "PROFILE") or self._render(self.config.get("profile"))

    @property
    def target_name(self) -> str | None:
        chosen = self.paths.target or _dbt_variable(self.environ, "TARGET")
        profile = _child(self.profiles, self.profile_name)
        return chosen or (self._render(profile.get("target", "default")) if profile else None)

    @property
    def _outputs(self) -> dict[str, Any]:
        return _child(_child(self.profiles, self.profile_name), "outputs")

    def connection(self, key: str) -> str | None:
        """One value of the target's section of the profile."""
        return self._render(_child(self._outputs, self.target_name).get(key))

    def require(self) -> None:
        """Refuses a set-up in which there is no project, profile or target to run."""
        project_file = self.paths.project_dir / PROJECT_FILE
        if not project_file.is_file():
            raise InputError(f"{project_file}: no such file. Point project_dir at a dbt project.")
        where = self.profiles_file
        if not where.is_file():
            raise InputError(f"{where}: no such file. Set profiles_dir to the folder that has it.")
        profile, target = self.profile_name, self.target_name
        if self.profiles and profile and profile not in self.profiles:
            hint = did_you_mean(profile, map(str, self.profiles))
            raise InputError(f"{where}: no profile {profile!r}, which {PROJECT_FILE} names.{hint}")
        if self._outputs and target and target not in self._outputs:
            known = ", ".join(map(str, self._outputs))
            raise InputError(
                f"{where}: profile {profile!r} has no target {target!r}, only: {known}."
            )

    def scrubber(self) -> Scrubber:
        values = _secret_values(_child(self.profiles, self.profile_name))
        return Scrubber.of(self.environ, filter(None, map(self._render, values)))

    def fingerprint(self) -> str:
        """Changes with anything that could change the manifest: files, variables, dbt itself."""
        digest = hashlib.sha256(
            repr((version("dbt-core"), self.profile_name, self.target_name)).encode()
        )
        variables: set[str] = set()
        for path in [self.profiles_file, *sorted(set(self._parsed_files()))]:
            if path.is_file():
                data = path.read_bytes()
                name = os.path.relpath(path, self.paths.project_dir)
                digest.update(repr((name, len(data))).encode() + data)
                if b"env_var" in data:
                    variables.update(_ENV_VAR.findall(data.decode(errors="replace")))
        for name in sorted(variables):
            # A secret's value is left out, so that the digest is no help in guessing it.
            value = name in self.environ if is_secret_name(name) else self.environ.get(name)
            digest.update(repr((name, value)).encode())
        return digest.hexdigest()[:32]

    def _parsed_files(self) -> Iterator[Path]:
        root = self.paths.project_dir
        yield from (root / name for name in _PROJECT_LEVEL)
        for key, default in _RESOURCE_FOLDERS.items():
            given = self.config.get(key, default)
            for folder in given if isinstance(given, list) else [given]:
                yield from _files_below(root / (self._render(folder) or default))

    def _render(self, value: object) -> str | None:
        if value is None or "{{" not in str(value):
            return None if value is None else str(value)
        from jinja2.sandbox import SandboxedEnvironment

        jinja = SandboxedEnvironment()
        jinja.filters |= dict.fromkeys(("as_text", "as_number", "as_bool", "as_native"), str)

        def env_var(var: str, default: str | None = None) -> str:
            return self.environ[var] if default is None else self.environ.get(var, default)

        try:
            return jinja.from_string(str(value)).render(env_var=env_var)
        except Exception:
            return None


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


def _dbt_variable(environ: Mapping[str, str], name: str) -> str | None:
    return environ.get(f"DBT_ENGINE_{name}") or environ.get(f"DBT_{name}")


def _search_profiles(project_dir: Path, environ: Mapping[str, str]) -> Path:
    if named := _dbt_variable(environ, "PROFILES_DIR"):
        return Path(named).expanduser().absolute()
    return project_dir if (project_dir / PROFILES_FILE).exists() else Path.home() / ".dbt"


def _mapping_in(path: Path) -> dict[str, Any]:
    try:
        content = yaml.safe_load(path.read_bytes())
    except (OSError, yaml.YAMLError):
        return {}
    return content if isinstance(content, dict) else {}


def _child(mapping: dict[str, Any], key: str | None) -> dict[str, Any]:
    child = mapping.get(key or "")
    return child if isinstance(child, dict) else {}


def _secret_values(section: object) -> Iterator[object]:
    if isinstance(section, list):
        for item in section:
            yield from _secret_values(item)
    elif isinstance(section, dict):
        for key, value in section.items():
            if isinstance(value, str | int) and is_secret_name(str(key)):
                yield value
            else:
                yield from _secret_values(value)
