"""The audit's part in an attempt: before dbt starts, and after it has ended."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import UTC, datetime

from msgspec import structs

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.audit.layout import MANIFEST, PROJECT, Layout, laid_out
from dbt_obs_dagster.audit.models import Member
from dbt_obs_dagster.audit.overlay import variable_of
from dbt_obs_dagster.audit.warehouse import Stage, connected, refusal_of_target
from dbt_obs_dagster.dbt_io.command import Command, ProjectPaths
from dbt_obs_dagster.dbt_io.process import PARTIAL_PARSE
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.domain.records import NodeResult, Record, Statement
from dbt_obs_dagster.domain.statuses import REJECTED
from dbt_obs_dagster.runs.attempts.attempt import Plan
from dbt_obs_dagster.runs.attempts.staged import StagedBuild
from dbt_obs_dagster.runs.rules.audit_groups import groups_of, left_out
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.warehouses.publishing import Publication, Step
from dbt_obs_dagster.warehouses.session import Relation
from dbt_obs_dagster.warehouses.table_states import Table


@contextmanager
def staged_build(
    settings: Settings, archive: Archive, plan: Plan, command: Command
) -> Iterator[StagedBuild]:
    """`command` has the nodes that are left after holds and reuse."""
    planned, profile = command.planned or frozenset(), Profile.of(settings)
    with ExitStack() as stack:
        try:
            if refusal := refusal_of_target(settings, archive):
                raise ObsError(refusal)
            layout, folder = stack.enter_context(laid_out(settings, plan, planned))
        except ObsError as error:
            groups = groups_of(plan.graph, plan.audit.selected, planned)
            layout = Layout(groups, dict.fromkeys(plan.audit.selected & planned, str(error)))
        build = _Build(settings, plan, planned, layout)
        build.prepare()
        results = build.left_out()
        command = command.without({result.node_id for result in results})
        if not (layout.staging and build.steps):
            yield StagedBuild(command, results)
            return
        publishers = {layout.staging.publishers[node_id] for node_id in build.steps}
        yield StagedBuild(
            replace(command, planned=(command.planned or frozenset()) | publishers),
            results,
            layout.staging,
            replace(ProjectPaths.of(profile), project_dir=folder / PROJECT),
            folder / PARTIAL_PARSE,
            {variable_of(i): json.dumps(steps) for i, steps in build.steps.items()},
            (folder / MANIFEST).read_bytes(),
            build.tables,
            build.tidy,
        )


class _Build:
    def __init__(
        self, settings: Settings, plan: Plan, planned: frozenset[str], layout: Layout
    ) -> None:
        self._settings, self._plan, self._planned, self._layout = settings, plan, planned, layout
        self._refused = dict(layout.refused)
        self._statements: list[Statement] = []
        # By the member's id.
        self._publications: dict[str, Publication] = {}
        self.steps: dict[str, list[Step]] = {}
        self.tables: dict[str, tuple[str, str]] = {}

    def left_out(self) -> list[NodeResult]:
        graph, groups = self._plan.graph, self._layout.groups
        return left_out(graph, groups, self._refused, self._planned, datetime.now(UTC))

    def prepare(self) -> None:
        members = self._layout.members
        if not members:
            return
        try:
            with connected(self._settings, self._plan.limits.run_s) as stage:
                self._statements = stage.statements
                tables = stage.tables(members.values())
                for together in _by_schema(members.values()):
                    if not (listing := stage.listing(together[0])):
                        stage.publisher.make_schema(together[0].staged)
                    for member in together:
                        self._prepare(stage, member, tables.get(member.node.node_id), listing)
                for group in self._layout.groups:
                    if self.steps.keys() >= set(group.members):
                        own = [self._publications[node_id] for node_id in group.members]
                        self.steps[group.members[0]][:0] = stage.publisher.beginning(own)
        except ObsError as error:
            self._refused |= dict.fromkeys(members, f"the stage could not be made ready:\n{error}")
        gone = {result.node_id for result in self.left_out()}
        self.steps = {
            node_id: steps for node_id, steps in self.steps.items() if node_id not in gone
        }

    def _prepare(
        self, stage: Stage, member: Member, table: Table | None, listing: dict[str, bool]
    ) -> None:
        node_id, publisher = member.node.node_id, stage.publisher
        # dbt would build an incremental model from nothing, and publishing would lose its history.
        if table is None:
            self._refused[node_id] = "its table in production could not be looked up"
            return
        old = table if table.state.exists else None
        is_copied = bool(member.is_copied and old and not old.state.is_view)
        try:
            stage.clear(member, listing)
            if old and (
                obstacle := publisher.obstacle(member.production, old, is_copied=is_copied)
            ):
                self._refused[node_id] = obstacle
                return
            signature = stage.copy(member) if is_copied else None
        except ObsError as error:
            self._refused[node_id] = f"its table in the stage could not be made ready:\n{error}"
            return
        self.tables[node_id] = member.relation_name, publisher.path(member.staged)
        publication = Publication(
            member.staged,
            member.production,
            stage.new_name(member, "until", listing),
            keeps_replaced=self._settings.audit.keep > 0 and not member.is_view,
            is_view=member.is_view,
            schemas={m.staged.schema: m.production.schema for m in self._layout.members.values()},
            rebuilt_views=list(self._views_on(node_id)),
            signature=signature,
        )
        self._publications[node_id] = publication
        self.steps[node_id] = publisher.publishing(publication, old)

    def _views_on(self, node_id: str) -> Iterator[Relation]:
        graph = self._plan.graph
        for node in map(graph.node, sorted(graph.consumers(node_id) & self._planned)):
            if node.materialized == "view":
                yield Relation(node.schema or "", node.identifier or node.name, node.database)

    def tidy(self, record: Record) -> Record:
        members = {node_id: self._layout.members[node_id] for node_id in self.steps}
        rejected = {result.node_id for result in record.results if result.status == REJECTED}
        kept: dict[str, str] = {}
        with connected(self._settings) as stage:
            listings = [(own, stage.listing(own[0])) for own in _by_schema(members.values())]
            # A view needs the tables below it until its rows have been copied.
            for together, listing in listings:
                for member in (own for own in together if own.node.node_id in rejected):
                    kept |= _keep_rejected(stage, member, listing)
            for together, listing in listings:
                for member in together:
                    stage.clear(member, listing)
                stage.prune(together, self._settings.audit.keep)
        statements = [*self._statements, *record.statements, *stage.statements]
        return structs.replace(record, statements=statements, rejected_tables=kept)


def _keep_rejected(stage: Stage, member: Member, listing: Mapping[str, bool]) -> dict[str, str]:
    copy = stage.new_name(member, "rejected", listing)
    step = stage.publisher.keeping_rows(member.staged, copy, is_view=member.is_view)
    try:
        stage.perform(member, "keeps the rejected rows", [step])
    except ObsError:
        # A view's query may be what its test could not run.
        return {}
    return {member.relation_name: stage.publisher.path(copy)}


def _by_schema(members: Iterable[Member]) -> list[list[Member]]:
    found = defaultdict(list)
    for member in members:
        found[member.staged.database, member.staged.schema].append(member)
    return list(found.values())
