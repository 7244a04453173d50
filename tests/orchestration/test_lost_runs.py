"""Runs whose worker cannot be seen from here, against a real Dagster instance."""

import time
from itertools import islice
from uuid import uuid4

import dagster as dg
import pytest
from msgspec import structs

from dbt_obs_dagster.domain.records import FurtherTry
from dbt_obs_dagster.orchestration.observer import definitions as observer
from dbt_obs_dagster.orchestration.observer.reconcile import Reconciler
from dbt_obs_dagster.orchestration.pipelines.jobs import plain_job
from dbt_obs_dagster.orchestration.pipelines.step import dbt_step
from dbt_obs_dagster.orchestration.runs import Status, job_tags
from dbt_obs_dagster.runs.attempts.attempt import new_envelope
from dbt_obs_dagster.runs.attempts.ids import attempt_ids


class Site:
    def __init__(self, workspace, instance):
        self.settings, self.archive = workspace.settings, workspace.archive
        self.instance = instance
        self.reconciler = Reconciler(self.settings, self.archive, instance)

    def silent_run(self, status, seconds, tags=None):
        tags = job_tags(self.settings, "hourly") if tags is None else tags
        run = self.instance.add_run(dg.DagsterRun("job", str(uuid4()), status=status, tags=tags))
        self.instance.store_event(
            dg.EventLogEntry(None, 20, "last words", run.run_id, time.time() - seconds)
        )
        return run.run_id

    def status(self, run_id):
        self.reconciler.end_lost_runs()
        return self.instance.get_run_by_id(run_id).status


@pytest.fixture
def site(workspace):
    with dg.DagsterInstance.ephemeral() as instance:
        yield Site(workspace, instance)


@pytest.mark.parametrize(
    ("before", "silent_s", "after"),
    [
        (Status.STARTED, 100, Status.STARTED),
        (Status.STARTED, 130, Status.FAILURE),
        (Status.CANCELING, 130, Status.CANCELED),
        (Status.STARTING, 800, Status.STARTING),
        (Status.STARTING, 1000, Status.FAILURE),
    ],
)
def test_how_long_a_run_may_be_silent(site, before, silent_s, after):
    assert site.status(site.silent_run(before, silent_s)) == after


def test_a_worker_that_died_before_its_first_step_is_a_killed_attempt(site):
    run_id = site.silent_run(Status.STARTED, 130)
    [record] = site.reconciler.reconcile()
    assert (record.envelope.dagster_run_id, record.status) == (run_id, "killed")


def test_a_run_that_died_between_two_tries_counts_once(site):
    run_id = site.silent_run(Status.FAILURE, 600)
    first, second = islice(attempt_ids(run_id), 2)
    for attempt_id, link in ((first, None), (second, FurtherTry(2, first))):
        envelope = new_envelope(site.settings, attempt_id, "hourly", run_id)
        site.archive.open_attempt(structs.replace(envelope, further_try=link))
    sealed = {record.attempt_id: record.has_next_try for record in site.reconciler.reconcile()}
    assert sealed == {first: True, second: False}


def test_a_lease_keeps_a_silent_run(site):
    run_id = site.silent_run(Status.STARTED, 100_000)
    with site.archive.leases.open("parsing", run_id):
        assert site.status(run_id) == Status.STARTED
    assert site.status(run_id) == Status.FAILURE


def test_a_late_heartbeat_does_not_end_the_run_of_an_open_attempt(site):
    run_id = site.silent_run(Status.STARTED, 600)
    site.archive.open_attempt(
        new_envelope(site.settings, next(attempt_ids(run_id)), "hourly", run_id)
    )
    assert site.status(run_id) == Status.STARTED


def test_a_run_that_is_not_ours_is_left_alone(site):
    assert site.status(site.silent_run(Status.STARTED, 100_000, {})) == Status.STARTED


@pytest.mark.parametrize("job", ["record", "report", "catalog"])
def test_a_lost_run_of_the_observer_is_ended_and_is_no_attempt(site, job):
    tags = observer.build_definitions(site.settings).resolve_job_def(job).tags
    run_id = site.silent_run(Status.STARTED, 130, dict(tags))
    assert site.reconciler.reconcile() == []
    assert site.status(run_id) == Status.FAILURE


def test_a_worker_holds_a_lease_while_it_parses(site, monkeypatch):
    holders = []

    def parse(*_):
        holders.extend(lease.holder for lease in site.archive.leases.all() if lease.is_live())
        raise dg.Failure("Far enough.")

    monkeypatch.setattr(dbt_step, "current_project", parse)
    ended = plain_job(site.settings, "hourly").execute_in_process(
        instance=site.instance,
        resources={dbt_step.CLEANUP: dbt_step.cleanup_resource},
        raise_on_error=False,
    )
    assert holders == [ended.run_id]
    assert site.archive.leases.all() == []
