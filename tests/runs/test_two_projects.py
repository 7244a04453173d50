"""The example with two dbt projects, of which one reads the other's model."""

import shutil

import dagster as dg
import pytest

from dbt_obs_dagster.orchestration.pipelines.definitions import build_definitions
from tests.support.workspace import REPOSITORY

pytestmark = pytest.mark.e2e


@pytest.fixture
def two(workspace):
    shutil.copytree(REPOSITORY / "examples/two_projects", workspace.root, dirs_exist_ok=True)
    return workspace


def parents_in(definitions):
    graph = definitions.resolve_asset_graph()
    return {
        key.to_user_string(): sorted(p.to_user_string() for p in graph.get(key).parent_keys)
        for key in graph.get_all_asset_keys()
    }


def test_one_root_cause_is_shown_across_both(two, monkeypatch):
    monkeypatch.setenv("LAST_AMOUNT", "n/a")
    outcome = two.cli("run", "all")
    assert outcome.code == 1
    assert "Upstream of 2 models in other projects" in outcome.out
    assert "growth: models depend on a failure in another project" in outcome.out
    assert "failed, after stg_orders failed in core" in outcome.out
    [problem] = two.cli("status", "--json").json()["problems"]
    assert (problem["root"], problem["blocked"], problem["affected_projects"]) == (
        "model.core.stg_orders",
        3,
        ["core", "marketing"],
    )
    answer = two.cli("why", "best_campaign", "--json").json()
    assert (answer["root"], answer["culprit"]["name"]) == ("model.core.stg_orders", "stg_orders")
    assert answer["command"].startswith("dbt-obs launch --project core ")
    assert two.cli("report").code == 0

    definitions = build_definitions(two.settings)
    dg.Definitions.validate_loadable(definitions)
    assert parents_in(definitions) == {
        "core/stg_orders": [],
        "core/orders": ["core/stg_orders"],
        "marketing/campaign_revenue": ["core/orders"],
        "marketing/best_campaign": ["marketing/campaign_revenue"],
    }
    assert {"core_nightly", "marketing_manual"} <= {job.name for job in definitions.jobs}
    assert "--project: core, marketing" in two.cli("launch", "--select", "orders").err

    monkeypatch.delenv("LAST_AMOUNT")
    assert two.cli(*answer["command"].split()[1:]).code == 0
    retried = two.runs("marketing_all")[0].run_id
    assert two.cli("retry", retried).code == 0
    assert two.cli("status", "--check").code == 0


def test_a_project_installed_as_a_package_is_read_and_not_built_again(two):
    marketing = two.root / "marketing"
    (marketing / "models/sources.yml").unlink()
    revenue = marketing / "models/campaign_revenue.sql"
    revenue.write_text(revenue.read_text().replace("source(", "ref("))
    shutil.copytree(two.root / "core", marketing / "dbt_packages/core")
    profiles = two.root / "profiles.yml"
    profiles.write_text(profiles.read_text().replace("schema: marketing", "schema: core"))
    assert two.cli("run", "all").code == 0
    assert two.query(
        "select project_name, count(*) from fct_node_executions group by 1 order by 1"
    ) == [("core", 2), ("marketing", 2)]
    definitions = build_definitions(two.settings)
    dg.Definitions.validate_loadable(definitions)
    assert parents_in(definitions)["marketing/campaign_revenue"] == ["core/orders"]
    assert two.cli("status", "--check").code == 0
    assert two.cli("why", "orders", "--json").json()["project_name"] == "core"
