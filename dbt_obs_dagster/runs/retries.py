"""Narrows a run that retries another to the nodes that still need it."""

from collections.abc import Set
from itertools import takewhile

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.dbt_io.changes import changed_nodes
from dbt_obs_dagster.dbt_io.project_files import ProjectFiles
from dbt_obs_dagster.domain.records import Record
from dbt_obs_dagster.runs.attempt import attempt_ids
from dbt_obs_dagster.runs.project import Project
from dbt_obs_dagster.runs.recover import seal_dead_attempts
from dbt_obs_dagster.runs.rules.retry import left_to_do
from dbt_obs_dagster.settings import Settings


class Retry:
    """The earlier attempts of a retried run. With no `run_id`, every wanted node is left to do."""

    def __init__(
        self, settings: Settings, archive: Archive, run_id: str | None, command: str
    ) -> None:
        self._archive = archive
        self._earlier: list[Record] = []
        while run_id:
            ids = list(takewhile(archive.holds, attempt_ids(run_id)))
            if not all(map(archive.is_sealed, ids)):
                seal_dead_attempts(settings, archive)
            records = list(filter(None, map(archive.record, reversed(ids))))
            files = ProjectFiles.of(settings)
            # What was built on another target is not built on this one.
            self._earlier += [
                r
                for r in records
                if (r.envelope.command, r.envelope.target_name) == (command, files.target_name)
                and r.envelope.project_name in (None, files.name)
            ]
            run_id = next(filter(None, (record.envelope.retry_of for record in records)), None)

    @property
    def planned_before(self) -> set[str]:
        return {node_id for record in self._earlier for node_id in record.envelope.planned}

    def left_to_do(self, wanted: Set[str], project: Project) -> set[str]:
        def changed_since(record: Record) -> Set[str]:
            before = self._archive.manifest(record.manifest_id)
            if before is None or project.manifest is None:
                return project.graph.nodes.keys()
            variables = record.envelope.variables
            return changed_nodes(before, project.manifest, variables, project.variables)

        return left_to_do(wanted, self._earlier, project.graph, changed_since)
