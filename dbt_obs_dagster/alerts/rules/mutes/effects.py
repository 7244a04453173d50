"""What starting and ending a mute does to the incidents and the outbox."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime

from dbt_obs_dagster.alerts.rules.incidents import Incident, TargetIncidents
from dbt_obs_dagster.alerts.rules.mutes.mute import Mute
from dbt_obs_dagster.alerts.rules.outbox import Announcer
from dbt_obs_dagster.alerts.rules.problems import Rules
from dbt_obs_dagster.alerts.rules.state import AlertState
from dbt_obs_dagster.domain.alerts import Origin


def _covered(
    state: AlertState, mutes: Sequence[Mute], now: datetime
) -> Iterator[tuple[Origin, TargetIncidents, list[Incident]]]:
    for name, scope in state.scopes.items():
        origin = Origin.of_scope(name, now)
        incidents = scope.incidents.values()
        if found := [i for i in incidents if any(m.covers(i.problem, origin) for m in mutes)]:
            yield origin, scope, found


def start_mute(state: AlertState, mute: Mute, rules: Rules, now: datetime) -> None:
    """Replaces any mute of the same selection."""
    replaced = [old for old in state.mutes if _terms(old) == _terms(mute)]
    state.mutes = [*(old for old in state.mutes if _terms(old) != _terms(mute)), mute]
    release(state, replaced, f"{mute.muted_by} changed the mute.", rules, now)
    for notice in [notice for notice in state.outbox if notice.is_alarm]:
        about = notice.problems + notice.blockers
        state.take_out(notice, [p.key for p in about if mute.covers(p, notice.origin)], now)
    for origin, scope, incidents in _covered(state, [mute], now):
        Announcer(state, scope, origin, rules, now).note(incidents, f"Muted {mute.words}")
        for incident in incidents:
            incident.was_muted, incident.revision = True, incident.revision + 1


def _terms(mute: Mute) -> tuple[object, ...]:
    return mute.selection, set(mute.kinds), mute.project, mute.target


def end_expired_mutes(state: AlertState, rules: Rules, now: datetime) -> None:
    for mute in sorted((m for m in state.mutes if m.until <= now), key=lambda m: m.until):
        state.mutes.remove(mute)
        release(state, [mute], f"The mute by {mute.muted_by} has ended: {mute.reason}", rules, now)


def release(
    state: AlertState, ended: Sequence[Mute], note: str, rules: Rules, now: datetime
) -> None:
    """Alerts on what the ended mutes held back, unless it is over or another mute covers it."""
    for origin, scope, incidents in _covered(state, ended, now):
        alone = scope.standing_alone
        free = [i for i in incidents if i in alone and not state.mute_of(i.problem, origin)]
        by_domains = defaultdict(list)
        for incident in free:
            incident.notified_at = now
            by_domains[incident.problem.domains].append(incident)
        for own in by_domains.values():
            # The message links to the run in which its domain last had one of these problems.
            seen = (i.latest or i.opened for i in own)
            announcer = Announcer(state, scope, max(seen, key=lambda o: o.at), rules, now)
            announcer.alarm(
                [i.problem for i in own if not i.threads], [i.problem for i in own if i.threads]
            )
            for notice in announcer.posted.values():
                notice.notes = [note]
