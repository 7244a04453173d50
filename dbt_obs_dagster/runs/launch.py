"""Checks a manual launch before dbt touches the warehouse, and records the decision."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.contents.confirmations import LIFETIME_MINUTES, Confirmations
from dbt_obs_dagster.dbt_io import events
from dbt_obs_dagster.dbt_io.command import Selection, as_yaml
from dbt_obs_dagster.domain.errors import InputError, ObsError, did_you_mean
from dbt_obs_dagster.domain.jobs import MANUAL
from dbt_obs_dagster.domain.project.graph import Graph, Node
from dbt_obs_dagster.domain.project.names import find_node
from dbt_obs_dagster.domain.records import Launch, NodeResult
from dbt_obs_dagster.domain.statuses import ROLLBACK
from dbt_obs_dagster.domain.text import counted, span
from dbt_obs_dagster.runs.attempts.attempt import Plan
from dbt_obs_dagster.runs.attempts.ids import attempt_ids
from dbt_obs_dagster.runs.guard import Guard, left_for_later, names
from dbt_obs_dagster.runs.job_values import JobValues
from dbt_obs_dagster.runs.parsing import parse
from dbt_obs_dagster.runs.project import Project, current_project, with_vars
from dbt_obs_dagster.runs.retries import Retry
from dbt_obs_dagster.runs.rules.launch import COMMANDS, RUN_OPERATION, LaunchRequest
from dbt_obs_dagster.runs.typed_values import mapping, masked, scrubber_of, typed_in
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile

PHRASE_LINE = "confirm_full_refresh: "
ROLLBACK_PHRASE_LINE = "confirm_rollback: "
_LAUNCH = "this launch"
# Returns the seconds that each node last took. If the flag is true, only full builds count.
LastDurations = Callable[[Settings, bool], Mapping[str, float]]


class UnconfirmedError(ObsError):
    """A full refresh or a rollback was not confirmed. The message ends in the phrase."""


class Rollback(NamedTuple):
    # What it would do, and the version that it would restore.
    description: str
    version: str
    perform: Callable[[], NodeResult]


RollbackOf = Callable[[Project, Archive, Node, Callable[[str], None]], Rollback]


@dataclass(frozen=True)
class LaunchingRun:
    """The Dagster run that carries the launch."""

    run_id: str
    user: str | None = None
    is_replay: bool = False
    retry_of: str | None = None


class LaunchReview:
    def __init__(
        self,
        settings: Settings,
        archive: Archive,
        launcher: LaunchingRun,
        last_durations: LastDurations,
        values: JobValues,
        rollback_of: RollbackOf,
    ) -> None:
        self._values, self._rollback_of = values, rollback_of
        self._settings = settings
        self._archive = archive
        self._launcher = launcher
        self._last_durations = last_durations
        self._profile = Profile.of(settings)
        self._nodes: set[str] | None = None
        self._rebuilds: list[Node] = []

    def judge(self, given: Mapping[str, Any], show: Callable[[str], None]) -> Plan | None:
        """Returns the plan to run, or None after a dry run. Raises if the launch is refused."""
        typed = typed_in(given)
        request = LaunchRequest(**{name: given[name] for name in given if name not in typed})
        request = replace(
            request, command=" ".join(request.command.lower().split()).removeprefix("dbt ")
        )
        try:
            request = replace(
                request, vars=mapping("vars", typed["vars"]), args=mapping("args", typed["args"])
            )
            request.validate(self._settings.manual.macros)
            approved = self._plan(request, show)
        except ObsError as error:
            unconfirmed = isinstance(error, UnconfirmedError)
            refusal = (
                str(error).partition(PHRASE_LINE)[0].partition(ROLLBACK_PHRASE_LINE)[0].strip()
            )
            self._record_launch(
                request, typed, "needs_confirmation" if unconfirmed else "refused", refusal
            )
            raise
        self._record_launch(request, typed, "started" if approved else "dry_run")
        return approved

    def _plan(self, request: LaunchRequest, show: Callable[[str], None]) -> Plan | None:
        project = current_project(
            self._settings, self._archive, self._values.settings.vars | dict(request.vars)
        )
        if project.parse_error and (request.dry_run or request.command == ROLLBACK):
            raise ObsError(f"The dbt project does not parse:\n{project.parse_error}")
        launched = replace(project, settings=self._values.settings)
        guard, flags = Guard(self._archive, project, launched, self._values.given), request.flags()
        if project.parse_error:
            guard = replace(guard, launched=replace(launched, extra_vars=request.vars))
            return guard.plan(MANUAL, request.command, set())
        if request.command == ROLLBACK:
            return self._rollback(request, guard, show)
        if request.command == RUN_OPERATION:
            flags += (f"--args={as_yaml(request.args)}",)
            guard = replace(guard, launched=replace(launched, extra_vars=request.vars))
        else:
            launched, self._nodes = self._resolve(request, launched, show)
            guard, refresh = replace(guard, launched=launched), request.full_refresh
            self._rebuilds = guard.rebuilds(request.command, self._nodes, full_refresh=refresh)
            guard.protect(request.command, self._nodes, full_refresh=refresh)
        if request.dry_run:
            show(self._preview(request, guard.launched.graph))
            return None
        if request.full_refresh or self._rebuilds:
            self._confirm(request)
        return guard.plan(
            MANUAL,
            request.command,
            self._nodes,
            flags=flags,
            threads=request.threads,
            confirmed=self._rebuilds,
        )

    def _resolve(
        self, request: LaunchRequest, project: Project, show: Callable[[str], None]
    ) -> tuple[Project, set[str]]:
        selection = {_LAUNCH: Selection(request.select, request.exclude)}
        try:
            launched = with_vars(project, self._archive, request.vars, selection)
        except InputError as error:
            raise InputError(f"The project does not parse with these vars:\n{error}") from None
        graph, found = launched.graph, launched.selections[_LAUNCH]
        if found.problem:
            raise InputError(found.problem + _suggestions(found, graph))
        nodes = {i for i in found.node_ids if COMMANDS[request.command](graph.node(i))}
        if theirs := nodes.intersection(project.policy.built_elsewhere):
            nodes -= theirs
            if not nodes:
                raise InputError(f"Another project builds {names(map(graph.node, theirs))}.")
        if not nodes:
            kinds = ", ".join(sorted({graph.node(i).resource_type for i in found.node_ids}))
            raise InputError(
                f"The selection has nothing for `dbt {request.command}` to do: it matches only "
                f"these kinds of node: {kinds}."
            )
        request.validate_nodes(map(graph.node, nodes))
        if outside := {i for i in nodes & graph.assets if not project.cadences.is_ours(i)}:
            raise InputError(
                f"This deployment is restricted to {self._settings.selector!r}, which leaves out: "
                f"{names(map(graph.node, outside))}."
            )
        if premature := graph.premature_tests(nodes):
            # A test that the selection names by itself was asked for.
            direct = {_LAUNCH: Selection(request.select, request.exclude, indirect=False)}
            named = parse(project.settings, self._archive, direct, request.vars)[1][_LAUNCH]
            for test in sorted(premature.keys() - set(named.node_ids)):
                show(left_for_later(graph, test, premature[test]))
                nodes.remove(test)
        retry = Retry(self._settings, self._archive, self._launcher.retry_of, request.command)
        return launched, retry.left_to_do(nodes, launched) & nodes

    def _rollback(
        self, request: LaunchRequest, guard: Guard, show: Callable[[str], None]
    ) -> Plan | None:
        project, typed = guard.usual, request.select.strip()
        built = [project.graph.node(node_id) for node_id in sorted(project.deployed_assets)]
        if not (found := find_node(built, typed)):
            hint = did_you_mean(typed, [node.label for node in built], limit=3)
            raise InputError(f"This deployment builds no model {typed!r}.{hint}")
        self._nodes = {found[0].node_id}
        rollback = self._rollback_of(project, self._archive, found[0], show)
        if request.dry_run:
            show(f"Dry run: {rollback.description}")
            return None
        binding = self._binding(request) + rollback.version
        if (objection := self._objection(request, binding, "a rollback")) is None:
            plan = guard.plan(MANUAL, ROLLBACK, self._nodes, confirmed=found[:1])
            return replace(plan, instead=rollback.perform)
        target = self._profile.target_name
        phrase = Confirmations(self._archive).issue(binding, target, what=ROLLBACK)
        raise UnconfirmedError(
            f"{objection} Nothing was changed. On target {target}, {rollback.description}\n"
            f"To go ahead, launch it again within {LIFETIME_MINUTES} minutes with this phrase:\n"
            f"{ROLLBACK_PHRASE_LINE}{phrase}".lstrip()
        )

    def _binding(self, request: LaunchRequest) -> str:
        profile = self._profile
        return request.binding(profile.project_name, profile.target_name, self._nodes or ())

    def _objection(self, request: LaunchRequest, binding: str, what: str) -> str | None:
        """Uses the phrase up, and returns None if it was right. With no phrase, it returns ''."""
        if request.phrase and self._launcher.is_replay:
            return f"A re-executed run cannot confirm {what}."
        return request.phrase and Confirmations(self._archive).redeem(request.phrase, binding)

    def _confirm(self, request: LaunchRequest) -> None:
        confirmations, target = Confirmations(self._archive), self._profile.target_name
        binding = self._binding(request)
        if (objection := self._objection(request, binding, "a full refresh")) is None:
            return
        tables = self._listing(self._rebuilds, full_builds=True)
        phrase = confirmations.issue(binding, target)
        cause = "This full refresh" if request.full_refresh else "With these vars, this launch"
        raise UnconfirmedError(
            f"{objection} Nothing was changed. {cause} would rebuild from nothing, on target "
            f"{target}:\n{tables or '  no incremental model or seed'}\n"
            f"To go ahead, launch it again within {LIFETIME_MINUTES} minutes with this phrase "
            f"(--confirm at a terminal):\n{PHRASE_LINE}{phrase}".lstrip()
        )

    def _preview(self, request: LaunchRequest, graph: Graph) -> str:
        if self._nodes is None:
            return f"Dry run: the macro {request.macro} would run."
        nodes = sorted(map(graph.node, self._nodes), key=lambda n: (n.is_test, n.label))
        lines = [
            f"Dry run: `dbt {request.command}` would run {counted(len(nodes), 'node')}:",
            self._listing(nodes, full_builds=False),
        ]
        if self._rebuilds:
            lines += [
                "After confirmation, it would rebuild from nothing:",
                self._listing(self._rebuilds, full_builds=True),
            ]
        return "\n".join(lines)

    def _listing(self, nodes: list[Node], *, full_builds: bool) -> str:
        took = self._last_durations(self._settings, full_builds)
        what = "last full build" if full_builds else "last run"
        return "\n".join(
            f"  - {node.label} ({node.materialized if node.is_asset else node.resource_type}), "
            f"{what}: {span(took[node.node_id]) if node.node_id in took else 'unknown'}"
            for node in nodes
        )

    def _record_launch(
        self,
        request: LaunchRequest,
        typed: Mapping[str, Any],
        status: Literal["started", "dry_run", "needs_confirmation", "refused"],
        refusal: str | None = None,
    ) -> None:
        scrubber, run_id = scrubber_of(typed, self._profile), self._launcher.run_id
        values = request.args or request.vars or masked(typed["args"] or typed["vars"], scrubber)

        def text(value: str | None) -> str | None:
            return scrubber.text(value) if value else None

        launch = Launch(
            launch_id=run_id,
            attempt_id=next(attempt_ids(run_id)) if status == "started" else None,
            dagster_run_id=run_id,
            project_name=self._profile.project_name,
            target_name=self._profile.target_name,
            launched_at=datetime.now(UTC),
            launched_by=self._launcher.user,
            command=scrubber.text(request.command),
            selection=text(request.select),
            exclusion=text(request.exclude),
            macro_name=text(request.macro),
            vars=text(
                values and json.dumps(values, ensure_ascii=False, default=str, skipkeys=True)
            ),
            full_refresh=request.full_refresh or bool(self._rebuilds),
            reason=text(request.reason),
            status=status,
            refusal=text(refusal),
            node_count=None if self._nodes is None else len(self._nodes),
        )
        self._archive.launches.add(run_id, launch)


def _suggestions(found: events.ListResult, graph: Graph) -> str:
    nodes = graph.nodes.values()
    known = [node.name for node in nodes if node.is_asset or node.is_ephemeral]
    known += [f"tag:{tag}" for node in nodes for tag in node.tags]
    known += [f"source:{source.label}" for source in graph.sources]
    typed = (part.strip("+@") for word in found.unmatched for part in word.split(","))
    return "".join(did_you_mean(word, known, limit=3) for word in typed if word not in known)
