"""Reads the settings file, and explains what is wrong with it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import (
    ValidationError,
)
from pydantic_core import ErrorDetails

from dbt_obs_dagster.domain.errors import InputError, did_you_mean
from dbt_obs_dagster.settings.fields import Section
from dbt_obs_dagster.settings.schema import Settings
from dbt_obs_dagster.settings.variables import ARCHIVE_VARIABLE, CONFIG_VARIABLE
from dbt_obs_dagster.settings.yaml_text import load_yaml

FILE_NAME = "dbt_obs.yml"


def settings_path(environ: Mapping[str, str] = os.environ) -> Path:
    """Returns the file that DBT_OBS_CONFIG names, or the nearest in this folder or above it."""
    if from_variable := environ.get(CONFIG_VARIABLE):
        return Path(from_variable).absolute()
    here = Path.cwd()
    above = (folder / FILE_NAME for folder in (here, *here.parents))
    return next(filter(os.path.exists, above), here / FILE_NAME)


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
        settings = Settings.model_validate(_with_archive(given), context={"folder": path.parent})
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line}: not valid YAML: {error.problem}.") from None
    except yaml.YAMLError as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{path}: not valid YAML: {cause}. Save it as UTF-8.") from None
    except ValidationError as error:
        problems = (f"{path}: {_explain(problem)}" for problem in error.errors())
        raise InputError("\n".join(problems)) from None
    if settings.project_dir is None:
        raise InputError(f"{path}: project_dir is required: the folder with dbt_project.yml.")
    return settings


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


def _explain(problem: ErrorDetails) -> str:
    """Describes a validation error without its value, which may be a misplaced secret."""
    where = ".".join(map(str, problem["loc"]))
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
        is_section = isinstance(kind, type) and issubclass(kind, Section)
        kind = kind.model_fields[part].annotation if is_section else get_args(kind)[-1]
    return list(kind.model_fields)
