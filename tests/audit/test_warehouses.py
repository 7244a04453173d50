"""An audit on the stand-ins for Snowflake and BigQuery, and with other versions of dbt."""

import pytest

from dbt_obs_dagster.audit.rehearsal import rehearse
from dbt_obs_dagster.audit.warehouse import connected, refusal_of_target
from dbt_obs_dagster.domain.errors import DeniedError
from dbt_obs_dagster.warehouses.session import Relation
from tests.audit.project import in_stage, rows, site_on, statuses
from tests.diff.site import Site

pytestmark = pytest.mark.e2e

FILES = {
    "models/base.sql": "{{ config(materialized='table') }} select 2 as id",
    "models/grown.sql": "{{ config(materialized='incremental') }} select id from {{ ref('base') }}",
    "models/below.sql": "{{ config(materialized='table') }} select id from {{ ref('grown') }}",
    "tests/no_twins.sql": "select id from {{ ref('grown') }} group by id having count(*) > 1",
}


def with_a_table(workspace):
    site = Site(workspace, FILES, audit={"select": "grown"})
    with connected(workspace.settings) as stage:
        stage.publisher.schemas.session.create_schema("analytics")
    site.sql(f"create table {workspace.target['database']}.analytics.grown as select 1 as id")
    return site


@pytest.mark.parametrize("kind", ["snowflake", "bigquery"])
def test_it_is_refused_unless_the_last_rehearsal_passed(workspace_on, kind):
    workspace = workspace_on(kind)
    site, given = Site(workspace, FILES), (workspace.settings, workspace.archive)
    assert "dbt-obs doctor --deep" in refusal_of_target(*given)

    rehearse(*given)
    assert refusal_of_target(*given) is None

    workspace.server.deny(workspace.target, "_until_")
    with pytest.raises(DeniedError):
        rehearse(*given)
    assert refusal_of_target(*given)
    assert site.stages() == []


@pytest.mark.parametrize(
    ("facts", "is_copied", "words"),
    [
        ({}, False, None),
        ({"masking": ["grown"]}, False, "it has a masking policy"),
        ({"masking": ["grown"]}, True, None),
        ({"stream": "grown"}, True, "a stream reads it"),
    ],
)
def test_what_a_clone_would_lose_is_an_obstacle(workspace_on, facts, is_copied, words):
    workspace = workspace_on("snowflake")
    with_a_table(workspace)
    workspace.server.report(workspace.target, facts)
    with connected(workspace.settings) as stage:
        publisher = stage.publisher
        [table] = publisher.schemas.reader.read(None, "analytics", ["grown"], None).values()
        production = Relation("ANALYTICS", "GROWN", publisher.database())

        found = publisher.obstacle(production, table, is_copied=is_copied)

    assert found is None if words is None else words in found


# Only on BigQuery does dbt publish in another way than by running statements.
@pytest.mark.parametrize("kind", [pytest.param("snowflake", marks=pytest.mark.repeat), "bigquery"])
def test_an_increment_is_published_and_the_next_is_rejected(workspace_on, kind):
    workspace = workspace_on(kind)
    site = with_a_table(workspace)

    def ids(name):
        table = f"{workspace.target['database']}.analytics.{name}"
        return [int(own) for (own,) in site.sql(f"select id from {table} order by id")]

    rehearse(workspace.settings, workspace.archive)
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
    # dbt 1.12 refuses an installed package that packages.yml does not name.
    project = site.workspace.project
    (project / "dbt_packages/kit").rename(project / "kit")
    site.workspace.write("packages.yml", "packages: [local: kit]")
    done = site.workspace.cli("run", "all")
    assert done.code == 0, done.out + done.err
    before = rows(site)
    site.sql(*(f"insert into raw.{name} (id) values (11)" for name in ("late", "orders")))

    assert site.workspace.cli("run", "all").code == 1

    assert (rows(site), statuses(site)["payments"]) == (before, "rejected")
    assert "payments rejected" in in_stage(site)
