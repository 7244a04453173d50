"""What Dagster shows of a table's columns, and of the lineage that `record` last worked out."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import dagster as dg

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.contents.column_lineage import column_lineage
from dbt_obs_dagster.domain.project.column_lineage import ANY, ColumnLineage
from dbt_obs_dagster.domain.project.graph import Column, Graph
from dbt_obs_dagster.domain.text import counted
from dbt_obs_dagster.orchestration.shown.metadata import text_table
from dbt_obs_dagster.runs.states import BRIEFLY_S, States
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile

COLUMN_LINEAGE = "dagster/column_lineage"
LINEAGE_TABLE = "column_lineage"
# Each materialization stores the table again.
_MOST_ROWS = 50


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


def lineage_metadata(
    lineage: ColumnLineage,
    graph: Graph,
    keys: Mapping[str, dg.AssetKey],
    columns: Mapping[str, TableColumns],
) -> dict[str, dict[str, Any]]:
    """Returns each asset's lineage twice, since only Dagster+ draws the entry that is meant for it.

    That one knows only the edges of kind `value`, between assets whose columns are known.
    """
    # Dagster matches a column to its table's schema by the exact name.
    spelled = {(i, c.name.lower()): c.name for i, read in columns.items() for c in read.columns}

    def with_inlined(node_id: str) -> list[str]:
        """The node, and the ephemeral models whose filters and joins become its own."""
        found = [node_id]
        for own in found:
            found += (
                n.node_id for n in graph.parents(own) if n.is_ephemeral and n.node_id not in found
            )
        return found

    def made_from(node_id: str, column: str | None) -> Iterator[tuple[str, str]]:
        starts = [node_id] if column else with_inlined(node_id)
        waiting, seen = [(start, column) for start in starts], set()
        while waiting:
            for edge in lineage.edges_into(*waiting.pop()):
                read = edge.parent_id, edge.parent_column
                if read in seen:
                    continue
                seen.add(read)
                # An ephemeral model is no asset, so its own inputs stand for it.
                if edge.parent_id in keys:
                    yield edge.parent_id, spelled.get(read, edge.parent_column)
                else:
                    waiting.append(read)

    def in_words(reads: Iterable[tuple[str, str]]) -> str:
        return ", ".join(f"{graph.node(parent).label}.{column}" for parent, column in reads)

    found: dict[str, dict[str, Any]] = {}
    for node_id in keys.keys() & lineage.nodes.keys():
        node = lineage.nodes[node_id]
        if node.unknown:
            found[node_id] = {
                LINEAGE_TABLE: "Unknown, so each column may be made from any column of its "
                f"parents: {node.unknown}"
            }
        elif node.edges:
            reads = {
                spelled.get((node_id, c), c): list(made_from(node_id, c)) for c in node.columns
            }
            rows = [(column, in_words(own) or "no column") for column, own in reads.items()]
            if len(rows) > _MOST_ROWS:
                more = counted(len(rows) - _MOST_ROWS, "more column")
                rows[_MOST_ROWS:] = [(f"({more})", "See the report, or `dbt-obs lineage`.")]
            if node.is_open:
                rows.append(("(columns that are not known)", in_words(made_from(node_id, ANY))))
            if deciding := in_words(made_from(node_id, None)):
                rows.append(("(which rows it has)", deciding))
            found[node_id] = {LINEAGE_TABLE: text_table(("column", "made from"), rows)}
            deps = {
                column: known
                for column, own in reads.items()
                if (known := [dg.TableColumnDep(keys[i], name) for i, name in own if name != ANY])
            }
            if deps:
                found[node_id][COLUMN_LINEAGE] = dg.TableColumnLineage(deps)
    return found
