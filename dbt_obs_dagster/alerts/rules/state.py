"""The alert state, and the rules that open and close its incidents.

Incidents, mutes and the outbox are stored as one document, so that they always change together.
"""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta

from msgspec import field, structs

from dbt_obs_dagster.alerts.rules.across import across_projects
from dbt_obs_dagster.alerts.rules.findings import FAILURE_KINDS, AttemptReader, origin_of
from dbt_obs_dagster.alerts.rules.incidents import (
    ClosedIncident,
    Incident,
    Notice,
    TargetIncidents,
    Thread,
)
from dbt_obs_dagster.alerts.rules.mutes.mute import Mute
from dbt_obs_dagster.alerts.rules.outbox import Announcer, Outbox
from dbt_obs_dagster.alerts.rules.problems import Change, Findings, Problem, Rules, told_by_a_hold
from dbt_obs_dagster.domain.alerts import Kind, Origin, is_pager
from dbt_obs_dagster.domain.project.graph import Graph
from dbt_obs_dagster.domain.records import Record
from dbt_obs_dagster.domain.state.target import TargetState
from dbt_obs_dagster.runs.rules.blame import with_blame

# How long a once-only alert is remembered. No check keeps finding the same problem for longer.
REMEMBERED_FOR = timedelta(days=30)

# Says what changed for a node between its last good build and an attempt.
Compare = Callable[[Problem, Record, TargetState, TargetState], Change | None]


