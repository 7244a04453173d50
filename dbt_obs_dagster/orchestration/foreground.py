"""Runs jobs through Dagster in this process, with no daemon."""

import logging
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from math import inf
from typing import Any

import dagster as dg
import psutil
import yaml

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.domain.errors import InputError, ObsError, UnavailableError, did_you_mean
from dbt_obs_dagster.domain.jobs import ALL, AUTOMATED, EXTERNAL, MANUAL
from dbt_obs_dagster.orchestration import runs
from dbt_obs_dagster.orchestration.instance import dagster_home
from dbt_obs_dagster.orchestration.names import (
    AD_HOC,
    CATALOG,
    DOCS,
    FOREGROUND_TAG,
    JOB_TAG,
    MANUAL_OP,
    NO_ATTEMPT_TAG,
    NO_HOLD_TAG,
    NO_REUSE_TAG,
    PARTITION_TAGS,
    QUIET_CONSOLE,
    RECORD,
    REPORT,
    RETRY_TAG,
    SCHEDULED_TIME_TAG,
)
from dbt_obs_dagster.orchestration.observer import definitions as observer
from dbt_obs_dagster.orchestration.observer.alerts import send_heartbeat, sweep_alerts
from dbt_obs_dagster.orchestration.observer.reconcile import Reconciler
from dbt_obs_dagster.orchestration.shown.update import try_to_show_states
from dbt_obs_dagster.orchestration.sqlite import reuse_sqlite_setup
from dbt_obs_dagster.runs.attempts.ids import MOST_ATTEMPTS, attempt_ids
from dbt_obs_dagster.runs.landed_files.arrivals import mark_handled, waiting_files
from dbt_obs_dagster.runs.project import Project, current_projects
from dbt_obs_dagster.runs.rules.landed_files import Arrival
from dbt_obs_dagster.runs.typed_values import vars_in, withholding_secrets
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.settings.projects import chosen_projects, project_label
from dbt_obs_dagster.store.load import LoadResult, has_pending, load_pending
from dbt_obs_dagster.store.store import open_store


@dataclass(frozen=True)
class FinishedRun:
    job: str
    run_id: str
    error: str | None
    exit_code: int = 0
    is_canceled: bool = False


def _open_instance(settings: Settings) -> dg.DagsterInstance:
    # Two processes that create Dagster's databases at once trip over each other.
    with Archive(settings).leases.hold("dagster home", "another dbt-obs command"):
        home = dagster_home(settings)
        try:
            instance = dg.DagsterInstance.from_config(str(home))
            # Dagster reads the settings of its storage only when that is first used.
            instance.get_runs(limit=1)
        except (dg.DagsterError, yaml.YAMLError) as error:
            raise InputError(
                f"Dagster's instance in {home} cannot be opened: {str(error).strip()}\n"
                "Mend dagster.yaml there, or unset DAGSTER_HOME to use one in the state folder."
            ) from None
    return instance


def _switched_off(*, reuse: bool = True, hold: bool = True) -> dict[str, str]:
    return {tag: "true" for tag, is_on in ((NO_REUSE_TAG, reuse), (NO_HOLD_TAG, hold)) if not is_on}


