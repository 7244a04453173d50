"""Reuse as a user meets it, with real dbt and Dagster."""

import dagster as dg
import pytest

from benchmarks.reuse_trial.databases import DuckDb, Postgres
from benchmarks.reuse_trial.trial import Trial, run_attempt
from dbt_obs_dagster.archive.contents.table_states import table_states
from dbt_obs_dagster.domain.project.table_states import TableState
from dbt_obs_dagster.runs.attempts.ids import attempt_ids
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.warehouses.choose import warehouse_of
from dbt_obs_dagster.warehouses.session import Relation, Statement

pytestmark = pytest.mark.e2e

VIEW = "{{ config(tags='hourly', materialized='view') }}"
FILES = {
    "models/schema.yml": """
sources: [{name: raw, tables: [{name: events}]}]
models: [{name: second, columns: [{name: id, data_tests: [not_null]}]}]
""",
    "models/first.sql": f"{VIEW} select id from {{{{ source('raw', 'events') }}}}",
    "models/second.sql": "{{ config(tags='hourly') }} select id from {{ ref('first') }}",
    "models/third.sql": f"{VIEW} select id from {{{{ ref('second') }}}}",
}
TEST = "not_null_second_id"
BUILT = {"first": "success", "second": "success", "third": "success", TEST: "pass"}
REUSED = dict.fromkeys(BUILT, "reused")


class Shop:
    def __init__(self, workspace, **settings):
        self.workspace = workspace
        for name, text in FILES.items():
            workspace.write(name, text)
        workspace.configure(**settings)
        self.sql("create schema if not exists {schema}")
        self.sql("create table {events} as select 1 as id")

    def sql(self, sql):
        settings = self.workspace.settings
        if not (warehouse := warehouse_of(Profile.of(settings), settings)):
            return self.workspace.warehouse(sql.format(schema="raw", events="raw.events"))
        with warehouse.connect() as session:
            events = session.path(Relation("raw", "events"))
            sql = sql.format(schema=events.rpartition(".")[0], events=events)
            is_write = sql.startswith(("insert", "update"))
            return session.commit([Statement(sql)]) if is_write else session.define(sql)

    def run(self, *arguments, code=0):
        """Returns each node's status."""
        before = set(self.workspace.archive.sealed_ids())
        outcome = self.workspace.cli(*arguments or ("run", "hourly"))
        assert outcome.code == code, outcome.out + outcome.err
        [self.attempt_id] = set(self.workspace.archive.sealed_ids()) - before
        results = self.workspace.archive.record(self.attempt_id).results
        return {result.node_id.split(".")[2]: result.status for result in results}

    def decision(self, name, columns="reason"):
        sql = f"select {columns} from fct_reuse_decisions where attempt_id = ? and name = ?"
        return self.workspace.query(sql, self.attempt_id, name)[0]


