"""The file in a bundle that says what had changed in the data above each node that failed."""

from dbt_obs_dagster.archive.archive import Archive, BundleFile
from dbt_obs_dagster.archive.documents import Format

DATA_BEHIND = BundleFile("data_behind.json", Format(dict[str, list[str]]))


def data_behind_failures(archive: Archive, attempt_id: str) -> dict[str, list[str]]:
    """Returns sentences by node id. An attempt that was stopped or ingested has none."""
    return DATA_BEHIND.of(archive.bundle(attempt_id, files=(DATA_BEHIND.name,))) or {}
