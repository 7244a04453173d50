"""Everything in a project and its settings that breaks the policy."""

from collections.abc import Iterator
from itertools import combinations

from dbt_obs_dagster.dbt_io.project_files import ProjectFiles
from dbt_obs_dagster.domain.errors import did_you_mean
from dbt_obs_dagster.domain.jobs import CADENCES
from dbt_obs_dagster.domain.text import listed
from dbt_obs_dagster.runs.guard import protected_with_full_refresh
from dbt_obs_dagster.runs.project import PROTECTED, Project
from dbt_obs_dagster.settings import FILE_NAME
from dbt_obs_dagster.setup.rules.tag_policy import Breach, tag_breaches


def breaches(project: Project) -> list[Breach]:
    graph = project.graph
    return [
        *tag_breaches(graph, list(project.settings.domains), project.cadences),
        *(
            Breach(
                node.path,
                node.node_id,
                "protected",
                f"{node.label} is protected, but its config asks for a full refresh on every "
                "run, so no job builds it.",
            )
            for node in protected_with_full_refresh(project, graph.assets)
        ),
        *(Breach(FILE_NAME, None, rule, message) for rule, message in _in_settings(project)),
    ]


def _in_settings(project: Project) -> Iterator[tuple[str, str]]:
    known = {source.label for source in project.graph.sources}
    for name in project.settings.sources:
        if name not in known:
            yield "source", f"the project has no source table {name!r}.{did_you_mean(name, known)}"
    for label, selection in project.selections.items():
        if selection.problem and label == PROTECTED:
            yield "protected", f"{PROTECTED}: {selection.problem}"
        elif selection.problem:
            yield "lane", f"lane {label}: {selection.problem}"
    for (first, ours), (second, theirs) in combinations(project.policy.lanes.items(), 2):
        if shared := tuple(project.graph.node(i).label for i in sorted({*ours} & {*theirs})):
            yield (
                "lane",
                f"lanes {first} and {second} overlap in {listed(shared, 10)}. "
                f"Only {first} builds those.",
            )


def connections(project: Project) -> str:
    """Says how many warehouse connections the lanes can open together.

    Each attempt opens one for each thread, and one more of its own.
    """
    settings, files = project.settings, ProjectFiles.of(project.settings)
    in_profile = files.connection("threads") or ""

    def opened(job: str) -> int:
        return (settings.threads_for(job) or (int(in_profile) if in_profile.isdigit() else 1)) + 1

    lanes = {lane: opened(lane) for lane in settings.lanes}
    cadences = [opened(job) for job in CADENCES if project.cadences.assets(job)]
    each = ", ".join(f"{lane} {count}" for lane, count in lanes.items())
    if files.connection("type") == "duckdb":
        most = max(lanes.values())
        return f"Lanes queue on DuckDB, so they open at most {most} connections together ({each})."
    return (
        f"Lanes can open {sum(lanes.values())} warehouse connections together ({each}), "
        f"or {sum(lanes.values()) + sum(cadences)} while the cadence jobs run too."
    )
