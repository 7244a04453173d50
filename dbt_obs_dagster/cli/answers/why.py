"""The command `why`."""

import shlex
import textwrap
from collections.abc import Iterator
from typing import Annotated

import typer
from msgspec.structs import asdict

from dbt_obs_dagster.answers.health import read_health
from dbt_obs_dagster.answers.why import Answer
from dbt_obs_dagster.answers.why import why as answer_for
from dbt_obs_dagster.answers.why_data import DataAnswer, data_answer
from dbt_obs_dagster.cli.answers.health_text import ago, capped, print_wrapped, tally
from dbt_obs_dagster.cli.oncall.text import on_call_facts
from dbt_obs_dagster.cli.output import AsJson, Project, Target, print_json, say
from dbt_obs_dagster.cli.state import recorded_settings
from dbt_obs_dagster.domain.project.graph import node_from_id
from dbt_obs_dagster.domain.text import amount, counted, moment, shortened, span
from dbt_obs_dagster.settings.projects import recorded_name

_SHOWN = 6


def why(
    model: Annotated[str, typer.Argument(help="A model, test, source or other node, or its file.")],
    project: Project = None,
    target: Target = None,
    as_json: AsJson = False,
) -> None:
    settings = recorded_settings()
    health = read_health(settings, recorded_name(settings, project), target)
    answer = answer_for(settings, health, model)
    data = data_answer(health, answer)
    if as_json:
        print_json(asdict(answer) | asdict(data))
    else:
        _print_answer(answer, data, settings.costs.currency)


def _print_answer(answer: Answer, data: DataAnswer, currency: str) -> None:
    print_wrapped(answer.sentence)
    if answer.error:
        say("\n" + textwrap.indent(shortened(answer.error.strip(), 1500), "    "))
    say()
    for label, lines in (*_data_facts(answer, data), *_facts(answer, currency)):
        for number, line in enumerate(lines):
            say(f"{'' if number else label:14}{line}")


def _data_facts(answer: Answer, data: DataAnswer) -> Iterator[tuple[str, list[str]]]:
    tests = [node_from_id(test_id).name for test_id in answer.failing_tests]
    yield "Failing rows", [f"dbt-obs show {shlex.quote(test)} --rows" for test in tests[:_SHOWN]]
    yield "Stored in", [f"{table} ({test})" for test, table in data.stored_failures.items()]
    if data.monitors is None:
        yield "Monitors", ["unknown: the archive could not be read"]
        return
    anomalies = [result for result in data.monitors if result.is_anomaly]
    yield (
        "Anomaly",
        [f"{r.name} {r.words}, since {moment(r.since or r.measured_at)}" for r in anomalies],
    )
    yield "Anomaly above", [f"{r.name} {r.words}" for r in data.upstream_anomalies[:_SHOWN]]
    by_status = (
        (word, dict.fromkeys(r.short_title for r in data.monitors if r.status == status))
        for status, word in (("pass", "passing"), ("learning", "learning"))
    )
    summary = "; ".join(f"{word}: {', '.join(titles)}" for word, titles in by_status if titles)
    yield "Monitors", [summary] if summary else []
    yield "Not watched", [f"{gap.what}: {gap.why}" for gap in data.not_watched]


def _facts(answer: Answer, currency: str) -> Iterator[tuple[str, list[str]]]:
    success, backfill, culprit = answer.last_success_at, answer.last_backfill_at, answer.culprit
    # The file and the SQL that are shown are always those that the error is about.
    elsewhere = culprit is not None and culprit.node_id != answer.node_id
    if culprit and elsewhere:
        yield "Error in", [culprit.name]
        yield "File", _known(culprit.file_path)
        yield "Compiled SQL", _known(culprit.compiled_sql_path)
    yield "Also", capped([f"{clause[0].upper()}{clause[1:]}." for clause in answer.also])
    if answer.state != "removed":
        yield from on_call_facts(answer.on_call)
    yield "Last success", [f"{moment(success)} ({ago(success)})" if success else "none recorded"]
    yield "Last backfill", [f"{moment(backfill)} ({ago(backfill)})"] if backfill else []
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
    yield "Retries", answer.retries
    yield "Hold", _known(answer.hold)
    yield "Advice", [f"{item.suggestion} {item.evidence}" for item in answer.advice]


def _known(*lines: str | None) -> list[str]:
    return list(filter(None, lines))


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
    return [tally(answer.test_counts) or "none", *capped(troubled)]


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
