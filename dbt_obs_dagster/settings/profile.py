"""The user's dbt profile, read without starting dbt, and the secrets to mask."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

from dbt_obs_dagster.domain.dbt_versions import dotenv_in, reads_dotenv
from dbt_obs_dagster.domain.errors import InputError, did_you_mean
from dbt_obs_dagster.domain.secret_values import (
    credential,
    declared_secrets,
    secrets_in_broken_yaml,
)
from dbt_obs_dagster.domain.secrets import Scrubber
from dbt_obs_dagster.settings.installation import Installation
from dbt_obs_dagster.settings.reading import FILE_NAME
from dbt_obs_dagster.settings.schema import Settings
from dbt_obs_dagster.settings.sections.channels import SMTP_VARIABLE, variable_of
from dbt_obs_dagster.settings.sections.dbt_vars import ANY_TIME, vars_at
from dbt_obs_dagster.settings.templates import UnsetError, is_template, render
from dbt_obs_dagster.settings.yaml_text import as_mapping, map_leaves

PROJECT_FILE = "dbt_project.yml"
PROFILES_FILE = "profiles.yml"
VARS_FILE = "vars.yml"

_PUBLIC_KEYS = ("type", "database", "dbname", "project", "schema", "dataset")
_ALIASES = {"dbname": "database", "pass": "password", "project": "database", "dataset": "schema"}
# dbt resolves the paths in these keys against the folder that it runs in.
_FILE_KEYS = ("keyfile", "private_key_path", "sslcert", "sslkey", "sslrootcert")


@dataclass(frozen=True)
class Profile:
    """A dbt profile. Missing or broken values read as unknown, but `require` and `output` raise."""

    project_dir: Path
    working_dir: Path
    project: dict[str, Any]
    file: Path
    profiles: dict[str, Any]
    chosen_target: str | None
    environ: Mapping[str, str]
    # The variables of the `.env` file, which are in `environ` only if this dbt loads it.
    dotenv: Mapping[str, str]
    settings: Settings

    @classmethod
    def of(cls, settings: Settings, environ: Mapping[str, str] = os.environ) -> "Profile":
        project_dir = settings.project_dir
        if project_dir is None:
            raise InputError(f"This needs a dbt project: set project_dir in {FILE_NAME}.")
        working_dir = settings.working_dir or project_dir
        dotenv = dotenv_in(working_dir, environ)
        if dotenv and reads_dotenv(Installation.of(settings).known_version()):
            environ = dotenv | dict(environ)
        folder = settings.profiles_dir or _search_profiles([working_dir, project_dir], environ)
        file, project = folder / PROFILES_FILE, mapping_in(project_dir / PROJECT_FILE)
        profiles = mapping_in(file)
        return cls(
            project_dir,
            working_dir,
            project,
            file,
            profiles,
            settings.target,
            environ,
            dotenv,
            settings,
        )

    @property
    def dbt(self) -> Installation:
        return Installation.of(self.settings)

    def local_path(self, given: str) -> Path:
        """A path in the profile, as dbt finds it."""
        return self.working_dir / os.path.expanduser(given)  # noqa: PTH111 - Path's would raise.

    @property
    def name(self) -> str | None:
        return dbt_variable(self.environ, "PROFILE") or self.text(self.project.get("profile"))

    @property
    def project_name(self) -> str | None:
        return self.text(self.project.get("name"))

    @property
    def target_name(self) -> str | None:
        chosen = self.chosen_target or dbt_variable(self.environ, "TARGET")
        profile = _child(self.profiles, self.name)
        return chosen or (self.text(profile.get("target", "default")) if profile else None)

    @property
    def _outputs(self) -> dict[str, Any]:
        return _child(_child(self.profiles, self.name), "outputs")

    def connection(self, key: str) -> str | None:
        """One value of the target's section."""
        return self.text(_child(self._outputs, self.target_name).get(key))

    def output(self) -> dict[str, Any]:
        """The target's whole section as dbt reads it, secrets included."""
        self.require()
        section = _child(self._outputs, self.target_name)
        if not section.get("type"):
            raise InputError(
                f"{self.file}: found no target with a `type` for the profile that {PROJECT_FILE} "
                "names. `dbt debug` shows what is wrong with the two files."
            )
        output = {_ALIASES.get(k, k): v for k, v in map_leaves(section, self._rendered).items()}
        for key in _FILE_KEYS:
            if output.get(key) and output[key] != "system":
                output[key] = str(self.local_path(str(output[key])))
        return output

    def require(self) -> None:
        """Refuses a set-up in which there is no project, profile or target to run."""
        project_file = self.project_dir / PROJECT_FILE
        if not project_file.is_file():
            raise InputError(f"{project_file}: no such file. Point project_dir at a dbt project.")
        if not self.working_dir.is_dir():
            raise InputError(f"{self.working_dir}: no such folder, and working_dir names it.")
        where = self.file
        if not where.is_file():
            raise InputError(f"{where}: no such file. Set profiles_dir to the folder that has it.")
        profile, target = self.name, self.target_name
        if self.profiles and profile and profile not in self.profiles:
            hint = did_you_mean(profile, map(str, self.profiles))
            raise InputError(f"{where}: no profile {profile!r}, which {PROJECT_FILE} names.{hint}")
        if self._outputs and target and target not in self._outputs:
            known = ", ".join(map(str, self._outputs))
            raise InputError(
                f"{where}: profile {profile!r} has no target {target!r}, only: {known}."
            )

    def scrubber(self, *given: Mapping[str, Any]) -> Scrubber:
        """Masks the project's secrets, and those among the `given` vars or arguments."""
        usual = self.settings.project(self.settings.project_name)
        vars_file = self.project_dir / VARS_FILE
        project_files = {
            self.project_dir / PROJECT_FILE: self.project,
            vars_file: mapping_in(vars_file),
        }
        mappings = [
            _child(self.profiles, self.name),
            *(_child(content, "vars") for content in project_files.values()),
            *(self.settings.vars, usual.vars),
            *(vars_at(usual.own_vars(job), ANY_TIME) for job in usual.scheduled),
            *given,
        ]
        scrubber = _credentials_scrubber(self.settings, self.environ, self.dotenv)
        scrubber = scrubber.with_values(*map_leaves(mappings, self._rendered_if_possible))
        for file, content in ((self.file, self.profiles), *project_files.items()):
            with suppress(OSError):
                text = "" if content else file.read_text("utf-8", errors="replace")
                scrubber = scrubber.including(secrets_in_broken_yaml(text))
        public = {self.project_name, *map(self.connection, _PUBLIC_KEYS)}
        return scrubber.in_plain_sight(filter(None, public - declared_secrets(self.environ)))

    def text(self, value: object, target: Mapping[str, Any] | None = None) -> str | None:
        """Renders a value of dbt_project.yml or profiles.yml. Returns None if that fails."""
        with suppress(InputError):
            if (rendered := map_leaves(value, partial(self._rendered, target=target))) is not None:
                return str(rendered)
        return None

    def project_text(self, value: object) -> str | None:
        """Renders a value of dbt_project.yml that may read `target`, as all but `profile` may."""
        target: dict[str, Any] = {}
        if is_template(str(value)):
            with suppress(InputError):
                target = _child(self._outputs, self.target_name) | self.output()
            target |= dict.fromkeys(("name", "target_name"), self.target_name)
            target["profile_name"] = self.name
        return self.text(value, target)

    def _rendered_if_possible(self, key: str, value: Any) -> Any:
        with suppress(InputError):
            return self._rendered(key, value)
        return None

    def _rendered(self, key: str, value: Any, target: Mapping[str, Any] | None = None) -> Any:
        if not isinstance(value, str) or not is_template(value):
            return value.isoformat() if isinstance(value, date) else value
        try:
            return render(
                value,
                self.environ,
                self.settings.vars,
                profiles_dir=self.file.parent,
                dbt_version=self.dbt.known_version() or Installation().known_version(),
                target=target,
            )
        except UnsetError as unset:
            raise InputError(f"{self.file} needs the variable {unset}, which is not set.") from None
        except Exception:
            # As in dbt, a password may merely look like a template.
            if key in ("password", "pass"):
                return value
            raise InputError(
                f"{self.file}: the template in `{key}` cannot be rendered. `dbt debug` shows why."
            ) from None


