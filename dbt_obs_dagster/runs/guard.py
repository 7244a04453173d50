"""The one guard between any run and dbt. Only it makes a plan, and an attempt needs a plan.

It keeps a table from being rebuilt from nothing by accident, whatever started the run.
"""

from collections.abc import Iterable, Set
from dataclasses import dataclass, replace
from functools import partial

from msgspec import structs

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.dbt_io.command import Command
from dbt_obs_dagster.dbt_io.manifests.fingerprints import Fingerprints
from dbt_obs_dagster.dbt_io.project_files import ProjectFiles
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.domain.jobs import ALL, MANUAL
from dbt_obs_dagster.domain.project.graph import Graph, Node
from dbt_obs_dagster.domain.records import GivenValues, Policy
from dbt_obs_dagster.domain.statuses import ROLLBACK
from dbt_obs_dagster.runs.attempts.attempt import Plan
from dbt_obs_dagster.runs.attempts.hold import HoldRequest
from dbt_obs_dagster.runs.job_values import JobValues
from dbt_obs_dagster.runs.project import (
    PROTECTED,
    Project,
    current_project,
    parsed_project,
    with_selections,
    with_vars,
)
from dbt_obs_dagster.runs.resources import table_resources
from dbt_obs_dagster.runs.reuse.request import ReuseRequest
from dbt_obs_dagster.runs.rules.audit_groups import AUDIT, AuditRequest, groups_of
from dbt_obs_dagster.runs.rules.backfills import partition_vars, told_by_vars
from dbt_obs_dagster.runs.rules.cadences import Cadences
from dbt_obs_dagster.runs.rules.holds import HOLD
from dbt_obs_dagster.runs.rules.launch import BUILDING, RUN_OPERATION, keeps_state, rebuilt
from dbt_obs_dagster.runs.rules.limits import Limits
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.sections.dbt_vars import ANY_TIME

FULL_REFRESH = "--full-refresh"
# Labels a parse as a job's name does. No job can have such a name.
_NO_VARS = "no vars"


