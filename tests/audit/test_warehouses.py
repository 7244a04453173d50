"""An audit on the stand-ins for Snowflake and BigQuery, and with other versions of dbt."""

import pytest

from dbt_obs_dagster.audit.rehearsal import rehearse
from tests.audit.project import in_stage, rows, site_on, statuses
from tests.diff.site import Site

pytestmark = pytest.mark.e2e

FILES = {
    "models/base.sql": "{{ config(materialized='table') }} select 1 as id",
    "models/grown.sql": "{{ config(materialized='incremental') }} select id from {{ ref('base') }}",
    "models/below.sql": "{{ config(materialized='table') }} select id from {{ ref('grown') }}",
    "tests/no_twins.sql": "select id from {{ ref('grown') }} group by id having count(*) > 1",
}


@pytest.mark.parametrize("kind", ["snowflake", "bigquery"])
def test_it_is_refused_until_rehearsed_and_then_publishes_and_rejects(workspace_on, kind):
    workspace = workspace_on(kind)
    site = Site(workspace, FILES, audit={"select": "grown"})

    def ids(name):
        table = f"{workspace.target['database']}.analytics.{name}"
        return [int(own) for (own,) in site.sql(f"select id from {table} order by id")]

    assert "dbt-obs doctor --deep" in workspace.cli("check").out
    rehearse(workspace.settings, workspace.archive)
    assert site.stages() == []
    for base in ("1", "2"):
        workspace.write("models/base.sql", FILES["models/base.sql"].replace("1", base))
        done = workspace.cli("run", "all")
        assert done.code == 0, done.out + done.err
    assert workspace.cli("run", "all").code == 1

    assert (ids("grown"), ids("below"), statuses(site)["grown"]) == ([1, 2], [1, 2], "rejected")
    added = "select distinct node_id from fct_queries where matched_by = 'audit'"
    assert workspace.query(added) == [("model.tiny.grown",)]
    assert not workspace.query("select 1 from fct_queries where node_id like '%dbt_obs_publish%'")


@pytest.mark.repeat
@pytest.mark.parametrize("version", ["1.8", "1.9", "1.10", "1.12"])
def test_with_another_dbt(workspace_on, installed_dbt, version):
    site = site_on(workspace_on("duckdb"), dbt_executable=str(installed_dbt(version)))
    done = site.workspace.cli("run", "all")
    assert done.code == 0, done.out + done.err
    before = rows(site)
    site.sql("insert into raw.late (id) values (11)", "insert into raw.orders (id) values (11)")

    assert site.workspace.cli("run", "all").code == 1

    assert (rows(site), statuses(site)["payments"]) == (before, "rejected")
    assert "payments rejected" in in_stage(site)
