"""The alert sensors: one reacts quickly to failed runs, and a sweep catches everything else."""

import os
import time
from dataclasses import replace
from datetime import UTC, datetime
from http.client import HTTPException
from math import inf
from urllib.request import urlopen

import dagster as dg

from dbt_obs_dagster.alerts.rules.problems import Findings, Problem
from dbt_obs_dagster.alerts.stored_state import ALERTS
from dbt_obs_dagster.alerts.sweep import SweepResult, sweep
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.domain.alerts import Origin
from dbt_obs_dagster.domain.text import counted
from dbt_obs_dagster.orchestration import runs
from dbt_obs_dagster.orchestration.names import RECORD
from dbt_obs_dagster.orchestration.observer.idle import RESTING, looked, may_rest
from dbt_obs_dagster.orchestration.observer.reconcile import Reconciler
from dbt_obs_dagster.orchestration.observer.resources import SLACK, with_resources
from dbt_obs_dagster.orchestration.observer.run_plans import our_part
from dbt_obs_dagster.orchestration.observer.switches import follow_switches
from dbt_obs_dagster.orchestration.shown.update import try_to_show_states
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import scrubber_for
from dbt_obs_dagster.settings.sections.channels import HEARTBEAT_VARIABLE

# Dagster gives up on a sensor after 60 s.
_READING_S = 10
_BUDGET_S = 20
_SHOWING_S = 10


def sweep_alerts(
    settings: Settings,
    archive: Archive,
    instance: dg.DagsterInstance,
    budget_s: float = inf,
    reading_s: float = inf,
) -> SweepResult:
    def show(text: str, run_id: str | None) -> None:
        print(text, flush=True)
        if run := instance.get_run_by_id(run_id or ""):
            instance.report_engine_event(text, run)

    # Sealing here keeps a kill's alert from waiting on `record`, which may itself be failing.
    reconciler = Reconciler(settings, archive, instance)
    reconciler.reconcile()
    others, once = _recording(settings, instance), follow_switches(settings, archive, instance)
    swept = sweep(
        settings, archive, show, others=others, once=once, reading_s=reading_s, budget_s=budget_s
    )
    return replace(swept, is_behind=swept.is_behind or reconciler.is_behind)


def send_heartbeat(settings: Settings) -> str | None:
    url = os.environ.get(HEARTBEAT_VARIABLE) or settings.alerts.heartbeat_url
    return _ping(url.strip()) if url else None


def _recording(settings: Settings, instance: dg.DagsterInstance) -> list[Findings]:
    for last in runs.record_runs(instance, settings):
        run = last.dagster_run
        if run.status not in (runs.Status.SUCCESS, runs.Status.FAILURE):
            continue
        error = None if run.is_success else runs.failure_message(instance, run.run_id)[0]
        problem = Problem(
            kind="record",
            subject=RECORD,
            name=RECORD,
            verdict="failed. Attempts are safe in the archive, but the marts are behind",
            error=error and scrubber_for(settings).text(error),
        )
        at = datetime.fromtimestamp(last.end_time, UTC) if last.end_time else last.update_timestamp
        origin = Origin(at=at, job=RECORD, dagster_run_id=run.run_id)
        return [
            Findings(origin, [problem])
            if error
            else Findings(origin, [], {problem.key: "works again"})
        ]
    return []


def alert_sensors(settings: Settings, *, takes_slack: bool) -> list[dg.SensorDefinition]:
    def sweep_unless_busy(own: Settings, instance: dg.DagsterInstance) -> SweepResult | None:
        if (archive := Archive(own)).leases.is_held(ALERTS):
            return None
        return sweep_alerts(own, archive, instance, _BUDGET_S, _READING_S)

    last_began = 0.0

    def on_failure(context: dg.RunFailureSensorContext) -> None:
        nonlocal last_began
        instance, run = context.instance, context.dagster_run
        stored = instance.get_run_record_by_id(run.run_id)
        # Dagster gives one tick several failed runs, and the first sweep has dealt with them all.
        is_swept = stored and stored.end_time and stored.end_time < last_began
        if not is_swept and our_part(instance, settings, run):
            began = time.time()
            if sweep_unless_busy(with_resources(settings, context.resources), instance):
                last_began = began

    # This kind of sensor names its resources only by its parameters.
    def on_failure_with_slack(
        context: dg.RunFailureSensorContext, dbt_obs_slack: dg.ResourceParam[object]
    ) -> None:
        on_failure(context)

    # Dagster never retries this sensor for a run, so nothing may depend on it alone.
    alert_on_failure = dg.run_failure_sensor(
        name="alert_on_failure",
        description="Routes a failed run's root causes to their domains at once.",
        monitor_all_code_locations=True,
        minimum_interval_seconds=10,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )(on_failure_with_slack if takes_slack else on_failure)

    @dg.sensor(
        minimum_interval_seconds=15,
        default_status=dg.DefaultSensorStatus.RUNNING,
        required_resource_keys={SLACK} if takes_slack else None,
    )
    def alert_sweep(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        """Sends alerts, recoveries and reminders, and brings the assets' states up to date."""
        swept = None
        if not may_rest(context, settings):
            swept = sweep_unless_busy(with_resources(settings, context.resources), context.instance)
            if swept is None:
                return dg.SkipReason("Another sweep is under way.")
            looked(context, settings, is_done=not (swept.pending or swept.is_behind))
        if trouble := send_heartbeat(settings):
            context.log.warning(trouble)
        # A sensor of its own would add to what an idle deployment costs. A sweep that is behind
        # has no time left, and may not have the nodes' state yet.
        if not (swept and swept.is_behind) and (
            trouble := try_to_show_states(settings, context.instance, _SHOWING_S)
        ):
            context.log.warning(trouble)
        if swept is None:
            return dg.SkipReason(RESTING)
        if swept.complaint:
            context.log.error(swept.complaint)
        more = " The next tick goes on reading older runs." * swept.is_behind
        return dg.SkipReason(swept.complaint or f"Sent {counted(swept.sent, 'alert')}.{more}")

    return [alert_on_failure, alert_sweep]


def _ping(url: str) -> str | None:
    """Requests the URL and returns what went wrong, if anything. The secret URL is left out."""
    try:
        if not url.startswith(("https://", "http://")):
            raise ValueError(url)
        urlopen(url, timeout=5).close()
    except OSError as error:
        return f"The heartbeat URL did not answer: {getattr(error, 'reason', None) or error}"
    except (ValueError, HTTPException):
        return "The heartbeat URL is not a working http or https URL."
    return None
