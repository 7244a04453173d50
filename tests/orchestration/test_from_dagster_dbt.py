"""The example that swaps dagster-dbt's `@dbt_assets` for dbt-obs."""

import os
import runpy
import shutil
import subprocess
import sys
from types import SimpleNamespace

import dagster as dg
import pytest
from dagster_dbt import build_dbt_asset_selection

from dbt_obs_dagster import dbt_assets_in
from dbt_obs_dagster.runs.project import current_project
from tests.support import warm_python
from tests.support.workspace import REPOSITORY, kill_tree, wait_for

pytestmark = [pytest.mark.e2e, pytest.mark.host_project]

ORDERS, REVENUE = (dg.AssetKey(["warehouse", name]) for name in ("orders", "revenue"))


@pytest.fixture(scope="module")
def shop(module_workspace):
    workspace, root = module_workspace, module_workspace.root
    shutil.copytree(REPOSITORY / "examples/from_dagster_dbt", root, dirs_exist_ok=True)
    workspace.project = root / "shop"
    manifest = current_project(workspace.settings, workspace.archive).manifest
    workspace.write("target/manifest.json", manifest.decode())
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(root)
        patch.setenv("PATH", f"{workspace.program('dbt').parent}{os.pathsep}{os.environ['PATH']}")
        loaded = {name: runpy.run_path(root / f"{name}.py")["defs"] for name in ("before", "after")}
        sys.modules.pop("team").shop_export()
    return SimpleNamespace(workspace=workspace, **loaded)


def described(definitions):
    graph = definitions.resolve_asset_graph()
    return {
        key.to_user_string(): (
            sorted(parent.to_user_string() for parent in asset.parent_keys),
            asset.group_name,
            list(asset.owners),
            asset.automation_condition,
            asset.code_version,
        )
        for key in graph.get_all_asset_keys()
        if key.path[0] != "dbt_obs" and (asset := graph.get(key))
    }


def test_keys_lineage_groups_owners_and_conditions_are_equal(shop):
    dg.Definitions.validate_loadable(shop.after)
    assert described(shop.after) == described(shop.before)
    assert {key: facts[0] for key, facts in described(shop.after).items()} == {
        "shop_export": [],
        "warehouse/orders": ["shop_export"],
        "warehouse/revenue": ["warehouse/orders"],
        "best_country": ["warehouse/revenue"],
    }
    selection = build_dbt_asset_selection(dbt_assets_in(shop.after), "tag:eager")
    assert selection.resolve(shop.after.resolve_asset_graph()) == {REVENUE}


def test_every_data_test_is_a_check(shop):
    before, after = (
        {key.to_user_string() for key in definitions.resolve_asset_graph().asset_check_keys}
        for definitions in (shop.before, shop.after)
    )
    assert before == {"warehouse/orders:unique_orders_order_id"}
    assert after - before == {
        "shop_export:source_unique_raw_orders_order_id",
        "warehouse/orders:not_null_paid_orders_amount",
        "warehouse/revenue:revenue_adds_up",
        *(
            f"{table}:dbt_obs_status"
            for table in ("shop_export", "warehouse/orders", "warehouse/revenue")
        ),
    }


def test_only_a_scheduled_model_has_a_freshness_policy(shop):
    policies = {spec.key: spec.freshness_policy for spec in dbt_assets_in(shop.after)[0].specs}
    assert (policies[ORDERS].deadline_cron, policies[REVENUE]) == ("0 * * * *", None)


def test_a_command_uses_the_translators_keys_and_owners_and_leaves_conditions_alone(shop):
    workspace = shop.workspace
    assert "Nothing to run" in workspace.cli("run", "nightly").out
    workspace.warehouse("alter table raw.customers rename to away", "shop")
    outcome = workspace.cli("run", "hourly")
    workspace.warehouse("alter table raw.away rename to customers", "shop")
    assert "Owners: team:analytics" in outcome.out
    assert "/assets/warehouse/orders" in outcome.out
    assert workspace.query(
        "select name, cadence, owner from node_health where resource_type = 'model' "
        "and materialized = 'table' order by name"
    ) == [("orders", "hourly", "team:analytics"), ("revenue", "automated", "team:analytics")]


def test_an_automation_condition_starts_a_run_that_is_recorded(shop):
    workspace = shop.workspace
    home = workspace.settings.state_dir / "dagster"
    with workspace.instance() as instance:
        instance.report_runless_asset_event(dg.AssetMaterialization("shop_export"))
        program = workspace.program("dagster-daemon")
        variables = warm_python.for_children() | {"DAGSTER_HOME": str(home)}
        daemon = workspace.fork("run", "-f", "after.py", executable=program, **variables)
        # An eager condition reacts only to what happens after its first evaluation.
        evaluated = instance.schedule_storage.get_auto_materialize_asset_evaluations
        wait_for(lambda: evaluated(REVENUE, 1), "the condition's first evaluation")
        job = shop.after.resolve_job_def("hourly")
        assert job.execute_in_process(instance=instance).success
        wait_for(lambda: instance.get_latest_materialization_event(REVENUE), "the condition's run")

    def attempts():
        return [a for a in workspace.cli("runs", "--json").json() if a["status"] == "success"]

    wait_for(lambda: "automated" in [a["job_name"] for a in attempts()], "its record")
    kill_tree(daemon)
    assert "sum(amount)" in workspace.cli("show", "revenue").out


def test_dg_scaffolds_a_component_that_loads(shop, tmp_path, monkeypatch):
    package = tmp_path / "src/team_project"
    (package / "defs").mkdir(parents=True)
    for folder in (package, package / "defs"):
        (folder / "__init__.py").touch()
    shutil.copy(shop.workspace.root / "team.py", package)
    shutil.copytree(shop.workspace.project, tmp_path / "shop")
    (tmp_path / "pyproject.toml").write_text(
        '[project]\nname = "team_project"\n[tool.dg]\ndirectory_type = "project"\n'
        '[tool.dg.project]\nroot_module = "team_project"\n'
    )
    # `dg` finds the component among every installed library's, and importing those is slow.
    command = ["scaffold", "defs", "dbt_obs_dagster.DbtObsComponent", "dbt", "--project-dir=shop"]
    paths = os.pathsep.join([str(package.parent), str(REPOSITORY)])
    done = subprocess.run(
        [warm_python.executable(), shop.workspace.program("dg"), *command],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": paths, "DAGSTER_DG_UPDATE_CHECK_ENABLED": "0"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr

    file = package / "defs/dbt/defs.yaml"
    file.write_text(file.read_text() + "  translator: team_project.team.ShopTranslator\n")
    monkeypatch.syspath_prepend(package.parent)
    definitions = dg.load_from_defs_folder(path_within_project=package)
    dg.Definitions.validate_loadable(definitions)
    assert REVENUE in definitions.resolve_all_asset_keys()
