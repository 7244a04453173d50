"""Every supported dbt gives the same records, selections, events, cancels, alerts and guard.

These tests start true executables, at several seconds each, so one run is asked many questions.
"""

import shutil
from contextlib import closing
from datetime import UTC, datetime, timedelta
from importlib.metadata import version as installed_version
from itertools import pairwise
from textwrap import dedent

import psutil
import pytest

from dbt_obs_dagster.dbt_io import events
from dbt_obs_dagster.dbt_io.command import Command
from dbt_obs_dagster.domain.dbt_versions import is_before
from dbt_obs_dagster.runs.attempts.attempt import Attempt, CallingRun, Plan
from dbt_obs_dagster.runs.attempts.seal import StopReason
from dbt_obs_dagster.runs.project import current_project
from dbt_obs_dagster.settings.installation import BUNDLED_DBT_VARIABLE
from tests.support.workspace import is_gone

pytestmark = pytest.mark.e2e

BUNDLED = installed_version("dbt-core").rpartition(".")[0]
VERSIONS = [BUNDLED, "1.8", "1.12"]
VERSIONS += [pytest.param(version, marks=pytest.mark.repeat) for version in ("1.9", "1.10")]

HOURLY = "{{ config(tags=['hourly', 'finance']) }}"
FILES = {
    "dbt_project.yml": """
        name: tiny
        profile: tiny
        flags: {full_refresh: true, empty: true, log_level: error, write_json: false}
        on-run-start: "{% do run_query('select 1') %}select 2"
        on-run-end: "select {{ 'no_hook' if flags.WHICH == 'build' else 1 }}"
    """,
    "packages.yml": "packages: [{local: ../kit}]",
    "../kit/dbt_project.yml": "name: kit",
    "../kit/macros/one.sql": "{% macro one() %}1{% endmacro %}",
    ".env": """
        DBT_FULL_REFRESH=true
        DBT_ENGINE_FULL_REFRESH=true
        DBT_EMPTY=true
        SHOP_PASSWORD=open-sesame
    """,
    "models/events.sql": HOURLY + "select {{ kit.one() }} as id",
    "models/events/daily.sql": "{{ config(tags='nightly') }} select * from {{ ref('events') }}",
    "models/ledger.sql": HOURLY
    + "{{ config(materialized='incremental') }} select id from {{ ref('events') }}",
    "models/broken.sql": HOURLY
    + """select "{{ 'open-' ~ 'sesame and-' ~ 'the-token' }}" from {{ ref('ledger') }}""",
    "models/after.sql": HOURLY + "select * from {{ ref('broken') }}",
    "models/slow.sql": "{{ config(materialized='table') }}"
    "select sum(hash(range)) as total from range(1000000000000)",
    "seeds/plans.csv": "id\n1\n",
    "snapshots/kept.sql": """{% snapshot kept %}
        {{ config(target_schema='main', unique_key='id', strategy='check', check_cols='all') }}
        select 1 as id {% endsnapshot %}
    """,
    "macros/greet.sql": "{% macro greet() %}{{ print('hello there') }}{% endmacro %}",
    "models/schema.yml": """
        models:
          - {name: events, columns: [{name: id, data_tests: [not_null]}]}
          - {name: daily, columns: [{name: id, data_tests: [unique]}]}
        unit_tests:
          - {name: has_one, model: events, given: [], expect: {rows: [{id: 1}]}}
        sources:
          - name: raw
            schema: main
            loaded_at_field: timestamp '2020-01-01'
            freshness: {warn_after: {count: 1, period: day}}
            tables: [{name: ledger}, {name: ledger_too, identifier: ledger}]
    """,
}
BATCHED = """
{{ config(tags=['hourly', 'finance'], materialized='incremental', event_time='seen',
    incremental_strategy='microbatch', batch_size='day', begin='%s') }}
select no_batch, now() as seen
"""


