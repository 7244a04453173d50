"""Dagster's processes apart, on PostgreSQL and S3, with workers whose disks do not last."""

import json

import pytest
import yaml

from tests.support.cluster import Cluster
from tests.support.dagster_ui import DagsterUi
from tests.support.dev_server import NO_SCHEDULES
from tests.support.workspace import Workspace, wait_for

pytestmark = pytest.mark.e2e

MODELS = {
    # Each incremental run adds a row, and a full refresh leaves one.
    "orders": "{{ config(materialized='incremental', tags=['hourly', 'finance']) }} select 1 as id",
    "revenue": """{{ config(materialized='table', tags=['hourly', 'finance']) }}
        select id / divisor as share, pg_sleep(pause)::text as slept
        from {{ ref('orders') }}, public.knobs""",
}


@pytest.fixture
def cluster(postgres_server, s3_server, slack, tmp_path, monkeypatch):
    for name, value in s3_server.variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("DBT_OBS_ARCHIVE", f"{s3_server.new_bucket()}/archive")
    target = postgres_server.new_target()
    monkeypatch.setenv("WAREHOUSE_PASSWORD", target["password"])
    output = target | {"password": "{{ env_var('WAREHOUSE_PASSWORD') }}"}

    image = Workspace(tmp_path / "image")
    image.write("dbt_project.yml", "name: shop\nprofile: shop\n")
    profile = {"shop": {"target": "prod", "outputs": {"prod": output}}}
    image.write("profiles.yml", yaml.safe_dump(profile))
    for name, sql in MODELS.items():
        image.write(f"models/{name}.sql", sql)
    image.configure(schedules=NO_SCHEDULES, lease_seconds=16, **slack.settings())

    with Cluster(image, tmp_path, postgres_server.new_target()) as cluster:
        cluster.sql = lambda sql: postgres_server.execute(sql, target["database"])
        cluster.sql("create table knobs as select 0 as divisor, 0 as pause")
        cluster.sql("grant select on knobs to public")
        yield cluster


def test_nothing_rests_on_a_workers_disk(cluster, slack):
    def full_refresh(phrase=""):
        config = {"select": "orders+", "full_refresh": True, "confirm_full_refresh": phrase}
        return cluster.launch("manual", {"ops": {"dbt_command": {"config": config}}})

    def dbt_is_in_revenue(run_id):
        built = any(e["__typename"] == "MaterializationEvent" for e in cluster.events(run_id))
        return built and cluster.sql("select 1 from pg_stat_activity where wait_event = 'PgSleep'")

    # A failure reaches its domain, and a full refresh is refused with a phrase.
    failed, asked = cluster.launch("hourly"), full_refresh()
    assert "division by zero" in cluster.failure(failed)
    phrase = cluster.failure(asked).partition("confirm_full_refresh: ")[2]
    [alert] = wait_for(lambda: slack.to("#finance"), "the alert")
    assert "division by zero" in alert.words
    assert f"{cluster.url}/runs/{failed}" in alert.words

    # Another worker honours the phrase.
    cluster.sql("update knobs set divisor = 1; insert into analytics.orders values (2)")
    confirmed = full_refresh(phrase)
    assert cluster.finish(confirmed) == "SUCCESS"
    assert cluster.sql("select id from analytics.orders") == [(1,)]

    # A worker is lost in mid-query with its disk. Yet another knows that the phrase is spent.
    cluster.sql("update knobs set pause = 600")
    killed = cluster.launch("hourly")
    wait_for(lambda: dbt_is_in_revenue(killed), "dbt to reach the slow model")
    cluster.lose_worker(killed)
    replayed, published = full_refresh(phrase), cluster.launch("catalog", location="observer")
    assert "That phrase has been used." in cluster.failure(replayed)
    assert (cluster.finish(published), cluster.finish(killed)) == ("SUCCESS", "FAILURE")

    def is_all_recorded():
        has_marts = cluster.sql("select to_regclass('dbt_obs.fct_alerts')") != [(None,)]
        counts = (f"select count(*) from dbt_obs.{mart}" for mart in ("fct_alerts", "fct_launches"))
        return has_marts and all(cluster.sql(count) == [(3,)] for count in counts)

    wait_for(is_all_recorded, "the last alert and the last launch in the marts")
    assert cluster.sql(
        "select dagster_run_id, status, full_refresh from dbt_obs.fct_invocations "
        "order by started_at"
    ) == [(failed, "failed", False), (confirmed, "success", True), (killed, "killed", False)]
    assert cluster.sql(
        "select n.name, n.status from dbt_obs.fct_node_executions n "
        "join dbt_obs.fct_invocations i using (attempt_id) where i.status = 'killed'"
    ) == [("orders", "success")]
    assert cluster.sql("select status from dbt_obs.fct_launches order by launched_at") == [
        ("needs_confirmation",),
        ("started",),
        ("needs_confirmation",),
    ]
    assert [(post["channel"], post.get("thread_ts")) for post in slack.posts] == [
        ("#finance", None),
        ("#finance", alert["ts"]),
        ("#data", None),
    ]
    assert "was killed" in slack.posts[2].words

    # Dagster's Postgres storage takes the corrections of its assets' states too.
    ui = DagsterUi(cluster.graphql)
    wait_for(lambda: ui.asset("revenue").status == "Materialized", "the model with no result")
    wait_for(lambda: "was killed" in ui.asset("revenue").why.description, "its check")

    archive = cluster.workspace.archive
    manifest = json.loads(archive.folder("catalog/latest").read("manifest"))
    assert "public.knobs" in manifest["nodes"]["model.shop.revenue"]["compiled_code"]
    assert archive.open_ids() == []
    runs = {failed, asked, confirmed, killed, replayed, published}
    assert runs.isdisjoint(disk.name for disk in cluster.disks.iterdir())
    assert not cluster.workspace.settings.state_dir.exists()
