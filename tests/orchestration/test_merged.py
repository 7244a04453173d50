"""Our definitions among a team's own: what starts by itself, and runs that are not of our jobs."""

import re
from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest
import sqlalchemy
from dagster._core import remote_origin as origins
from dagster._core.scheduler.instigation import (
    InstigatorState,
    InstigatorStatus,
    InstigatorType,
    ScheduleInstigatorData,
)
from dagster._core.storage.event_log.sqlite import sqlite_event_log
from dagster_dbt import DagsterDbtTranslator

from dbt_obs_dagster import build_definitions, dbt_assets_in
from dbt_obs_dagster.alerts.sweep import sweep
from dbt_obs_dagster.orchestration.observer import reconcile
from dbt_obs_dagster.orchestration.observer.alerts import sweep_alerts
from dbt_obs_dagster.orchestration.pipelines import definitions as own_location
from dbt_obs_dagster.orchestration.runs import Status, claim_run, job_tags
from dbt_obs_dagster.runs.project import current_project
from tests.support.workspace import REPOSITORY

pytestmark = pytest.mark.host_project

OBSERVERS = {"record", "report", "catalog"}
EVERYTHING = {"hourly", "nightly", "source_freshness", "docs", "external"}
FIRST = dg.AssetKey("first")


@dg.asset(key=["raw", "ads"])
def ads():
    raise ValueError("password=hunter2")


@pytest.fixture(scope="module")
def parsed(module_workspace):
    sql = "{{ config(tags=['external']) }} from {{ source('raw', 'ads') }}"
    module_workspace.write("models/ads_mart.sql", sql)
    module_workspace.write("models/untagged.sql", "select 1 as id")
    module_workspace.write("models/sources.yml", "sources: [{name: raw, tables: [{name: ads}]}]")
    module_workspace.configure(catalog={})
    assert not current_project(module_workspace.settings, module_workspace.archive).parse_error
    return module_workspace


def repository(location):
    return origins.RemoteRepositoryOrigin(origins.RegisteredCodeLocationOrigin(location), "all")


class Team:
    def __init__(self, workspace, instance):
        self.workspace, self.instance = workspace, instance

    def load(self, **options):
        theirs = dg.Definitions([ads], jobs=[dg.define_asset_job("daily")])
        ours = build_definitions(self.workspace.settings, **options)
        return ours if "loaders" in options else dg.Definitions.merge(theirs, ours)

    def materialize(self, *keys, **fields):
        job = self.load().resolve_implicit_global_asset_job_def()
        return self.instance.create_run_for_job(job, asset_selection=set(keys), **fields)

    def alerts(self):
        deliveries = self.workspace.archive.deliveries
        before = deliveries.names()
        sweep_alerts(self.workspace.settings, self.workspace.archive, self.instance)
        return "\n".join(deliveries.get(i).text for i in deliveries.names() if i not in before)

    def attempts(self):
        archive = self.workspace.archive
        return sorted(
            (r.envelope.job_name, r.status) for r in map(archive.record, archive.sealed_ids())
        )

    def scheduled_run(self, job):
        tags = job_tags(self.workspace.settings, job) | {"dagster/schedule_name": f"{job}_schedule"}
        origin = origins.RemoteJobOrigin(repository("team"), job)
        self.instance.add_run(
            dg.DagsterRun(job, tags=tags, status=Status.SUCCESS, remote_job_origin=origin)
        )

    def switch(self, name, status, location="team"):
        origin = origins.RemoteInstigatorOrigin(repository(location), name)
        data = ScheduleInstigatorData("30 2 * * *")
        state = InstigatorState(origin, InstigatorType.SCHEDULE, status, data)
        self.instance.add_instigator_state(state)


@pytest.fixture
def team(parsed, tmp_path):
    with parsed.copy_to(tmp_path / "w") as workspace, workspace.instance() as instance:
        yield Team(workspace, instance)


