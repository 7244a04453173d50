"""What Dagster shows of a table's columns, and of the lineage that `record` last worked out."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import dagster as dg

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.contents.column_lineage import column_lineage
from dbt_obs_dagster.domain.project.column_lineage import ANY, ColumnLineage
from dbt_obs_dagster.domain.project.graph import Column
from dbt_obs_dagster.runs.states import BRIEFLY_S, States
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile

COLUMN_LINEAGE = "dagster/column_lineage"


class TableColumns(NamedTuple):
    # The manifest from which the table was last built.
    manifest_id: str | None
    columns: tuple[Column, ...]


def recorded_columns(settings: Settings, archive: Archive) -> dict[str, TableColumns]:
    profile = Profile.of(settings.project(settings.project_name))
    state = States(archive, BRIEFLY_S).of((profile.project_name, profile.target_name))
    return {
        node_id: TableColumns(
            state.attempts[built.attempt_id].planned_manifest_id, table.value.columns
        )
        for node_id, node in state.nodes.items()
        if node.description and (table := node.table) and (built := node.success or node.backfill)
    }


def recorded_lineage(settings: Settings, archive: Archive) -> ColumnLineage:
    profile = Profile.of(settings)
    return column_lineage(archive, profile.project_name, profile.target_name)


def table_lineages(
    lineage: ColumnLineage, keys: Mapping[str, dg.AssetKey], columns: Mapping[str, TableColumns]
) -> dict[str, dg.TableColumnLineage]:
    """Dagster knows only the edges of kind `value`, between assets whose columns are known."""
    # Dagster matches a column to its table's schema by the exact name.
    spelled = {(i, c.name.lower()): c.name for i, read in columns.items() for c in read.columns}

    def made_from(node_id: str, column: str) -> Iterator[tuple[str, str]]:
        waiting, seen = [(node_id, column)], set()
        while waiting:
            for edge in lineage.edges_into(*waiting.pop()):
                read = edge.parent_id, edge.parent_column
                if edge.parent_column == ANY or read in seen:
                    continue
                seen.add(read)
                # An ephemeral model is no asset, so its own inputs stand for it.
                if edge.parent_id in keys:
                    yield read
                else:
                    waiting.append(read)

    found = {}
    for node_id in keys.keys() & lineage.nodes.keys():
        deps = {
            spelled.get((node_id, column), column): [
                dg.TableColumnDep(keys[read[0]], spelled.get(read, read[1])) for read in reads
            ]
            for column in lineage.nodes[node_id].columns
            if (reads := list(made_from(node_id, column)))
        }
        if deps:
            found[node_id] = dg.TableColumnLineage(deps)
    return found
