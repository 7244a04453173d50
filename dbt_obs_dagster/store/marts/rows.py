"""The types of the marts' rows, and `TargetHealth`, which gathers them for one target.

Times are in UTC, with no zone.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any, Literal

from msgspec import Struct

from dbt_obs_dagster.domain.jobs import INGESTED
from dbt_obs_dagster.domain.project.graph import Graph, Node, node_from_id
from dbt_obs_dagster.domain.state.target import TargetState
from dbt_obs_dagster.domain.targets import ProjectTarget, title_of

# An `old` source passed its last check, but too long ago to say whether it is fresh now.
Freshness = Literal["fresh", "late", "stale", "check_failed", "old", "not_checked"]


def scope_of(row: Any) -> ProjectTarget:
    return row.project_name, row.target_name


class NodeHealth(Struct, frozen=True):
    """A row of `node_health`."""

    node_id: str
    name: str
    resource_type: str
    project_name: str | None = None
    target_name: str | None = None
    materialized: str | None = None
    domain: str | None = None
    cadence: str | None = None
    lane: str | None = None
    owner: str | None = None
    description: str | None = None
    file_path: str | None = None
    version: str | None = None
    source_name: str | None = None
    attached_node_id: str | None = None
    last_status: str | None = None
    last_outcome: str | None = None
    last_message: str | None = None
    last_failures: int | None = None
    blocked_by: str | None = None
    last_attempt_id: str | None = None
    last_attempt_at: datetime | None = None
    last_success_attempt_id: str | None = None
    last_success_at: datetime | None = None
    last_success_duration_s: float | None = None
    # The open failure. It is the last result too, unless the node has been skipped since.
    failure_attempt_id: str | None = None
    failure_at: datetime | None = None
    failure_message: str | None = None
    unreached_in: str | None = None
    due_at: datetime | None = None
    is_overdue: bool = False
    last_backfill_at: datetime | None = None
    # None for what is not a source, and for a source with no freshness limit.
    freshness: Freshness | None = None
    never_runs: bool = False
    failed_hook_id: str | None = None
    package_name: str | None = None
    database_name: str | None = None
    schema_name: str | None = None
    identifier: str | None = None

    @property
    def compiled_in(self) -> list[tuple[str | None, datetime | None]]:
        """The attempts that may have the node's compiled SQL, best first, with each result's time.

        For a failed node only that attempt is listed, since other SQL would not match the error.
        """
        if self.failure_attempt_id:
            return [(self.failure_attempt_id, self.failure_at)]
        return [
            (self.last_attempt_id, self.last_attempt_at),
            (self.last_success_attempt_id, self.last_success_at),
        ]

    @property
    def is_test(self) -> bool:
        return self.resource_type in ("test", "unit_test")

    @property
    def job(self) -> str | None:
        return self.lane or self.cadence

    @property
    def is_left_out(self) -> bool:
        """Whether it is a table that the default selector keeps out of every job, and never ran."""
        is_table = self.resource_type in ("model", "seed", "snapshot")
        return (
            is_table
            and self.materialized != "ephemeral"
            and not (self.job or self.last_outcome or self.unreached_in)
        )


class RemovedModel(Struct, frozen=True):
    """A row of `removed_models`."""

    node_id: str
    name: str
    resource_type: str
    project_name: str | None
    target_name: str | None
    version: str | None
    domain: str | None
    file_path: str | None
    removed_at: datetime
    last_success_at: datetime | None
    # The table or view that it built, unless a node of the project uses that name now.
    left_behind: str | None
    renamed_to: str | None

    @property
    def node(self) -> Node:
        return Node(
            node_id=self.node_id,
            name=self.name,
            resource_type=self.resource_type,
            version=self.version,
            path=self.file_path,
        )


class Attempt(Struct, frozen=True):
    """A row of `fct_bottlenecks`."""

    attempt_id: str
    status: str
    started_at: datetime
    finished_at: datetime
    duration_s: float
    run_duration_s: float
    project_name: str | None = None
    target_name: str | None = None
    job_name: str | None = None
    command: str | None = None
    error_message: str | None = None
    dagster_run_id: str | None = None
    full_refresh: bool = False
    is_ingested: bool = False
    node_count: int = 0
    threads: int | None = None
    overhead_s: float | None = None
    thread_utilization: float | None = None
    critical_path_s: float | None = None
    shortest_possible_s: float | None = None
    sla_s: float | None = None
    sla_breached: bool | None = None
    try_number: int = 1
    has_next_try: bool = False

    @property
    def job(self) -> str:
        return self.job_name or INGESTED


class UsualDuration(Struct, frozen=True):
    """A row of `model_durations`."""

    node_id: str
    project_name: str | None
    target_name: str | None
    run_count: int
    median_s: float


class Advice(Struct, frozen=True):
    """A row of `model_advice`."""

    node_id: str
    name: str
    project_name: str | None
    target_name: str | None
    domain: str | None
    advice: str
    suggestion: str
    evidence: str
    slow_since: datetime | None


@dataclass(frozen=True)
class TargetHealth:
    scope: ProjectTarget
    health: Mapping[str, NodeHealth]
    # Each edge is a parent's id and a child's id.
    edges: Iterable[tuple[str, str]]
    # The attempts by id, newest first. They include the last of each job and status, and those that
    # `health` blames.
    attempts: Mapping[str, Attempt]
    # The models, seeds and snapshots that have left the project, by id.
    removed: Mapping[str, RemovedModel] = field(default_factory=dict)
    # The nodes that stand for another project's model, with that project's health and the node.
    borders: dict[str, tuple["TargetHealth", str]] = field(
        default_factory=dict, repr=False, compare=False
    )
    # What `--project` takes to reach this project, if the deployment has several.
    project_option: str | None = None
    # The jobs that have vars or a target of their own, which a launch would lack.
    jobs_with_values: frozenset[str] = frozenset()
    # None if the rows were read from the marts.
    state: TargetState | None = field(default=None, repr=False, compare=False)
    # What the monitors say of each table that has not changed for unusually long.
    stopped: Mapping[str, str] = field(default_factory=dict)
    # What they found of each table that has any anomaly.
    unusual: Mapping[str, str] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return title_of(self.scope)

    @cached_property
    def graph(self) -> Graph:
        parents = defaultdict(list)
        for parent, child in sorted(self.edges):
            parents[child].append(parent)
        return Graph.of(
            (
                _node(row, parents[row.node_id], runs_here=self.runs_here)
                for row in self.health.values()
            ),
            self.scope[0],
        )

    @cached_property
    def last_attempts(self) -> dict[str, Attempt]:
        """The last attempt of each job, by job name."""
        return {attempt.job: attempt for attempt in reversed(list(self.attempts.values()))}

    @cached_property
    def runs_here(self) -> bool:
        """Whether dbt-obs runs dbt for this target, as opposed to only ingesting its artifacts."""
        return any(not attempt.is_ingested for attempt in self.attempts.values())

    def label(self, node_id: str) -> str:
        return self.graph.node(node_id).label

    def tests_of(self, node_id: str) -> list[NodeHealth]:
        tests = [n for n in self.graph.children(node_id) if n.is_test]
        return [self.health[n.node_id] for n in tests if node_id in self.graph.tested(n)]


def _node(row: NodeHealth, parents: list[str], *, runs_here: bool) -> Node:
    # Without a manifest, a source's row has its source and table names joined in `name`.
    unlisted = row.resource_type == "source" and not row.source_name
    named = node_from_id(row.node_id) if unlisted else row
    return Node(
        node_id=row.node_id,
        name=named.name,
        resource_type=row.resource_type,
        path=row.file_path,
        never_runs=row.never_runs or (runs_here and row.is_left_out),
        materialized=row.materialized,
        version=row.version,
        source_name=named.source_name,
        attached_to=row.attached_node_id,
        parents=tuple(parents),
        package=row.package_name,
        database=row.database_name,
        schema=row.schema_name,
        identifier=row.identifier,
    )
