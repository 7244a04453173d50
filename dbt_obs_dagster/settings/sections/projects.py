"""Several dbt projects in one deployment: what each may set, and what it inherits."""

import re
from pathlib import PurePath
from typing import Any

from dbt_obs_dagster.domain.errors import InputError, did_you_mean

# These name one project's files or nodes, so no other project inherits them.
OWN_KEYS = ("project_dir", "working_dir", "lanes", "sources", "manual", "audit", "selector")
# The top of the file gives these their defaults. Every other setting is the whole deployment's.
INHERITED_KEYS = (
    "profiles_dir",
    "dbt_executable",
    "target",
    "threads",
    "batch_size",
    "retries",
    "retry_wait_seconds",
    "idempotent_hooks",
    "timeout_minutes",
    "model_timeout_minutes",
    "hold",
    "timezone",
    "schedules",
    "vars",
    "default_cadence",
    "default_domain",
    "check",
    "reuse",
    "table_state",
    "monitors",
    "failing_rows",
    "diff",
    "partition_microbatch",
    "partition_vars",
)
PROJECT_KEYS = (*OWN_KEYS, *INHERITED_KEYS)

Raw = dict[str, Any]


def project_sections(given: Raw) -> dict[str, Raw]:
    """Returns the whole settings of each project under `projects`, by the project's name."""
    shared = {key: value for key, value in given.items() if key not in (*OWN_KEYS, "projects")}
    sections = {}
    for name, entry in _entries(given["projects"]).items():
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
            raise InputError(
                f"projects: {name!r} cannot start the names of jobs. Use letters, digits and _."
            )
        own = {"project_dir": entry} if isinstance(entry, str) else entry
        if not isinstance(own, dict) or not own.get("project_dir"):
            raise InputError(f"projects.{name} needs project_dir: the folder with dbt_project.yml.")
        for key in map(str, own.keys() - set(PROJECT_KEYS)):
            hint = did_you_mean(key, PROJECT_KEYS, cutoff=0.75)
            raise InputError(
                f"projects.{name} cannot set {key!r}."
                + (hint or f" A project's own settings are: {', '.join(PROJECT_KEYS)}.")
            )
        sections[name] = _merged(shared, own)
    if not given.get("project_dir"):
        for key in filter(given.get, OWN_KEYS):
            raise InputError(f"{key} is about one project, so move it under that one in projects.")
    return sections


def _entries(given: Any) -> Raw:
    if isinstance(given, list) and all(isinstance(path, str) for path in given):
        named = {re.sub(r"\W", "_", PurePath(path).name): path for path in given}
        if len(named) == len(given):
            return named
    if not isinstance(given, dict):
        raise InputError("projects must hold a `NAME: {project_dir: FOLDER}` line for each.")
    return {str(name): entry for name, entry in given.items()}


def _merged(defaults: Raw, own: Raw) -> Raw:
    merged = dict(defaults)
    for key, value in own.items():
        both_are_mappings = isinstance(value, dict) and isinstance(defaults.get(key), dict)
        merged[key] = _merged(defaults[key], value) if both_are_mappings else value
    return merged