class AlertState(Outbox, kw_only=True):
    # By project and target, so that a dev run never clears a production failure.
    scopes: dict[str, TargetIncidents] = field(default_factory=dict)
    # The incidents that have ended. They stay here until they are logged.
    closed: list[ClosedIncident] = field(default_factory=list)
    # A mute counts until the sweep ends it, which announces what it held back.
    mutes: list[Mute] = field(default_factory=list)
    # The ids of attempts that were already read, kept until their `to_alert` marks are deleted.
    applied: set[str] = field(default_factory=set)
    # When each once-only problem was put in the outbox, by the problem's key.
    said: dict[str, datetime] = field(default_factory=dict)

    def scope(self, origin: Origin) -> TargetIncidents:
        return self.scopes.setdefault(origin.scope, TargetIncidents())

    @property
    def incidents(self) -> list[Incident]:
        return [incident for scope in self.scopes.values() for incident in scope.incidents.values()]

    def mute_of(self, problem: Problem, origin: Origin) -> Mute | None:
        """Returns the mute that covers the problem for longest."""
        covering = (mute for mute in self.mutes if mute.covers(problem, origin))
        return max(covering, key=lambda mute: mute.until, default=None)

    def read_attempt(
        self,
        record: Record,
        graph: Graph,
        before: TargetState,
        after: TargetState,
        rules: Rules,
        now: datetime,
        others: Sequence[Graph] = (),
        compare: Compare = lambda *_: None,
    ) -> None:
        """Takes the nodes' state without the attempt and with it, and other projects' graphs."""
        record, scope = with_blame(record, graph), self.scope(origin_of(record))
        found = AttemptReader(record, graph, rules, before, after).findings(scope.problems)

        def with_change(problem: Problem) -> Problem:
            # A model that stays slow goes on succeeding, so only its first comparison is of use.
            if problem.kind == "slow" and (incident := scope.incidents.get(problem.key)):
                return structs.replace(problem, change=incident.problem.change)
            if problem.kind not in ("error", "test", "slow", "run"):
                return problem
            return structs.replace(problem, change=compare(problem, record, before, after))

        # A killed attempt can be sealed after a later one, in which its job or its nodes did well.
        found.problems = [
            with_change(problem)
            for problem in found.problems
            if problem.kind in ("killed", "retried", *FAILURE_KINDS)
            or not _passed_since(problem, found.origin)
        ]
        names = {other.project_name for other in others}
        open_elsewhere = {
            project: other.problems
            for name, other in self.scopes.items()
            if (project := name.partition("/")[0]) in names and other.problems
        }
        found.problems = across_projects(found.problems, graph, others, open_elsewhere, rules)
        self.apply(found, rules, now)

    def apply(self, found: Findings, rules: Rules, now: datetime) -> None:
        scope, origin = self.scope(found.origin), found.origin
        closed, words = self._close(found, now), dict(found.cleared)
        new, due = [], []
        for ended in closed:
            self._tell_muted_recovery(ended, words, origin, rules)
            new += [
                problem
                for problem in _hand_over(ended, scope)
                if not (self.mute_of(problem, origin) or self.is_waiting(origin, problem))
            ]
        told = told_by_a_hold([*found.problems, *scope.problems])
        for problem in found.problems:
            incident, mute = scope.incidents.get(problem.key), self.mute_of(problem, origin)
            is_quiet = mute is not None or problem.key in told
            if incident is None:
                new += [] if is_quiet else [problem]
                self._open(problem, origin, now, is_muted=mute is not None)
                continue
            # Missed schedules and overdue models are found again by every sweep. Only an attempt
            # updates the incident, so that the state is not rewritten each time.
            if origin.attempt_id and origin.at > incident.seen_at:
                incident.problem, incident.seen_at, incident.latest = problem, origin.at, origin
            is_due = now - incident.notified_at >= rules.remind_after
            if is_due and not self.is_waiting(origin, problem):
                incident.notified_at = now
                # Logging it again keeps a long incident from being pruned while it is open.
                incident.revision += 1
                due += [] if is_quiet else [problem]
        announcer = Announcer(self, scope, origin, rules, now)
        announcer.alarm(new, due)
        announcer.recover(closed, words)

    def _open(self, problem: Problem, origin: Origin, now: datetime, *, is_muted: bool) -> None:
        incident = Incident(
            problem=problem, seen_at=origin.at, notified_at=now, opened=origin, was_muted=is_muted
        )
        if problem.kind == "killed" and problem.last_success_at and _passed_since(problem, origin):
            self.closed.append(ClosedIncident(incident, problem.last_success_at, "has run since"))
        else:
            self.scope(origin).incidents[problem.key] = incident

    def _close(self, found: Findings, now: datetime) -> list[Incident]:
        """Closes the cleared incidents, and takes them out of the alerts that are not sent yet."""
        incidents, origin = self.scope(found.origin).incidents, found.origin
        closed = {
            key: incidents.pop(key)
            for key in list(incidents)
            if key in found.cleared and incidents[key].seen_at <= origin.at
        }
        if not closed:
            return []
        for notice in [n for n in self.outbox if n.origin.scope == origin.scope]:
            notice.still_open = [p for p in notice.still_open if p.key not in closed]
        for notice in self.alarms_in(origin):
            # A killed attempt and a refused landed file are still reported, because they still
            # happened. But nobody is paged for them, as nothing would resolve that page.
            kept = () if is_pager(notice.channel) else ("killed", "file")
            notice.problems = [
                structs.replace(p, last_success_at=origin.at) if p.key in closed else p
                for p in notice.problems
            ]
            self.take_out(notice, [k for k, i in closed.items() if i.problem.kind not in kept], now)
        for key, incident in closed.items():
            ended = structs.replace(incident, revision=incident.revision + 1)
            self.closed.append(ClosedIncident(ended, origin.at, found.cleared[key]))
        return list(closed.values())

    def _tell_muted_recovery(
        self, incident: Incident, words: dict[str, str | None], origin: Origin, rules: Rules
    ) -> None:
        """Finds channels for the recovery of a problem that a mute kept from ever being told."""
        problem, mute = incident.problem, self.mute_of(incident.problem, origin)
        name = f"{origin.scope} {problem.key}"
        if mute and words[problem.key] and not incident.threads and name not in mute.recoveries:
            mute.recoveries.add(name)
            words[problem.key] = f"{words[problem.key]} (it was muted by {mute.muted_by})"
            incident.threads = [
                Thread(domain, channel)
                for domain in problem.domains or (None,)
                for channel in rules.channels(domain, problem.kind, pagers=False)
            ]

    def is_first_time(self, key: str, now: datetime) -> bool:
        """Notes something that is said only once, and returns whether it was new."""
        self.said = {known: at for known, at in self.said.items() if now - at < REMEMBERED_FOR}
        is_new = key not in self.said
        self.said.setdefault(key, now)
        return is_new

    def alert_once(self, found: Findings, rules: Rules, now: datetime) -> None:
        """Queues one alert for each new problem and opens no incident, as these cannot recover."""
        mutes = [mute for mute in self.mutes if mute.until > now]
        new = [
            problem
            for problem in found.problems
            if self.is_first_time(problem.key, now)
            and not any(mute.covers(problem, found.origin) for mute in mutes)
        ]
        Announcer(self, TargetIncidents(), found.origin, rules, now).alarm(new, [])

    def replace_problems(
        self, kind: Kind, everything: Sequence[Findings], recovery: str, rules: Rules, now: datetime
    ) -> None:
        """Makes `everything` the full list of open problems of a kind. Any other has recovered."""
        kept = {(found.origin.scope, p.key) for found in everything for p in found.problems}
        for name, scope in self.scopes.items():
            over = [p.key for p in scope.problems if p.kind == kind and (name, p.key) not in kept]
            cleared: dict[str, str | None] = dict.fromkeys(over, recovery)
            self.apply(Findings(Origin.of_scope(name, now), cleared=cleared), rules, now)
        for found in everything:
            self.apply(found, rules, now)

    def delivered(self, notice: Notice, channel: str, ref: str | None, now: datetime) -> None:
        self.outbox.remove(notice)
        for problem in notice.problems + notice.blockers if notice.is_alarm else []:
            if incident := self.scope(notice.origin).incidents.get(problem.key):
                incident.notified_at = max(now, incident.notified_at)
                alerted = {(thread.domain, thread.channel) for thread in incident.threads}
                if (notice.domain, channel) not in alerted:
                    incident.told_at = incident.told_at if incident.threads else now
                    incident.threads.append(Thread(notice.domain, channel, ref))
                    incident.revision += 1


def _hand_over(ended: Incident, scope: TargetIncidents) -> Iterator[Problem]:
    """A trouble that outlasts its hold was told in the hold's alert, so it recovers there too.

    Yields the troubles that are still to be told, as that alert was never sent.
    """
    if ended.problem.kind != "held":
        return
    threads = [thread for thread in ended.threads if not is_pager(thread.channel)]
    for key in sorted(told_by_a_hold([ended.problem, *scope.problems])):
        own = scope.incidents[key]
        if own.problem.subject == ended.problem.subject and not own.threads:
            own.told_at = ended.told_at
            own.threads = [thread for thread in threads if own.problem.concerns(thread.domain)]
            if not ended.threads:
                yield own.problem


def _passed_since(problem: Problem, origin: Origin) -> bool:
    return problem.last_success_at is not None and problem.last_success_at > origin.at
