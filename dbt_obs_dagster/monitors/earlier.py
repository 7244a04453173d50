"""Reads from the archive what the monitors' rules ask of earlier attempts."""

from functools import cache, partial

from dbt_obs_dagster.alerts.changes import Changes
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.contents.column_lineage import column_lineage
from dbt_obs_dagster.domain.project.column_lineage import ColumnLineage
from dbt_obs_dagster.domain.project.fingerprints import NodeFingerprint
from dbt_obs_dagster.domain.targets import ProjectTarget
from dbt_obs_dagster.monitors.rules.earlier import Earlier


class Archived(Earlier):
    def __init__(self, archive: Archive, scope: ProjectTarget) -> None:
        self._lineage = cache(partial(column_lineage, archive, *scope))
        self._changes = Changes(archive)

    def lineage(self) -> ColumnLineage:
        return self._lineage()

    def sql(self, attempt_id: str | None, node_id: str) -> str | None:
        record = self._changes.record(attempt_id) if attempt_id else None
        return record.compiled_sql.get(node_id) if record else None

    def fingerprint(self, manifest_id: str | None, node_id: str) -> NodeFingerprint | None:
        code = self._changes.code(manifest_id)
        return code.of(node_id) if code and node_id in code.entries else None
