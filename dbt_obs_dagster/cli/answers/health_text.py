"""`status` and `why` as text."""

import shutil
import sys
import textwrap
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from msgspec import Struct, structs

from dbt_obs_dagster.answers.rules.reasons import FAILURES
from dbt_obs_dagster.answers.status import JobStatus, Problem, Status
from dbt_obs_dagster.answers.why import Answer
from dbt_obs_dagster.answers.why_data import DataAnswer
from dbt_obs_dagster.cli.answers.monitors_text import status_lines, why_facts
from dbt_obs_dagster.cli.oncall.text import on_call_facts
from dbt_obs_dagster.cli.output import say
from dbt_obs_dagster.cli.tables import print_table
from dbt_obs_dagster.domain.text import amount, counted, moment, shortened, span
from dbt_obs_dagster.monitors.listing import Listed

_SHOWN = 6
_NONE = "-"
_STATE_WORDS = {
    "not_run": "not run yet",
    "check_failed": "could not be checked",
    "old": "not checked lately",
    "not_checked": "not checked yet",
}


def _print_wrapped(text: str, indent: str = "") -> None:
    """Wraps at spaces on a terminal, which would otherwise split words. A pipe gets one line."""
    if sys.stdout.isatty():
        width = shutil.get_terminal_size().columns
        text = textwrap.fill(
            text, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
        )
    say(text)


def _ago(at: datetime) -> str:
    seconds = (datetime.now(UTC) - at.replace(tzinfo=UTC)).total_seconds()
    return f"{span(round(seconds))} ago" if seconds >= 0 else f"in {span(round(-seconds))}"


def print_answer(answer: Answer, data: DataAnswer, currency: str) -> None:
    _print_wrapped(answer.sentence)
    if answer.error:
        say("\n" + textwrap.indent(shortened(answer.error.strip(), 1500), "    "))
    say()
    for label, lines in (*why_facts(answer, data), *_facts(answer, currency)):
        for number, line in enumerate(lines):
            say(f"{'' if number else label:14}{line}")


def _facts(answer: Answer, currency: str) -> Iterator[tuple[str, list[str]]]:
    success, backfill, culprit = answer.last_success_at, answer.last_backfill_at, answer.culprit
    # The file and the SQL that are shown are always those that the error is about.
    elsewhere = culprit is not None and culprit.node_id != answer.node_id
    if culprit and elsewhere:
        yield "Error in", [culprit.name]
        yield "File", _known(culprit.file_path)
        yield "Compiled SQL", _known(culprit.compiled_sql_path)
    yield "Also", _capped([f"{clause[0].upper()}{clause[1:]}." for clause in answer.also])
    if answer.state != "removed":
        yield from on_call_facts(answer.on_call)
    yield "Last success", [f"{moment(success)} ({_ago(success)})" if success else "none recorded"]
    yield "Last backfill", [f"{moment(backfill)} ({_ago(backfill)})"] if backfill else []
    yield "Left behind", _known(answer.left_behind)
    if answer.state != "removed":
        yield from _build_facts(answer, currency)
    if not elsewhere:
        yield "File", _known(answer.file_path)
        sql_path = culprit.compiled_sql_path if culprit else answer.compiled_sql_path
        if sql_path or (answer.resource_type in ("model", "snapshot") and not answer.removed_at):
            yield "Compiled SQL", [sql_path or "none recorded"]
    yield "Dagster run", _known(answer.dagster_run_url)
    remedy = answer.remedy and f"{answer.remedy}, then:"
    yield "Repair", _known(remedy, answer.command)
    yield "Left out", [part[0].upper() + part[1:] for part in answer.left_out]
    yield "Same name", answer.same_name
    if answer.other_targets:
        others = "; ".join(answer.other_targets)
        yield "Target", [f"{answer.target_name or 'unnamed'}. See --target for: {others}"]


def _build_facts(answer: Answer, currency: str) -> Iterator[tuple[str, list[str]]]:
    if answer.duration_s is not None:
        yield "Duration", [span(answer.duration_s) + _against_usual(answer)]
    if answer.resource_type in ("model", "seed", "snapshot", "source"):
        yield "Tests", _tests(answer)
    is_left_out = any("the cost" in part for part in answer.left_out)
    if answer.resource_type != "source" and answer.last_success_at and not is_left_out:
        yield "Cost", [_cost(answer, currency)]
    yield "Reuse", [answer.reuse.sentence] if answer.reuse else []
    yield "Advice", [f"{item.suggestion} {item.evidence}" for item in answer.advice]


def _tally(counts: Struct) -> str:
    states = structs.asdict(counts).items()
    return ", ".join(
        f"{count:,} {_STATE_WORDS.get(state, state)}" for state, count in states if count
    )


