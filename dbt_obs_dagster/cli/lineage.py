"""The lineage command."""

from collections.abc import Iterator, Sequence
from typing import Annotated

import typer

from dbt_obs_dagster.answers.column_lineage import Coverage, TargetLineage, Traced, find_among
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.cli.output import AsJson, Project, Target, print_json, say
from dbt_obs_dagster.cli.state import recorded_settings
from dbt_obs_dagster.domain.project.column_lineage import ANY
from dbt_obs_dagster.domain.targets import title_of
from dbt_obs_dagster.domain.text import counted
from dbt_obs_dagster.lineage.recorded import recorded_targets
from dbt_obs_dagster.lineage.rules.paths import Direction, Place, Step, edges_from, starts
from dbt_obs_dagster.settings.projects import recorded_name

# A deeper tree is not indented further.
_MOST_LEVELS = 30


def lineage(
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="MODEL[.COLUMN]", help="Without it, says how many models were analysed."
        ),
    ] = None,
    up: Annotated[bool, typer.Option("--up", "--upstream", help="Only what it reads.")] = False,
    down: Annotated[
        bool, typer.Option("--down", "--downstream", help="Only what reads it.")
    ] = False,
    depth: Annotated[int | None, typer.Option(min=1, help="The most steps to follow.")] = None,
    project: Project = None,
    target: Target = None,
    as_json: AsJson = False,
) -> None:
    settings = recorded_settings()
    archive = Archive(settings)
    scopes = recorded_targets(settings, archive, recorded_name(settings, project), target)
    first = {scope[0]: scope for scope in reversed(scopes)}.values()
    targets = [TargetLineage.read(archive, scope) for scope in scopes if scope in first]
    if name is None:
        coverages = [own.coverage() for own in targets]
        if as_json:
            return print_json(coverages)
        return say(*coverage_lines(targets, coverages))
    own, node, column = find_among(targets, name)
    directions: set[Direction] = {"up", "down"} if up == down else {"up" if up else "down"}
    traced = own.traced(node, column, directions, depth)
    if as_json:
        return print_json(traced)
    return say(*traced_lines(own, traced, depth))


def coverage_lines(
    targets: Sequence[TargetLineage], coverages: Sequence[Coverage]
) -> Iterator[str]:
    for target, own in zip(targets, coverages, strict=True):
        share = f"{own.analysed:,} of {counted(own.models, 'model')} analysed"
        yield f"{title_of(target.scope)}: {share}, {counted(own.edges, 'column edge')}."
        yield from _unknown_lines(target, own.unknown)


def _unknown_lines(target: TargetLineage, unknown: dict[str, str]) -> Iterator[str]:
    if unknown:
        yield "\nThese count as reading every column of their parents:"
        yield from (f"  {target.graph.node(i).label}: {why}" for i, why in unknown.items())


def traced_lines(target: TargetLineage, traced: Traced, depth: int | None) -> Iterator[str]:
    subject = _label(target, (traced.node_id, traced.column_name or ANY))
    yield f"{subject} in {title_of(target.scope)}"
    ways: dict[Direction, list[Step] | None] = {"up": traced.upstream, "down": traced.downstream}
    for way, steps in ways.items():
        if steps is None:
            continue
        yield "\nMade from" if way == "up" else "\nRead by"
        places = starts(target.lineage, traced.node_id, traced.column_name, way)
        if traced.column_name:
            lines = list(_tree(target, places[0], way, depth))
            lines = lines or ["  No column." if way == "up" else "  No model."]
            yield from lines
            if way == "up":
                yield from _deciding_rows(target, steps)
        else:
            yield from list(_by_column(target, places, way, depth)) or ["  Nothing."]
    yield from _unknown_lines(target, traced.unknown)


def _label(target: TargetLineage, place: Place) -> str:
    name, column = target.graph.node(place[0]).label, place[1]
    return f"{name} (its rows)" if column is None else name if column == ANY else f"{name}.{column}"


def _tree(target: TargetLineage, start: Place, way: Direction, depth: int | None) -> Iterator[str]:
    stack, seen = [(start, 0)], set()
    while stack:
        place, level = stack.pop()
        further = [] if level == depth else edges_from(target.lineage, place, way)
        is_repeat = place in seen and bool(further)
        if level:
            remark = " (any column)" if place[1] == ANY else ""
            remark += " (see above)" if is_repeat else ""
            yield f"{'  ' * min(level, _MOST_LEVELS)}{_label(target, place)}{remark}"
        if further and not is_repeat:
            seen.add(place)
            stack += [(end, level + 1) for end in reversed(dict.fromkeys(e for _, e in further))]


def _deciding_rows(target: TargetLineage, steps: list[Step]) -> Iterator[str]:
    by_node: dict[str, list[str]] = {}
    for step in (step for step in steps if step.kind == "rows"):
        column = _label(target, (step.parent_node_id, step.parent_column_name))
        by_node.setdefault(step.node_id, []).append(column)
    if by_node:
        yield "\nRows are filtered, joined, grouped or ordered"
        for node_id, read in by_node.items():
            yield f"  in {target.graph.node(node_id).label} by {', '.join(read)}"


def _by_column(
    target: TargetLineage, places: list[Place], way: Direction, depth: int | None
) -> Iterator[str]:
    for place in places:
        # `*` would repeat what the named columns have said.
        is_repeat = place[1] == ANY and len(places) > (2 if way == "up" else 1)
        if not is_repeat and (lines := list(_tree(target, place, way, depth))):
            yield f"  {place[1] or '(its rows)'}"
            yield from (f"  {line}" for line in lines)
