"""The column lineage of each project and target, as `record` last worked it out."""

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.documents import GZIP, Document, Format
from dbt_obs_dagster.archive.files import file_key
from dbt_obs_dagster.domain.project.column_lineage import ColumnLineage, NodeLineage


def edges_file(
    archive: Archive, project: str | None, target: str | None
) -> Document[dict[str, NodeLineage]]:
    edges = archive.documents("lineage", Format(dict[str, NodeLineage], packing=GZIP))
    return edges[file_key((project, target), "edges.")]


def column_lineage(archive: Archive, project: str | None, target: str | None) -> ColumnLineage:
    """Takes dbt's name of the project, and the deployment's target. It is empty until recorded."""
    return ColumnLineage(edges_file(archive, project, target).get() or {})
