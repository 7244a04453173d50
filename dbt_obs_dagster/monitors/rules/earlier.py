"""What the rules may ask of earlier attempts. They ask only once something is wrong."""

from dbt_obs_dagster.domain.project.column_lineage import ColumnLineage
from dbt_obs_dagster.domain.project.fingerprints import NodeFingerprint


class Earlier:
    """This one knows nothing. `monitors.earlier` has one that reads the archive."""

    def lineage(self) -> ColumnLineage:
        return ColumnLineage({})

    def sql(self, attempt_id: str | None, node_id: str) -> str | None:
        return None

    def fingerprint(self, manifest_id: str | None, node_id: str) -> NodeFingerprint | None:
        return None
