"""Finds the files that were set aside in the archive, so that each causes one alert."""

from datetime import datetime

from dbt_obs_dagster.alerts.rules.problems import Findings, Problem
from dbt_obs_dagster.alerts.rules.state import REMEMBERED_FOR
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.health import consequence
from dbt_obs_dagster.domain.alerts import Origin


def set_aside_findings(archive: Archive, now: datetime) -> Findings:
    """Returns a problem for each file that was set aside, to be alerted on only once.

    Files older than `REMEMBERED_FOR` are left out: the alert state has forgotten their alert, and
    would send it again.
    """
    problems = [
        Problem(
            kind="set_aside",
            # A bundle causes one alert however often it is tried. Any other file can be damaged
            # again later, so its subject includes the time.
            subject=item.file if item.attempt_id else f"{item.file} {item.at.isoformat()}",
            name=item.file,
            verdict=f"was set aside: {consequence(item)}",
            error=item.error,
        )
        for item in archive.set_aside.all()
        if now - item.at < REMEMBERED_FOR
    ]
    return Findings(Origin(at=now), problems)
