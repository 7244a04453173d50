"""The impact command, with its answer for a terminal and as a comment for a pull request."""

import re
from collections.abc import Iterator, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from dbt_obs_dagster.cli.output import AsJson, print_json, say
from dbt_obs_dagster.cli.tables import print_table
from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.domain.project.graph import node_from_id
from dbt_obs_dagster.domain.text import amount, counted, listed, shortened, span
from dbt_obs_dagster.lineage.impact.assess import assess
from dbt_obs_dagster.lineage.rules.impact.answer import Affected, Impact, Rebuild
from dbt_obs_dagster.lineage.rules.impact.findings import columns_in_words
from dbt_obs_dagster.settings import load_settings

# GitHub refuses a comment of more than 65,536 characters.
_MOST_CHARACTERS = 60_000
_TESTS = ("test", "unit_test")
_TABLES = ("model", "seed", "snapshot")
# An underscore within a word is no markup, and an address is only linked.
_MARKUP = re.compile(r"[\\`*\[\]|~$#!]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])")


class FailOn(StrEnum):
    breaking = "breaking"
    warning = "warning"


class _Table(NamedTuple):
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    is_folded: bool = False


def impact(
    state: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Compare with the manifest.json in this dbt target folder."
        ),
    ] = None,
    project: Annotated[str | None, typer.Option(help="Compile only this project.")] = None,
    target: Annotated[
        str | None, typer.Option(help="Compare with this target's runs. Default: the settings'.")
    ] = None,
    fail_on: Annotated[
        FailOn | None, typer.Option(help="Exit 1 if something breaks, or on any warning.")
    ] = None,
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Print a comment for a pull request.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    if markdown and as_json:
        raise InputError("Give --json or --markdown, not both.")
    found = assess(load_settings(), project=project, target=target, state=state)
    if as_json:
        print_json(found)
    elif markdown:
        say(as_markdown(found))
    else:
        print_impact(found)
    fails = {FailOn.breaking: found.is_breaking, FailOn.warning: bool(found.warnings)}
    raise typer.Exit(int(fail_on is not None and fails[fail_on]))


def _headline(impact: Impact) -> str:
    if not impact.changes and not impact.affected and not impact.warnings:
        return "Nothing has changed."
    kinds = [one.resource_type for one in impact.affected]
    counts = {
        "model": sum(kind in _TABLES for kind in kinds),
        "test": sum(kind in _TESTS for kind in kinds),
        "exposure": kinds.count("exposure"),
    }
    reached = ", ".join(counted(count, noun) for noun, count in counts.items() if count)
    breaking = tuple(dict.fromkeys(w.name for w in impact.warnings if w.severity == "breaking"))
    verb = "affects" if len(impact.changes) == 1 else "affect"
    if breaking:
        verdict = f"It breaks {listed(breaking, 3)}."
    elif impact.warnings:
        verdict = f"Nothing is sure to break, but see {counted(len(impact.warnings), 'warning')}."
    else:
        verdict = "Nothing breaks."
    return f"{counted(len(impact.changes), 'change')} {verb} {reached or 'no model'}. {verdict}"


def _tables(impact: Impact) -> Iterator[_Table]:
    def whose(one: Affected) -> list[str]:
        return [", ".join(one.owners), one.domain or ""]

    rows = [[one.name, one.severity, one.message] for one in impact.warnings]
    yield _Table("Warnings", ("node", "severity", "problem"), rows)
    rows = [
        [
            one.name,
            one.kind.replace("_", " "),
            listed((*one.columns.changed, *one.columns.added, *one.columns.removed), 6),
            listed(tuple(one.edited), 4),
            one.path or "",
        ]
        for one in impact.changes
    ]
    yield _Table("Changes", ("node", "class", "columns", "edited", "file"), rows)
    tests = [one for one in impact.affected if one.resource_type in _TESTS]
    tables = [one for one in impact.affected if one.resource_type in (*_TABLES, "source")]
    others = [
        one for one in impact.affected if one.resource_type not in (*_TESTS, *_TABLES, "source")
    ]
    rows = [[a.name, columns_in_words(a.kind, a.columns), a.reason, *whose(a)] for a in tables]
    yield _Table("Affected models", ("model", "effect", "because", "owner", "domain"), rows)
    rows = [[a.name, a.resource_type.replace("_", " "), a.reason, *whose(a)] for a in others]
    yield _Table("Also affected", ("name", "kind", "because", "owner", "domain"), rows)
    rows = [[one.name, one.reason, *whose(one)] for one in tests]
    yield _Table("Affected tests", ("test", "because", "owner", "domain"), rows, is_folded=True)


