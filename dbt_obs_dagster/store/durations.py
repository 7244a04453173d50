"""Reads how long each node took in its last successful build."""

from datetime import UTC, datetime, timedelta

from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.store.marts.reading import latest
from dbt_obs_dagster.store.store import read_store


def last_durations(settings: Settings, full_builds: bool) -> dict[str, float]:
    """Returns seconds by node id. An unreadable store gives none, so it never stops a launch."""
    profile = Profile.of(settings)
    # Full builds are rare, so only they are looked for in all of the history.
    since = datetime.now(UTC).replace(tzinfo=None) - timedelta(days=36_500 if full_builds else 90)
    built = """project_name = ? and deployment_target_name = ? and reported_at >= ?
        and outcome in ('success', 'warning') and duration_s is not null and event_time_end is null
        and (full_refresh or resource_type = 'seed' or not ?)"""
    last = latest(1, "fct_node_executions", built, per="node_id", time="reported_at")
    values = [profile.project_name or "", profile.target_name or "", since, full_builds]
    try:
        return dict(
            read_store(settings).query(f"select node_id, duration_s from {last}", values)[1]
        )
    except ObsError:
        return {}