@dataclass(frozen=True)
class Guard:
    archive: Archive
    # `usual` is the project as the code location shows it, and `launched` is the project as parsed
    # with this run's vars and target.
    usual: Project
    launched: Project
    given: GivenValues | None = None
    # The job's own policy, if it has nodes that the usual project lacks.
    policy: Policy | None = None

    @classmethod
    def of_job(cls, archive: Archive, usual: Project, values: JobValues) -> "Guard":
        """Parses the project again only if the job has vars or a target of its own."""
        launched = replace(usual, settings=values.settings)
        if not values.settings.job or usual.parse_error:
            return cls(archive, usual, launched, values.given)
        launched = replace(parsed_project(values.settings, archive), borders=usual.borders)
        if launched.parse_error or launched.graph.nodes.keys() <= usual.graph.nodes.keys():
            return cls(archive, usual, launched, values.given)
        # The usual parse cannot say which lane or cadence selects a node that it lacks.
        launched = with_selections(launched, archive)
        return cls(archive, usual, launched, values.given, launched.policy)

    def nodes_of(self, job: str, wanted: Set[str]) -> set[str]:
        """Returns the wanted nodes, with those that the job's own vars enable and disable."""
        if self.launched.parse_error or self.launched.manifest_id == self.usual.manifest_id:
            return set(wanted)
        graph = self.launched.graph
        own = Cadences(graph, self.policy or self.usual.policy).nodes(job)
        return (graph.nodes.keys() & wanted) | (own - self.usual.graph.nodes.keys())

    def plan(
        self,
        job: str,
        name: str,
        nodes: Set[str] | None,
        *,
        flags: tuple[str, ...] = (),
        threads: int | None = None,
        confirmed: Iterable[Node] = (),
    ) -> Plan:
        """`confirmed` are the tables that a person has agreed to rebuild from nothing."""
        settings, agreed = self._run_settings, frozenset(node.node_id for node in confirmed)
        graph, audit = self.launched.graph, self._audit(job, name)
        if nodes and not audit.selected.isdisjoint(nodes):
            # Only `dbt build` runs a test between a model and the nodes below it.
            name, nodes = "build", audit.completed(graph, nodes)
        together = (g.members for g in groups_of(graph, audit.selected, nodes or set()))
        # A view that is left as it is would show production's rows to the models in the stage.
        views = {
            i for own in together if own[1:] for i in own if graph.node(i).materialized == "view"
        }
        command = Command(
            name,
            None if nodes is None else frozenset(nodes),
            flags,
            vars=settings.vars,
            threads=threads or settings.threads,
            with_models=self.launched.graph.unit_tested_ephemerals(nodes or ()),
        )
        return Plan(
            command,
            self.policy or self.usual.policy,
            self.usual.manifest_id,
            self._resources(name, nodes or ()),
            self.usual.parse_error
            or self.launched.parse_error
            or self._untold_partitions()
            or self._wrong_audit(name),
            self.launched.variables,
            partial(self._check_before_start, job, command, agreed),
            self.given,
            self.launched.graph,
            ReuseRequest(
                self.launched.manifest,
                self.launched.fingerprint,
                self.usual.selections,
                never=frozenset(views),
            ),
            Limits.of(settings, job, _only_once(command, agreed)),
            HoldRequest(self.launched.selections.get(HOLD) or self.usual.selections.get(HOLD)),
            audit=audit,
        )

    def _audit(self, job: str, name: str) -> AuditRequest:
        usual, launched = self.usual, self.launched
        if name not in BUILDING or AUDIT not in usual.selections or launched.parse_error:
            return AuditRequest()
        # The usual parse cannot say whether a node that only this run's vars enable is audited.
        if launched.graph.built - usual.graph.built and self.policy is None:
            launched = with_selections(launched, self.archive)
        cadences = Cadences(launched.graph, self.policy or usual.policy)
        return AuditRequest(
            (usual.selected(AUDIT) | launched.selected(AUDIT)) & launched.graph.built,
            partial(cadences.tests_and_functions, job=ALL if job == ALL else cadences.default),
        )

    def _wrong_audit(self, name: str) -> str | None:
        """A mistyped name would otherwise have its model published with no audit."""
        if name in BUILDING and (problem := self.usual.audit_problem):
            return f"Nothing is built while {AUDIT} is wrong: {problem}"
        return None

    def _untold_partitions(self) -> str | None:
        """Refuses a run that would mark partitions as built, though dbt knew nothing of them."""
        partitions = self.given.partitions if self.given else None
        if not partitions or partition_vars(partitions, self.launched.settings.partition_vars):
            return None
        if not (untold := told_by_vars(partitions, self.launched.graph)):
            return None
        example = "{start: min_date, end: max_date}" if partitions.start else "{keys: partitions}"
        return (
            f"Nothing would tell {names(untold)} which partitions to build, so nothing was built. "
            f"Name the vars for that in the settings, as in `partition_vars: {example}`, and read "
            "them in the model."
        )

    @property
    def _run_settings(self) -> Settings:
        return self.launched.settings.with_vars(self.launched.extra_vars)

    def rebuilds(self, name: str, nodes: Iterable[str], *, full_refresh: bool) -> list[Node]:
        """Returns the tables that this run would rebuild from nothing but a scheduled run keeps."""
        builds = self._builds(name, nodes)
        usual, launched = self._compared_with(builds), self.launched.graph
        return rebuilt(builds, usual, launched, flag=full_refresh)

    def _compared_with(self, builds: Set[str]) -> Graph:
        """Returns the nodes as they are when nothing but the project's own files speaks."""
        usual, launched, settings = self.usual.graph, self.launched.graph, self.usual.settings
        nodes = dict(usual.nodes)
        # A var for every job can turn `full_refresh` on too, which only a parse without it shows.
        refreshed = [n for n in map(usual.node, builds) if n.full_refresh and keeps_state(n)]
        if refreshed:
            plain = self.usual
            if settings.given_vars:
                without_vars = settings.for_job(_NO_VARS, GivenValues(ANY_TIME), {})
                plain = parsed_project(without_vars, self.archive, self._run_settings.vars)
            # No parse can show what a var does that the project cannot be parsed without.
            in_doubt = _may_follow(plain, "full_refresh")
            for node in refreshed:
                own = plain.graph.node(node.node_id).full_refresh and node.node_id not in in_doubt
                nodes[node.node_id] = structs.replace(node, full_refresh=own)
        # With another value of a borrowed var, a table may have been incremental.
        for node_id in _may_follow(self.usual, "materialized") & builds:
            if nodes[node_id].materialized in ("table", "view"):
                nodes[node_id] = structs.replace(nodes[node_id], materialized="incremental")
        # On a target of the job's own, a model in another schema has no rows of the usual one's.
        if self.launched.settings.target != settings.target:
            for node in map(launched.node, builds & usual.nodes.keys()):
                before = nodes[node.node_id]
                if (before.database, before.schema) != (node.database, node.schema):
                    nodes[node.node_id] = structs.replace(before, materialized=node.materialized)
        return Graph(nodes)

    def protect(self, name: str, nodes: Iterable[str], *, full_refresh: bool) -> None:
        """Refuses a run that would rebuild a protected table, with or without a confirmation."""
        builds = self._builds(name, nodes)
        rebuilds = self.rebuilds(name, builds, full_refresh=full_refresh)
        protection = self.usual.selections.get(PROTECTED)
        if rebuilds and protection and protection.problem:
            raise ObsError(
                f"No full refresh is allowed while {PROTECTED} is wrong: {protection.problem}"
            )
        selected = self.usual.selected(PROTECTED)
        # The usual parse cannot say whether a node that only this run's vars enable is protected.
        if protection and any(n.node_id not in self.usual.graph.nodes for n in rebuilds):
            selected |= with_selections(self.launched, self.archive).selected(PROTECTED)
        protected = [n for n in rebuilds if n.node_id in selected]
        if barred := protected + protected_with_full_refresh(self.usual, builds):
            raise ObsError(
                f"The settings protect these from any full refresh: {names(barred)}. "
                "Exclude them, or take `full_refresh` out of their config, and run it again."
            )

    def _resources(self, name: str, nodes: Iterable[str]) -> frozenset[str]:
        # What a macro writes is unknown, so it counts as writing everything.
        writes = self.usual.graph.assets if name == RUN_OPERATION else self._builds(name, nodes)
        writes = frozenset(nodes) if name == ROLLBACK else writes
        return table_resources(self.usual.settings, self._run_settings, writes)

    def _builds(self, name: str, nodes: Iterable[str]) -> frozenset[str]:
        return self.launched.graph.assets.intersection(nodes if name in BUILDING else ())

    def _check_before_start(self, job: str, command: Command, confirmed: Set[str]) -> None:
        """Repeats the guard's checks just before dbt starts.

        An attempt can wait hours for its lease, and dbt reads the files as they are by then.
        """
        if command.name not in BUILDING:
            return
        guard, settings = self, self.usual.settings
        files = ProjectFiles.of(settings.with_vars(self.usual.borrowed_vars))
        if files.fingerprint() != self.usual.fingerprint:
            usual = current_project(settings, self.archive, command.vars)
            if usual.parse_error:
                raise ObsError(usual.parse_error)
            guard = self.of_job(self.archive, usual, JobValues(self.launched.settings, self.given))
            if guard.launched.parse_error:
                raise ObsError(guard.launched.parse_error)
            if extra := self.launched.extra_vars:
                guard = replace(guard, launched=with_vars(guard.launched, self.archive, extra, {}))
        nodes = guard.launched.graph.assets if command.planned is None else command.planned
        full_refresh = FULL_REFRESH in command.flags
        guard.protect(command.name, nodes, full_refresh=full_refresh)
        rebuilds = guard.rebuilds(command.name, nodes, full_refresh=full_refresh)
        if unconfirmed := [node for node in rebuilds if node.node_id not in confirmed]:
            fix = (
                "Launch it again."
                if job == MANUAL
                else f"The vars or the target that the settings give {job} would cause it. Change "
                "them, and use `dbt-obs launch --full-refresh` to rebuild."
            )
            raise ObsError(
                f"Nobody has confirmed a full refresh of {names(unconfirmed)}, so nothing was "
                f"changed. {fix}"
            )


