"""The command `status`."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import Annotated

import typer
from msgspec.structs import asdict

from dbt_obs_dagster.answers.health import read_health, shown_together
from dbt_obs_dagster.answers.on_call import active_mutes
from dbt_obs_dagster.answers.rules.explain import STATES
from dbt_obs_dagster.answers.rules.reasons import FAILURES
from dbt_obs_dagster.answers.status import JobStatus, Problem, Status, status_of
from dbt_obs_dagster.archive.health import ArchiveHealth
from dbt_obs_dagster.cli.answers.health_text import ago, capped, print_wrapped, tally
from dbt_obs_dagster.cli.answers.monitors_text import status_lines
from dbt_obs_dagster.cli.oncall.text import print_mutes
from dbt_obs_dagster.cli.output import AsJson, Project, Target, print_json, say
from dbt_obs_dagster.cli.state import recorded_settings, warn_of_archive
from dbt_obs_dagster.cli.tables import print_table
from dbt_obs_dagster.domain.errors import EmptyStoreError
from dbt_obs_dagster.domain.statuses import KEPT_BACK
from dbt_obs_dagster.domain.text import counted, shortened, span
from dbt_obs_dagster.monitors.listing import Listed, anomalies_in
from dbt_obs_dagster.settings.projects import recorded_name

_NONE = "-"
_HEADINGS = {"never_built": "unbuilt", "at_risk": "at risk", "rolled_back": "rolled back"}


def status(
    check: Annotated[
        bool, typer.Option("--check", help="Exit 1 if there is a problem, or a model is overdue.")
    ] = False,
    project: Project = None,
    target: Target = None,
    as_json: AsJson = False,
) -> None:
    settings = recorded_settings()
    try:
        health = read_health(settings, recorded_name(settings, project), target)
    except EmptyStoreError:
        warn_of_archive(settings)
        raise
    chosen, archive = health.targets, health.archive
    shown = shown_together(chosen)
    found, keys = status_of(*shown), [own.scope for own in shown]
    damage = ArchiveHealth.of(archive) if archive else None
    anomalies = anomalies_in(archive, keys) if archive else None
    mutes = active_mutes(archive, keys) if archive else None
    if as_json:
        listed = None if anomalies is None else [anomaly.as_json() for anomaly in anomalies]
        more = {"archive": damage, "anomalies": listed, "mutes": mutes, "left_out": health.left_out}
        print_json(asdict(found) | more)
    else:
        titles = [target_health.title for target_health in shown]
        others = [t.title for t in chosen if t.title not in titles]
        _print_status(found, "; ".join(titles), others, anomalies or ())
        print_mutes(mutes)
        warnings = [f"Left out: {part}" for part in health.left_out]
        if warnings := warnings + (damage.warnings() if damage else []):
            say("", *warnings)
    raise typer.Exit(int(check and not found.healthy))


def _print_status(
    status: Status, title: str, others: list[str], anomalies: Sequence[Listed]
) -> None:
    total = sum(sum(domain.models.values()) for domain in status.domains)
    fine = sum(domain.models["ok"] for domain in status.domains)
    verdict = counted(len(status.problems), "problem") if status.problems else "no problems"
    if anomalies:
        verdict = counted(len(status.problems), "problem") if status.problems else "no failures"
        verdict += ", and anomalies in the data"
    print_wrapped(f"{title}: {verdict}. {fine:,} of {counted(total, 'model')} up to date.")
    say()
    lines = [problem.headline + _impact(problem) for problem in status.problems]
    for line, problem in zip(capped(lines), status.problems, strict=False):
        print_wrapped(f"- {line}", "  ")
        # There may be no model to ask `why` about, as when a new one does not parse.
        if problem.cause == "run_failed" and problem.error and line.startswith(problem.headline):
            say(textwrap.indent(shortened(problem.error.strip(), 600), "      "))
    for line in status_lines(anomalies):
        print_wrapped(f"- {line}", "  ")
    if lines or anomalies:
        say()
    states = (
        status.domains[0].models if status.domains else [s for s in STATES if s not in KEPT_BACK]
    )
    headings = [_HEADINGS.get(state, state) for state in states]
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
            print_wrapped(line, "  ")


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
    tallies = {"Tests": tally(status.tests), "Sources": tally(status.sources)}
    if lines := [f"{noun}: {tally}." for noun, tally in tallies.items() if tally]:
        yield lines
    if tables := [
        f"{model.left_behind} ({model.node.label}, removed {ago(model.removed_at)})"
        for model in status.removed
        if model.left_behind
    ]:
        yield ["Left behind by removed models:", *(f"- {line}" for line in capped(tables))]
    if status.problems:
        yield ["`dbt-obs why MODEL` gives the error and the repair."]
    if others:
        yield [f"Also recorded (see --project and --target): {'; '.join(others)}."]


def _job_row(job: JobStatus) -> list[object]:
    sla = f"{span(job.sla_s)}{', breached' if job.sla_breached else ''}" if job.sla_s else _NONE
    return [
        job.job,
        job.last_status or "none yet",
        ago(job.last_run_at) if job.last_run_at else _NONE,
        _NONE if job.duration_s is None else span(job.duration_s),
        sla,
        ago(job.last_success_at) if job.last_success_at else _NONE,
        job.overdue,
    ]
