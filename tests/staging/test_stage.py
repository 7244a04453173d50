"""A stage with real dbt, the proof that comes before it, and the sweep that comes after."""

import time
from datetime import timedelta
from unittest import mock

import pytest
from msgspec import structs

from dbt_obs_dagster.archive.processes import Process
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.domain.project.graph import Graph, Node
from dbt_obs_dagster.domain.project.session_states import SessionState
from dbt_obs_dagster.staging import marks
from dbt_obs_dagster.staging.drafts import Draft
from dbt_obs_dagster.staging.rules.places import left_behind
from dbt_obs_dagster.staging.safety import Safety
from dbt_obs_dagster.staging.stage import Stage, copy_table
from dbt_obs_dagster.warehouses.choose import stage_schemas
from dbt_obs_dagster.warehouses.scans import ScanBudget
from tests.diff.site import Site

FILES = {
    "macros/names.sql": "{% macro generate_schema_name(custom, node) %}fixed{% endmacro %}",
    "models/parent.sql": "select 0 as id",
    "models/grown.sql": """{{ config(materialized='incremental', grants={'select': ['a']},
        post_hook=['delete from {{ this }} where id = 1', 'drop index fixed.kept']) }}
        select id from {{ ref('parent') }}""",
    "snapshots/snap.sql": """{% snapshot snap %}
        {{ config(target_schema='snaps', unique_key='id', strategy='check', check_cols='all') }}
        select * from {{ ref('grown') }} {% endsnapshot %}""",
}
GROWN, SNAP = "model.tiny.grown", "snapshot.tiny.snap"
PRODUCTION = """create schema fixed; create table fixed.parent as select 3 as id;
    create table fixed.grown as from (values (1), (2)) as t (id);
    create index kept on fixed.grown (id)"""


def stage_of(site, tmp_path, *chosen):
    draft = Draft(site.workspace.settings, tmp_path)
    return Stage(draft, Safety(draft.parsed, SessionState()), "stage", set(chosen))


@pytest.mark.e2e
@pytest.mark.parametrize("version", ["1.8", "1.12"])
def test_it_builds_on_a_copy_and_reads_the_rest_from_production(
    workspace_on, installed_dbt, tmp_path, version
):
    hooks = {"on-run-end": "drop table fixed.parent"}
    site = Site(workspace_on("duckdb"), FILES, hooks, dbt_executable=str(installed_dbt(version)))
    site.sql(PRODUCTION, "create schema stage")
    before, budget = site.production(), ScanBudget(0, 300)
    stage = stage_of(site, tmp_path, GROWN, SNAP)
    with stage_schemas(site.workspace.settings) as schemas:
        copy_table(schemas, "fixed.grown", stage.relation(GROWN), budget)
    assert stage.build({GROWN, SNAP}, budget).status == "success"
    assert site.sql("select id from stage.snap order by id") == [(2,), (3,)]
    assert {n: rows for n, rows in site.production().items() if n[0] != "stage"} == before
    assert site.sql("select index_name from duckdb_indexes()") == [("kept",)]

    site.workspace.edit("models/parent.sql", "0", "1")
    with pytest.raises(ObsError, match="The project was edited meanwhile"):
        stage.build({GROWN}, budget)


def test_a_snapshot_that_yaml_pins_to_its_schema_is_refused(workspace, tmp_path):
    pinned = """snapshots:
  - name: pinned
    relation: ref('parent')
    config: {target_schema: snaps, unique_key: id, strategy: check, check_cols: all}"""
    site = Site(workspace, {"models/parent.sql": "select 0 as id", "snapshots/pinned.yml": pinned})
    stage = stage_of(site, tmp_path, "model.tiny.parent", "snapshot.tiny.pinned")
    assert stage.refused == {"snapshot.tiny.pinned": "dbt would still build it in snaps"}
    assert stage.schemas == {"model.tiny.parent": "stage"}


def test_nothing_is_built_if_another_node_moves_too():
    a, b = (Node(node_id=n, name=n, resource_type="model", schema="prod") for n in "ab")
    moved = [structs.replace(node, schema="stage") for node in (a, b)]
    assert left_behind(Graph.of([a, b]), Graph.of([moved[0], b]), {"a": "stage"}) == {}
    with pytest.raises(ObsError, match="also changed b, so nothing was built"):
        left_behind(Graph.of([a, b]), Graph.of(moved), {"a": "stage"})


@pytest.mark.parametrize("kind", ["duckdb", "postgres", "snowflake", "bigquery"])
def test_the_sweep_drops_only_what_is_ours_and_over(workspace_on, kind):
    hour, me = timedelta(hours=1), Process.of()
    dead, elsewhere = structs.replace(me, pid=2**22 - 1), structs.replace(me, host="another")
    with stage_schemas(workspace_on(kind).settings) as schemas:

        def made(label, owner=me, span=hour, kept=None):
            name = schemas.session.fold(f"{marks.new_name()}_{label}")
            with mock.patch.object(Process, "of", return_value=owner):
                marks.create(schemas, name, span)
            if kept:
                marks.keep(schemas, name, kept)
            return name

        def unmarked(label, age_s, table=None):
            with mock.patch.object(time, "time", return_value=time.time() - age_s):
                name = schemas.session.fold(f"{marks.new_name()}_{label}")
            if table:
                schemas.create(name, table, "select 1 as a", marks.tidying())
            else:
                schemas.session.create_schema(name)
            return name

        staying = [
            made("running", span=-hour),
            made("far", elsewhere),
            made("kept", dead, kept=hour),
            unmarked("new", 0),
            unmarked("theirs", 7200, "orders"),
        ]
        going = [
            made("killed", dead),
            made("late", elsewhere, -hour),
            made("expired", dead, kept=-hour),
            unmarked("empty", 7200),
        ]
        assert marks.sweep(schemas) == sorted(going)
        assert set(schemas.names()) & {*staying, *going} == set(staying)
