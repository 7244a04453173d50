"""What the alerts add to `status`, `why` and the report: incidents, mutes and what changed."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from datetime import UTC, datetime

from msgspec import Struct

from dbt_obs_dagster.alerts.changes import Changes
from dbt_obs_dagster.alerts.oncall.board import ActiveMute, OpenIncident, board_of, shown_mute
from dbt_obs_dagster.alerts.rules.problems import Change
from dbt_obs_dagster.alerts.stored_state import StoredAlerts
from dbt_obs_dagster.answers.rules.reasons import Reason
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.domain.alerts import ANOMALIES
from dbt_obs_dagster.domain.targets import ProjectTarget
from dbt_obs_dagster.store.marts.rows import Advice, NodeHealth, TargetHealth, scope_of

# The kinds of incident that leave a node as well as it was.
_BESIDE_FAILURES = ("slow", "regression", "retried", "sla", "long_run", *ANOMALIES)


class OnCall(Struct, frozen=True):
    # For the node that failed, which may be a test or an ancestor of the one that was asked about.
    change: Change | None
    incidents: list[OpenIncident]
    mutes: list[ActiveMute]


def active_mutes(archive: Archive, targets: Collection[ProjectTarget]) -> list[ActiveMute]:
    state, now = StoredAlerts(archive).state, datetime.now(UTC)
    return [
        shown_mute(state, mute)
        for mute in state.mutes
        if mute.until > now and any(mute.applies_in(*key) for key in targets)
    ]


class OnCallLookup:
    """It reads the alert state once, and works out each failure's change once."""

    def __init__(
        self, archive: Archive, behind_slowdown: Callable[[Changes, Advice], Change | None]
    ) -> None:
        state, now = StoredAlerts(archive).state, datetime.now(UTC)
        self._changes, self._behind_slowdown = Changes(archive), behind_slowdown
        self._compared: dict[tuple[str, str], Change | None] = {}
        self._mutes = [(mute, shown_mute(state, mute)) for mute in state.mutes if mute.until > now]
        self.incidents = board_of(state, now).incidents
        self._by_subject = defaultdict(list)
        for incident in self.incidents:
            self._by_subject[scope_of(incident), incident.subject.partition(" ")[0]].append(
                incident
            )
        self._of_runs = [own for own in self.incidents if own.kind in ("run", "killed")]

    def of(
        self, target: TargetHealth, node_id: str, root: Reason | None, advice: Sequence[Advice]
    ) -> OnCall:
        at_root = (root and root.elsewhere) or target
        blamed = (at_root.health.get(i or "") for i in ((root.culprit, root.root) if root else ()))
        culprit = next(filter(None, blamed), None)
        rows = [target.health[node_id], *target.tests_of(node_id)]
        wanted = {(scope_of(row), row.node_id) for row in [*rows, *filter(None, [culprit])]}
        cut_short = {row.unreached_in for row in rows} - {None}
        found = [incident for key in wanted for incident in self._by_subject.get(key, ())]
        found += [incident for incident in self._of_runs if incident.last_attempt_id in cut_short]
        incidents = sorted(found, key=lambda incident: (incident.opened_at, incident.summary))
        mutes = [
            shown
            for mute, shown in self._mutes
            if any(mute.applies_in(*key) and mute.names(node_id) for key, node_id in wanted)
        ]
        if culprit and culprit.failure_attempt_id:
            return OnCall(self._behind_failure(at_root, culprit), incidents, mutes)
        told = (i for i in incidents if i.kind in ("run", "slow", "regression"))
        change = next((incident.change for incident in told if incident.change), None)
        if not change and (slow := next((a for a in advice if a.advice == "regression"), None)):
            change = self._behind_slowdown(self._changes, slow)
        return OnCall(change, incidents, mutes)

    def mutes_in(self, scope: ProjectTarget) -> list[ActiveMute]:
        return [shown for mute, shown in self._mutes if mute.applies_in(*scope)]

    def _behind_failure(self, target: TargetHealth, culprit: NodeHealth) -> Change | None:
        """This is what the alert said, and is worked out only where there was no alert."""
        node_id, bad = culprit.node_id, culprit.failure_attempt_id or ""
        for incident in self._by_subject.get((target.scope, node_id), ()):
            if (incident.subject, incident.last_attempt_id) == (node_id, bad) and incident.change:
                return incident.change
        if (node_id, bad) not in self._compared and (good := culprit.last_success_attempt_id):
            self._compared[node_id, bad] = self._changes.between(node_id, good, bad, target.state)
        return self._compared.get((node_id, bad))

    def behind(self, target: TargetHealth, reason: Reason) -> list[OpenIncident]:
        """The incidents that tell of a root cause."""
        scope = (reason.elsewhere or target).scope
        if reason.root == reason.attempt_id:
            return [own for own in self._of_runs if own.last_attempt_id == reason.root]
        return self.about(scope, reason.root)

    def about(
        self, scope: ProjectTarget, subject: str, kind: str | None = None
    ) -> list[OpenIncident]:
        """A node's or a job's incidents of one kind, or else those that tell of its failing."""
        found = self._by_subject.get((scope, subject), ())
        if kind is None:
            return [own for own in found if own.kind not in _BESIDE_FAILURES]
        # A hold stands for its source's anomalies.
        return [own for own in found if own.kind == kind] or [o for o in found if o.kind == "held"]


def muted_until(incidents: Sequence[OpenIncident]) -> datetime | None:
    """A problem is muted for as long as all of its incidents are."""
    ends = [incident.muted_until for incident in incidents]
    return None if None in ends else min(filter(None, ends), default=None)
