"""Decides which of a project's schedules and sensors start switched on.

In our own code location all do. Among a team's definitions, their own jobs may build the same
models, and a tag such as `nightly` may be theirs, so only those that the team has named do.
"""

from collections.abc import Iterator

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.contents.dagster_facts import Switch, shown_assets, switches
from dbt_obs_dagster.domain.jobs import EXTERNAL
from dbt_obs_dagster.orchestration.names import DOCS, LOADED_SOURCES
from dbt_obs_dagster.orchestration.schedules import schedule_name
from dbt_obs_dagster.settings import Settings


def jobs_left_off(
    settings: Settings, archive: Archive, *, is_merged: bool, has_loaders: bool
) -> set[str]:
    """Returns the jobs whose schedule or sensor starts off, and tells the observer of them."""
    shown = shown_assets(archive, settings.project_name).read()
    stored = switches(archive, settings.project_name)
    before = stored.read()
    # An archive with merged assets and no switches is from definitions that ran with all on.
    were_all_on = any(asset.their_key for asset in shown.values()) and not stored.exists()
    now = {}
    for name, job, is_asked_for in _triggers(settings, has_loaders=has_loaders):
        is_kept = not is_asked_for and (were_all_on or (name in before and before[name].is_kept))
        now[name] = Switch(job, is_on=is_asked_for or is_kept or not is_merged, is_kept=is_kept)
    stored.replace(now)
    return {switch.job for switch in now.values() if not switch.is_on}


def _triggers(settings: Settings, *, has_loaders: bool) -> Iterator[tuple[str, str, bool]]:
    """Yields each one's name in Dagster, its job, and whether the team has asked for it.

    The sensor for landed files is not among them, since it exists only for the `sources` named.
    """
    named = {*settings.schedules.model_fields_set, *settings.lanes}
    for job in settings.scheduled:
        yield schedule_name(settings, job), job, job in named
    yield schedule_name(settings, DOCS), DOCS, "docs_cron" in settings.catalog.model_fields_set
    uses_external = has_loaders or bool(settings.sources)
    yield settings.dagster_name(LOADED_SOURCES), EXTERNAL, uses_external
