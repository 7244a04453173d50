"""The names under which leases hold what an attempt writes."""

from collections.abc import Iterable

from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.warehouses.choose import adapter_of


def database_resource(settings: Settings) -> str:
    """A database in a file has one writer, so whoever writes to it holds the whole database."""
    profile = Profile.of(settings)
    return _file_resource(settings, profile, profile.connection("path"))


def table_resources(usual: Settings, job: Settings, node_ids: Iterable[str]) -> frozenset[str]:
    """`job` are the project's `usual` settings, with the job's own target if it has one."""
    profile = Profile.of(job)
    if files := adapter_of(profile).files:
        return frozenset(_file_resource(job, profile, path) for path in files(profile))
    # A job's own target often differs only in its warehouse or role, and writes the same tables.
    place = usual.dagster_name(str(Profile.of(usual).target_name))
    return frozenset(f"{place}:{node}" for node in node_ids)


def _file_resource(settings: Settings, profile: Profile, path: str | None) -> str:
    first = Profile.of(settings.deployment)
    file = profile.local_path(path or "").resolve()
    if not path or file == first.local_path(first.connection("path") or "").resolve():
        return "database"
    return f"database {file}"
