"""The state of every node of one project and target, and the fold that keeps it."""

from datetime import datetime, timedelta

from msgspec import Struct, field, structs

from dbt_obs_dagster.domain.jobs import INGESTED
from dbt_obs_dagster.domain.records import Policy
from dbt_obs_dagster.domain.state.node import NodeState, Result, Seen, merged
from dbt_obs_dagster.domain.state.schedules import Scheduled, ScheduleLog, deadline
from dbt_obs_dagster.domain.statuses import AttemptStatus
from dbt_obs_dagster.domain.targets import ProjectTarget
from dbt_obs_dagster.domain.timetables import Timetable

# An attempt that arrives later than this many others no longer moves the start of a schedule or
# the time of a removal. Everything else takes it in at any time.
_MOST_LATE = 50
_REMOVED_TESTS_KEPT = timedelta(days=90)
_UNKNOWN = NodeState()


class AttemptState(Struct, frozen=True, kw_only=True, omit_defaults=True):
    attempt_id: str
    # None for an ingested manifest or catalog, which is not an attempt.
    status: AttemptStatus | None
    started_at: datetime
    finished_at: datetime
    job_name: str | None = None
    command: str | None = None
    error_message: str | None = None
    dagster_run_id: str | None = None
    is_ingested: bool = False
    node_count: int = 0
    failed_hook_id: str | None = None
    # The code that it ran, and that which was planned from, without the job's own vars.
    manifest_id: str | None = None
    planned_manifest_id: str | None = None
    manifest_seen_at: datetime | None = None
    commit_id: str | None = None
    # The same for attempts whose vars and target enable the same nodes.
    vars_key: str = ""
    # For an ingested attempt, those of the settings then, which no run here may have seen yet.
    timetables: dict[str, Timetable] = {}
    try_number: int = 1
    has_next_try: bool = False
    # For a further try, when the first began.
    run_started_at: datetime | None = None

    @property
    def job(self) -> str:
        return self.job_name or INGESTED

    @property
    def manifest_seen(self) -> Seen | None:
        return Seen(self.manifest_seen_at, self.attempt_id) if self.manifest_seen_at else None


class TargetState(Struct, frozen=True, kw_only=True):
    project_name: str | None
    target_name: str | None
    nodes: dict[str, NodeState] = {}
    # The last of each kind, and those that the nodes refer to.
    attempts: dict[str, AttemptState] = {}
    # The attempt with the last manifest, and the settings that it ran under.
    manifest_seen: Seen | None = None
    policy: Policy = field(default_factory=Policy)
    manifest_times: tuple[datetime, ...] = ()
    schedules: ScheduleLog = field(default_factory=ScheduleLog)

    @property
    def scope(self) -> ProjectTarget:
        return self.project_name, self.target_name

    @property
    def manifest_id(self) -> str | None:
        return self.attempts[seen.attempt_id].manifest_id if (seen := self.manifest_seen) else None

    def node(self, node_id: str) -> NodeState:
        return self.nodes.get(node_id, _UNKNOWN)

    def in_project(self) -> dict[str, NodeState]:
        """With no manifest, the nodes that have a result are all that is known of the project."""
        return {i: node for i, node in self.nodes.items() if node.listed == self.manifest_seen}

    def newest_first(self) -> list[AttemptState]:
        by_id = (a for _, a in sorted(self.attempts.items()) if a.status)
        return sorted(by_id, key=lambda attempt: attempt.finished_at, reverse=True)

    def built_at(self, node_id: str) -> datetime | None:
        """The end of the attempt, since a tick that falls during it is skipped."""
        success = self.node(node_id).success
        return self.attempts[success.attempt_id].finished_at if success else None

    def passed_at(self, job: str) -> datetime | None:
        passed = (a for a in self.attempts.values() if (a.job, a.status) == (job, "success"))
        return max((attempt.finished_at for attempt in passed), default=None)

    def open_failure(self, node_id: str) -> Result | None:
        """A failure ends when the node passes, or when a later manifest no longer has it."""
        node, seen = self.node(node_id), self.manifest_seen
        if not (failure := node.failure) or seen is None or node.listed == seen:
            return failure
        attempt = self.attempts[failure.attempt_id]
        is_later = seen.attempt_id != attempt.attempt_id and seen.at > attempt.started_at
        return None if is_later else failure

    def due_at(self, node_id: str, on: Scheduled) -> datetime | None:
        timetable, success = on.timetable, self.node(node_id).success
        built = self.attempts[success.attempt_id] if success else None
        if built and built.finished_at >= on.since.at:
            timetable = built.timetables.get(on.job, timetable)
        return deadline(timetable, on.since.at, self.built_at(node_id)) if timetable else None

    def removed_at(self, node: NodeState) -> datetime | None:
        if node.listed is None or node.listed == self.manifest_seen:
            return None
        times = (node.removed_at, *self.manifest_times)
        return min((at for at in times if at and at > node.listed.at), default=node.listed.at)

    def last_of_each_kind(self) -> set[str]:
        last: dict[object, str] = {}
        for attempt in self.newest_first():
            last.setdefault((attempt.job, attempt.status, attempt.is_ingested), attempt.attempt_id)
        return set(last.values())

    def needed_bundles(self) -> set[str]:
        """The attempts from which the nodes that are in the project would get this state again."""
        last = {(a.job, a.status == "success"): a for a in reversed(self.newest_first())}
        passed_at = {job: a.finished_at for (job, passed), a in last.items() if passed}
        needed = {
            a.attempt_id
            for a in last.values()
            if a.finished_at >= passed_at.get(a.job, a.finished_at)
        }
        for node_id, on in self.schedules.current().items():
            built_at = self.built_at(node_id)
            if node_id in self.nodes and (built_at is None or built_at < on.since.at):
                needed.add(on.since.attempt_id)
        for node in self.in_project().values():
            needed |= node.attempt_ids() | {s.attempt_id for s in (node.listed, node.enabled) if s}
        return needed


