"""Each node's health, from its state and the latest manifest.

The marts `node_health` and `removed_models` give the same rows to people who write SQL.
"""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta

from dbt_obs_dagster.domain.project.graph import Graph, Node, node_from_id
from dbt_obs_dagster.domain.state.node import NodeState, Result
from dbt_obs_dagster.domain.state.schedules import Scheduled
from dbt_obs_dagster.domain.state.target import AttemptState, TargetState
from dbt_obs_dagster.runs.rules.attempt_state import ProjectView
from dbt_obs_dagster.store.marts.rows import (
    Attempt,
    Freshness,
    NodeHealth,
    RemovedModel,
    TargetHealth,
)

_SHOWN = frozenset(
    (
        "model",
        "seed",
        "snapshot",
        "source",
        "test",
        "unit_test",
        "exposure",
        "operation",
        "function",
    )
)
# How long a passed check speaks for a source whose limit is not known.
_A_DAY_S = 86400


def health_of(
    state: TargetState, project: ProjectView | None, sla_minutes: Mapping[str, float], now: datetime
) -> TargetHealth:
    if project is None:
        # Results that came with no manifest are the only record of their nodes.
        nodes = (node_from_id(i) for i, node in state.in_project().items() if node.results)
        project = ProjectView(Graph.of(nodes), state.policy)
    graph, scheduled = project.graph, state.schedules.current()
    deadlines: dict[object, datetime | None] = {}

    def due_at(node_id: str) -> datetime | None:
        if (on := scheduled.get(node_id)) is None:
            return None
        # Most models of a job share one deadline, and finding a tick is slow.
        if (key := (on, state.built_at(node_id))) not in deadlines:
            deadlines[key] = state.due_at(node_id, on)
        return deadlines[key]

    rows = {
        node_id: _row(state, project, node, scheduled.get(node_id), due_at(node_id), now)
        for node_id, node in sorted(graph.nodes.items())
        if node.resource_type in _SHOWN
    }
    edges = [(parent, node.node_id) for node in graph.nodes.values() for parent in node.parents]
    attempts = {a.attempt_id: _attempt(state, a, sla_minutes) for a in state.newest_first()}
    removed = sorted(_removed(state, graph), key=lambda model: model.removed_at, reverse=True)
    gone = {model.node_id: model for model in removed}
    return TargetHealth(state.scope, rows, edges, attempts, gone, state=state)


def _row(
    state: TargetState,
    project: ProjectView,
    node: Node,
    scheduled: Scheduled | None,
    due_at: datetime | None,
    now: datetime,
) -> NodeHealth:
    own = state.node(node.node_id)
    # An ephemeral model is never built, so its only result is an error that is still open.
    if node.is_ephemeral and not (own.failure and own.failure == own.last):
        own = NodeState(unreached=own.unreached)
    last, success, failure, backfill = own.last, own.success, own.failure, own.backfill
    unreached = own.unreached if node.is_source or node.is_asset else None
    if unreached and last and not node.is_source and unreached.at <= last.at:
        unreached = None
    job = scheduled.job if scheduled else project.cadences.of(node.node_id)
    is_lane = job in project.policy.lanes
    return NodeHealth(
        node_id=node.node_id,
        name=node.name,
        resource_type=node.resource_type,
        project_name=state.project_name,
        target_name=state.target_name,
        materialized=node.materialized,
        domain=project.domains.of(node.node_id),
        cadence=None if is_lane else job,
        lane=job if is_lane else None,
        owner=", ".join(node.owners) or None,
        description=node.description,
        file_path=node.path,
        version=node.version,
        source_name=node.source_name,
        attached_node_id=project.graph.attached_to(node),
        last_status=last.status if last else None,
        last_outcome=last.outcome if last else None,
        last_message=last.message if last else None,
        last_failures=last.failures if last else None,
        blocked_by=last.blocked_by if last else None,
        last_attempt_id=last.attempt_id if last else None,
        last_attempt_at=_naive(last.at) if last else None,
        last_success_attempt_id=success.attempt_id if success else None,
        last_success_at=_naive(success.at) if success else None,
        last_success_duration_s=success.duration_s if success else None,
        failure_attempt_id=failure.attempt_id if failure else None,
        failure_at=_naive(failure.at) if failure else None,
        failure_message=failure.message if failure else None,
        unreached_in=unreached.attempt_id if unreached else None,
        due_at=_naive(due_at) if due_at else None,
        is_overdue=due_at is not None and due_at < now,
        last_backfill_at=_naive(backfill.at) if backfill else None,
        freshness=_freshness(node, last, now) if node.is_source else None,
        never_runs=node.never_runs,
        failed_hook_id=state.attempts[last.attempt_id].failed_hook_id if last else None,
        package_name=node.package,
        database_name=node.database,
        schema_name=node.schema,
        identifier=node.identifier,
    )