def _names(node_ids: Sequence[str], most: int = 5) -> str:
    return listed(tuple(node_from_id(node_id).label for node_id in node_ids), most)


def _estimate(rebuild: Rebuild) -> str:
    what = f"Rebuilding {counted(len(rebuild.node_ids), 'model')}, with tests,"
    if rebuild.seconds is None:
        return f"{what} has no history to estimate from."
    about = "at least" if rebuild.without_time or rebuild.untimed_full_refresh else "about"
    text = f"{what} takes {about} {span(rebuild.seconds)} on one thread"
    text += f" ({span(rebuild.longest_chain_s or 0)} on the longest chain)"
    if rebuild.cost is None:
        text += ". Its cost is unknown."
    else:
        about = "at least" if rebuild.without_cost else about
        text += f", and costs {about} {amount(rebuild.cost)} {rebuild.currency}."
    if rebuild.without_time:
        text += f" No build of {_names(rebuild.without_time)} is recorded."
    if rebuild.untimed_full_refresh:
        text += f" No full refresh of {_names(rebuild.untimed_full_refresh)} is recorded."
    return text


def _remarks(impact: Impact) -> Iterator[str]:
    if impact.spared:
        count = counted(len(impact.spared), "model")
        yield f"Spared: {count} that state:modified+ would rebuild ({_names(impact.spared, 10)})."
    if impact.unknown:
        count = counted(len(impact.unknown), "model")
        names = _names(list(impact.unknown))
        yield f"Not analysed, so counted as reading everything: {count} ({names})."
    yield from impact.notes
    yield f"Compared with {impact.compared_with}."


def print_impact(impact: Impact) -> None:
    print(_headline(impact))
    for table in (table for table in _tables(impact) if table.rows):
        print(f"\n{table.title}")
        print_table(table.columns, table.rows)
    if impact.rebuild.node_ids:
        say("\n  ".join([f"\n{_estimate(impact.rebuild)}", *impact.rebuild.commands]))
    say("", *_remarks(impact))


def _escaped(text: str) -> str:
    """A name from a branch must not become a link, a tag or a mention in the comment."""
    text = _MARKUP.sub(r"\\\g<0>", " ".join(shortened(text, 600).split()))
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"(?<![\w.])@", "@\u200b", text)


def as_markdown(impact: Impact) -> str:
    most = 200
    while len(text := "\n".join(_markdown_lines(impact, most))) > _MOST_CHARACTERS and most:
        most //= 2
    return text


def _markdown_lines(impact: Impact, most_rows: int) -> Iterator[str]:
    yield from ("<!-- dbt-obs impact -->", f"### {_escaped(_headline(impact))}")
    for table in (table for table in _tables(impact) if table.rows):
        if table.is_folded:
            yield f"\n<details><summary>{table.title} ({len(table.rows):,})</summary>\n"
        else:
            yield f"\n**{table.title}**\n"
        yield f"| {' | '.join(column.capitalize() for column in table.columns)} |"
        yield "|---" * len(table.columns) + "|"
        yield from (f"| {' | '.join(map(_escaped, row))} |" for row in table.rows[:most_rows])
        if len(table.rows) > most_rows:
            yield f"\n{len(table.rows) - most_rows:,} more are in `dbt-obs impact --json`."
        yield from ["\n</details>"] if table.is_folded else []
    if impact.rebuild.node_ids:
        yield f"\n{_escaped(_estimate(impact.rebuild))}\n"
        commands = "\n".join(impact.rebuild.commands)
        if len(commands) > _MOST_CHARACTERS // 2:
            yield "The selection is too long to show. It is in `dbt-obs impact --json`."
        else:
            fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", commands))])
            yield f"{fence}sh\n{commands}\n{fence}"
    yield from (f"\n{_escaped(remark)}" for remark in _remarks(impact))
