"""Alerts on a part of `record` that failed, although the attempts were loaded."""

from collections.abc import Mapping
from datetime import UTC, datetime

from dbt_obs_dagster.alerts.rules.problems import Findings, Problem, problem_key
from dbt_obs_dagster.alerts.sweep import raise_findings
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.domain.alerts import Origin
from dbt_obs_dagster.settings import Settings

# The names of the parts that last failed, so that the alert state is opened only when one has.
_FAILED = "failed_record_parts"


def tell_of_failed_steps(
    settings: Settings, archive: Archive, outcomes: Mapping[str, str | None], run_id: str
) -> None:
    """`outcomes` has the error of each part that was tried, or None if it worked."""
    before = set(archive.cursor(_FAILED, list[str]).get() or ())
    verdict = "failed in `record`. Attempts are still recorded"
    found = Findings(
        Origin(at=datetime.now(UTC), job="record", dagster_run_id=run_id),
        [
            Problem(kind="record", subject=name, name=name, verdict=verdict, error=error)
            for name, error in outcomes.items()
            if error
        ],
        {
            problem_key("record", name): "works again"
            for name, error in outcomes.items()
            if not error and name in before
        },
    )
    if found.problems or found.cleared:
        raise_findings(settings, archive, found)
        failed = before - outcomes.keys() | {problem.subject for problem in found.problems}
        archive.cursor(_FAILED, list[str]).put(sorted(failed))
