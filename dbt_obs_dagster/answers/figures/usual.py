"""A node's usual duration, from the archive alone, for a run that is under way."""

from contextlib import suppress

from dbt_obs_dagster.answers.figures.kept import kept_figures
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.runs.states import BRIEFLY_S, States
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile


def usual_seconds(settings: Settings, archive: Archive, node_id: str) -> float | None:
    """The median that `why` gives, or for a node that has none, its last good run's time."""
    profile = Profile.of(settings)
    scope = profile.project_name, profile.target_name
    with suppress(ObsError, OSError):
        figures = kept_figures(settings.deployment, archive, scope)
        if figures and (timing := figures.timings.get(node_id)) and timing.usual:
            return timing.usual.median_s
        results = States(archive, BRIEFLY_S).of(scope).node(node_id).results
        ran = (r for r in results if r.outcome == "success" and r.duration_s is not None)
        return next((result.duration_s for result in ran), None)
    return None
