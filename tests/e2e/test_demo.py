import shutil

import dagster as dg
import pytest

from dbt_obs_dagster.orchestration.pipelines.definitions import build_definitions

pytestmark = pytest.mark.e2e


@pytest.fixture(scope="module")
def demo(module_workspace):
    """Each job has run once, and a good and a bad file had landed."""
    demo = module_workspace
    demo.use_demo()
    landing = demo.root / "landing" / "ad_spend"
    landing.mkdir(parents=True)
    shutil.copy(demo.project / "samples" / "ad_spend.csv", landing)
    (landing / "wrong.csv").write_text("a,b\n1,2\n")
    outcomes = {
        job: demo.cli("run", job) for job in ("hourly", "nightly", "source_freshness", "external")
    }
    assert [outcome.code for outcome in outcomes.values()] == [0, 0, 0, 1], outcomes
    return demo


def test_every_node_ran_in_exactly_one_cadence(demo):
    runs = demo.query(
        """select n.node_id, n.cadence, list(e.job_name), list(e.outcome)
        from dim_nodes n left join fct_node_executions e using (node_id)
        where n.resource_type in ('model', 'seed', 'snapshot', 'test', 'unit_test')
            and n.materialized is distinct from 'ephemeral'
        group by all"""
    )
    assert len(runs) > 60
    assert [run for run in runs if run[2:] != ([run[1]], ["success"])] == []
    assert demo.cli("check").code == 0


def test_the_good_file_reached_the_mart_and_the_bad_one_is_a_failed_attempt(demo):
    assert ("spring_roast",) in demo.warehouse("select campaign from campaign_performance", "demo")
    [(error,)] = demo.query("select error_message from fct_invocations where status = 'failed'")
    assert "wrong.csv was refused" in error
    assert demo.query("select title from fct_alerts") == [("growth: 1 file not loaded",)]


def test_freshness_shows_as_checks_on_the_sources(demo):
    assert demo.query("select status, count(age_s) from fct_source_freshness group by 1") == [
        ("pass", 6)
    ]
    with demo.instance() as instance:
        key = dg.AssetCheckKey(dg.AssetKey(["shop", "orders"]), "freshness")
        assert instance.get_latest_asset_check_evaluation_record(key).status.value == "SUCCEEDED"


def test_assets_carry_what_dbt_knows(demo):
    definitions = build_definitions(demo.settings)
    dg.Definitions.validate_loadable(definitions)
    specs = {spec.key.to_user_string(): spec for spec in definitions.resolve_all_asset_specs()}
    orders = specs["fct_orders"]
    assert (orders.group_name, orders.owners) == ("finance", ["finance-data@example.com"])
    assert {"hourly", "finance"} <= orders.tags.keys()
    assert "ref('stg_orders')" in orders.description
    assert "order_id" in [c.name for c in orders.metadata["dagster/column_schema"].columns]

    def parents(name):
        return [dep.asset_key.to_user_string() for dep in specs[name].deps]

    assert parents("stg_ad_spend") == ["partners/ad_spend"]
    assert parents("partners/ad_spend") == ["landed_files/partners/ad_spend"]


def test_all_succeeds_on_an_empty_database_and_the_switch_breaks_it(workspace):
    workspace.use_demo()
    assert workspace.cli("run", "all").code == 0
    workspace.edit("dbt_project.yml", "break_demo: false", "break_demo: true")
    outcome = workspace.cli("run", "hourly")
    assert outcome.code == 1
    assert "[alert] finance: 1 build failed" in outcome.out
    assert "[alert] growth: 1 test failed" in (workspace.root / ".dbt_obs/alerts.log").read_text()
    assert workspace.statuses("outcome = 'failure'") == {
        "fct_orders": "error",
        "not_null_fct_sessions_channel": "fail",
    }
    assert workspace.query("select blocked_by from model_health where name = 'dim_customers'") == [
        ("model.demo_shop.fct_orders",)
    ]
