import csv
import json
import shutil
import subprocess

import dagster as dg
import pytest

from dbt_obs_dagster.orchestration.pipelines.definitions import build_definitions
from tests.support.catalog import READER, odd_target_folder, publish_folder, workflows_for_buckets
from tests.support.dagster_ui import dagster_ui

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


@pytest.fixture(scope="module")
def seen(demo, openmetadata, public_artifacts, tmp_path_factory):
    """What OpenMetadata's own classes make of each bundle. One process, as it is slow to start."""
    root = tmp_path_factory.mktemp("bundles")
    assert demo.cli("run", "docs").code == 0
    assert demo.cli("publish", "-o", root / "demo").code == 0
    with (public_artifacts / "SOURCES.tsv").open() as listing:
        for case in csv.DictReader(listing, delimiter="\t"):
            name = case["case"]
            has_manifest = (public_artifacts / name / "manifest.json").exists()
            if has_manifest and case["dbt_version"] >= "1.0" and "edited" not in name:
                publish_folder(public_artifacts / name, root / name)
    publish_folder(odd_target_folder(public_artifacts, root / "target"), root / "odd")
    workflows = {path.parts[-3]: str(path) for path in root.glob("*/latest/workflow.yaml")}
    request = {"bundles": workflows, "workflows": workflows_for_buckets(root)}
    done = subprocess.run(
        [openmetadata / "python", "-I", READER, json.dumps(request), root / "seen.json"],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads((root / "seen.json").read_text())


def test_openmetadata_reads_the_demo(demo, seen):
    found = seen["bundles"]["demo"]
    orders = found["tables"]["demo_shop.demo.main.fct_orders"]
    assert (orders["owners"], orders["domain"]) == (["finance-data@example.com"], "finance")
    assert {"hourly", "finance"} <= set(found["tags"])
    assert '"demo"."main"."stg_orders"' in orders["sql"]
    # This one is read through an ephemeral model.
    assert "demo_shop.demo.main.fct_payments" in orders["upstream"]
    assert orders["description"]
    assert orders["columns"]["order_id"]["description"]
    assert orders["columns"]["order_id"]["type"] == "BIGINT"
    assert all(table["sql"] for table in found["tables"].values() if table["kind"] == "model")
    tests = demo.query("select node_id from dim_nodes where resource_type = 'test'")
    sources = demo.query("select node_id from fct_source_freshness")
    assert found["results"] == {node_id: "Success" for (node_id,) in tests + sources}


def test_openmetadata_reads_real_artifacts_of_every_version(seen):
    bundles = seen["bundles"]
    assert len(bundles) == 14
    assert {name: found["errors"] for name, found in bundles.items() if found["errors"]} == {}
    assert all(found["tables"] for found in bundles.values())
    results = {name: len(found["results"]) for name, found in bundles.items()}
    assert (results["bq-1.7-build"], results["duck-1.6-build"]) == (20, 61)
    # Five more tests in each of these read no table, so it has nowhere to show them.
    assert (results["duck-1.11-build-noop"], results["duck-2.0b2-build"]) == (31, 35)
    # Their tests were only compiled. The first has 13 sources that were checked.
    assert (results["bq-1.8-freshness"], results["sf-1.8-docs"]) == (13, 0)


def test_openmetadata_rejects_odd_artifacts_until_they_are_cleaned(seen):
    assert seen["bundles"]["odd"]["original_rejected"]
    assert {"a_b_c", "v1_2"} <= set(seen["bundles"]["odd"]["tags"])
    assert set(seen["bundles"]["odd"]["results"].values()) == {"Failed"}


def test_openmetadata_accepts_the_workflow_for_each_kind_of_bucket(seen):
    assert seen["workflows"] == {
        scheme: [kind, "lake", "$HOME/latest", "a.token"]
        for scheme, kind in (("s3", "s3"), ("gs", "gcs"), ("az", "azure"))
    }


def test_all_succeeds_on_an_empty_database_and_the_switch_breaks_it(workspace):
    workspace.use_demo()
    assert workspace.cli("run", "all").code == 0
    # `make test-versions` relies on this. A part of `record` that fails only sends an alert.
    assert workspace.query("select title from fct_alerts") == []
    assert workspace.query("select count(*) > 100 from dim_column_edges") == [(True,)]
    for command in ("--help", "status", "cost", "report"):
        assert workspace.cli(command).code == 0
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


def test_a_refused_file_fails_its_source_in_dagster_and_no_model(demo):
    (demo.root / "landing" / "ad_spend" / "worse.csv").write_text("c,d\n1,2\n")
    assert demo.cli("run", "external").code == 1
    with dagster_ui(demo) as ui:
        source, model = ui.asset("partners/ad_spend"), ui.asset("campaign_performance")
        assert ui.asset("payouts_monthly").is_red is False
        assert ui.asset("revenue_daily").tally == "4 / 4 Passed"
    assert (source.status, source.why.result) == ("Failed", "Failed")
    assert "worse.csv was refused" in source.why.metadata["error"]
    why = demo.cli("why", "campaign_performance", "--json").json()
    assert (model.status, model.why.result, model.tally) == (
        "Materialized",
        "Warning",
        "2 / 3 Passed",
    )
    assert model.why.description.startswith(why["sentence"])
