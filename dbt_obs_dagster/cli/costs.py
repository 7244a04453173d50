"""The cost command."""

import sys
from collections.abc import Sequence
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
from dbt_obs_dagster.cli.store_reading import settings_for_reading
from dbt_obs_dagster.costs.collect import history_gaps, rate_setting, rates_have_changed
from dbt_obs_dagster.costs.ranking import Line, Ranking, rank_costs
from dbt_obs_dagster.costs.rules.savings import (
    Decided,
    Sum,
    dearest_obstacles,
    savings_by_node,
    summary,
)
from dbt_obs_dagster.domain.text import amount, amount_or_dash, counted, printable, span
from dbt_obs_dagster.settings.projects import recorded_name
from dbt_obs_dagster.store.store import read_store

_SHOWN = 20
_UNKNOWN = "-"
# How many rows each table about reuse has.
_BELOW_THE_COSTS, _ALONE = 5, 20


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
        _print_reuse(ranking.decided, settings.costs.currency, coverage, limit, as_json=as_json)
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
        if (audit := ranking.audit).query_count:
            added = f"{amount_or_dash(audit.cost)} {settings.costs.currency}"
            added = "an unknown cost" if audit.cost is None else added
            print(f"Of that, auditing adds {added}, in {span(audit.execution_s or 0)}.")
        _print_change(ranking, settings.costs.currency)
        if by is By.MODEL and ranking.decided:
            print()
            _print_savings(ranking.decided, settings.costs.currency)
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
        "cost": [amount_or_dash(line.cost) for line in lines],
        "before": [amount_or_dash(line.previous_cost) for line in lines],
        "change": [_percent(line.change_percent) for line in lines],
        "audit": [amount_or_dash(line.audit_cost) for line in lines],
        "credits": [amount_or_dash(line.credits) for line in lines],
        "seconds": [amount_or_dash(line.execution_s) for line in lines],
        "queries": [f"{line.query_count:,}" for line in lines],
        "method": [line.cost_method or _UNKNOWN for line in lines],
    }
    if all(line.audit_cost is None for line in lines):
        del figures["audit"]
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


def _percent(value: float | None) -> str:
    return _UNKNOWN if value is None else f"{value:+,.0f}%"


def _total(ranking: Ranking, currency: str) -> str:
    total = ranking.total
    if total.cost is None:
        return "Total for dbt: unknown."
    caveat = f", {total.caveat}" if total.caveat else ""
    return f"Total for dbt: {amount(total.cost)} {currency}{caveat}."


def _print_change(ranking: Ranking, currency: str) -> None:
    if not (found := ranking.comparison):
        return
    print(f"The total is {found.words(currency)} in the {ranking.period.length} before.")
    names = {line.key: line.name for line in ranking.ranked + ranking.overhead}
    drivers = [(names[driver.key], driver.change) for driver in found.drivers]
    drivers += [(counted(found.rest.key, "other"), found.rest.change)] if found.rest else []
    if said := ", ".join(f"{name} {found.signed(change, currency)}" for name, change in drivers):
        print(printable(f"Changed most: {said}."))


def _print_reuse(
    decided: Sequence[Decided], currency: str, coverage: str, limit: int | None, *, as_json: bool
) -> None:
    if as_json:
        print_json(savings_by_node(decided)[:limit])
    elif decided:
        print(f"Reuse over {coverage}.")
        _print_savings(decided, currency, limit or _ALONE)
    else:
        print(f"No run was judged for reuse in {coverage}. Try more --days, or `reuse: measure`.")


def _print_savings(
    decided: Sequence[Decided], currency: str, limit: int = _BELOW_THE_COSTS
) -> None:
    print(summary(decided, currency))
    savings = savings_by_node(decided)
    saved = sorted(savings, key=lambda saving: saving.saved.size, reverse=True)
    needless = sorted(savings, key=lambda saving: saving.needless.size, reverse=True)
    blocked = dearest_obstacles(savings)
    for title, rows in (
        ("reused", [(s.name, s.saved, "") for s in saved if s.saved.runs]),
        ("could be reused", [(s.name, s.needless, "") for s in needless if s.needless.runs]),
        ("had to be built", [(s.name, s.needed, s.obstacle or "") for s in blocked]),
    ):
        if rows:
            _print_table(title, rows[:limit])
        if len(rows) > limit:
            print(f"{len(rows) - limit:,} more are not shown: see --reuse and --limit.")


def _print_table(title: str, rows: Sequence[tuple[str, Sum, str]]) -> None:
    has_reasons = any(reason for *_, reason in rows)
    lines = [(title, "runs", "time", "cost", "mostly because" if has_reasons else "")]
    for name, own, reason in rows:
        cost = amount_or_dash(own.cost)
        lines.append((printable(name), f"{own.runs:,}", span(own.seconds), cost, printable(reason)))
    widths = [max(len(line[place]) for line in lines) for place in range(4)]
    print()
    for name, *figures, reason in lines:
        cells = (figure.rjust(width) for figure, width in zip(figures, widths[1:], strict=True))
        print("  ".join([name.ljust(widths[0]), *cells, reason]).rstrip())