@pytest.fixture(scope="module", params=VERSIONS)
def team(request, template, tmp_path_factory, installed_dbt):
    """A project that has had one hourly run. dbt 1.8 is behind a script that does not `exec` it."""
    with (
        template.copy_to(tmp_path_factory.mktemp("contract") / "team") as team,
        pytest.MonkeyPatch.context() as patch,
    ):
        team.version = request.param
        executable = None if team.version == BUNDLED else str(installed_dbt(team.version))
        if team.version == "1.8":
            starts = f'SHOP_TOKEN=and-the-token "{executable}" "$@"'
            executable = team.script("run-dbt", f"echo starting\n{starts}\necho done")
        shutil.rmtree(team.project / "models")
        for path, text in FILES.items():
            team.write(path, dedent(text))
        if team.version != "1.8":
            yesterday = datetime.now(UTC).date() - timedelta(days=1)
            team.write("models/batched.sql", BATCHED % yesterday)
        team.configure(dbt_executable=executable, manual={"protected": "events"})
        team.warehouse("create table ledger as select -1 as id")
        for name in ("DBT_FULL_REFRESH", "DBT_ENGINE_FULL_REFRESH", "DBT_QUIET"):
            patch.setenv(name, "true")
        # dbt masks these wherever they occur in its log: in node ids, statuses, times and numbers.
        patch.setenv("DBT_ENV_SECRET_USER", "ledg")
        patch.setenv("DBT_ENV_SECRET_PASSWORD", "pass")
        patch.setenv("DBT_ENV_SECRET_PORT", "43")
        patch.setenv("DBT_ENV_SECRET_IN_EVERY_UUID", "-4")
        # Only the bundled dbt has a fork, which is enough for all but this build and the cancel.
        current_project(team.settings, team.archive)
        with pytest.MonkeyPatch.context() as cold:
            cold.delenv(BUNDLED_DBT_VARIABLE)
            team.outcome = team.cli("run", "hourly")
        assert team.outcome.code == 1, team.outcome
        [team.attempt_id] = [i for (i,) in team.query("select attempt_id from fct_invocations")]
        team.hourly = team.archive.record(team.attempt_id)
        assert team.hourly.results, team.hourly.error_message
        yield team


def statuses(results):
    return {result.node_id.split(".")[2]: result.status for result in results}


def attempt_of(team, command):
    caller = CallingRun("all", repr(command), pytest.fail, lambda _: StopReason("canceled", ""))
    plan = Plan(command, team.settings.policy, None, frozenset())
    return Attempt(team.settings, team.archive, caller, plan)


def record_of(team, name, *node_ids):
    attempt = attempt_of(team, Command(name, frozenset(node_ids)))
    list(attempt.run())
    return attempt.record


def test_exactly_the_planned_nodes_run_and_each_has_its_result(team):
    expected = {
        "tiny-on-run-start-0": "success",
        "events": "success",
        "not_null_events_id": "pass",
        "ledger": "success",
        "broken": "error",
        "after": "skipped",
        "tiny-on-run-end-0": "error",
    } | ({} if team.version == "1.8" else {"batched": "error"})
    results = {result.node_id: result for result in team.hourly.results}
    assert results.pop("unit_test.tiny.events.has_one").status == "pass"
    assert statuses(results.values()) == expected
    assert "no_hook" in results["operation.tiny.tiny-on-run-end-0"].message
    built = results["model.tiny.ledger"]
    assert built.duration_s > 0
    assert built.started_at < built.finished_at


def test_each_nodes_time_covers_its_statements_and_no_later_node(team):
    sql = """select node_id, started_at, started_at + to_seconds(duration_s)
        from fct_node_executions where attempt_id = ? and duration_s is not null order by 2"""
    bars = team.query(sql, team.attempt_id)
    assert [bars[n][0].split("-")[-2] for n in (0, -1)] == ["start", "end"]
    for (_, _, end), (_, later, _) in pairwise(bars):
        assert end <= later + timedelta(milliseconds=100)
    starts = {node_id: start.replace(tzinfo=UTC) for node_id, start, _ in bars}
    hooks = [s for s in team.hourly.statements if (s.node_id or "").startswith("operation.")]
    assert len(hooks) >= 3 and all(starts[s.node_id] <= s.started_at for s in hooks)