def started_by_themselves(definitions):
    triggers = [*definitions.schedules, *definitions.sensors]
    running = [t for t in triggers if t.default_status.value == "RUNNING"]
    targets = (t.targets if isinstance(t, dg.SensorDefinition) else [t.target] for t in running)
    return {target.job_name for own in targets for target in own} - OBSERVERS


@pytest.mark.parametrize(
    ("settings", "started"),
    [
        ({}, set()),
        ({"schedules": {"hourly": {"cron": "5 * * * *"}}}, {"hourly"}),
        ({"schedules": {"weekly": {"cron": "0 6 * * 1"}}}, {"weekly"}),
        ({"default_cadence": "nightly"}, set()),
        ({"catalog": {"docs_cron": "0 6 * * 1"}}, {"docs"}),
        ({"sources": {"raw.ads": {"path": "in"}}}, {"external"}),
    ],
)
def test_only_what_the_settings_name_starts_by_itself(team, settings, started):
    team.workspace.configure(**{"catalog": {}} | settings)
    for _ in range(2):
        definitions = build_definitions(team.workspace.settings)
        assert started_by_themselves(definitions) == started
    assert not any(spec.automation_condition for spec in definitions.resolve_all_asset_specs())


def test_the_settings_that_init_writes_ask_for_nothing(team):
    (team.workspace.root / "dbt_obs.yml").unlink()
    assert team.workspace.cli("init", "project").code == 0
    assert started_by_themselves(team.load()) == set()


def test_our_own_location_starts_everything_and_leaves_that_to_no_later_merge(team):
    settings = team.workspace.settings
    own = own_location.build_definitions(settings, translator=DagsterDbtTranslator())
    assert started_by_themselves(own) == EVERYTHING
    assert started_by_themselves(team.load(loaders=[ads])) == {"external"}


def test_nothing_is_late_until_its_schedule_is_switched_on(team):
    def late_after_a_run():
        job = team.load().resolve_implicit_global_asset_job_def()
        assert job.execute_in_process(instance=team.instance, asset_selection=[FIRST]).success
        shown, later = [], datetime.now(UTC) + timedelta(days=3)
        workspace = team.workspace
        sweep(workspace.settings, workspace.archive, lambda text, _: shown.append(text), now=later)
        return "\n".join(shown)

    assert not any(spec.freshness_policy for spec in dbt_assets_in(team.load())[0].specs)
    assert late_after_a_run() == ""
    team.switch("nightly_schedule", InstigatorStatus.RUNNING)
    team.scheduled_run("nightly")
    assert team.alerts() == ""
    late = late_after_a_run()
    assert "untagged is overdue" in late and "hourly" not in late


def test_what_an_earlier_release_had_on_stays_on(team):
    team.load()
    stored = team.workspace.archive.folder("assets")
    stored.delete("switches")
    for _ in range(2):
        assert started_by_themselves(team.load()) == EVERYTHING
    stored.put("switches", b"{")
    assert started_by_themselves(team.load()) == set()


def test_a_schedule_that_stops_without_anyone_stopping_it_is_told_once(team):
    team.scheduled_run("nightly"), team.scheduled_run("hourly")
    team.switch("nightly_schedule", InstigatorStatus.RUNNING, "another_team")
    team.switch("nightly_schedule", InstigatorStatus.DECLARED_IN_CODE)
    team.switch("hourly_schedule", InstigatorStatus.STOPPED)
    team.load()
    told = team.alerts()
    assert "nightly_schedule last started nightly" in told and "hourly" not in told
    assert team.alerts() == ""


def test_a_failed_model_starts_no_build_below_it(team):
    class Eager(DagsterDbtTranslator):
        def get_automation_condition(self, props):
            return dg.AutomationCondition.any_deps_updated()

    definitions, cursor, requested = team.load(translator=Eager()), None, []
    for event in (None, dg.AssetObservation(FIRST), dg.AssetMaterialization(FIRST)):
        if event:
            team.instance.report_runless_asset_event(event)
        result = dg.evaluate_automation_conditions(definitions, team.instance, cursor=cursor)
        cursor = result.cursor
        requested.append(result.get_num_requested(dg.AssetKey("second")))
    assert requested == [0, 0, 1]


