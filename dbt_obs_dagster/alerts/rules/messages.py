"""Composes the text of an alert, without any channel's markup."""

from collections import Counter
from dataclasses import replace
from typing import Literal
from urllib.parse import quote

from dbt_obs_dagster.alerts.rules.incidents import Notice
from dbt_obs_dagster.alerts.rules.problems import Problem
from dbt_obs_dagster.domain.alerts import ANOMALIES, Item, Kind, Message
from dbt_obs_dagster.domain.text import counted, listed, moment

# The noun and the verb of each kind's headline. The most urgent kind comes first.
_HEADLINES: dict[Kind, tuple[str, str]] = {
    "killed": ("run", "killed"),
    "run": ("run", "failed"),
    "record": ("record job", "failing"),
    "set_aside": ("archive file", "set aside"),
    "unmonitored": ("monitor", "failed"),
    "catalog": ("catalog update", "failed"),
    "missed": ("schedule", "missed"),
    "switched_off": ("trigger", "switched off"),
    "error": ("build", "failed"),
    "test": ("test", "failed"),
    "long_run": ("run", "still going"),
    "held": ("source table", "holding models"),
    "file": ("file", "not loaded"),
    "stale": ("source table", "stale"),
    "unchecked": ("source table", "not checked"),
    "overdue": ("model", "overdue"),
    "schema": ("schema change", "found"),
    "volume": ("row count", "unusual"),
    "freshness": ("table", "later than usual"),
    "column": ("column measure", "unusual"),
    "budget": ("daily budget", "exceeded"),
    "sla": ("SLA", "breached"),
    "regression": ("model", "slower than usual"),
    "retried": ("model", "often retried"),
    "slow": ("model", "slow"),
    "warning": ("check", "warned"),
}
# For these kinds, the last success says nothing.
_WITHOUT_HISTORY = (
    "long_run",
    "held",
    "retried",
    "file",
    "budget",
    "sla",
    "regression",
    "catalog",
    "set_aside",
    *ANOMALIES,
)


def compose(notice: Notice, group: str | None, dagster_url: str) -> Message:
    origin = notice.origin
    problems = sorted(notice.problems, key=_urgency)
    where = [
        origin.project,
        origin.target and f"target {origin.target}",
        origin.job and f"job {origin.job}",
    ]
    is_urgent = notice.kind in ("failure", "reminder")
    state: Literal["open", "recovered"] = "recovered" if notice.kind == "recovery" else "open"
    items = [_item(p, notice, dagster_url) if is_urgent else _brief(p, state) for p in problems]
    items += [_blocker(problem, notice) for problem in notice.blockers]
    items += [_brief(p, "open", f"{p.verdict} (still open)") for p in notice.still_open]
    items += [_brief(p, "recovered") for p in notice.recovered] + notice.figures
    return Message(
        title=(f"{notice.domain}: " if notice.domain else "") + _headline(notice, problems),
        context=", ".join(filter(None, [*where, moment(origin.at)])),
        items=tuple(items),
        notes=tuple(filter(None, [*notice.notes, notice.redirected])),
        group=group if is_urgent else None,
        owners=tuple(dict.fromkeys(o for p in problems for o in p.owners)) if is_urgent else (),
        link=origin.dagster_run_id and f"{dagster_url.rstrip('/')}/runs/{origin.dagster_run_id}",
        kind=notice.kind,
        message_id=notice.notice_id,
        domain=notice.domain,
        origin=origin,
    )


def _brief(
    problem: Problem, state: Literal["open", "recovered"], verdict: str | None = None
) -> Item:
    verdict = verdict or problem.verdict
    return Item(problem.name, verdict, kind=problem.kind, subject=problem.subject, state=state)


def _urgency(problem: Problem) -> tuple[int, int]:
    return list(_HEADLINES).index(problem.kind), -sum(problem.blocked.values())


def _headline(notice: Notice, problems: list[Problem]) -> str:
    if notice.kind == "digest":
        return "weekly digest"
    if notice.kind == "mute":
        return f"{counted(len(problems), 'problem')} muted"
    if notice.kind == "recovery":
        left = counted(len(notice.still_open), "problem")
        headline = f"partly recovered, {left} still open" if notice.still_open else "recovered"
        return headline if notice.domain else headline.capitalize()
    if notice.kind == "blocked" and not any(notice.domain in p.blocked for p in notice.blockers):
        return "models depend on a failure in another project"
    if notice.kind == "blocked" and all(problem.kind == "held" for problem in notice.blockers):
        return "models are held because of a source upstream"
    if notice.kind == "blocked":
        return f"models are {'still ' * bool(notice.recovered)}blocked by a failure upstream"
    counts = Counter(_HEADLINES[problem.kind] for problem in problems)
    headline = ", ".join(f"{counted(count, noun)} {verb}" for (noun, verb), count in counts.items())
    return f"{headline} (reminder)" if notice.kind == "reminder" else headline


def _item(problem: Problem, notice: Notice, dagster_url: str) -> Item:
    success = problem.last_success_at
    history = f"Last success: {moment(success) if success else 'none recorded'}"
    if success and success > notice.origin.at:
        history = f"It has run since, at {moment(success)}"
    has_history = problem.kind not in _WITHOUT_HISTORY
    # A refused file that was made good before its alert went out gets no recovery of its own.
    has_history |= problem.kind == "file" and bool(success and success > notice.origin.at)
    facts = [*problem.facts, problem.file and f"File: {problem.file}", has_history and history]
    if blocked := sum(problem.blocked.values()):
        facts.append(
            f"{'Holds' if problem.kind == 'held' else 'Blocks'} {counted(blocked, 'model')}"
        )
    if readers := sum(problem.readers_elsewhere.values()):
        facts.append(f"Upstream of {counted(readers, 'model')} in other projects")
    if problem.exposures:
        facts.append(f"Exposures affected: {listed(problem.exposures, 8)}")
    if change := problem.change:
        facts += [change.summary, *change.data, change.commit and f"Commit: {change.commit}"]
    kept = tuple(fact for fact in facts if isinstance(fact, str))
    path = "/".join(quote(part, safe="") for part in problem.asset_key or ())
    link = f"{dagster_url.rstrip('/')}/assets/{path}" if path else None
    return replace(
        _brief(problem, "open"),
        facts=kept,
        error=problem.error,
        sql=problem.sql,
        link=link,
        diff=change.diff if change else None,
    )


def _blocker(problem: Problem, notice: Notice) -> Item:
    theirs = f" in {', '.join(problem.domains)}" if problem.domains else ""
    if problem.kind == "held":
        models = counted(problem.blocked.get(notice.domain or "", 0), f"{notice.domain} model")
        return _brief(problem, "open", f"holds {models}, because it {problem.verdict}")
    effects = [
        f"{verb} {counted(count, f'{notice.domain} model')}{where}"
        for counts, verb, where in (
            (problem.blocked, "blocks", ""),
            (problem.readers_elsewhere, "is upstream of", " in other projects"),
        )
        if (count := counts.get(notice.domain or ""))
    ]
    return _brief(problem, "open", f"failed{theirs}, and {' and '.join(effects)}")
