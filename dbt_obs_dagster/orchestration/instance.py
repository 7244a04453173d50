"""Dagster's home, shared by `dbt-obs dev` and foreground runs."""

import os
from pathlib import Path

from dbt_obs_dagster.settings import Settings

_DAGSTER_YAML = """\
# Written once by dbt-obs, and yours to edit.
telemetry:
  enabled: false
run_monitoring:
  enabled: true
  poll_interval_seconds: 20
sensors:
  use_threads: true
  num_workers: 4
retention:
  sensor:
    purge_after_days:
      skipped: 2
"""


def dagster_home(settings: Settings) -> Path:
    """Returns DAGSTER_HOME unchanged, or else a home with our settings in the state folder."""
    if from_variable := os.environ.get("DAGSTER_HOME"):
        home = Path(from_variable).expanduser().absolute()
        home.mkdir(parents=True, exist_ok=True)
        return home
    home = settings.state_dir / "dagster"
    home.mkdir(parents=True, exist_ok=True)
    if not (home / "dagster.yaml").exists():
        (home / "dagster.yaml").write_text(_DAGSTER_YAML, encoding="utf-8")
    return home