def scrubber_for(settings: Settings) -> Scrubber:
    """Masks the secrets of all the deployment's projects."""
    scrubber = _credentials_scrubber(settings, os.environ)
    for own in settings.projects:
        scrubber |= Profile.of(own).scrubber()
    return scrubber


def _credentials_scrubber(settings: Settings, *environments: Mapping[str, str]) -> Scrubber:
    """Masks the secrets in the environments, and all that dbt-obs signs in with, by any name."""
    variables = {SMTP_VARIABLE, *filter(None, map(variable_of, _channels(settings)))}
    values = [environ[name] for environ in environments for name in variables & environ.keys()]
    values += filter(None, [settings.alerts.heartbeat_url])
    return Scrubber.of(*environments).including(s for value in values for s in credential(value))


def _channels(settings: Settings) -> Iterator[str]:
    for own in (settings, settings.deployment):
        yield own.slack.default_channel or ""
        yield from (route.channel for route in own.alerts.routes)
        yield from (name for domain in own.domains.values() for name in domain.channels)


def dbt_variable(environ: Mapping[str, str], name: str) -> str | None:
    return environ.get(f"DBT_ENGINE_{name}") or environ.get(f"DBT_{name}")


def _search_profiles(folders: list[Path], environ: Mapping[str, str]) -> Path:
    if from_variable := dbt_variable(environ, "PROFILES_DIR"):
        return Path(os.path.expanduser(from_variable)).absolute()  # noqa: PTH111 - Path's would raise.
    return next((f for f in folders if (f / PROFILES_FILE).exists()), Path.home() / ".dbt")


def mapping_in(path: Path) -> dict[str, Any]:
    with suppress(OSError):
        return as_mapping(path.read_bytes()) or {}
    return {}


def _child(mapping: dict[str, Any], key: str | None) -> dict[str, Any]:
    child = mapping.get(key or "")
    return child if isinstance(child, dict) else {}
