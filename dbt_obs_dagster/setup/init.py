"""Writes the two files that point dbt-obs at a project."""

import json
import os
from pathlib import Path

from dbt_obs_dagster.dbt_io.project_files import PROJECT_FILE
from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.settings import FILE_NAME

WORKSPACE_FILE = "workspace.yaml"
WORKSPACE = """\
load_from:
  - python_module:
      module_name: dbt_obs_dagster.orchestration.pipelines.definitions
      location_name: pipelines
  - python_module:
      module_name: dbt_obs_dagster.orchestration.observer.definitions
      location_name: observer
"""

_SETTINGS = """\
# Paths are relative to this file. Only project_dir is required.
project_dir: {project_dir}

# profiles_dir: ~/.dbt        # default: dbt's own search
# working_dir: .              # where you run dbt; default: project_dir
# target: prod                # default: the profile's

# timezone: UTC
# schedules:
#   hourly: {{cron: "0 * * * *"}}
#   nightly: {{cron: "30 2 * * *"}}
#   source_freshness: {{cron: "45 * * * *"}}

# The tags that name a model's domain.
# domains:
#   finance: {{}}

# Files that trigger the models tagged `external` below a source.
# sources:
#   partners.ad_spend: {{path: landing/ad_spend, load: append}}
"""


def initialise(folder: Path, project_dir: Path | None) -> dict[Path, bool]:
    """Writes the two files, leaving any that exists. Returns whether each was written."""
    project_dir = project_dir or _only_project(folder)
    if project_dir.name == PROJECT_FILE:
        project_dir = project_dir.parent
    if not (project_dir / PROJECT_FILE).is_file():
        raise InputError(
            f"{project_dir / PROJECT_FILE}: no such file. Name a dbt project's folder."
        )
    named = project_dir if project_dir.is_absolute() else os.path.relpath(project_dir, folder)
    settings = _SETTINGS.format(project_dir=json.dumps(str(named), ensure_ascii=False))
    written = {}
    for path, text in {folder / FILE_NAME: settings, folder / WORKSPACE_FILE: WORKSPACE}.items():
        written[path] = not path.exists()
        if written[path]:
            path.write_text(text, encoding="utf-8")
    return written


def _only_project(folder: Path) -> Path:
    if (folder / PROJECT_FILE).exists():
        return Path(os.path.relpath(folder))
    found = sorted(Path(os.path.relpath(file.parent)) for file in folder.glob(f"*/{PROJECT_FILE}"))
    if len(found) != 1:
        seen = (
            f"several dbt projects ({', '.join(map(str, found))})"
            if found
            else f"no {PROJECT_FILE}"
        )
        raise InputError(f"{folder}: found {seen}. Name one: `dbt-obs init DBT_PROJECT_DIR`.")
    return found[0]
