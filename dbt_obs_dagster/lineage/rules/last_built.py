"""What each node of a target was last built from, pieced together from its attempts."""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime

from msgspec import Struct

from dbt_obs_dagster.domain.records import Record
from dbt_obs_dagster.domain.state.target import TargetState
from dbt_obs_dagster.domain.text import digest
from dbt_obs_dagster.runs.rules.attempt_state import built_well

Columns = Mapping[str, tuple[str, ...]]

TRACED = ("model.", "snapshot.", "seed.")
# What `run_started_at`, `invocation_id` and a microbatch's range leave in the SQL.
_OF_ONE_RUN = re.compile(
    r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d+)?|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
)


class BuiltNode(Struct, frozen=True):
    at: datetime
    # False if it was only compiled, or if its build failed.
    is_built: bool
    sql: str | None
    manifest_id: str | None
    # None where they were not recorded.
    variables: dict[str, str] | None


class LastBuilt(Struct):
    # It names the last manifest, and the policy that goes with it.
    state: TargetState
    nodes: dict[str, BuiltNode] = {}
    # Each table's columns, and when they were read.
    columns: dict[str, tuple[datetime, tuple[str, ...]]] = {}

    @property
    def sql(self) -> dict[str, str]:
        return {node_id: node.sql for node_id, node in self.nodes.items() if node.sql}

    @property
    def column_names(self) -> Columns:
        return {node_id: names for node_id, (_, names) in self.columns.items()}

    def add(self, record: Record, columns: Columns) -> None:
        """Takes in an attempt. They may come in any order, and more than once."""
        for node_id, node in _nodes_in(record):
            old = self.nodes.get(node_id)
            if old is None or (node.is_built, node.at) >= (old.is_built, old.at):
                self.nodes[node_id] = node
        for node_id, names in columns.items():
            if node_id not in self.columns or record.at >= self.columns[node_id][0]:
                self.columns[node_id] = record.at, names


def _nodes_in(record: Record) -> Iterator[tuple[str, BuiltNode]]:
    seeds = (result.node_id for result in record.results if result.node_id.startswith("seed."))
    traced = [i for i in dict.fromkeys([*record.compiled_sql, *seeds]) if i.startswith(TRACED)]
    built, variables = built_well(record, traced), record.envelope.variables
    for node_id in traced:
        sql = record.compiled_sql.get(node_id)
        yield node_id, BuiltNode(record.at, node_id in built, sql, record.manifest_id, variables)


def without_run_values(sql: str) -> str:
    return _OF_ONE_RUN.sub("?", sql)


def stamps_of(record: Record, columns: Columns) -> dict[str, str]:
    """A short digest of each thing that an attempt says, to tell quickly that nothing is new."""
    stamps = {f"columns {node_id}": digest(*names) for node_id, names in columns.items()}
    variables = digest(record.envelope.variables)
    for node_id, node in _nodes_in(record):
        facts = (node.manifest_id, variables, without_run_values(node.sql or ""))
        stamps[f"{'built' if node.is_built else 'compiled'} {node_id}"] = digest(*facts)
    if record.manifest_id:
        stamps["manifest"] = digest(record.manifest_id, record.envelope.policy)
    return stamps
