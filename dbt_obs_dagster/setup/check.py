"""Everything in a project and its settings that breaks the policy."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

from msgspec import structs

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.audit.check import refusals
from dbt_obs_dagster.domain.errors import InputError, did_you_mean
from dbt_obs_dagster.domain.text import listed
from dbt_obs_dagster.runs.guard import protected_with_full_refresh
from dbt_obs_dagster.runs.project import IGNORED, PROTECTED, Project
from dbt_obs_dagster.runs.rules.audit_groups import AUDIT
from dbt_obs_dagster.runs.rules.holds import HOLD
from dbt_obs_dagster.runs.rules.limits import mistakes_in_meta
from dbt_obs_dagster.settings import FILE_NAME
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.setup.rules.tag_policy import Breach, tag_breaches
from dbt_obs_dagster.warehouses.choose import adapter_of


def breaches(project: Project) -> list[Breach]:
    graph = project.graph
    found = [
        *tag_breaches(project.policy.applied_to(graph), project.policy, _ignored(project)),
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
        *(
            Breach(node.path, node.node_id, "meta", mistake)
            for node in graph.nodes.values()
            for mistake in mistakes_in_meta(node)
        ),
        *(
            Breach(node.path, node.node_id, "audit", message)
            if node
            else Breach(FILE_NAME, None, "audit", message)
            for node, message in refusals(project, Archive(project.settings))
        ),
        *(Breach(FILE_NAME, None, rule, message) for rule, message in _in_settings(project)),
    ]
    return [structs.replace(breach, project=project.settings.project_name) for breach in found]


def _ignored(project: Project) -> set[str]:
    graph, ignored = project.graph, {*project.selected(IGNORED), *project.policy.built_elsewhere}
    if project.settings.check.ignore_packages:
        ignored |= {i for i, node in graph.nodes.items() if node.package != graph.project_name}
    return ignored


def _in_settings(project: Project) -> Iterator[tuple[str, str]]:
    known = {source.label for source in project.graph.sources}
    for name in project.settings.sources:
        if name not in known:
            yield "source", f"the project has no source table {name!r}.{did_you_mean(name, known)}"
    for label, selection in project.selections.items():
        if selection.problem and label == PROTECTED:
            yield "protected", f"{PROTECTED}: {selection.problem}"
        elif selection.problem and label == HOLD:
            yield "hold", f"{HOLD}: {selection.problem}"
        elif selection.problem and label == IGNORED:
            yield "ignore", f"{IGNORED}: {selection.problem}"
        elif selection.problem and label in project.settings.schedules.cadences:
            yield "cadence", f"cadence {label}: {selection.problem}"
        elif selection.problem and label != AUDIT:
            yield "lane", f"lane {label}: {selection.problem}"
    for job, schedule in project.settings.scheduled.items():
        try:
            replace(Profile.of(project.settings), chosen_target=schedule.target).require()
        except InputError as error:
            if schedule.target:
                yield "target", f"the target of {job}: {error}"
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
    settings, profile = project.settings, Profile.of(project.settings)
    in_profile = profile.connection("threads") or ""

    def opened(job: str) -> int:
        return (settings.threads_for(job) or (int(in_profile) if in_profile.isdigit() else 1)) + 1

    lanes = {lane: opened(lane) for lane in settings.lanes}
    cadences = [opened(job) for job in project.cadences.names if project.cadences.assets(job)]
    each = ", ".join(f"{lane} {count}" for lane, count in lanes.items())
    if (adapter := adapter_of(profile)).files:
        most = max(lanes.values())
        return (
            f"Lanes queue on {adapter.title}, so they open at most {most} connections together "
            f"({each})."
        )
    return (
        f"Lanes can open {sum(lanes.values())} warehouse connections together ({each}), "
        f"or {sum(lanes.values()) + sum(cadences)} while the cadence jobs run too."
    )
