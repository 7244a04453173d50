"""`status` and `why` as text."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from dbt_obs_dagster.cli.output import plural, print_table
from dbt_obs_dagster.domain.alerts.messages import shortened
from dbt_obs_dagster.domain.alerts.problems import moment, span
from dbt_obs_dagster.domain.money import amount

if TYPE_CHECKING:
    from dbt_obs_dagster.workflows.status import JobStatus, Status
    from dbt_obs_dagster.workflows.why import Answer

_SHOWN = 6
_NONE = "-"
# dbt's colours, and whatever else in an error could steer the terminal.
_CONTROLS = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def _say(text: str = "") -> None:
    print(_CONTROLS.sub("", text))


def _ago(at: datetime) -> str:
    seconds = (datetime.now(UTC) - at.replace(tzinfo=UTC)).total_seconds()
    return f"{span(round(seconds))} ago" if seconds >= 0 else f"in {span(round(-seconds))}"


def print_answer(answer: "Answer", currency: str) -> None:
    _say(answer.sentence)
    if answer.error:
        _say("\n" + textwrap.indent(shortened(answer.error.strip(), 1500), "    "))
    _say()
    for label, lines in _facts(answer, currency):
        for number, line in enumerate(lines):
            _say(f"{'' if number else label:14}{line}")


def _facts(answer: "Answer", currency: str) -> Iterator[tuple[str, list[str]]]:
    success = answer.last_success_at
    yield "Also", _capped([f"{clause[0].upper()}{clause[1:]}." for clause in answer.also])
    yield "Last success", [f"{moment(success)} ({_ago(success)})" if success else "none recorded"]
    if answer.duration_s is not None:
        yield "Duration", [span(answer.duration_s) + _against_usual(answer)]
    yield "Tests", _tests(answer)
    if answer.resource_type != "source" and success:
        yield "Cost", [_cost(answer, currency)]
    yield "Advice", [f"{item.suggestion} {item.evidence}" for item in answer.advice]
    yield "File", list(filter(None, [answer.file_path]))
    if answer.resource_type in ("model", "snapshot"):
        yield "Compiled SQL", [answer.compiled_sql_path or "none recorded"]
    yield "Dagster run", list(filter(None, [answer.dagster_run_url]))
    yield "Repair", list(filter(None, [answer.remedy and f"{answer.remedy}, then:", answer.command]))
    if answer.other_targets:
        others = "; ".join(answer.other_targets)
        yield "Target", [f"{answer.target_name or 'unnamed'}. See --target for: {others}"]


def _capped(lines: list[str]) -> list[str]:
    rest = len(lines) - _SHOWN
    return [*lines[:_SHOWN], f"and {rest:,} more: see --json"] if rest > 1 else lines


def _against_usual(answer: "Answer") -> str:
    usual = answer.usual_duration_s
    if usual is None or answer.usual_run_count < 2:
        return ", with no other build to compare" if answer.resource_type == "model" else ""
    return f", against a usual {span(usual)} (the median of {answer.usual_run_count:,} builds)"


def _tests(answer: "Answer") -> list[str]:
    words = {"failure": "failing", "warning": "warning", "success": "passing", None: "not run yet"}
    counts = Counter(test.outcome if test.outcome in words else None for test in answer.tests)
    summary = ", ".join(f"{counts[key]:,} {word}" for key, word in words.items() if counts[key])
    troubled = [
        f"{test.name}: {test.status}" + (f", {plural(test.failures, 'row')}" if test.failures else "")
        for test in answer.tests
        if test.outcome in ("failure", "warning")
    ]
    return [summary or "none", *_capped(troubled)]


def _cost(answer: "Answer", currency: str) -> str:
    figures = [
        f"{amount(value)} {unit}"
        for value, unit in ((answer.cost, currency), (answer.credits, "credits"))
        if value is not None
    ]
    if not figures:
        return "unknown: `dbt-obs cost` says what is missing"
    return f"{', '.join(figures)} for that build ({answer.cost_method})"


def print_status(status: "Status", title: str, others: list[str]) -> None:
    total = sum(sum(domain.models.values()) for domain in status.domains)
    fine = sum(domain.models["ok"] for domain in status.domains)
    verdict = plural(len(status.problems), "problem") if status.problems else "no problems"
    _say(f"{title}: {verdict}. {fine:,} of {plural(total, 'model')} up to date.\n")
    lines = [
        problem.headline + (f" It affects {problem.affected:,}." if problem.affected > 1 else "")
        for problem in status.problems
    ]
    for line in _capped(lines):
        _say(f"- {line}")
    if lines:
        _say()
    headings = ["failing", "blocked", "overdue", "unbuilt", "at risk", "ok"]
    print_table(
        ["domain", *headings, "tests", "stale"],
        [
            [row.domain or "(none)", *row.models.values(), row.failing_tests, row.stale_sources]
            for row in status.domains
        ],
    )
    _say()
    print_table(
        ["job", "last run", "when", "took", "SLA", "last success", "overdue"],
        [_job_row(job) for job in status.jobs],
    )
    if status.problems:
        _say("\n`dbt-obs why MODEL` gives the error and the repair.")
    if others:
        _say(f"\nAlso recorded (see --project and --target): {'; '.join(others)}.")


def _job_row(job: "JobStatus") -> list[object]:
    sla = f"{span(job.sla_s)}{', breached' if job.sla_breached else ''}" if job.sla_s else _NONE
    return [
        job.job,
        job.last_status or "none yet",
        _ago(job.last_run_at) if job.last_run_at else _NONE,
        _NONE if job.duration_s is None else span(job.duration_s),
        sla,
        _ago(job.last_success_at) if job.last_success_at else _NONE,
        job.overdue,
    ]