def fold(state: TargetState, attempt: TargetState) -> TargetState:
    """Takes in the state that one attempt gives alone. Neither order nor repetition matters."""
    nodes = dict(state.nodes)
    for node_id, new in attempt.nodes.items():
        nodes[node_id] = merged(nodes[node_id], new) if node_id in nodes else new
    old, seen = state.manifest_seen, attempt.manifest_seen
    latest = attempt if seen and (old is None or seen >= old) else state
    return structs.replace(
        state,
        nodes=nodes,
        attempts=state.attempts | attempt.attempts,
        manifest_seen=latest.manifest_seen,
        policy=latest.policy,
        manifest_times=tuple(sorted({*state.manifest_times, *attempt.manifest_times})),
        schedules=state.schedules.merged(attempt.schedules),
    )


def trimmed(state: TargetState, forget_before: datetime | None = None) -> TargetState:
    """Drops what no answer needs, so that the size follows the project and not its history.

    A removed model is kept, since its table may be left behind, unless it was last in the project
    before `forget_before`.
    """
    nodes = {}
    for node_id, node in state.nodes.items():
        cut, success = node.unreached, node.success
        if cut and success and success.at > cut.at and not node_id.startswith("source."):
            node = structs.replace(node, unreached=None)
        if not (node.listed and (removed_at := state.removed_at(node))):
            nodes[node_id] = node
            continue
        is_old = state.manifest_times[-1] - node.listed.at > _REMOVED_TESTS_KEPT
        is_pruned = forget_before is not None and node.listed.at < forget_before
        if not is_pruned and (node.description or not is_old):
            nodes[node_id] = structs.replace(node, removed_at=removed_at)
    used = state.last_of_each_kind()
    used |= {seen.attempt_id for seen in (state.manifest_seen,) if seen}
    for node in nodes.values():
        used.update(result.attempt_id for result in node.results)
        used.update(seen.attempt_id for seen in (node.unreached, node.enabled) if seen)
    used |= set(
        last_manifests(state, {state.attempts[attempt_id].vars_key for attempt_id in used}).values()
    )
    return structs.replace(
        state,
        nodes=nodes,
        attempts={attempt_id: state.attempts[attempt_id] for attempt_id in sorted(used)},
        manifest_times=state.manifest_times[-_MOST_LATE:],
        schedules=state.schedules.keeping_apart(_MOST_LATE),
    )


def last_manifests(state: TargetState, vars_keys: set[str]) -> dict[str, str]:
    """The attempt that has the last manifest that was made with each of these vars."""
    seen = ((a.manifest_seen, a.vars_key) for a in state.attempts.values())
    in_order = sorted((by, key) for by, key in seen if by and key in vars_keys)
    return {key: by.attempt_id for by, key in in_order}