def _freshness(source: Node, check: Result | None, now: datetime) -> Freshness | None:
    if check is None:
        return "not_checked" if source.has_freshness else None
    if check.status == "error":
        return "stale"
    if check.outcome in ("failure", "unknown"):
        return "check_failed"
    if check.at + timedelta(seconds=_A_DAY_S if check.limit_s is None else check.limit_s) < now:
        return "old"
    return "late" if check.outcome == "warning" else "fresh"


def _attempt(state: TargetState, own: AttemptState, sla_minutes: Mapping[str, float]) -> Attempt:
    assert own.status
    seconds = (own.finished_at - own.started_at).total_seconds()
    run_seconds = (own.finished_at - (own.run_started_at or own.started_at)).total_seconds()
    minutes = sla_minutes.get(own.job_name or "")
    return Attempt(
        attempt_id=own.attempt_id,
        status=own.status,
        started_at=_naive(own.started_at),
        finished_at=_naive(own.finished_at),
        duration_s=seconds,
        run_duration_s=run_seconds,
        project_name=state.project_name,
        target_name=state.target_name,
        job_name=own.job_name,
        command=own.command,
        error_message=own.error_message,
        dagster_run_id=own.dagster_run_id,
        is_ingested=own.is_ingested,
        node_count=own.node_count,
        sla_s=None if minutes is None else minutes * 60.0,
        sla_breached=None if minutes is None else run_seconds > minutes * 60,
        try_number=own.try_number,
        has_next_try=own.has_next_try,
    )


def _removed(state: TargetState, graph: Graph) -> Iterator[RemovedModel]:
    present = [node for node in graph.nodes.values() if not node.is_test]
    # Another model may have taken over a table by an alias, or a source may now name it.
    tables = {_table(n.database, n.schema, n.identifier) for n in present if not n.is_ephemeral}
    for node_id, own in sorted(state.nodes.items()):
        model, removed_at = own.description, state.removed_at(own)
        if not (model and removed_at):
            continue
        built = max(filter(None, (own.success, own.backfill)), key=lambda r: r.at, default=None)
        is_left = built and model.materialized != "ephemeral" and all(model.relation[1:])
        same_text = [n.node_id for n in present if model.checksum and n.checksum == model.checksum]
        yield RemovedModel(
            node_id=node_id,
            name=model.name,
            resource_type=node_from_id(node_id).resource_type,
            project_name=state.project_name,
            target_name=state.target_name,
            version=model.version,
            domain=model.domain,
            file_path=model.path,
            removed_at=_naive(removed_at),
            last_success_at=_naive(built.at) if built else None,
            left_behind=".".join(filter(None, model.relation))
            if is_left and _table(*model.relation) not in tables
            else None,
            renamed_to=same_text[0] if len(same_text) == 1 else None,
        )


def _table(*parts: str | None) -> tuple[str, ...]:
    return tuple((part or "").lower() for part in parts)


def _naive(at: datetime) -> datetime:
    """The rows have their times as the marts give them."""
    return at.astimezone(UTC).replace(tzinfo=None)
