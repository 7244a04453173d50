"""Reads the settings file, and explains what is wrong with it."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import (
    ValidationError,
)
from pydantic_core import ErrorDetails

from dbt_obs_dagster.domain.errors import InputError, check_selection, did_you_mean, positive
from dbt_obs_dagster.domain.trust import open_to_others
from dbt_obs_dagster.settings.fields import Section
from dbt_obs_dagster.settings.schema import Settings
from dbt_obs_dagster.settings.sections.projects import project_sections
from dbt_obs_dagster.settings.sections.schedules import DBT_JOBS, Cadence
from dbt_obs_dagster.settings.yaml_text import load_yaml

CONFIG_VARIABLE = "DBT_OBS_CONFIG"
ARCHIVE_VARIABLE = "DBT_OBS_ARCHIVE"
FILE_NAME = "dbt_obs.yml"


def settings_path(environ: Mapping[str, str] = os.environ) -> Path:
    """Returns the file that DBT_OBS_CONFIG names, or the nearest in this folder or above it."""
    if from_variable := environ.get(CONFIG_VARIABLE):
        return Path(from_variable).absolute()
    here = Path.cwd()
    above = (folder / FILE_NAME for folder in (here, *here.parents))
    found = next(filter(os.path.exists, above), here / FILE_NAME)
    # The settings name programs to run.
    if found.parent != here and (shared := open_to_others(found, here)):
        raise InputError(
            f"{found} is not used, since other users can write to {shared}. If it is yours, run "
            f"this in its folder, or name it in {CONFIG_VARIABLE}."
        )
    return found


def load_settings(path: Path | None = None, *, optional: bool = False) -> Settings:
    """Reads the settings. With `optional`, a folder with no settings file gets the defaults."""
    is_explicit = path is not None or bool(os.environ.get(CONFIG_VARIABLE))
    path = path or settings_path()
    if optional and not is_explicit and (not path.exists() or _has_records_of_its_own(path)):
        return Settings.model_validate(_with_archive({}))
    if not path.exists():
        where = "" if is_explicit else " here or in a folder above"
        raise InputError(
            f"{path}: no such settings file{where}. Run `dbt-obs init DBT_PROJECT_DIR`, "
            f"or name the file in {CONFIG_VARIABLE}."
        )
    try:
        given = load_yaml(path.read_bytes(), repeated_keys=False)
        settings = _deployment(_with_archive(given), path.parent)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line}: not valid YAML: {error.problem}.") from None
    except yaml.YAMLError as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{path}: not valid YAML: {cause}. Save it as UTF-8.") from None
    except InputError as error:
        raise InputError("\n".join(f"{path}: {line}" for line in str(error).splitlines())) from None
    if settings.project_dir is None:
        raise InputError(f"{path}: project_dir is required: the folder with dbt_project.yml.")
    return settings


def _deployment(given: Any, folder: Path) -> Settings:
    """Validates the file. With several projects, the result is the first's and leads to all."""
    if not (isinstance(given, dict) and "projects" in given):
        return _validated(given, folder)
    top = {key: value for key, value in given.items() if key != "projects"}
    sections = project_sections(given) if given["projects"] else {}
    jobs = [
        job
        for section in (top, *sections.values())
        for key in ("schedules", "lanes")
        if isinstance(section.get(key), dict)
        for job in section[key]
    ]
    settings = _validated(top, folder, jobs)
    projects = {
        name: _validated(section, folder, jobs, f"projects.{name}.")
        for name, section in sections.items()
    }
    if settings.project_dir:
        projects = {"": settings} | projects
    settings = next(iter(projects.values()), settings)
    if len(projects) < 2:
        return settings
    # Any project's default domain is a domain of them all.
    domains = {name: d for own in projects.values() for name, d in own.domains.items()}
    settings = settings.with_projects(projects).with_changes({"domains": domains})
    names = Counter(
        own.dagster_name(job) for own in settings.projects for job in {*DBT_JOBS, *own.scheduled}
    )
    if twice := [name for name, count in names.items() if count > 1]:
        raise InputError(f"two projects would have a job named {twice[0]}. Rename one project.")
    return settings


def _validated(given: Any, folder: Path, jobs: Sequence[str] = (), prefix: str = "") -> Settings:
    try:
        return Settings.model_validate(given, context={"folder": folder, "jobs": jobs})
    except ValidationError as error:
        raise InputError("\n".join(_explain(p, prefix) for p in error.errors())) from None


def _has_records_of_its_own(found: Path) -> bool:
    """Whether this folder has an archive of its own, while the settings file is further up.

    The attempts that were ingested here must then stay reachable.
    """
    attempts = Path(Settings().archive_location, "attempts")
    return found.parent != Path.cwd() and any(attempts.glob("*.zip"))


def _with_archive(given: Any) -> Any:
    """Lets DBT_OBS_ARCHIVE override the archive, so that one image serves several deployments."""
    archive = os.environ.get(ARCHIVE_VARIABLE, "").strip()
    return given | {"archive": archive} if archive and isinstance(given, dict) else given


def _explain(problem: ErrorDetails, prefix: str) -> str:
    """Describes a validation error without its value, which may be a misplaced secret."""
    where = prefix + ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        *section, key = problem["loc"]
        return f"unknown setting {where!r}.{did_you_mean(str(key), _keys_at(section), cutoff=0)}"
    if problem["type"] in ("model_type", "dict_type"):
        return f"{where or 'the file'} must hold `key: value` lines."
    message = problem["msg"].removeprefix("Value error, ")
    if problem["input"] is None and problem["type"] == "string_type":
        message = 'is empty. Put a value that starts with # in quotes: "#name"'
    return f"{where}: {message.rstrip('.')}{'' if message.endswith('?') else '.'}"


def _keys_at(location: list[str | int]) -> list[str]:
    kind: Any = Settings
    for part in location:
        if not (isinstance(kind, type) and issubclass(kind, Section)):
            kind = get_args(kind)[-1]
        else:
            # Under `schedules`, a key that is no field names a cadence.
            kind = kind.model_fields[str(part)].annotation if part in kind.model_fields else Cadence
    return [*kind.typed_keys(), *(() if location else ["projects"])]


def with_overrides(settings: Settings, environ: Mapping[str, str] = os.environ) -> Settings:
    """Applies the variables that override how dbt is run. Only commands that run dbt do."""
    changes: dict[str, object] = {}
    for key, variable in (("threads", "DBT_THREADS"), ("batch_size", "DBT_BATCH_SIZE")):
        if value := environ.get(variable, "").strip():
            changes[key] = positive(variable, value)
    if selector := environ.get("DBT_SELECTOR", "").strip():
        check_selection("DBT_SELECTOR", selector)
        changes["selector"] = selector
    return settings.with_changes(changes)
