"""Narrows a run that retries another to the nodes that still need it."""

from collections import defaultdict
from collections.abc import Set
from dataclasses import replace
from functools import cached_property
from itertools import takewhile

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.dbt_io.manifests.fingerprints import Fingerprints
from dbt_obs_dagster.domain.project.graph import Graph
from dbt_obs_dagster.domain.records import Record
from dbt_obs_dagster.runs.attempts.attempt import Plan
from dbt_obs_dagster.runs.attempts.batches import batch_results
from dbt_obs_dagster.runs.attempts.ids import attempt_ids
from dbt_obs_dagster.runs.attempts.recover import seal_dead_attempts
from dbt_obs_dagster.runs.guard import FULL_REFRESH
from dbt_obs_dagster.runs.project import Project
from dbt_obs_dagster.runs.rules.attempt_state import target_of
from dbt_obs_dagster.runs.rules.backfills import Window
from dbt_obs_dagster.runs.rules.retry import left_to_do
from dbt_obs_dagster.runs.states import BRIEFLY_S, States
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile


class Retry:
    """The earlier attempts of a retried run. With no `run_id`, every wanted node is left to do."""

    def __init__(
        self, settings: Settings, archive: Archive, run_id: str | None, command: str
    ) -> None:
        self._archive = archive
        self._earlier: list[Record] = []
        while run_id:
            ids = list(takewhile(archive.holds, attempt_ids(run_id)))
            if not all(map(archive.is_sealed, ids)):
                seal_dead_attempts(settings, archive)
            records = list(filter(None, map(archive.record, reversed(ids))))
            profile = Profile.of(settings)
            # What was built on another target is not built on this one.
            self._earlier += [
                r
                for r in records
                if (r.envelope.command, r.envelope.target_name) == (command, profile.target_name)
                and r.envelope.project_name in (None, profile.project_name)
            ]
            run_id = next(filter(None, (record.envelope.retry_of for record in records)), None)

    @cached_property
    def _states(self) -> States:
        return States(self._archive, BRIEFLY_S)

    @property
    def planned_before(self) -> set[str]:
        return {node_id for record in self._earlier for node_id in record.envelope.planned}

    def left_to_do(self, wanted: Set[str], project: Project) -> set[str]:
        def outdated_since(record: Record) -> Set[str]:
            return changed_since(record) | failed_since(record)

        def failed_since(record: Record) -> set[str]:
            state = self._states.of(target_of(record))
            failures = ((r.node_id, state.open_failure(r.node_id)) for r in record.results)
            return {node_id for node_id, failure in failures if failure and failure.at > record.at}

        def changed_since(record: Record) -> Set[str]:
            before = self._archive.manifest(record.manifest_id)
            if before is None or project.manifest is None:
                return project.graph.nodes.keys()
            now = project.surroundings
            then = now.as_recorded(record.envelope.variables)
            if (before, then) == (project.manifest, now):
                return set()
            after = Fingerprints.decode(project.manifest, now)
            return after.changed_since(Fingerprints.decode(before, then))

        left = left_to_do(wanted, self._earlier, project.graph, outdated_since)
        # A retry that was cut short can end on a good batch, with others still to do.
        windows = (Window.given_in(record.envelope.arguments) for record in self._earlier[-1:])
        return left.union(*(self._batches_left(window) for window in windows if window))

    def in_parts(self, plan: Plan, graph: Graph) -> list[Plan]:
        """Splits a backfill's retry, so that a model's good batches are not built again.

        dbt takes one window, so each run of failed batches is an attempt. The other nodes follow.
        """
        command, window = plan.command, Window.given_in(plan.command.flags)
        if not (window and command.planned) or FULL_REFRESH in command.flags:
            return [plan]
        # A model that follows a rebuilt parent needs all of its batches again.
        after_others = graph.descendants(*(command.planned & graph.assets))
        left = {
            node_id: windows
            for node_id, windows in self._batches_left(window).items()
            if node_id in command.planned - after_others
        }
        parts = [
            replace(
                command, planned=frozenset({node_id}), flags=own.in_place_of_window(command.flags)
            )
            for node_id, windows in left.items()
            for own in windows
        ]
        if rest := command.planned - left.keys():
            parts.append(replace(command, planned=rest))
        return [replace(plan, command=part) for part in parts]

    def _batches_left(self, window: Window) -> dict[str, list[Window]]:
        """Returns what is missing of the window, for each model that has only a part of it."""
        built: dict[str, set[Window]] = defaultdict(set)
        for record in reversed(self._earlier):
            for node_id, batches in batch_results(self._archive, record.attempt_id).items():
                built[node_id] = (built[node_id] | set(batches.successful)) - set(batches.failed)
        return {i: left for i, done in built.items() if done and (left := window.without(done))}
