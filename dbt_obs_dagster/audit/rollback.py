"""Restores the rows that a model's last publication replaced."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.audit.models import Member, Models
from dbt_obs_dagster.audit.rules.names import Kept, kept_among
from dbt_obs_dagster.audit.warehouse import Stage, connected, refusal_of_target
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.domain.records import REJECTED_KEPT_FOR, NodeResult
from dbt_obs_dagster.domain.statuses import ROLLED_BACK
from dbt_obs_dagster.domain.text import counted, listed, moment
from dbt_obs_dagster.runs.launch import Rollback
from dbt_obs_dagster.runs.project import Project
from dbt_obs_dagster.runs.resources import table_resources
from dbt_obs_dagster.runs.rules.audit_groups import AUDIT, groups_of
from dbt_obs_dagster.runs.states import States
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.staging.drafts import Parsed
from dbt_obs_dagster.warehouses.publishing import Publication

_MOST_NAMES = 20


def rollback_of(
    project: Project, archive: Archive, node: Node, on_wait: Callable[[str], None]
) -> Rollback:
    """Says what a rollback would do, and changes nothing. It raises if there can be none."""
    settings, graph, selected = project.settings, project.graph, project.selected(AUDIT)
    groups = groups_of(graph, selected, graph.nodes.keys())
    group = next((group for group in groups if node.node_id in group.members), None)
    if group is None:
        raise ObsError(f"{node.label} is not in {AUDIT}, so no earlier rows of it are kept.")
    if node.materialized == "view":
        raise ObsError(f"{node.label} is a view. Roll back a table that it reads, or its SQL.")
    if refusal := refusal_of_target(settings, archive):
        raise ObsError(f"Nothing can be rolled back, because {refusal}.")
    member = Models(Parsed.of(project), selected).member(node.node_id)
    with _holding(project, archive, node, on_wait), connected(settings) as stage:
        version = _last_version(stage, member)
        count, path = stage.publisher.schemas.count, stage.publisher.path
        tables = member.staged._replace(name=version.name), member.production
        then, now = (count(path(table), stage.publisher.budget) for table in tables)
    lines = [
        f"{node.label} would get back the {counted(then, 'row')} that it had until "
        f"{moment(version.at)}, in place of its {now:,}. Those are kept for "
        f"{REJECTED_KEPT_FOR.days} days, or until it is next rejected or rolled back.",
        *_below(project, archive, node, version.at),
    ]
    if others := [graph.node(i).label for i in group.members if i != node.node_id]:
        lines.append(f"It is published together with {listed(others)}, and rolled back alone.")
    lines.append("Its next run builds and publishes it again, so fix the cause before that.")

    def perform() -> NodeResult:
        began = datetime.now(UTC)
        with connected(settings) as stage:
            if _last_version(stage, member) != version:
                raise ObsError(f"{node.label} was published again meanwhile. Nothing was changed.")
            restore(stage, member, version)
            stage.prune([member], max(settings.audit.keep, 1))
        return NodeResult(
            node_id=node.node_id,
            status=ROLLED_BACK,
            message=f"It has the rows that it had until {moment(version.at)}.",
            started_at=began,
            finished_at=datetime.now(UTC),
        )

    return Rollback("\n".join(lines), version.name, perform)


def restore(stage: Stage, member: Member, version: Kept) -> None:
    """The version is used up, so that a further rollback goes further back."""
    publisher, earlier = stage.publisher, member.staged._replace(name=version.name)
    table = stage.tables([member]).get(member.node.node_id)
    if not (table and table.state.exists):
        raise ObsError(f"The table of {member.node.label} is missing, or cannot be read.")
    if obstacle := publisher.obstacle(member.production, table, is_copied=member.is_copied):
        raise ObsError(f"{member.node.label} cannot be replaced safely, because {obstacle}.")
    replaced = stage.new_name(member, "rejected", stage.listing(member))
    publication = Publication(earlier, member.production, replaced)
    publisher.publish(publication, table, publisher.dropping(earlier, is_view=False))


def _last_version(stage: Stage, member: Member) -> Kept:
    tables = (name for name, is_view in stage.listing(member).items() if not is_view)
    if versions := kept_among(tables, member.staged.name, "until"):
        return versions[0]
    raise ObsError(
        f"No earlier rows of {member.node.label} are kept. Each publication keeps those that it "
        "replaces, up to audit.keep versions, and each rollback uses one."
    )


@contextmanager
def _holding(
    project: Project, archive: Archive, node: Node, on_wait: Callable[[str], None]
) -> Iterator[None]:
    with archive.leases.open(f"a look at {node.label} for a rollback") as lease:
        lease.acquire(table_resources(project.settings, project.settings, [node.node_id]), on_wait)
        yield


def _below(project: Project, archive: Archive, node: Node, since: datetime) -> Iterator[str]:
    graph, profile = project.graph, Profile.of(project.settings)
    state = States(archive).of((profile.project_name, profile.target_name))
    below = graph.descendants(node.node_id)
    tables = [
        own.label
        for own in graph.in_order
        if own.node_id in below and own.is_built and own.materialized != "view"
        if (built := state.node(own.node_id).success) and built.at > since
    ]
    if tables:
        yield f"Built from the rows that go, and left as they are: {listed(tables, _MOST_NAMES)}."
        yield (
            f"To build those again: dbt-obs launch --command build --select {node.label}+ "
            f"--exclude {node.label}. An incremental one may need --full-refresh."
        )
    else:
        yield "No table below it is known to have been built from the rows that go."
