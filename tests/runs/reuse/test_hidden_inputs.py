"""Changes that dbt's graph does not show, and Jinja that asks the warehouse, with real dbt."""

import shutil

import pytest

from benchmarks.reuse_trial.trial import run_attempt

pytestmark = pytest.mark.e2e

SNAPSHOT = "strategy='check', check_cols='all', unique_key='id', target_schema='main'"
RELOAD = "delete from raw.loaded; insert into raw.loaded select id from raw.landing"
MODELS = {
    "a_view": "{{ config(materialized='view') }} select id from {{ source('own', 'codes') }}",
    "a_mart": "select max(id) from {{ ref('a_view') }}",
    "loads": f"{{{{ config(pre_hook='{RELOAD}') }}}} select 1 as id",
    "of_load": "select max(id) from {{ source('raw', 'loaded') }}",
    "divided": "select safe_divide(6, 2)",
    "sorted": "select cast(min(cast(m as mood)) as text) from unnest(['low', 'high']) as t(m)",
    "dated": "select cast(cast(timestamptz '2026-01-01 20:00+00' as date) as text)",
    "region": "select '{{ env_var ('REGION') }}'",
    "starred": """select {{ adapter.get_columns_in_relation(source('raw', 'wide')) | length }}""",
    "pivoted": """{{ config(materialized='view') }} {% set from = source('raw', 'kinds') %}
        select {{ run_query('select count(*) from ' ~ from)[0][0] if execute }} as n""",
    "hidden": "select {{ run_query('select max(id) from raw.landing')[0][0] if execute }}",
    "probe": "select {{ adapter.get_relation(target.database, 'raw', 'later') is none }}",
    "tidied": """{{ config(post_hook='{{ tidy() }}') }}
        {% set adapter = target.type %} select 1 as id -- {{ adapter }}""",
    "tested": "select id from {{ ref('tidied') }}",
}
FILES = {
    "seeds/codes.csv": "id\n1\n",
    "snapshots/history.sql": f"""{{% snapshot history %}} {{{{ config({SNAPSHOT}) }}}}
        select id from {{{{ ref('codes') }}}} {{% endsnapshot %}}""",
    "macros/hooks.sql": """{% macro tidy() %} delete from {{ this }} where id < 0 {% endmacro %}
        {% macro report() %} {% if execute %}
            {{ log(run_query('select count(*) from raw.landing')[0][0] ~ results | length) }}
        {% endif %} {% endmacro %}""",
    "models/schema.yml": """
sources:
  - {name: own, schema: main, tables: [{name: codes}]}
  - {name: raw, tables: [{name: loaded}, {name: wide}, {name: kinds}]}
unit_tests:
  - name: passes_on
    model: tested
    expect: {rows: [{id: 1}]}
    given: [{input: "ref('tidied')", rows: [{id: 1}]}]
""",
}
TABLES = ("raw.loaded", "raw.landing", "raw.wide", "raw.kinds", "codes")
SET_UP = "create schema raw; create macro safe_divide(a, b) as a // b;" + "".join(
    f"create table {table} as select 1 as id;" for table in TABLES
)
ALWAYS = {"loads", "of_load", "hidden"}


@pytest.mark.parametrize(
    "version", [None, *(pytest.param(v, marks=pytest.mark.repeat) for v in ("1.8", "1.12"))]
)
def test_each_is_reused_until_what_it_depends_on_changes(
    workspace, installed_dbt, monkeypatch, version
):
    def built():
        record = run_attempt(workspace.settings)
        assert record.status == "success", record.error_message
        ran = (r.node_id for r in record.results if r.status != "reused")
        return {i.rpartition(".")[2] for i in ran if not i.startswith("operation.")}

    def value(name):
        return workspace.warehouse(f"from {name}")[0][0]

    shutil.rmtree(workspace.project / "models")
    for name, text in (FILES | {f"models/{n}.sql": sql for n, sql in MODELS.items()}).items():
        workspace.write(name, text)
    project = (workspace.project / "dbt_project.yml").read_text()
    workspace.write("dbt_project.yml", project + "on-run-end: '{{ report() }}'\n")
    workspace.configure(reuse="skip", dbt_executable=version and str(installed_dbt(version)))
    workspace.warehouse(f"{SET_UP} create type mood as enum ('low', 'high')")
    monkeypatch.setenv("REGION", "eu")
    monkeypatch.setenv("TZ", "UTC")
    everything = {*MODELS, "codes", "history", "passes_on"}
    assert built() == everything
    assert built() == ALWAYS | {"history", "probe"}

    workspace.write("seeds/codes.csv", "id\n2\n")
    monkeypatch.setenv("REGION", "us")
    workspace.warehouse(
        """update raw.landing set id = 2; insert into raw.kinds values (2);
        alter table raw.wide add column added int; create table raw.later (id int);
        create or replace macro safe_divide(a, b) as a * b;
        drop type mood; create type mood as enum ('high', 'low')"""
    )
    assert everything - built() == {"dated", "tidied", "tested", "passes_on"}
    twos = dict.fromkeys(("a_mart", "of_load", "starred", "pivoted", "hidden"), 2)
    expected = twos | {"divided": 12, "sorted": "high", "region": "us", "probe": False}
    assert {name: value(name) for name in expected} == expected

    assert built() == ALWAYS | {"history"}
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    assert (built(), value("dated")) == (everything, "2026-01-02")