def test_the_record_names_the_dbt_and_holds_its_sql(team):
    record = team.hourly
    assert record.ending.dbt_version.startswith(f"{team.version}.")
    assert "*" not in record.ending.invocation_id
    assert (record.status, record.envelope.target_name, record.ending.threads) == (
        "failed",
        "dev",
        1,
    )
    assert record.compiled_sql["model.tiny.events"].strip() == "select 1 as id"
    assert {s.status for s in record.statements if s.node_id == "model.tiny.ledger"} == {"success"}
    assert "error" in {s.status for s in record.statements if s.node_id == "model.tiny.broken"}
    assert "compiled code at" not in team.outcome.out + team.outcome.err
    if not is_before(team.version, (1, 9)):
        [batched] = [result for result in record.results if result.node_id.endswith("batched")]
        assert "no_batch" in batched.message
        assert "select no_batch" in record.compiled_sql["model.tiny.batched"]


def test_dbt_lists_a_selection(team):
    protected = current_project(team.settings, team.archive).selected("manual.protected")
    assert {"model.tiny.events", "model.tiny.daily"} <= protected
    assert "model.tiny.ledger" not in protected


def test_the_failure_is_alerted_and_the_secret_in_dotenv_is_masked(team):
    alert = (team.settings.state_dir / "alerts.log").read_text()
    assert "broken" in alert
    assert 'column "***** ' in alert
    assert "open-sesame" not in team.outcome.out + team.outcome.err
    # dbt's own cache of the parse holds the project's files as they are.
    holders = [path.name for path, data in team.stored_bytes() if b"open-sesame" in data]
    assert [name for name in holders if not name.startswith("partial_parse")] == []


def test_no_variable_or_project_flag_rebuilds_or_empties_a_table(team):
    assert sorted(team.warehouse("from ledger")) == [(-1,), (1,)]


def test_exactly_the_planned_source_is_checked(team):
    record = record_of(team, "source freshness", "source.tiny.raw.ledger")
    assert [(s.node_id, s.status) for s in record.freshness] == [("source.tiny.raw.ledger", "warn")]
    assert record.status == "success"


def test_events_are_live_and_a_cancel_leaves_no_process(team, monkeypatch):
    monkeypatch.delenv(BUNDLED_DBT_VARIABLE)
    planned = {"model.tiny.slow", *(f"model.tiny.{'x' * 200}{number}" for number in range(5000))}
    attempt = attempt_of(team, Command("run", frozenset(planned)))
    with closing(attempt.run()) as stream:
        next(e for e in stream if isinstance(e, events.StatementSent) and "hash(range)" in e.sql)
        supervisor = psutil.Process(team.archive.leases.get(attempt.attempt_id).processes[1].pid)
        family = [supervisor, *supervisor.children(recursive=True)]
    assert len(family) >= (3 if team.version == "1.8" else 2)
    assert all(map(is_gone, family))
    assert attempt.record.status == "canceled"
    assert statuses(attempt.record.results)["slow"] == "interrupted"


@pytest.mark.parametrize(
    "team",
    [BUNDLED, *(pytest.param(v, marks=pytest.mark.repeat) for v in ("1.8", "1.12", "1.9", "1.10"))],
    indirect=True,
)
def test_every_other_command_takes_an_exact_selection(team):
    def ran(name, *node_ids):
        record = record_of(team, name, *node_ids)
        assert record.status == "success", record.error_message
        return [r.node_id for r in record.results if not r.node_id.startswith("operation")]

    assert ran("run") == []
    for name, node_id in (
        ("seed", "seed.tiny.plans"),
        ("snapshot", "snapshot.tiny.kept"),
        ("test", "unit_test.tiny.events.has_one"),
    ):
        assert ran(name, node_id) == [node_id]
    for name in ("compile", "docs generate"):
        compiled = record_of(team, name, "model.tiny.events").compiled_sql
        assert [node_id for node_id in compiled if "model" in node_id] == ["model.tiny.events"]
    operation = attempt_of(team, Command("run-operation", flags=("greet",)))
    assert "hello there" in [e.text for e in operation.run() if isinstance(e, events.ConsoleLine)]
    assert operation.succeeded


