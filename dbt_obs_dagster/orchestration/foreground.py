"""Runs jobs through Dagster in this process, with no daemon."""

import logging
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from math import inf
from typing import Any

import dagster as dg

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.domain.cadences import EXTERNAL
from dbt_obs_dagster.domain.errors import InputError, ObsError, UnavailableError, did_you_mean
from dbt_obs_dagster.domain.landing import Arrival
from dbt_obs_dagster.orchestration import runs
from dbt_obs_dagster.orchestration.instance import dagster_home
from dbt_obs_dagster.orchestration.names import FOREGROUND_TAG, RECORD
from dbt_obs_dagster.orchestration.observer import definitions as observer
from dbt_obs_dagster.orchestration.observer.alerts import send_heartbeat, sweep_alerts
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.warehouses.store import open_store
from dbt_obs_dagster.workflows.arrivals import mark_handled, waiting_files
from dbt_obs_dagster.workflows.attempt import attempt_ids
from dbt_obs_dagster.workflows.load import has_pending, load_pending

# dbt's own output is what a person at the terminal wants, and we report errors ourselves.
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@dataclass(frozen=True)
class Finished:
    job: str
    run_id: str
    error: str | None


class Foreground:
    def __init__(self, settings: Settings, instance: dg.DagsterInstance) -> None:
        self._settings = settings
        self._instance = instance

    @classmethod
    @contextmanager
    def open(cls, settings: Settings) -> Iterator["Foreground"]:
        # Two processes that create Dagster's databases at once trip over each other.
        with Archive(settings).leases.hold("dagster home", "another dbt-obs command"):
            instance = dg.DagsterInstance.from_config(str(dagster_home(settings)))
        with instance:
            yield cls(settings, instance)

    def record_and_alert(self) -> list[str]:
        """Gives what could not be done. Alerts go first, since they must not wait on the store."""
        troubles = [self._sweep()]
        ended = self._execute(observer.build_definitions(self._settings).resolve_job_def(RECORD))
        # The second sweep reports on `record` itself. An unreachable Slack is not tried twice.
        troubles = [ended.error, self._sweep(deliver=not troubles[0]) or troubles[0]]
        if not ended.error and has_pending(archive := Archive(self._settings)):
            with suppress(UnavailableError):
                load_pending(archive, open_store(self._settings))
        if unheard := send_heartbeat(self._settings):
            logging.getLogger(__name__).warning(unheard)
        return [trouble for trouble in troubles if trouble]

    def _sweep(self, *, deliver: bool = True) -> str | None:
        try:
            return sweep_alerts(self._settings, self._instance, inf if deliver else 0).complaint
        except (ObsError, OSError) as error:
            return f"Alerts could not be checked: {error}"

    def run(self, job: str) -> list[Finished]:
        from dbt_obs_dagster.orchestration.pipelines import definitions as pipelines

        definitions = pipelines.build_definitions(self._settings)
        names = [known.name for known in definitions.jobs or ()]
        if job not in names:
            choices = ", ".join(sorted([*names, RECORD]))
            raise InputError(f"There is no job {job!r}.{did_you_mean(job, names)} Jobs: {choices}.")
        resolved = definitions.resolve_job_def(job)
        if job != EXTERNAL:
            return [self._execute(resolved)]
        return self._run_external(resolved)

    def _run_external(self, job: dg.JobDefinition) -> list[Finished]:
        """Stands in for the sensor, so that the files handled here do not run again."""
        archive = Archive(self._settings)

        def waiting(*, to_load: bool) -> list[Arrival]:
            return [
                arrival
                for name, source in self._settings.sources.items()
                if bool(source.load) == to_load
                for arrival in waiting_files(archive, name, source, settled=False)
            ]

        watched, to_load = waiting(to_load=False), waiting(to_load=True)
        finished = [self._execute(job)]
        # A refused file fails its run, but must not keep the other files from the models.
        reached_dbt = archive.holds(next(attempt_ids(finished[0].run_id)))
        if not reached_dbt and len(watched + to_load) > 1 and not waiting(to_load=True):
            finished.append(self._execute(job))
        for arrival in watched:
            mark_handled(archive, arrival)
        return finished

    def _execute(self, job: dg.JobDefinition, config: Mapping[str, Any] | None = None) -> Finished:
        run_id = str(uuid.uuid4())
        with suppress(KeyboardInterrupt, dg.DagsterExecutionInterruptedError):
            job.execute_in_process(
                {**_QUIET, **(config or {})},
                instance=self._instance,
                run_id=run_id,
                tags=runs.worker_tags() | {FOREGROUND_TAG: "true"},
                raise_on_error=False,
            )
        run = self._instance.get_run_by_id(run_id)
        if run and run.is_success:
            return Finished(job.name, run_id, None)
        if run and run.is_failure:
            return Finished(job.name, run_id, runs.failure_message(self._instance, run_id)[0])
        if run and not run.is_finished:
            self._instance.report_run_canceled(run)
        return Finished(job.name, run_id, "The run was canceled.")
