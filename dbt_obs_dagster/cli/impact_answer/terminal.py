"""The answer in a terminal. What would push the verdict off the screen waits for `--all`."""

from collections.abc import Iterator

from dbt_obs_dagster.cli.impact_answer import data, details
from dbt_obs_dagster.cli.impact_answer.summary import Summary, summary_of
from dbt_obs_dagster.cli.output import say
from dbt_obs_dagster.cli.tables import print_table
from dbt_obs_dagster.diff.rules.answer import ImpactOnData
from dbt_obs_dagster.domain.text import counted
from dbt_obs_dagster.lineage.rules.impact.answer import Impact

# The summary and the tables together stay within this many lines.
_ROOM = 30
_AROUND_A_TABLE = 4
_LONGEST_COMMAND = 400
_MOST_REMARKS = 4
_TITLES = {"breaking": "Breaks", "warning": "Warnings"}


def print_impact(impact: Impact, *, in_full: bool = False) -> None:
    summary = summary_of(impact)
    lines = list(_summary_lines(summary))
    if isinstance(impact, ImpactOnData):
        found = (f"  {line}" for line in data.lead(impact, data.Style()))
        lines = [data.headline(impact), *found, "", *lines]
    say(*lines)
    room, folded = _ROOM - len(lines), []
    for table in details.tables_of(impact, summary):
        if in_full or table.was_asked_for or len(table.rows) + _AROUND_A_TABLE <= room:
            room -= len(table.rows) + _AROUND_A_TABLE
            say("", table.title)
            print_table(table.columns, [[" ".join(c.split()) for c in row] for row in table.rows])
        else:
            folded.append(f"{table.title.lower()} ({len(table.rows):,})")
    if (rebuild := impact.rebuild).node_ids:
        whole = [details.lost_history(rebuild, in_full=True), *(f"  {c}" for c in rebuild.commands)]
        if not in_full and sum(map(len, whole)) > _LONGEST_COMMAND:
            whole = [details.lost_history(rebuild, in_full=False)]
            folded.append("the command to rebuild")
        say("", details.estimate(rebuild), *filter(None, whole))
    remarks = list(details.remarks(impact))
    if not in_full and len(remarks) > _MOST_REMARKS:
        folded.append(counted(len(remarks) - _MOST_REMARKS, "more note"))
        del remarks[_MOST_REMARKS:]
    say("", *remarks, details.basis(impact))
    if folded:
        say(f"`--all` also shows: {', '.join(folded)}.")


def _summary_lines(summary: Summary) -> Iterator[str]:
    yield summary.headline
    for severity, title in _TITLES.items():
        if causes := [cause for cause in summary.causes if cause.severity == severity]:
            yield from ("", title)
        for cause in causes:
            yield f"  {cause.nodes} ({cause.whose})" if cause.whose else f"  {cause.nodes}"
            yield f"    {cause.message}"
    if summary.other_causes:
        yield f"  {summary.other_causes}"
    if summary.not_checked:
        yield from ("", "Not checked", *(f"  {line}" for line in summary.not_checked))
    if summary.exposures:
        yield from ("", f"Exposures: {summary.exposures}")
