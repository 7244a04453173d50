"""Resolves a mute's selection on recorded graphs.

dbt itself is not asked, because a mute has to work while the project does not parse.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from dbt_obs_dagster.domain.errors import InputError, check_selection, did_you_mean
from dbt_obs_dagster.domain.project.domains import Domains
from dbt_obs_dagster.domain.project.graph import Graph, Node

# The models that each job should build on its schedule, by the job's name.
Jobs = Mapping[str, Collection[str]]

EVERYTHING = "*"
_TERM = re.compile(r"(?:(\d*)(\+))?(?:([\w.]+):)?(.+?)(?:(\+)(\d*))?")


def _paths(node: Node) -> list[str]:
    path = PurePosixPath((node.path or "").replace("\\", "/"))
    return [str(path), *map(str, path.parents[:-1])] if node.path else []


# What a pattern is compared with, by the method that precedes it.
_METHODS: dict[str, Callable[[Node, Domains], Iterable[str | None]]] = {
    "": lambda node, _: [node.node_id, node.label, *([] if node.is_source else [node.name])],
    "tag": lambda node, _: node.tags,
    "domain": lambda node, domains: domains.all_of(node.node_id),
    "source": lambda node, _: [node.source_name, node.label] if node.is_source else [],
    "path": lambda node, _: _paths(node),
    "group": lambda node, _: [node.group],
    "package": lambda node, _: [node.package],
    "resource_type": lambda node, _: [node.resource_type],
    "job": lambda *_: [],
}


def select(
    selection: str, projects: Sequence[tuple[Graph, Domains]], jobs: Jobs
) -> frozenset[str] | None:
    """Returns the ids of the nodes and their tests, and the names of the jobs and domains.

    As in dbt, a space means either and a comma means both. None stands for everything.
    """
    check_selection("SELECTION", selection)
    if not (words := selection.split()):
        raise InputError("Name what to mute, such as a model, tag:NAME or job:NAME.")
    if EVERYTHING in words:
        return None
    chosen: set[str] = set()
    for word in words:
        found = set.intersection(*(_term(term, projects, jobs) for term in word.split(",")))
        if not found:
            raise InputError(f"Nothing matches every part of {word!r}.")
        chosen |= found
    tests = ((g, node) for g, _ in projects for node in g.nodes.values() if node.is_test)
    return frozenset(chosen | {t.node_id for g, t in tests if not chosen.isdisjoint(g.tested(t))})


def _term(term: str, projects: Sequence[tuple[Graph, Domains]], jobs: Jobs) -> set[str]:
    if not (parts := _TERM.fullmatch(term)):
        raise InputError("SELECTION has a comma with nothing on one side.")
    up_steps, up, method, pattern, down, down_steps = (part or "" for part in parts.groups())
    if not method and ("/" in pattern or pattern.endswith((".sql", ".py", ".csv"))):
        method, pattern = "path", str(PurePosixPath(pattern))
    if method not in _METHODS:
        known = ", ".join(f"{name}:" for name in _METHODS if name)
        raise InputError(f"A mute cannot select by {method}:. It takes names, and {known}.")
    pattern = pattern.rstrip("/")

    def matches(value: str | None) -> bool:
        return bool(value) and fnmatchcase((value or "").lower(), pattern.lower())

    found, seen = set(), set(jobs if method in ("", "job") else ())
    for graph, domains in projects:
        values = {i: list(_METHODS[method](node, domains)) for i, node in graph.nodes.items()}
        seen.update(value for own in values.values() for value in own if value)
        named = {node_id for node_id, own in values.items() if any(map(matches, own))}
        found |= named
        found |= _within(named, graph.parents, up_steps) if up else set()
        found |= _within(named, graph.children, down_steps) if down else set()
    if method == "domain":
        # A budget's subject starts with its domain.
        found |= set(filter(matches, seen))
    if method == "job" or (not method and not found):
        found = {subject for job in filter(matches, jobs) for subject in (job, *jobs[job])}
    if not found:
        raise InputError(f"Nothing recorded matches {term!r}.{did_you_mean(pattern, seen)}")
    return found


def _within(starts: set[str], step: Callable[[str], list[Node]], steps: str) -> set[str]:
    reached, edge, taken = set(starts), starts, 0
    while edge and (not steps or taken < int(steps[:9])):
        edge = {node.node_id for node_id in edge for node in step(node_id)} - reached
        reached |= edge
        taken += 1
    return reached