def test_a_run_that_ends_before_its_first_step_is_an_attempt_if_it_had_one_of_ours(team):
    instance = team.instance
    instance.report_run_canceled(team.materialize(FIRST))
    instance.report_run_failed(team.materialize(ads.key))
    assert (team.alerts(), team.attempts()) == ("", [("ad_hoc", "canceled")])

    automated = team.materialize(FIRST, tags={"dagster/from_automation_condition": "true"})
    daily = instance.create_run_for_job(team.load().resolve_job_def("daily"))
    for run in (automated, daily):
        instance.report_run_failed(run, "The process exited unexpectedly.")
    told = team.alerts()
    assert "automated was killed" in told and "daily was killed" in told
    assert (team.alerts(), len(team.attempts())) == ("", 3)
    assert team.workspace.cli("retry", automated.run_id[:8]).code == 0
    assert team.workspace.statuses()["first"] == "success"


def test_a_step_of_the_teams_that_keeps_dbt_from_starting_is_named_and_not_quoted(team):
    job = team.load().resolve_implicit_global_asset_job_def()
    chosen = [ads.key, dg.AssetKey("ads_mart")]
    job.execute_in_process(instance=team.instance, asset_selection=chosen, raise_on_error=False)
    told = team.alerts()
    assert "The step raw__ads failed, and dbt did not start." in told and "hunter2" not in told


def test_a_silent_run_is_ended_only_if_all_of_its_steps_are_ours(team, monkeypatch):
    instance, settings = team.instance, team.workspace.settings
    starting = team.materialize(FIRST, status=Status.STARTING)
    parsing = team.materialize(FIRST, status=Status.STARTED)
    claim_run(instance, parsing, settings)
    mixed = team.materialize(FIRST, ads.key, status=Status.STARTING)
    busy = team.materialize(FIRST, ads.key, status=Status.STARTED)
    began = dg.DagsterEvent("STEP_START", busy.job_name, step_key="raw__ads")
    instance.report_dagster_event(began, busy.run_id)
    assert (team.alerts(), team.attempts()) == ("", [])

    monkeypatch.setattr(reconcile, "_time", lambda at: datetime.fromtimestamp(at - 1000, UTC))
    with team.workspace.archive.leases.open("parsing", parsing.run_id):
        assert "ad_hoc was killed" in team.alerts()
        assert team.attempts() == [("ad_hoc", "killed")] * 2
    team.alerts()
    assert team.attempts() == [("ad_hoc", "killed")] * 3
    assert [instance.get_run_by_id(r.run_id).status for r in (starting, parsing, mixed, busy)] == [
        Status.FAILURE,
        Status.FAILURE,
        Status.STARTING,
        Status.STARTED,
    ]


@pytest.mark.e2e
def test_the_manuals_recipe_joins_an_existing_dagster_project(workspace, monkeypatch):
    @dg.asset
    def their_asset():
        raise RuntimeError("Not ours to record.")

    manual = (REPOSITORY / "docs" / "dagster.md").read_text()
    scope = {
        "team_definitions": lambda: dg.Definitions([their_asset]),
        "ShopTranslator": DagsterDbtTranslator,
    }
    monkeypatch.chdir(workspace.root)
    exec(re.search(r"```python\n(.*?)```", manual, re.S)[1], scope)
    definitions = scope["defs"]
    dg.Definitions.validate_loadable(definitions)
    before = len(workspace.archive.sealed_ids())
    with workspace.instance() as instance:
        assert not dg.materialize([their_asset], instance=instance, raise_on_error=False).success
        for job in ("hourly", "record"):
            assert definitions.resolve_job_def(job).execute_in_process(instance=instance).success
    assert sqlite_event_log.create_engine is sqlalchemy.create_engine, "Dagster was changed."
    assert len(workspace.archive.sealed_ids()) == before + 1
    assert workspace.query("select job_name, status from fct_invocations") == [
        ("hourly", "success")
    ]