def _known(*lines: str | None) -> list[str]:
    return list(filter(None, lines))


def _capped(lines: list[str]) -> list[str]:
    rest = len(lines) - _SHOWN
    return [*lines[:_SHOWN], f"and {rest:,} more: see --json"] if rest > 1 else lines


def _against_usual(answer: Answer) -> str:
    usual = answer.usual_duration_s
    if usual is None or answer.usual_run_count < 2:
        is_known = answer.resource_type == "model" and not answer.left_out
        return ", with no other build to compare" if is_known else ""
    return f", against a usual {span(usual)} (the median of {answer.usual_run_count:,} builds)"


def _tests(answer: Answer) -> list[str]:
    troubled = [
        f"{test.name}: {test.status}"
        + (f", {counted(test.failures, 'row')}" if test.failures else "")
        for test in answer.tests
        if test.outcome in ("failure", "warning")
    ]
    return [_tally(answer.test_counts) or "none", *_capped(troubled)]


def _cost(answer: Answer, currency: str) -> str:
    figures = [
        f"{amount(value)} {unit}"
        for value, unit in ((answer.cost, currency), (answer.credits, "credits"))
        if value is not None
    ]
    if not figures:
        return "unknown: `dbt-obs cost` says what is missing"
    which = "its last" if answer.reuse and answer.reuse.reused else "that"
    return f"{', '.join(figures)} for {which} build ({answer.cost_method})"


def print_status(
    status: Status, title: str, others: list[str], anomalies: Sequence[Listed]
) -> None:
    total = sum(sum(domain.models.values()) for domain in status.domains)
    fine = sum(domain.models["ok"] for domain in status.domains)
    verdict = counted(len(status.problems), "problem") if status.problems else "no problems"
    if anomalies:
        verdict = counted(len(status.problems), "problem") if status.problems else "no failures"
        verdict += ", and anomalies in the data"
    _print_wrapped(f"{title}: {verdict}. {fine:,} of {counted(total, 'model')} up to date.")
    say()
    lines = [problem.headline + _impact(problem) for problem in status.problems]
    for line, problem in zip(_capped(lines), status.problems, strict=False):
        _print_wrapped(f"- {line}", "  ")
        # There may be no model to ask `why` about, as when a new one does not parse.
        if problem.cause == "run_failed" and problem.error and line.startswith(problem.headline):
            say(textwrap.indent(shortened(problem.error.strip(), 600), "      "))
    for line in status_lines(anomalies):
        _print_wrapped(f"- {line}", "  ")
    if lines or anomalies:
        say()
    headings = ["failing", "blocked", "overdue", "unbuilt", "at risk", "ok"]
    print_table(
        ["domain", *headings, "bad tests", "stale"],
        [
            [row.domain or "(none)", *row.models.values(), row.failing_tests, row.stale_sources]
            for row in status.domains
        ],
    )
    say()
    several = len({job.project_name for job in status.jobs}) > 1
    print_table(
        ["project"] * several
        + ["job", "last run", "when", "took", "SLA", "last success", "overdue"],
        [[*[job.project_name] * several, *_job_row(job)] for job in status.jobs],
    )
    for note in _notes(status, others):
        say()
        for line in note:
            _print_wrapped(line, "  ")


def _impact(problem: Problem) -> str:
    if problem.cause not in FAILURES:
        says_more = problem.affected > 1 and problem.cause != "never_built"
        return f" It affects {counted(problem.affected, 'model')}." if says_more else ""
    effects = [
        problem.blocked and f"blocks {counted(problem.blocked, 'model')}",
        problem.at_risk and f"puts {counted(problem.at_risk, 'model')} at risk",
    ]
    summary = " and ".join(effect for effect in effects if effect)
    projects = list(map(str, problem.affected_projects))
    where = f", in {' and '.join(projects)}" if len(projects) > 1 else ""
    return f" It {summary}{where}." if summary else ""


def _notes(status: Status, others: list[str]) -> Iterator[list[str]]:
    tallies = {"Tests": _tally(status.tests), "Sources": _tally(status.sources)}
    if lines := [f"{noun}: {tally}." for noun, tally in tallies.items() if tally]:
        yield lines
    if tables := [
        f"{model.left_behind} ({model.node.label}, removed {_ago(model.removed_at)})"
        for model in status.removed
        if model.left_behind
    ]:
        yield ["Left behind by removed models:", *(f"- {line}" for line in _capped(tables))]
    if status.problems:
        yield ["`dbt-obs why MODEL` gives the error and the repair."]
    if others:
        yield [f"Also recorded (see --project and --target): {'; '.join(others)}."]


def _job_row(job: JobStatus) -> list[object]:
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
