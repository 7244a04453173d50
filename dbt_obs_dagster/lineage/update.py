"""The step of `record` that brings column lineage up to date. It reads only the archive."""

import json
import uuid
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.contents.column_lineage import edges_file
from dbt_obs_dagster.domain.errors import DamagedError
from dbt_obs_dagster.domain.project.column_lineage import NodeLineage
from dbt_obs_dagster.domain.records import Record
from dbt_obs_dagster.domain.targets import ProjectTarget
from dbt_obs_dagster.lineage.recorded import Recorded, read_attempt
from dbt_obs_dagster.lineage.rules.edges import lineage_of
from dbt_obs_dagster.lineage.rules.last_built import Columns, stamps_of
from dbt_obs_dagster.runs.rules.attempt_state import target_of
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.sql.analysis import RULES_VERSION
from dbt_obs_dagster.store.queued_rows import queue_rows
from dbt_obs_dagster.store.tables.queued import COLUMN_EDGES, LINEAGE_NODES


def update_lineage(settings: Settings, archive: Archive, records: Sequence[Record]) -> None:
    """Takes in these attempts. If they say nothing new, it writes nothing."""
    by_scope: dict[ProjectTarget, list[tuple[Record, Columns]]] = defaultdict(list)
    for record in records:
        if record.manifest_id or record.ending is None:
            # A damaged bundle is set aside and told of on its own.
            with suppress(DamagedError):
                attempt = read_attempt(archive, record.attempt_id)
                by_scope[target_of(record)].append(attempt)
    for scope, attempts in by_scope.items():
        recorded = Recorded(archive, scope)
        stamps = {"rules": str(RULES_VERSION)}
        for record, columns in attempts:
            stamps |= stamps_of(record, columns)
        if not stamps.items() <= (recorded.stamps.get() or {}).items():
            with archive.leases.hold("lineage", "another update of column lineage"):
                _update(archive, recorded, stamps)


def trace_ingested(settings: Settings, archive: Archive) -> None:
    """For a command that loads the store without `record`, which still comes to them later."""
    records = filter(None, map(archive.record, archive.waiting(archive.to_load)))
    update_lineage(settings, archive, sorted(records, key=lambda record: record.at))


def _update(archive: Archive, recorded: Recorded, stamps: dict[str, str]) -> None:
    built = recorded.last_built()
    if (graph := recorded.graph_of(built)) is None:
        return
    analyser = recorded.analysed(built, graph)
    file, nodes = edges_file(archive, *recorded.scope), lineage_of(analyser)
    if analyser.has_new:
        recorded.cache_analyses(analyser.used)
    if nodes != (stored := file.get() or {}):
        changed = {i: node for i, node in nodes.items() if node != stored.get(i)}
        _queue(archive, recorded.scope, changed)
        file.put(nodes)
    # The stamps are written last, so that an update that is cut short is made again.
    earlier = recorded.stamps.get() or {}
    kept = {key: stamp for key, stamp in earlier.items() if key.partition(" ")[2] in graph.nodes}
    recorded.stamps.put(kept | stamps)


def _queue(archive: Archive, scope: ProjectTarget, nodes: Mapping[str, NodeLineage]) -> None:
    names = {"project_name": scope[0], "target_name": scope[1]}
    node_rows = [
        names | {"node_id": i, "column_names": json.dumps(n.columns), "unknown_reason": n.unknown}
        for i, n in nodes.items()
    ]
    edge_rows = [
        {
            "node_id": node_id,
            "column_name": edge.column,
            "parent_node_id": edge.parent_id,
            "parent_column_name": edge.parent_column,
            "kind": edge.kind,
        }
        for node_id, node in nodes.items()
        for edge in node.edges
    ]
    batch_id, now = f"lineage-{uuid.uuid4().hex}", datetime.now(UTC)
    queue_rows(archive, batch_id, now, (LINEAGE_NODES, node_rows), (COLUMN_EDGES, edge_rows))