def test_measuring_then_skipping_is_accounted_for_everywhere(workspace):
    rate = {"hourly_rate": 3600}
    shop = Shop(workspace, costs=rate)
    assert shop.run() == shop.run() == BUILT
    measured = shop.attempt_id
    reusable, reused, seconds, cost = shop.decision(
        "second", "reusable, reused, saved_s, saved_cost"
    )
    assert (reusable, reused) == (True, False) and seconds > 0 and cost > 0
    assert "`reuse: skip` would have left out 4 of 8 runs" in workspace.cli("cost").out
    state = table_states(workspace.archive, measured)["source.tiny.raw.events"]
    assert isinstance(state, TableState) and state.row_count == 1

    workspace.configure(costs=rate, schedules={"hourly": {"reuse": "skip"}})
    assert shop.run() == REUSED
    cost = pytest.approx(cost)
    assert shop.decision("second", "saved_s, saved_cost, built_in") == (seconds, cost, measured)
    sql = "select status, invocation_id from fct_invocations where attempt_id = ?"
    assert workspace.query(sql, shop.attempt_id) == [("success", None)]
    assert workspace.query("select max(run_count) from model_durations") == [(2,)]
    answer = workspace.cli("why", "second", "--json").json()
    assert answer["state"] == "ok" and "second is up to date: it was reused" in answer["sentence"]
    assert answer["reuse"]["sentence"].startswith("It was reused, because nothing")
    assert answer["compiled_sql_path"] and answer["cost"] == cost
    [line] = [s for s in workspace.cli("cost", "--reuse", "--json").json() if s["name"] == "second"]
    assert (line["saved"]["cost"], line["needless"]["runs"]) == (cost, 1)
    assert line["obstacle"] == "no good run of it is on record"
    with workspace.instance() as instance:
        last = instance.get_latest_materialization_event(dg.AssetKey("third"))
    assert last.asset_materialization.metadata["status"].value == "reused"
    assert next(attempt_ids(last.run_id)) == shop.attempt_id

    # The test fails, runs again, and holds back a view that would otherwise be reused.
    shop.sql("insert into {events} values (null)")
    failing = {"first": "reused", "second": "success", TEST: "fail", "third": "skipped"}
    assert shop.run(code=1) == failing
    assert shop.decision("second") == ("raw.events changed",)
    assert shop.run(code=1) == failing | {"second": "reused"}
    assert workspace.cli("why", "third", "--json").json()["cause"] == "ancestor_test"


def test_what_always_builds(workspace):
    def decisions(**reuse):
        workspace.configure(reuse={"mode": "skip"} | reuse)
        results = run_attempt(workspace.settings).results
        return {result.node_id.split(".")[2]: result.reuse for result in results}

    def last_decision():
        return workspace.archive.record(shop.attempt_id).results[0].reuse

    shop = Shop(workspace, reuse="skip")
    assert shop.run("run", "hourly", "--no-reuse") == BUILT
    assert last_decision().cause == "forced"
    assert shop.run("launch", "--select", "second") == {"second": "success"}
    assert last_decision().reason == "it was launched by hand"

    judged = {
        n: own.reusable for n, own in decisions(never="third", measure="first").items() if own
    }
    assert judged == {"first": True, "second": False, TEST: False}

    hook = "create table if not exists {{ 'audit' if run_started_at }} as select 1 as id"
    project = (workspace.project / "dbt_project.yml").read_text()
    workspace.write("dbt_project.yml", f'{project}on-run-start: "{hook}"\n')
    assert decisions()["first"].cause == "project_hook"
    mistyped = decisions(never="thrid", vouch_for_hooks=True)
    assert mistyped["first"].reason == "the selection in reuse.never is wrong"
    shop.sql("drop table audit")
    assert sum(bool(own and own.reusable) for own in decisions(vouch_for_hooks=True).values()) == 3
    assert shop.sql("from audit") == [(1,)]


@pytest.mark.repeat
@pytest.mark.parametrize("kind", ["postgres", "snowflake", "bigquery"])
def test_on_each_warehouse(workspace_on, kind):
    shop = Shop(workspace_on(kind), reuse="skip")
    assert (shop.run(), shop.run()) == (BUILT, REUSED)
    assert shop.decision("second", "reused") == (True,)
    shop.sql("update {events} set id = 2 where true")
    third = "success" if kind == "postgres" else "reused"
    assert shop.run() == BUILT | {"first": "reused", "third": third}
    assert "Reuse left out" in shop.workspace.cli("cost", "--reuse").out


@pytest.mark.parametrize(("kind", "event"), [("duckdb", "kill"), ("postgres", "other job")])
@pytest.mark.usefixtures("true_supervisor")
def test_random_changes_leave_each_table_as_plain_dbt_does(request, tmp_path, kind, event):
    is_local = kind == "duckdb"
    database = (
        DuckDb(tmp_path) if is_local else Postgres(request.getfixturevalue("postgres_server"))
    )
    trial = Trial(tmp_path, database, graphs=3, seed=7)
    trial.round(event)
    assert trial.mismatches == []
    assert trial.counts["kills" if is_local else "reused"]
    assert trial.counts["success"] and trial.counts["tables compared"]