ROUTES = {
    "flag": ('exec "$dbt" "$@" --full-refresh', "adds --full-refresh"),
    "variable": ('DBT_FULL_REFRESH=true "$dbt" "$@"; exit', "sets DBT_FULL_REFRESH"),
    "another .env": ('cd ../other; exec "$dbt" "$@"', "sets DBT_EMPTY"),
    "user settings": ('HOME=$PWD/../other exec "$dbt" "$@"', "sets full_refresh"),
}


@pytest.mark.parametrize(
    ("version", "route"),
    [
        ("1.8", "variable"),
        ("1.12", "flag"),
        ("1.12", "user settings"),
        ("1.12", "another .env"),
        *(
            pytest.param(*case, marks=pytest.mark.repeat)
            for case in (("1.8", "flag"), ("1.12", "variable"))
        ),
    ],
)
def test_a_full_refresh_from_outside_the_guard_is_refused(workspace, installed_dbt, version, route):
    commands, refusal = ROUTES[route]
    workspace.write("../other/.env", "DBT_EMPTY=true")
    workspace.write("../other/.dbt/user_settings.yml", "flags: {full_refresh: true}")
    wrapper = workspace.script("run-dbt", f"dbt='{installed_dbt(version)}'\n{commands}")
    workspace.configure(dbt_executable=wrapper)
    record = record_of(workspace, "run", "model.tiny.first")
    assert (record.status, record.statements) == ("failed", [])
    assert refusal in record.error_message
    assert not (workspace.project / "tiny.duckdb").exists()


def test_a_secret_that_only_a_wrapper_sets_is_masked_and_the_parse_is_still_kept(team):
    is_stored = any(b"and-the-token" in data for _, data in team.stored_bytes())
    assert is_stored == (team.version != "1.8")
    assert list(team.settings.state_dir.glob("partial_parse.*"))


def test_a_planned_node_with_no_result_and_no_cause_fails_the_attempt(workspace):
    workspace.write("models/blank.sql", "")
    workspace.write("models/inlined.sql", "{{ config(materialized='ephemeral') }} select 1")
    planned = [f"model.tiny.{name}" for name in ("first", "blank", "inlined", "gone")]
    record = record_of(workspace, "run", *planned)
    assert (record.status, statuses(record.results)) == ("failed", {"first": "success"})
    assert "no result for 1 planned node: model.tiny.gone. They were" in record.error_message


def test_every_event_arrives_whole_when_python_has_no_buffer(workspace, monkeypatch):
    monkeypatch.delenv(BUNDLED_DBT_VARIABLE)
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    workspace.write(
        "macros/flood.sql",
        """{% macro flood() %}{% for n in range(12) if execute %}
        {% do run_query("select 'long', '" ~ "x" * 200000 ~ "'") %}
        {% endfor %}{% endmacro %}""",
    )
    for number in range(4):
        workspace.write(f"models/long_{number}.sql", "{{ flood() }} select 1 as id")
    planned = frozenset(f"model.tiny.long_{number}" for number in range(4))
    attempt = attempt_of(workspace, Command("run", planned, threads=4))
    printed = [e.text for e in attempt.run() if isinstance(e, events.ConsoleLine)]
    assert sum("select 'long'" in s.sql for s in attempt.record.statements) == 48
    assert not [text[:80] for text in printed if "xxxx" in text]


def test_the_reason_that_dbt_logs_apart_from_its_exception_is_kept(workspace):
    workspace.write("models/metricflow_time_spine.sql", "select current_date as date_day")
    workspace.write(
        "models/semantic.yml",
        """semantic_models:
  - name: orders
    model: ref('first')
    defaults: {agg_time_dimension: day}
    entities: [{name: order, type: primary, expr: id}]
    dimensions: [{name: day, type: time, type_params: {time_granularity: day}}]
    measures: [{name: order__count, agg: sum, expr: "1", create_metric: true}]
""",
    )
    error = record_of(workspace, "run", "model.tiny.first").error_message
    assert "Semantic Manifest validation failed" in error
    assert "Invalid name `order__count`" in error