def _only_once(command: Command, confirmed: Set[str]) -> str | None:
    """A confirmation is good for one start of dbt, and what a macro writes is unknown."""
    if command.name == ROLLBACK:
        return "it is a rollback"
    if confirmed or FULL_REFRESH in command.flags:
        return "it is a full refresh"
    return "it is an operation" if command.name == RUN_OPERATION else None


def _may_follow(project: Project, key: str) -> set[str]:
    """The nodes whose config `key` may depend on one of the project's borrowed vars."""
    manifest, variables = project.manifest, project.borrowed_vars.keys()
    if not (manifest and variables):
        return set()
    return Fingerprints.decode(manifest, project.surroundings).config_may_follow(key, variables)


def protected_with_full_refresh(project: Project, nodes: Iterable[str]) -> list[Node]:
    """Returns the protected nodes whose own config rebuilds them, even without the flag."""
    protected = map(project.graph.node, sorted(project.selected(PROTECTED).intersection(nodes)))
    return [node for node in protected if node.full_refresh and keeps_state(node)]


def names(nodes: Iterable[Node]) -> str:
    return ", ".join(sorted({node.label for node in nodes}))


def left_for_later(graph: Graph, test: str, behind: Iterable[str]) -> str:
    return (
        f"Leaving out the test {graph.node(test).label}: it belongs to "
        f"{names(map(graph.node, behind))}, which this run does not build."
    )
