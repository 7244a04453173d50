"""Finds the files that were set aside in the archive, so that each is told once."""

from datetime import datetime

from dbt_obs_dagster.alerts.rules.problems import Findings, Problem
from dbt_obs_dagster.alerts.rules.state import REMEMBERED_FOR
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.health import consequence
from dbt_obs_dagster.domain.alerts import Origin


def set_aside_findings(archive: Archive, now: datetime) -> Findings:
    """To be said once. An item that is older than the alert state remembers has been said."""
    problems = [
        Problem(
            kind="set_aside",
            # A bundle is the same news however often it is tried. Another file can be damaged anew.
            subject=item.file if item.attempt_id else f"{item.file} {item.at.isoformat()}",
            name=item.file,
            verdict=f"was set aside: {consequence(item)}",
            error=item.error,
        )
        for item in archive.set_aside.all()
        if now - item.at < REMEMBERED_FOR
    ]
    return Findings(Origin(at=now), problems)
