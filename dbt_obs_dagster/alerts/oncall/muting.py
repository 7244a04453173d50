"""Starts and ends mutes. The next sweep sends the messages that this queues."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from msgspec import structs

from dbt_obs_dagster.alerts.incident_log import MANUAL_JOBS
from dbt_obs_dagster.alerts.oncall.board import ActiveMute, shown_mute
from dbt_obs_dagster.alerts.rules.mutes.effects import end_expired_mutes, release, start_mute
from dbt_obs_dagster.alerts.rules.mutes.mute import Mute
from dbt_obs_dagster.alerts.rules.mutes.selection import select
from dbt_obs_dagster.alerts.rules.state import AlertState
from dbt_obs_dagster.alerts.stored_state import changing_alerts
from dbt_obs_dagster.alerts.sweep import rules_in
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.domain.alerts import kinds_named
from dbt_obs_dagster.domain.errors import InputError, did_you_mean
from dbt_obs_dagster.domain.jobs import ALL, EXTERNAL
from dbt_obs_dagster.domain.project.graph import Graph, node_from_id
from dbt_obs_dagster.runs.parses import last_good_graphs
from dbt_obs_dagster.runs.states import BRIEFLY_S, States
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile, scrubber_for
from dbt_obs_dagster.settings.projects import recorded_name

_LONGEST_TEXT = 300
_OTHER_JOBS = (ALL, EXTERNAL, *MANUAL_JOBS, "record", "catalog")


@dataclass(frozen=True)
class MuteRequest:
    selection: str
    length: timedelta
    reason: str
    muted_by: str
    kinds: Sequence[str] = ()
    project: str | None = None
    target: str | None = None


def mute(
    settings: Settings, archive: Archive, request: MuteRequest, now: datetime
) -> tuple[ActiveMute, frozenset[str] | None]:
    """Returns the mute, and what its selection matched."""
    reason = _line(settings, "--reason", request.reason)
    who = _line(settings, "--by", request.muted_by)
    kinds, project = kinds_named(request.kinds), recorded_name(settings, request.project)
    with changing_alerts(archive) as state:
        _require_known(settings, state, project, request.target)
        new = Mute(
            selection=" ".join(request.selection.split()),
            subjects=_select(settings, archive, state, request.selection),
            kinds=kinds,
            project=project,
            target=request.target,
            muted_by=who,
            reason=reason,
            since=now,
            until=now + request.length,
        )
        start_mute(state, new, rules_in(settings), now)
    return shown_mute(state, new), new.subjects


def unmute(
    settings: Settings, archive: Archive, selection: str | None, who: str, now: datetime
) -> list[str]:
    """Takes the selection out of every mute, or with None ends them all. Says what it did."""
    note = f"{_line(settings, '--by', who)} ended the mute."
    rules, typed = rules_in(settings), " ".join((selection or "").split())
    with changing_alerts(archive) as state:
        end_expired_mutes(state, rules, now)
        before = list(state.mutes)
        # A mute is ended by its own words even if the project has changed since.
        if selection is None or any(old.selection == typed for old in before):
            after = [None if selection is None or m.selection == typed else m for m in before]
        else:
            subjects = _select(settings, archive, state, typed) if before else None
            after = [_without(old, subjects) for old in before]
        changed = [(old, new) for old, new in zip(before, after, strict=True) if new is not old]
        if not changed and selection is not None:
            raise InputError(f"No mute covers {typed!r}. `dbt-obs alerts` lists the mutes.")
        state.mutes = list(filter(None, after))
        release(state, [old for old, _ in changed], note, rules, now)
    return [
        f"Took {typed} out of the mute of {old.what}." if new else f"Ended the mute of {old.what}."
        for old, new in changed
    ]


def _without(old: Mute, subjects: frozenset[str] | None) -> Mute | None:
    if subjects is None or (old.subjects is not None and old.subjects <= old.spared | subjects):
        return None
    spared = set(filter(old.names, subjects))
    return structs.replace(old, spared=old.spared | spared) if spared else old


def _line(settings: Settings, option: str, text: str) -> str:
    line = " ".join(text.encode(errors="replace").decode().split())
    if not 0 < len(line) <= _LONGEST_TEXT:
        raise InputError(f"{option} needs some text, of {_LONGEST_TEXT} characters at most.")
    return scrubber_for(settings).text(line)


def _require_known(
    settings: Settings, state: AlertState, project: str | None, target: str | None
) -> None:
    """A mistyped name would mute nothing, and seem to have worked."""
    places = [name.partition("/")[::2] for name in state.scopes]
    places += [
        (p.project_name or "", p.target_name or "") for p in map(Profile.of, settings.projects)
    ]
    for index, (what, name) in enumerate((("project", project), ("target", target))):
        known = {place[index] for place in places} - {""}
        if name is not None and name not in known:
            raise InputError(f"No {what} {name!r} is recorded.{did_you_mean(name, known)}")


def _select(
    settings: Settings, archive: Archive, state: AlertState, selection: str
) -> frozenset[str] | None:
    states = States(archive, BRIEFLY_S)
    graphs = [view.graph for view in map(states.projects.latest, states.targets.values()) if view]
    graphs += last_good_graphs(settings, archive)
    # What has an open incident can be muted even if no manifest has it.
    subjects = {incident.problem.subject for incident in state.incidents}
    graphs.append(Graph.of(node_from_id(i) for i in subjects if "." in i and " " not in i))
    names = [job for own in (settings, *settings.projects) for job in own.scheduled]
    names += [*_OTHER_JOBS, *(subject for subject in subjects if "." not in subject)]
    jobs: dict[str, list[str]] = {name: [] for name in names}
    for target in states.targets.values():
        for node_id, on in target.schedules.current().items():
            jobs.setdefault(on.job, []).append(node_id)
    projects = [(g, rules_in(settings, g.project_name).domains_in(g)) for g in graphs]
    return select(selection, projects, jobs)
