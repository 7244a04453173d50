"""The timetables of the dbt jobs that we add to the team's: `source_freshness` and `docs`."""

from collections.abc import Iterable

from msgspec import structs

from dbt_obs_dagster.costs.rules.wakes import alongside
from dbt_obs_dagster.domain.jobs import SOURCE_FRESHNESS
from dbt_obs_dagster.domain.timetables import Timetable
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.warehouses.choose import adapter_of


def timetables_of(settings: Settings, building_jobs: Iterable[str]) -> dict[str, Timetable]:
    """The timetable of each scheduled dbt job. `building_jobs` are those that are not empty."""
    timetables = settings.timetables
    if "cron" not in settings.schedules.source_freshness.model_fields_set:
        usual = timetables[SOURCE_FRESHNESS]
        timetables[SOURCE_FRESHNESS] = _without_waking(settings, usual, building_jobs, daily=False)
    return timetables


def docs_timetable(settings: Settings, building_jobs: Iterable[str]) -> Timetable:
    usual = Timetable(settings.catalog.docs_cron, settings.timezone, 0)
    if "docs_cron" in settings.catalog.model_fields_set:
        return usual
    return _without_waking(settings, usual, building_jobs, daily=True)


def _without_waking(
    settings: Settings, usual: Timetable, building_jobs: Iterable[str], *, daily: bool
) -> Timetable:
    if not adapter_of(Profile.of(settings)).is_metered:
        return usual
    timetables = settings.policy.timetables
    builds = [timetables[job] for job in sorted(building_jobs) if job in timetables]
    # A project with no scheduled build shares the one wake of the daily collection.
    collection = Timetable(settings.deployment.costs.cron, settings.deployment.timezone, 0)
    followed = alongside(builds or [collection], daily=daily)
    return structs.replace(followed, grace_minutes=usual.grace_minutes)
