"""What the alerts add to `status` and `why`: incidents, mutes and what changed."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime

from msgspec import Struct

from dbt_obs_dagster.alerts.changes import Changes
from dbt_obs_dagster.alerts.oncall.board import ActiveMute, OpenIncident, board_of, shown_mute
from dbt_obs_dagster.alerts.rules.problems import Change
from dbt_obs_dagster.alerts.stored_state import StoredAlerts
from dbt_obs_dagster.answers.figures.lookup import FigureLookup
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.domain.state.target import TargetState
from dbt_obs_dagster.domain.targets import ProjectTarget
from dbt_obs_dagster.store.marts.rows import Advice, NodeHealth, scope_of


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


def on_call(
    archive: Archive,
    figures: FigureLookup,
    rows: Sequence[NodeHealth],
    culprit: NodeHealth | None,
    culprits_state: TargetState | None,
    advice: Sequence[Advice],
) -> OnCall:
    """`rows` are the node that was asked about, and then its tests."""
    state, now = StoredAlerts(archive).state, datetime.now(UTC)
    wanted = {(scope_of(row), row.node_id) for row in [*rows, *filter(None, [culprit])]}
    cut_short = {row.unreached_in for row in rows} - {None}
    incidents = [
        incident
        for incident in board_of(state, now).incidents
        if (scope_of(incident), incident.subject.partition(" ")[0]) in wanted
        or (incident.kind in ("run", "killed") and incident.last_attempt_id in cut_short)
    ]
    mutes = [
        shown_mute(state, mute)
        for mute in state.mutes
        if mute.until > now
        and any(mute.applies_in(*key) and mute.names(node_id) for key, node_id in wanted)
    ]
    # This is what the alert said, and is worked out only where there was no alert.
    if culprit and (bad := culprit.failure_attempt_id):
        told = (i for i in incidents if (i.subject, i.last_attempt_id) == (culprit.node_id, bad))
        change = next((incident.change for incident in told if incident.change), None)
        if not change and (good := culprit.last_success_attempt_id):
            change = Changes(archive).between(culprit.node_id, good, bad, culprits_state)
    else:
        told = (i for i in incidents if i.kind in ("run", "slow", "regression"))
        change = next((incident.change for incident in told if incident.change), None)
        if not change and (slow := next((a for a in advice if a.advice == "regression"), None)):
            change = figures.change_behind(Changes(archive), slow)
    return OnCall(change, incidents, mutes)
