"""`runs`, `logs` and `show` as text. What is said about a log or SQL goes to standard error."""

import sys
from collections.abc import Sequence, Set
from typing import TYPE_CHECKING

from dbt_obs_dagster.answers.history.attempts import RUNNING, SHORT_ID, ListedAttempt
from dbt_obs_dagster.answers.history.compiled import CompiledSql
from dbt_obs_dagster.answers.history.logs import AttemptLog
from dbt_obs_dagster.cli.output import complain, note
from dbt_obs_dagster.cli.tables import print_table
from dbt_obs_dagster.domain.targets import ProjectTarget, title_of
from dbt_obs_dagster.domain.text import counted, moment, printable, span

if TYPE_CHECKING:
    from dbt_obs_dagster.answers.history.rows import FailingRows

_NONE = "-"
_OUTCOME_WORDS = {"success": "ok", "warning": "warned", "failure": "failed"}


def print_attempts(attempts: Sequence[ListedAttempt], recorded: Set[ProjectTarget]) -> None:
    """Prints a table. It names the project or the target only if several are recorded."""
    rows = [_row(attempt) for attempt in attempts]
    alike = [
        name
        for place, name in enumerate(("project", "target"))
        if len({scope[place] for scope in recorded}) == 1
    ]
    alike += [] if any(row["try"] for row in rows) else ["try"]
    columns = [name for name in rows[0] if name not in alike]
    print_table(columns, [[row[name] or _NONE for name in columns] for row in rows])


def _row(attempt: ListedAttempt) -> dict[str, str | None]:
    outcomes = sorted((attempt.outcomes or {}).items(), key=lambda pair: pair[0] != "success")
    return {
        "attempt": attempt.short_id,
        "run": (attempt.dagster_run_id or "")[:SHORT_ID],
        "project": attempt.project_name,
        "target": attempt.target_name,
        "job": attempt.job,
        "command": attempt.command,
        "try": str(attempt.try_number) if attempt.has_next_try or attempt.try_number > 1 else None,
        "status": attempt.status,
        "started (UTC)": f"{attempt.started_at:%Y-%m-%d %H:%M}",
        "took": None if attempt.duration_s is None else span(attempt.duration_s),
        "nodes": ", ".join(f"{n:,} {_OUTCOME_WORDS.get(name, name)}" for name, n in outcomes),
    }


def _described(attempt: ListedAttempt) -> str:
    return (
        f"{attempt.short_id} ({title_of(attempt.scope)}, {attempt.job}, "
        f"{moment(attempt.started_at)})"
    )


def print_log(log: AttemptLog) -> None:
    attempt = log.attempt
    for line in log.lines:
        print(f"{line.at:%H:%M:%S}  {printable(line.text)}")
    sys.stdout.flush()
    note(f"Attempt {_described(attempt)}: {attempt.status}.")
    # dbt's own output has the errors of its nodes, but not what stopped it from outside.
    told = attempt.status == "failed" and (attempt.outcomes or {}).get("failure") and log.lines
    if log.error and not told:
        note(log.error)
    if log.source != "dbt":
        instead = " These lines are its nodes' results." if log.lines else ""
        note(_why_no_output(log) + instead)


def _why_no_output(log: AttemptLog) -> str:
    if log.attempt.is_ingested:
        return "It was ingested, and artifacts do not hold dbt's output."
    link = f" See {log.dagster_run_url}" if log.dagster_run_url else ""
    if log.attempt.status == RUNNING:
        return f"dbt has printed nothing yet, or runs on another machine.{link}"
    return f"dbt did not start, or its output stayed on the worker's disk.{link}"


def print_sql(found: CompiledSql) -> None:
    if found.sql is None:
        complain(found.note or "")
    else:
        if found.note:
            note(found.note)
        if found.attempt:
            status = found.status or "compiled"
            note(f"{found.name} in attempt {_described(found.attempt)}: {status}.")
    if found.same_name:
        note(f"Same name: {', '.join(found.same_name)}.")
    if found.other_targets:
        note(f"Also recorded (see --project and --target): {'; '.join(found.other_targets)}.")
    if found.sql:
        # A pipe gets the exact text. Only a terminal could be steered by a control character.
        print(printable(found.sql) if sys.stdout.isatty() else found.sql)


def print_rows(found: "FailingRows") -> None:
    failures = f", {counted(found.failures, 'failure')}" if found.failures else ""
    status = found.status or "compiled"
    note(f"{found.name} in attempt {_described(found.attempt)}: {status}{failures}.")
    source = {
        "query": "from its SQL, run now",
        "table": f"from {found.table}, where dbt stored them",
        "rejected": f"from its SQL, run now on the rejected rows in {found.table}",
        "kept": "from the sample that the attempt kept",
    }[found.source]
    if found.rows:
        print_table(found.columns, found.rows)
        sys.stdout.flush()
    masked = f" Masked: {', '.join(found.masked)}." if found.masked and found.rows else ""
    note(f"{counted(len(found.rows), 'row')} {source}.{masked}")
