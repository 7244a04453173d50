"""What `check` says of `audit.select`, by the rules that a run follows. It needs no warehouse."""

from collections.abc import Iterator

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.audit.models import Models
from dbt_obs_dagster.audit.warehouse import refusal_of_target
from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.domain.text import counted, listed
from dbt_obs_dagster.runs.project import Project
from dbt_obs_dagster.runs.rules.audit_groups import AUDIT, Group, groups_of
from dbt_obs_dagster.staging.drafts import Parsed


def refusals(project: Project, archive: Archive) -> Iterator[tuple[Node | None, str]]:
    """Yields each reason for which a run would refuse, with the node that it concerns, if any."""
    if not project.settings.audit.select:
        return
    if problem := project.audit_problem:
        yield None, f"{AUDIT}: {problem}"
    elif project.selected(AUDIT) and not project.selected(AUDIT) & project.graph.built:
        yield None, f"{AUDIT}: it matches nothing that has a table or a view."
    targets = {job.target or project.settings.target for job in project.settings.scheduled.values()}
    for target in sorted(targets, key=str):
        if refusal := refusal_of_target(project.settings.with_changes({"target": target}), archive):
            yield None, f"Nothing can be audited, because {refusal}."
    models = Models(Parsed.of(project), project.selected(AUDIT))
    for node_id, reason in models.refusals(_groups(project)).items():
        node = project.graph.node(node_id)
        yield node, f"{node.label} cannot be audited, and so is not built, because {reason}."


def remarks(project: Project) -> Iterator[str]:
    """What the audit does that its selection does not show."""
    graph, selected = project.graph, project.selected(AUDIT)
    groups = _groups(project)
    if not groups:
        return
    members = [graph.node(i) for group in groups for i in group.members]
    yield f"{counted(len(members), 'model')} published only once tested."
    for group in (group for group in groups if group.members[1:]):
        yield f"Published together: {listed((graph.node(i).label for i in group.members), 20)}."
    if joined := [node.label for node in members if node.node_id not in selected]:
        yield f"Audited too, since audited models need them first: {listed(joined, 20)}."
    untested = (graph.node(i).label for group in groups if not group.tests for i in group.members)
    if names := listed(untested, 20):
        yield f"Audited, but with no test to pass: {names}."
    staged = {node.node_id for node in members}
    views = (n for n in members if n.materialized == "view")
    if names := listed(
        n.label for n in views if not staged.issuperset(graph.tables_read(n.node_id))
    ):
        yield f"Views that show the rows of unaudited tables before any test: {names}."
    gates = {test for group in groups for test in group.tests}
    declared = (
        node for node in graph.nodes.values() if node.is_test and node.attached_to in staged
    )
    if names := listed(node.label for node in declared if node.node_id not in gates):
        yield f"Tests that hold nothing back, as they run with a later model: {names}."


def _groups(project: Project) -> list[Group]:
    """Those of each job together, since only what one run builds is published together."""
    graph, cadences = project.graph, project.cadences
    jobs = (cadences.nodes(job) for job in cadences.order if project.selected(AUDIT))
    return [group for nodes in jobs for group in groups_of(graph, project.selected(AUDIT), nodes)]
