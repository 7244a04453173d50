"""One run's tries: an attempt, and those that take up what it has left."""

import random
from collections.abc import Generator
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.dbt_io import events
from dbt_obs_dagster.dbt_io.manifests.node_details import Details
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.domain.records import NodeResult, Record
from dbt_obs_dagster.domain.text import counted, listed, span
from dbt_obs_dagster.runs.attempts.attempt import Attempt, CallingRun, Ended, Plan
from dbt_obs_dagster.runs.rules.repeating import BuildConfig
from dbt_obs_dagster.runs.rules.tries import NextTry, Tried, decide
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.warehouses.choose import adapter_of

# Runs that met each other in a deadlock should not come back at the same moment.
_JITTER = 0.2


class Tries:
    """A further try is opened before the last is sealed.

    The alert on a transient error is left to that try. So whenever the worker is killed, an open
    attempt remains, which is sealed and told like any other.
    """

    def __init__(
        self, settings: Settings, archive: Archive, caller: CallingRun, plan: Plan
    ) -> None:
        self._settings, self._archive, self._caller, self._plan = settings, archive, caller, plan
        self._retries_used = 0
        self._next: Attempt | None = None
        self._opened = ExitStack()

    def run(self) -> Generator[Attempt | events.Event | NodeResult | Record]:
        """Yields each attempt as it begins, then what it yields, and then its record."""
        with self._opened:
            self._next = self._attempt(self._plan)
            while attempt := self._next:
                self._next = None
                yield attempt
                yield from attempt.run()
                if attempt.record:
                    yield attempt.record

    def _attempt(self, plan: Plan) -> Attempt:
        attempt = Attempt(self._settings, self._archive, self._caller, plan, self._before_sealing)
        return self._opened.enter_context(closing(attempt))

    def _before_sealing(self, ended: Ended) -> Record:
        limits = self._plan.limits
        wait_s = limits.wait_s(self._retries_used) * random.uniform(1, 1 + _JITTER)
        no_retry = None
        if self._retries_used >= limits.retries:
            no_retry = "no try was left" if limits.retries else "retries is 0"
        elif limits.run_s and self._caller.clock.elapsed_s + wait_s >= limits.run_s:
            no_retry = "the run's time limit was too near"
        tried = self._tried(ended)
        record, following = decide(tried, limits.only_once, no_retry)
        if following:
            try:
                self._open(following, wait_s if following.causes else 0)
            except (ObsError, OSError):
                record, _ = decide(tried, "the archive could not take a further attempt", no_retry)
        return record

    def _tried(self, ended: Ended) -> Tried:
        contents, plan, profile = ended.contents, self._plan, Profile.of(self._settings)
        adapter, log = adapter_of(profile), contents.log_summary
        key = adapter.faults.autocommit_key
        details = Details(contents.manifest or plan.reuse.manifest)
        return Tried(
            record=ended.record,
            graph=plan.graph,
            faults=adapter.faults,
            errors={result.node_id: result.message for result in contents.record.verdicts},
            command_error=log.ended.error if log.ended and contents.dbt_finished else None,
            # A dbt that had to be killed may have sent more than it logged.
            sent=ended.sent if log.ended else None,
            config_of=partial(_build_config, details, adapter.builds.default_strategy),
            writers=lambda: state.writers if (state := ended.session_state()) else None,
            in_transaction=adapter.faults.has_transactions
            and not (key and profile.output().get(key)),
            has_idempotent_hooks=self._settings.idempotent_hooks,
            was_stopped_for_a_node=not contents.dbt_finished,
        )

    def _open(self, following: NextTry, wait_s: float) -> None:
        plan, command = self._plan, self._plan.command
        if command.planned is not None:
            nodes = plan.audit.completed(plan.graph, following.nodes)
            with_models = plan.graph.unit_tested_ephemerals(nodes)
            command = replace(command, planned=nodes, with_models=with_models)
        attempt = self._attempt(
            replace(plan, command=command, further_try=following.link, wait_s=wait_s)
        )
        attempt.open()
        self._next = attempt
        self._retries_used += bool(following.causes)
        left = counted(len(following.nodes), "node")
        if following.causes:
            causes = listed(following.causes)
            self._caller.warn(f"Trying {left} again in {span(round(wait_s))}, after {causes}.")
        else:
            self._caller.warn(f"dbt had to be stopped, and starts again for {left} that can go on.")


def _build_config(details: Details, default_strategy: str, node_id: str) -> BuildConfig:
    node = details.of(node_id)
    config = node.config
    strategy = config.strategy if node.resource_type == "snapshot" else config.incremental_strategy
    return BuildConfig(
        default_strategy if strategy in (None, "default") else str(strategy),
        bool(config.unique_key),
        bool(config.incremental_predicates or config.predicates),
        node.hooks,
    )
