"""The alert sweep. It reads only the archive, because the warehouse may be what failed."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cache
from math import inf

from msgspec import structs

from dbt_obs_dagster.alerts.backlog import Backlog
from dbt_obs_dagster.alerts.changes import Changes
from dbt_obs_dagster.alerts.deliver import AlertSender, Show
from dbt_obs_dagster.alerts.incident_log import log_incidents
from dbt_obs_dagster.alerts.rules.findings import ended_failures
from dbt_obs_dagster.alerts.rules.mutes.effects import end_expired_mutes
from dbt_obs_dagster.alerts.rules.problems import DomainRules, Findings, Problem, Rules
from dbt_obs_dagster.alerts.rules.silence import find_silence
from dbt_obs_dagster.alerts.rules.state import REMEMBERED_FOR, AlertState
from dbt_obs_dagster.alerts.stored_state import ALERTS, StoredAlerts, changing_alerts
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.contents.dagster_facts import shown_assets
from dbt_obs_dagster.archive.contents.publications import Publications
from dbt_obs_dagster.archive.health import consequence
from dbt_obs_dagster.channels.directory import Channels
from dbt_obs_dagster.costs.own_schedules import timetables_of
from dbt_obs_dagster.domain.alerts import Origin
from dbt_obs_dagster.domain.jobs import ALL
from dbt_obs_dagster.domain.project.graph import Graph
from dbt_obs_dagster.domain.records import Record
from dbt_obs_dagster.domain.text import counted
from dbt_obs_dagster.runs.parses import last_good_graphs
from dbt_obs_dagster.runs.rules.attempt_state import target_of
from dbt_obs_dagster.runs.states import States
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.settings.projects import dbt_name, several_by_dbt_name


@dataclass(frozen=True)
class SweepResult:
    sent: int
    pending: int
    errors: list[str]
    # Whether there was more to read than there was time for.
    is_behind: bool = False

    @property
    def complaint(self) -> str | None:
        causes = "".join(f" {error}." for error in self.errors)
        return (
            f"{counted(self.pending, 'alert')} kept for the next try.{causes}"
            if self.pending
            else None
        )


def sweep(
    settings: Settings,
    archive: Archive,
    show: Show = lambda text, _: print(text),
    *,
    others: Sequence[Findings] = (),
    once: Sequence[Problem] = (),
    reading_s: float = inf,
    budget_s: float = inf,
    now: datetime | None = None,
) -> SweepResult:
    """Turns new attempts and other findings into alerts, and sends what is in the outbox.

    It holds a lease, so any process may call it at any time. `others` are findings that do not come
    from an attempt, and `once` are problems that get one alert and no incident. It reads attempts
    for about `reading_s`, and sends for about `budget_s`. The next sweep does the rest.
    """
    with archive.leases.hold(ALERTS, "another alert sweep"):
        now = now or datetime.now(UTC)
        stored, rules = StoredAlerts(archive), rules_in(settings)
        state = stored.state
        states = States(archive, reading_s, alerted=True)
        if not states.is_whole:
            states.save()
            return SweepResult(0, 0, [], is_behind=True)
        backlog = Backlog(archive, state.applied, reading_s)
        for attempt_id in backlog.done:
            states.add(attempt_id)
        _read_attempts(settings, archive, state, states, backlog.oldest_first(), now)
        state.applied = backlog.done
        # An attempt that is still unread may show that a model is not overdue, or has recovered.
        if not backlog.is_unfinished:
            for found in _ended_unalerted(state, states, now):
                state.apply(found, rules, now)
            silence = _silence(settings, archive, state, states, now)
            for found in [*others, *_publication(archive), *silence]:
                state.apply(found, rules, now)
            end_expired_mutes(state, rules, now)
            state.alert_once(_set_aside(archive, now), rules, now)
            state.alert_once(Findings(Origin(at=now), list(once)), rules, now)
        stored.save()
        for attempt_id in backlog.done:
            archive.to_alert.delete(attempt_id)
        # The attempts keep their marks if this fails, and the alerts must go out.
        with suppress(OSError):
            states.save()
        if backlog.is_unfinished:
            return SweepResult(0, 0, [], is_behind=True)

        sender = AlertSender(settings, archive, stored, show, now)
        sender.deliver(budget_s)
        log_incidents(archive, state, now)
        stored.save()
        errors = dict.fromkeys(notice.error for notice in state.outbox if notice.error)
        return SweepResult(sender.sent, len(state.outbox), list(errors))


def raise_findings(settings: Settings, archive: Archive, *findings: Findings) -> None:
    """Opens an incident for each new problem, and closes those that the findings clear.

    This is how a feature raises problems of its own. They are routed, muted and reminded of like
    any other, and the next sweep sends the messages. Raising an open problem again is harmless.
    """
    rules = rules_in(settings)
    with changing_alerts(archive) as state:
        for found in findings:
            state.apply(found, rules, datetime.now(UTC))


def queue_once(settings: Settings, archive: Archive, found: Findings) -> None:
    """Queues an alert for each problem that never had one. The next sweep sends them."""
    with changing_alerts(archive) as state:
        state.alert_once(found, rules_in(settings), found.origin.at)


def rules_in(settings: Settings, project: str | None = None) -> Rules:
    """`project` is the name in dbt of the project whose attempt is being read."""
    several = several_by_dbt_name(settings)
    fallback = structs.replace(
        several.get(project, settings).domain_fallback,
        other_projects={name: own.default_domain for name, own in several.items() if name},
    )
    domains = {
        name: DomainRules(tuple(d.routes), d.alert_on_warnings, d.max_model_seconds)
        for name, d in settings.domains.items()
    }
    return Rules(
        domains,
        timedelta(hours=settings.alerts.remind_after_hours),
        fallback,
        routes=tuple(settings.alerts.routes),
        default_channel=Channels(settings).default,
    )


def _read_attempts(
    settings: Settings,
    archive: Archive,
    state: AlertState,
    states: States,
    records: Iterable[Record],
    now: datetime,
) -> None:
    compare = Changes(archive).since_last_good
    projects = cache(lambda: last_good_graphs(settings, archive) if settings.projects[1:] else [])

    @cache
    def rules_of(name: str | None) -> Rules:
        named = (own.project_name for own in settings.projects if dbt_name(own) == name)
        shown = shown_assets(archive, next(named, None)).read()
        keys = {node_id: asset.key for node_id, asset in shown.items()}
        return replace(rules_in(settings, name), asset_keys=keys)

    for record in records:
        name = record.envelope.project_name
        others = [graph for graph in projects() if graph.project_name != name]
        before = states.of(target_of(record))
        states.add(record.attempt_id)
        try:
            # Without its manifest a failure has no domain, but it is still reported.
            graph = view.graph if (view := states.projects.of(record)) else Graph({})
            after = states.of(before.scope)
            state.read_attempt(record, graph, before, after, rules_of(name), now, others, compare)
        except OSError:
            raise
        except Exception as error:
            cause = f"It could not be read for alerts: {type(error).__name__}: {error}"
            archive.set_aside.add_bundle(record.attempt_id, cause)


def _ended_unalerted(state: AlertState, states: States, now: datetime) -> list[Findings]:
    """A run that was ingested without `--alert` opens no incident, but it can end one."""
    origins = (Origin.of_scope(name, now) for name in state.scopes)
    return [
        Findings(origin, cleared=cleared)
        for origin in origins
        if (cleared := ended_failures(states.of(origin.key), state.scope(origin).problems))
    ]


def _set_aside(archive: Archive, now: datetime) -> Findings:
    """Returns a problem for each file that was set aside, to be alerted on only once.

    Files older than `REMEMBERED_FOR` are left out: the alert state has forgotten their alert, and
    would send it again.
    """
    problems = [
        Problem(
            kind="set_aside",
            # A bundle causes one alert however often it is tried. Any other file can be damaged
            # again later, so its subject includes the time.
            subject=item.file if item.attempt_id else f"{item.file} {item.at.isoformat()}",
            name=item.file,
            verdict=f"was set aside: {consequence(item)}",
            error=item.error,
        )
        for item in archive.set_aside.all()
        if now - item.at < REMEMBERED_FOR
    ]
    return Findings(Origin(at=now), problems)


def _publication(archive: Archive) -> list[Findings]:
    if (last := Publications(archive).last()) is None:
        return []
    verdict = "was not updated. dbt's runs and their records are unharmed"
    problem = Problem(
        kind="catalog", subject="catalog", name="OpenMetadata", verdict=verdict, error=last.error
    )
    origin = Origin(at=last.at, job="catalog", dagster_run_id=last.dagster_run_id)
    cleared: dict[str, str | None] = {problem.key: "is up to date again"}
    return [Findings(origin, [problem]) if last.error else Findings(origin, [], cleared)]


def _silence(
    settings: Settings, archive: Archive, state: AlertState, states: States, now: datetime
) -> list[Findings]:
    if not (settings.alerts.silence and settings.projects):
        return []
    envelopes = list(filter(None, map(archive.envelope, archive.open_ids())))
    found = []
    for own in settings.projects:
        profile = Profile.of(own)
        origin = Origin(at=now, project=profile.project_name, target=profile.target_name)
        if target := states.targets.get(origin.key):
            running = {
                e.job_name or ""
                for e in envelopes
                if e.project_name in (None, profile.project_name)
            }
            if ALL in running:
                running |= own.policy.timetables.keys()
            building = {on.job for on in target.schedules.current().values()}
            problems = state.scope(origin).problems
            found.append(
                find_silence(target, origin, timetables_of(own, building), problems, running)
            )
    return found
