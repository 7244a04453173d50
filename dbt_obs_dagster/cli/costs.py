"""The cost command."""

import sys
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.cli.output import AsJson, note, print_json
from dbt_obs_dagster.cli.reuse_text import print_reuse, print_savings
from dbt_obs_dagster.cli.store_reading import settings_for_reading
from dbt_obs_dagster.costs.collect import history_gaps, rate_setting, rates_have_changed
from dbt_obs_dagster.costs.ranking import Line, Ranking, rank_costs
from dbt_obs_dagster.domain.text import amount, printable
from dbt_obs_dagster.settings.projects import recorded_name
from dbt_obs_dagster.store.store import read_store

_SHOWN = 20
_UNKNOWN = "-"


class By(StrEnum):
    MODEL = "model"
    DOMAIN = "domain"
    JOB = "job"


def cost(
    by: Annotated[By, typer.Option(help="Tests, seeds and snapshots rank with models.")] = By.MODEL,
    days: Annotated[int, typer.Option(min=1, max=36500, help="Times 24 hours, up to now.")] = 7,
    project: Annotated[str | None, typer.Option(help="Only runs of this dbt project.")] = None,
    target: Annotated[str | None, typer.Option(help="Only runs on this dbt target.")] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, help=f"Rows to rank: {_SHOWN}, or all with --json.")
    ] = None,
    reuse: Annotated[
        bool, typer.Option("--reuse", help="Only what reuse saves, and what prevents it.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    settings = settings_for_reading()
    store = read_store(settings)
    ranking = rank_costs(
        store, by.value, days, datetime.now(UTC), target, recorded_name(settings, project)
    )
    top = ranking.ranked[: limit or (None if as_json else _SHOWN)]
    below = ranking.overhead + ranking.other_users
    lines = ranking.ranked + below
    coverage = _coverage(ranking, project, target)
    if reuse:
        print_reuse(ranking.decided, settings.costs.currency, coverage, limit, as_json=as_json)
    elif as_json:
        print_json(top + below)
    elif not lines:
        print(f"No statements are recorded for {coverage}. Try more --days, or `dbt-obs run all`.")
    else:
        print(f"Cost by {by} in {settings.costs.currency}, over {coverage}.")
        _print_lines(by, top, below)
        if len(top) < len(ranking.ranked):
            print(f"{len(ranking.ranked) - len(top):,} more are not shown: see --limit.")
        print(_total(ranking, settings.costs.currency))
        if by is By.MODEL and ranking.decided:
            print()
            print_savings(ranking.decided, settings.costs.currency)
    rate, setting = rate_setting(store.adapter)
    if lines and rates_have_changed(settings, store):
        note("The rates in the settings have changed: `dbt-obs record` applies them.")
    elif lines and all(line.cost is None for line in lines):
        note(
            f"No cost is known without a rate. Set `{setting}`, then run `dbt-obs record`."
            if settings.costs.prices[rate] is None
            else "No cost is known yet. Query history comes late: `dbt-obs record` collects it."
        )
    for gap in history_gaps(Archive(settings)):
        note(f"Warning: {gap}")


def _coverage(ranking: Ranking, project: str | None, target: str | None) -> str:
    """Describes what the ranking covers.

    It says when targets are added up, because the report shows one target at a time.
    """
    words = ranking.period.words + (f" of project {project}" if project else "")
    if target:
        return f"{words} on target {target}"
    if len(ranking.targets) > 1:
        return f"{words} on targets {', '.join(ranking.targets)} together"
    return words


def _print_lines(by: By, ranked: list[Line], below: list[Line]) -> None:
    lines = ranked + below
    figures = {
        "cost": [_amount(line.cost) for line in lines],
        "before": [_amount(line.previous_cost) for line in lines],
        "change": [_percent(line.change_percent) for line in lines],
        "credits": [_amount(line.credits) for line in lines],
        "seconds": [_amount(line.execution_s) for line in lines],
        "queries": [f"{line.query_count:,}" for line in lines],
        "method": [line.cost_method or _UNKNOWN for line in lines],
    }
    if all(line.credits is None for line in lines):
        del figures["credits"]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    table.add_column(by, overflow="fold")
    for heading in figures:
        table.add_column(heading, justify="right", no_wrap=True)
    for place, (line, *cells) in enumerate(zip(lines, *figures.values(), strict=True)):
        if place == len(ranked):
            table.add_section()
            table.add_row(Text(f"Not {by}s:", "bold"))
        table.add_row(Text(printable(line.name)), *cells)
    Console(width=None if sys.stdout.isatty() else 100_000).print(table)


def _amount(value: float | None) -> str:
    return _UNKNOWN if value is None else amount(value)


def _percent(value: float | None) -> str:
    return _UNKNOWN if value is None else f"{value:+,.0f}%"


def _total(ranking: Ranking, currency: str) -> str:
    total = ranking.total
    if total.cost is None:
        return "Total for dbt: unknown."
    caveat = f", {total.caveat}" if total.caveat else ""
    return f"Total for dbt: {amount(total.cost)} {currency}{caveat}."
