"""Decides which notices a change in the incidents needs, and for which channels."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

from msgspec import Struct

from dbt_obs_dagster.alerts.rules.incidents import Incident, Notice, TargetIncidents, Thread
from dbt_obs_dagster.alerts.rules.problems import Problem, Rules, told_by_a_hold
from dbt_obs_dagster.domain.alerts import NoticeKind, Origin, is_pager


class Outbox(Struct, kw_only=True):
    outbox: list[Notice] = []
    # Notices whose problems recovered or were muted before they were sent. They stay here until
    # they are logged.
    withdrawn: list[Notice] = []
    serial: int = 0

    def post(self, kind: NoticeKind, origin: Origin, to: Thread, now: datetime) -> Notice:
        self.serial += 1
        notice = Notice(
            notice_id=hashlib.sha256(f"{now} {self.serial}".encode()).hexdigest()[:20],
            kind=kind,
            origin=origin,
            created_at=now,
            domain=to.domain,
            channel=to.channel,
            reply_to=to.ref,
        )
        self.outbox.append(notice)
        return notice

    def alarms_in(self, origin: Origin) -> list[Notice]:
        return [n for n in self.outbox if n.is_alarm and n.origin.scope == origin.scope]

    def is_waiting(self, origin: Origin, problem: Problem) -> bool:
        """Whether a notice about the problem is still in the outbox, making a reminder useless."""
        return any(p.key == problem.key for n in self.alarms_in(origin) for p in n.problems)

    def take_out(self, notice: Notice, keys: Collection[str], now: datetime) -> None:
        """Removes problems from a notice that has not been sent yet."""
        problems = [problem for problem in notice.problems if problem.key not in keys]
        blockers = [problem for problem in notice.blockers if problem.key not in keys]
        if problems or blockers:
            notice.problems, notice.blockers = problems, blockers
            notice.kind = notice.kind if problems else "blocked"
        elif notice.recovered:
            notice.kind, notice.problems = "recovery", notice.recovered
            notice.recovered, notice.blockers = [], []
        else:
            self.outbox.remove(notice)
            self.withdrawn.append(notice)
            # A page that timed out may have arrived, and would then stay open for ever.
            if is_pager(notice.channel) and notice.tries and not notice.reply_to:
                page = Thread(notice.domain, notice.channel, notice.notice_id)
                resolution = self.post("recovery", notice.origin, page, now)
                resolution.problems = [in_brief(p, "needs no page now") for p in notice.problems]


class Announcer:
    """Posts the notices of one moment in one project and target."""

    def __init__(
        self, outbox: Outbox, scope: TargetIncidents, origin: Origin, rules: Rules, now: datetime
    ) -> None:
        self._outbox = outbox
        self._scope = scope
        self._origin = origin
        self._rules = rules
        self._now = now
        self.posted: dict[Thread, Notice] = {}

    def _to(self, thread: Thread, kind: NoticeKind) -> Notice:
        if thread not in self.posted:
            self.posted[thread] = self._outbox.post(kind, self._origin, thread, self._now)
        return self.posted[thread]

    def alarm(self, new: Sequence[Problem], due: Sequence[Problem]) -> None:
        """Gives each domain one message in each of its channels."""
        kinds: dict[NoticeKind, Sequence[Problem]] = {"failure": new, "reminder": due}
        for kind, problems in kinds.items():
            for problem in problems:
                for domain in problem.domains or (None,):
                    for channel in self._rules.channels(domain, problem.kind):
                        thread = self._open_page(problem, domain, channel)
                        self._to(thread or Thread(domain, channel), kind).problems.append(problem)
        for problem in new:
            for domain in problem.blocked | problem.readers_elsewhere:
                if domain and domain not in problem.domains:
                    for channel in self._rules.channels(domain, problem.kind, pagers=False):
                        self._to(Thread(domain, channel), "blocked").blockers.append(problem)

    def _open_page(self, problem: Problem, domain: str | None, channel: str) -> Thread | None:
        """A reminder goes to the page that is open already, so that it opens no second one."""
        incident = self._scope.incidents.get(problem.key) if is_pager(channel) else None
        threads = incident.threads if incident else []
        return next((t for t in threads if (t.domain, t.channel) == (domain, channel)), None)

    def recover(self, closed: Sequence[Incident], words: Mapping[str, str | None]) -> None:
        """Says what has recovered and what has not. A new alarm in the channel carries the news."""
        replies: dict[tuple[str | None, str], Notice] = {}
        alarms = {
            (thread.domain, self._rules.named(thread.channel)): notice
            for thread, notice in self.posted.items()
        }
        for incident in closed:
            text = words[incident.problem.key]
            for thread in incident.threads:
                if not text or is_pager(thread.channel):
                    continue
                place = thread.domain, self._rules.named(thread.channel)
                if place in alarms:
                    alarms[place].recovered.append(in_brief(incident.problem, text))
                    continue
                if place not in replies:
                    replies[place] = self._outbox.post("recovery", self._origin, thread, self._now)
                replies[place].problems.append(in_brief(incident.problem, text))
        for notice in [*replies.values(), *(n for n in alarms.values() if n.recovered)]:
            included = {problem.key for problem in notice.problems + notice.blockers}
            included |= told_by_a_hold(self._scope.problems)
            notice.still_open = [
                in_brief(problem, problem.verdict)
                for problem in self._scope.problems
                if problem.key not in included and problem.concerns(notice.domain)
            ]
        self._resolve_pages(closed, words)

    def _resolve_pages(self, closed: Sequence[Incident], words: Mapping[str, str | None]) -> None:
        """A page is resolved with the last of the problems that it was about."""
        in_use = {thread for other in self._scope.incidents.values() for thread in other.threads}
        pages: dict[Thread, list[Problem]] = defaultdict(list)
        for incident in closed:
            for thread in incident.threads:
                if is_pager(thread.channel) and thread not in in_use:
                    text = words[incident.problem.key] or "is over"
                    pages[thread].append(in_brief(incident.problem, text))
        for thread, problems in pages.items():
            self._outbox.post("recovery", self._origin, thread, self._now).problems = problems

    def note(self, incidents: Sequence[Incident], text: str) -> None:
        """Adds a note about a mute to each thread in which the incidents were told."""
        for incident in incidents:
            for thread in incident.threads:
                if not is_pager(thread.channel):
                    notice = self._to(thread, "mute")
                    notice.notes = [text]
                    notice.problems.append(in_brief(incident.problem, incident.problem.verdict))


def in_brief(problem: Problem, verdict: str) -> Problem:
    return Problem(
        kind=problem.kind,
        subject=problem.subject,
        part=problem.part,
        name=problem.name,
        verdict=verdict,
    )
