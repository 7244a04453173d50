"""Reads how long each node took in its last successful build."""

from datetime import UTC, datetime, timedelta

from dbt_obs_dagster.dbt_io.project_files import ProjectFiles
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.store.store import read_store

_LAST = """
with ranked as (
    select
        results.node_id,
        results.duration_s,
        row_number() over (partition by results.node_id order by results.reported_at desc) as n
    from raw_node_results as results
    inner join raw_attempts as attempts on results.attempt_id = attempts.attempt_id
    where attempts.project_name = ? and attempts.target_name = ?
        and results.outcome in ('success', 'warning') and results.duration_s is not null
        and results.event_time_end is null and results.reported_at >= ?
        and (attempts.full_refresh or results.resource_type = 'seed' or not ?)
)
select node_id, duration_s from ranked where n = 1
"""


def last_durations(settings: Settings, full_builds: bool) -> dict[str, float]:
    """Returns seconds by node id. An unreadable store gives none, so it never stops a launch."""
    files = ProjectFiles.of(settings)
    # Full builds are rare, so only they are looked for in all of the history.
    since = datetime.now(UTC).replace(tzinfo=None) - timedelta(days=36_500 if full_builds else 90)
    try:
        _, rows = read_store(settings).query(
            _LAST, [files.name or "", files.target_name or "", since, full_builds]
        )
    except ObsError:
        return {}
    return {row[0]: row[1] for row in rows}
