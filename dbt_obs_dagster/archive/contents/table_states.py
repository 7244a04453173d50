"""The file in a bundle that has the state of each table after the attempt."""

from operator import itemgetter

from dbt_obs_dagster.archive.archive import Archive, BundleFile
from dbt_obs_dagster.archive.documents import Format
from dbt_obs_dagster.domain.project.table_states import TableState

TABLE_STATES = BundleFile(
    "table_states.json", Format(dict[str, TableState], 2, {2: itemgetter("tables")})
)


def table_states(archive: Archive, attempt_id: str) -> dict[str, TableState]:
    """Returns a sealed attempt's states by node id. One that was stopped or ingested has none."""
    return TABLE_STATES.of(archive.bundle(attempt_id, files=(TABLE_STATES.name,))) or {}