class Foreground:
    def __init__(self, settings: Settings, instance: dg.DagsterInstance) -> None:
        self._settings = settings
        self._instance = instance
        self._archive = Archive(settings)
        # A launch's vars, which the project may need in order to parse.
        self._run_vars: Mapping[str, Any] = {}

    @classmethod
    @contextmanager
    def open(cls, settings: Settings) -> Iterator["Foreground"]:
        with reuse_sqlite_setup(), _open_instance(settings) as instance:
            yield cls(settings, instance)

    def record_and_alert(self) -> list[str]:
        """Sweeps the alerts and runs `record`. Returns a message for each thing that failed.

        Alerts go first, since they must not wait for the store.
        """
        archive = self._archive
        already_aside = archive.set_aside.attempt_ids()
        troubles = [self._sweep()]
        ended = self._execute(observer.record_alone(self._settings))
        # The second sweep reports on `record` itself. An unreachable Slack is not tried twice.
        troubles = [ended.error, self._sweep(deliver=not troubles[0]) or troubles[0]]
        if not ended.error and has_pending(archive):
            with suppress(UnavailableError):
                load_pending(archive, open_store(self._settings))
        aside = {
            item.attempt_id: item.error
            for item in archive.set_aside.all()
            if item.attempt_id and item.attempt_id not in already_aside
        }
        troubles.append(LoadResult(set_aside=aside).complaint if aside else None)
        warnings = (
            try_to_show_states(self._settings, self._instance),
            send_heartbeat(self._settings),
        )
        for warning in filter(None, warnings):
            logging.getLogger(__name__).warning(warning)
        return [trouble for trouble in troubles if trouble]

    def _sweep(self, *, deliver: bool = True) -> str | None:
        budget_s = inf if deliver else 0
        try:
            return sweep_alerts(self._settings, self._archive, self._instance, budget_s).complaint
        except (ObsError, OSError) as error:
            return f"Alerts could not be checked: {error}"

    def run(
        self, job: str, project: str | None = None, *, reuse: bool = True, hold: bool = True
    ) -> list[FinishedRun]:
        """Runs the job of one project, or of every project that has it, upstream first."""
        if job == AD_HOC:
            raise InputError(f"{AD_HOC} is only the name under which Materialize clicks are kept.")
        if job == MANUAL:
            raise InputError("The manual job takes options: use `dbt-obs launch`.")
        if job in (REPORT, CATALOG):
            return [self._execute(observer.build_definitions(self._settings).resolve_job_def(job))]
        finished: list[FinishedRun] = []
        tags = _switched_off(reuse=reuse, hold=hold)
        for own, name in self._jobs_meant(job, project):
            resolved = self._job(own, name)
            if name == EXTERNAL:
                finished += self._run_external(own, resolved, tags)
            else:
                finished.append(self._execute(resolved, tags=tags))
            if finished[-1].is_canceled:
                break
        return finished

    def _jobs_meant(self, typed: str, project: str | None) -> list[tuple[Settings, str]]:
        """Returns each project with its job. `hourly` means all projects', `core_hourly` one's."""
        chosen = {own.project_name for own in chosen_projects(self._settings, project)}
        projects = [p.settings for p in self._projects if p.settings.project_name in chosen]
        meant = [
            (own, job)
            for own in projects
            for job in {*own.scheduled, EXTERNAL, AUTOMATED, ALL, DOCS}
            if typed in (job, own.dagster_name(job))
        ]
        return meant or [(projects[0], typed)]

    def launch(
        self, config: Mapping[str, Any], project: str | None = None, *, hold: bool = True
    ) -> FinishedRun:
        self._run_vars = vars_in(config)
        own, *others = chosen_projects(self._settings, project)
        if others:
            names = ", ".join(map(project_label, (own, *others)))
            raise InputError(f"Say which project to run it in, with --project: {names}.")
        with withholding_secrets(config, Profile.of(own)) as stored:
            ops = {"ops": {MANUAL_OP: {"config": stored}}}
            return self._execute(self._job(own, MANUAL), ops, _switched_off(hold=hold))

    def retry(self, id_prefix: str | None, phrase: str | None) -> FinishedRun | None:
        """Retries the run whose id starts with `id_prefix`, or else the last finished run.

        Returns None if that run succeeded.
        """
        Reconciler(self._settings, self._archive, self._instance).reconcile()
        run = self._find_run(id_prefix)
        if run.is_success:
            return None
        config = {"ops": run.run_config["ops"]} if "ops" in run.run_config else {}
        if runs.job_of(run) == MANUAL:
            given = dict(config["ops"][MANUAL_OP]["config"])  # type: ignore[index]
            given |= {"confirm_full_refresh": phrase or "", "confirm_rollback": ""}
            self._run_vars = vars_in(given)
            config = {"ops": {MANUAL_OP: {"config": given}}}
        assets, checks = run.asset_selection, run.asset_check_selection
        if JOB_TAG not in run.tags:
            # Of a job that is not ours, only our own assets and checks run again.
            graph, config = self._definitions.resolve_asset_graph(), {}
            assets = graph.materializable_asset_keys & self._planned_assets(run)
            checks = checks and checks & graph.asset_check_keys
        job = self._job(runs.project_of(run, self._settings), run.tags.get(JOB_TAG, AD_HOC))
        if assets is not None or checks is not None:
            job = job.get_subset(asset_selection=assets, asset_check_selection=checks)
        kept = {
            name: run.tags[name]
            for name in (SCHEDULED_TIME_TAG, NO_REUSE_TAG, NO_HOLD_TAG, *PARTITION_TAGS)
            if name in run.tags
        }
        return self._execute(job, config, kept | {RETRY_TAG: run.run_id})

    def _planned_assets(self, run: dg.DagsterRun) -> set[dg.AssetKey | None]:
        planned = self._instance.all_logs(
            run.run_id, of_type=dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED
        )
        return {entry.get_dagster_event().asset_key for entry in planned}

    def _find_run(self, id_prefix: str | None) -> dg.DagsterRun:
        ours = runs.tagged_runs(
            self._instance, runs.deployment_tags(self._settings), dg.RunsFilter()
        )
        for run in (record.dagster_run for record in ours if record.dagster_run.is_finished):
            ids = (run.run_id, *islice(attempt_ids(run.run_id), MOST_ATTEMPTS))
            if runs.tried_dbt(run) and any(known.startswith(id_prefix or "") for known in ids):
                return run
        which = f"has an id that starts with {id_prefix!r}" if id_prefix else "is there to retry"
        raise InputError(f"No finished dbt run {which}.")

    @cached_property
    def _projects(self) -> list[Project]:
        return current_projects(self._settings, self._archive, self._run_vars)

    @cached_property
    def _definitions(self) -> dg.Definitions:
        # dagster-dbt imports most of dbt, which `record` alone should not wait for.
        from dbt_obs_dagster.orchestration.pipelines.project_definitions import (
            Appearance,
            definitions_of,
        )

        return definitions_of(self._projects, appearance=Appearance(is_code_location=False))

    def _job(self, project: Settings, job: str) -> dg.JobDefinition:
        definitions = self._definitions
        names = [known.name for known in definitions.jobs or ()]
        if job == AD_HOC:
            return definitions.resolve_implicit_global_asset_job_def()
        if project.dagster_name(job) not in names:
            choices = ", ".join(sorted([*names, RECORD, REPORT, CATALOG]))
            raise InputError(f"There is no job {job!r}.{did_you_mean(job, names)} Jobs: {choices}.")
        return definitions.resolve_job_def(project.dagster_name(job))

    def _run_external(
        self, project: Settings, job: dg.JobDefinition, tags: Mapping[str, str]
    ) -> list[FinishedRun]:
        """Runs `external`, and marks files as handled so that the sensor skips them."""
        archive = self._archive

        def waiting(*, to_load: bool) -> list[Arrival]:
            return [
                arrival
                for name, source in project.sources.items()
                if bool(source.load) == to_load
                for arrival in waiting_files(
                    archive, project.dagster_name(name), source, settled=False
                )
            ]

        watched, to_load = waiting(to_load=False), waiting(to_load=True)
        finished = [self._execute(job, tags=tags)]
        if finished[0].is_canceled:
            return finished
        # A refused file fails its run, but must not keep the other files from the models.
        reached_dbt = archive.holds(next(attempt_ids(finished[0].run_id)))
        if not reached_dbt and len(watched + to_load) > 1 and not waiting(to_load=True):
            finished.append(self._execute(job, tags=tags))
        for arrival in watched:
            mark_handled(archive, arrival)
        return finished

    def _execute(
        self,
        job: dg.JobDefinition,
        config: Mapping[str, Any] | None = None,
        tags: Mapping[str, str] | None = None,
    ) -> FinishedRun:
        run_id = str(uuid.uuid4())
        with suppress(KeyboardInterrupt, dg.DagsterExecutionInterruptedError):
            job.execute_in_process(
                {**QUIET_CONSOLE, **(config or {})},
                instance=self._instance,
                run_id=run_id,
                tags=runs.worker_tags(run_id)
                | runs.own_tags(run_id, {FOREGROUND_TAG: psutil.Process().username()})
                | dict(tags or {}),
                raise_on_error=False,
            )
        run = self._instance.get_run_by_id(run_id)
        if run and run.is_success:
            return FinishedRun(job.name, run_id, None)
        if run and run.is_failure:
            error = runs.failure_message(self._instance, run_id)[0]
            return FinishedRun(job.name, run_id, error, int(runs.own_tag(run, NO_ATTEMPT_TAG) or 1))
        if run and not run.is_finished:
            self._instance.report_run_canceled(run)
        return FinishedRun(job.name, run_id, "The run was canceled.", 1, is_canceled=True)
