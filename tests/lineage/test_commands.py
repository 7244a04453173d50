"""Column lineage and `impact` as a user meets them, on a project that dbt has really built."""

import os
import shutil
import subprocess
import sys

import dagster as dg
import pytest
from playwright.sync_api import expect

from dbt_obs_dagster.orchestration.pipelines.definitions import build_definitions
from dbt_obs_dagster.settings.installation import BUNDLED_DBT_VARIABLE
from tests.support.browser import open_browser, visiting, write_report
from tests.support.dagster_ui import dagster_ui
from tests.support.postgres_server import PASSWORD
from tests.support.warehouses import use_target
from tests.support.workspace import REPOSITORY

pytestmark = pytest.mark.e2e

FILES = {
    "seeds/sales.csv": "\ufeffid,amount,region\r\n1,10,north\r\n2,20,south\r\n",
    "macros/cents.sql": "{% macro cents(x) %}{{ x }} * 100{% endmacro %}",
    "models/priced.sql": """{{ config(materialized='ephemeral') }}
        select id, {{ cents('amount') }} as cents, region from {{ ref('sales') }}""",
    "models/orders.sql": """select *, cents / 10 as "<b>tax|" from {{ ref('priced') }}""",
    "models/regions.sql": "select distinct region from {{ ref('orders') }}",
    "models/ledger.sql": """{{ config(materialized='incremental', unique_key='id') }}
        select id, cents + {{ var('fee', 1) }} as total from {{ ref('orders') }}
        {% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}""",
    "models/schema.yml": """
models:
  - name: ledger
    config: {tags: [finance], meta: {owner: "@books"}}
    columns:
      - {name: id, data_tests: [unique]}
      - {name: total, data_tests: [not_null]}
exposures:
  - {name: board, type: dashboard, owner: {name: Ann}, depends_on: ["ref('ledger')"]}
""",
}


def build(workspace):
    shutil.rmtree(workspace.project / "models")
    for path, text in FILES.items():
        workspace.write(path, text)
    workspace.configure(
        default_cadence="hourly", costs={"hourly_rate": 3}, manual={"protected": ["ledger"]}
    )
    assert workspace.cli("run", "all").code == 0
    return workspace


@pytest.fixture(scope="module")
def built(module_workspace):
    return build(module_workspace)


@pytest.fixture
def branch(built):
    yield built
    for path, text in FILES.items():
        built.write(path, text)


def names(answer):
    return {one["name"] for one in answer["affected"]}


def archived(workspace):
    root = workspace.settings.state_dir / "archive"
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_the_mart_the_command_and_dagster_agree(built):
    edges = built.query(
        "select column_name, parent_node_id, parent_column_name, kind from dim_column_edges "
        "where node_id in ('model.tiny.ledger', 'model.tiny.regions') order by 3, 4"
    )
    assert edges == [
        ("total", "model.tiny.orders", "cents", "value"),
        ("id", "model.tiny.orders", "id", "value"),
        (None, "model.tiny.orders", "region", "rows"),
        ("region", "model.tiny.orders", "region", "value"),
    ]
    assert "4 of 4 models analysed" in built.cli("lineage").out
    text = built.cli("lineage", "Orders.CENTS").out
    assert "Made from\n  priced.cents\n    sales.amount\n" in text
    assert "Read by\n  ledger.total\n" in text
    answer = built.cli("lineage", "sales.amount", "--down", "--depth", 1, "--json").json()
    assert answer["upstream"] is None
    assert [(s["node_id"], s["column_name"]) for s in answer["downstream"]] == [
        ("model.tiny.priced", "cents")
    ]
    graph = build_definitions(built.settings).resolve_asset_graph()
    shown = graph.get(dg.AssetKey("orders")).metadata["dagster/column_lineage"]
    assert shown.deps_by_column["cents"] == [dg.TableColumnDep(dg.AssetKey("sales"), "amount")]
    with dagster_ui(built) as ui:
        orders, regions = ui.asset("orders").metadata, ui.asset("regions").metadata
    assert {"column": "cents", "made from": "sales.amount"} in orders["column_lineage"]
    assert regions["column_lineage"] == [
        {"column": "region", "made from": "orders.region"},
        {"column": "(which rows it has)", "made from": "orders.region"},
    ]
    assert orders["report"].startswith("file:///")
    assert orders["report"].endswith(
        "#/models/model.tiny.orders?project=tiny&target=dev&tab=columns"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("lineage", "orders.cent"), "Did you mean 'cents'?"),
        (("lineage", "order.cents"), "Did you mean 'orders'"),
        (("lineage", "orders", "--target", "prod"), "No target 'prod'"),
        (("impact", "--state", "nowhere"), "no such folder"),
        (("impact", "--state", "dbt_obs.yml"), "not JSON"),
        (("impact", "--json", "--markdown"), "not both"),
        (("impact", "--base", "main", "--state", "target"), "not both"),
    ],
)
def test_bad_input_is_named(built, arguments, message):
    outcome = built.cli(*arguments)

    assert outcome.code == 2
    assert message in outcome.err


def test_attempts_that_say_nothing_new_cost_no_write_and_no_sqlglot(built):
    script = """import sys
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.lineage.update import update_lineage
from dbt_obs_dagster.settings import load_settings
archive = Archive(settings := load_settings())
update_lineage(settings, archive, [archive.record(i) for i in archive.sealed_ids()])
assert "sqlglot" not in sys.modules"""
    before = archived(built)

    subprocess.run([sys.executable, "-c", script], cwd=built.root, check=True)

    assert archived(built) == before


@pytest.mark.browser
def test_a_click_on_a_column_lights_its_path(built, chromium):
    with open_browser(chromium) as browser, visiting(browser) as visit:
        page = visit(write_report(built), "models/model.tiny.orders?tab=columns")
        page.get_by_role("button", name="orders: <b>tax|").click()
        expect(page.locator(".column.lit text")).to_have_text(["<b>tax|", "cents", "amount"])
        page.get_by_role("button", name="sales: region").press("Enter")
        page.reload()
        expect(page.locator(".column.lit")).to_have_count(5)
        expect(page.locator(".edge.lit.of-rows")).to_have_count(1)


def test_an_edited_macro_gives_a_comment_and_leaves_the_records_alone(branch):
    branch.edit("macros/cents.sql", "* 100", "* 1000")
    before = archived(branch)

    outcome = branch.cli("impact", "--markdown", "--fail-on", "breaking")

    assert outcome.code == 1
    assert "affects 3 models, 1 test, 1 exposure. It breaks ledger." in outcome.out
    for part in (
        "| priced | column changed | cents | the macro cents |",
        "| orders | changes &lt;b&gt;tax\\|, cents |",
        "| ledger | changes total | it reads orders.cents | @\u200bbooks | finance |",
        "manual.protected forbids",
        "not_null_ledger_total",
        "and costs at least 0.0",
        "--full-refresh --select 'orders ledger'",
        "Spared: 1 model that state:modified+ would rebuild (regions).",
    ):
        assert part in outcome.out
    assert archived(branch) == before
    assert branch.warehouse("select max(cents) from orders") == [(2000,)]


def test_an_error_of_jinja_that_has_read_a_row_keeps_its_value_out(branch):
    read = """{{% if execute %}}{{% set found = run_query("select {} from " ~ ref('sales')) %}}
        {{{{ exceptions.raise_compiler_error('Odd region ' ~ found[0][0]) }}}}{{% endif %}}
        select 1 as id from {{{{ ref('sales') }}}}"""
    branch.write("models/regions.sql", read.format("region || 'qzx'"))
    branch.write("models/ledger.sql", read.format("(region || 'qzx')::int"))

    printed = branch.cli("impact", "--json").out

    assert "Odd region *****" in printed
    assert "Could not convert string '*****' to INT32" in printed
    assert "north" not in printed


def test_a_project_that_does_not_parse_is_bad_input(branch):
    branch.write("models/regions.sql", "select 1 from {{ ref('gone') }}")
    before = archived(branch)

    outcome = branch.cli("impact")

    assert (outcome.code, archived(branch)) == (2, before)
    assert "'gone' which was not found" in outcome.err


def test_the_state_of_a_first_build_and_its_ingested_lineage(workspace):
    shutil.rmtree(workspace.project / "models")
    for path, text in FILES.items():
        workspace.write(path, text)
    dbt = [os.environ[BUNDLED_DBT_VARIABLE], "build", "--target-path=state"]
    subprocess.run(dbt, cwd=workspace.project, check=True, capture_output=True)

    assert workspace.cli("impact", "--state", "project/state", "--json").json()["affected"] == []
    workspace.configure(vars={"fee": 2})
    answer = workspace.cli("impact", "--state", "project/state", "--json").json()
    assert [(c["name"], c["kind"]) for c in answer["changes"]] == [("ledger", "rows_changed")]
    assert answer["rebuild"]["seconds"] > 0

    assert workspace.cli("ingest", "project/state").code == 0
    assert workspace.query("select count(*) from dim_column_edges") == [(11,)]


def test_a_later_run_replaces_a_models_edges(workspace):
    build(workspace)
    workspace.write("models/regions.sql", "select id from {{ ref('orders') }}")

    assert workspace.cli("run", "all").code == 0

    sql = "select parent_column_name from dim_column_edges where node_id = 'model.tiny.regions'"
    assert workspace.query(sql) == [("id",)]
    assert workspace.cli("impact").out.startswith("Nothing has changed.")
    shutil.rmtree(workspace.settings.state_dir / "archive" / "lineage")
    assert "regions.id" in workspace.cli("lineage", "orders.id").out


def test_a_change_is_followed_into_another_project(workspace):
    shutil.copytree(REPOSITORY / "examples/two_projects", workspace.root, dirs_exist_ok=True)
    assert workspace.cli("run", "all").code == 0
    model = workspace.root / "core/models/stg_orders.sql"
    model.write_text(model.read_text().replace("    campaign,\n", ""))

    answer = workspace.cli("impact", "--project", "core", "--json").json()

    assert {"orders", "campaign_revenue", "best_campaign"} <= names(answer)
    assert "campaign_revenue" in [w["name"] for w in answer["warnings"]]
    assert [command.split()[5] for command in answer["rebuild"]["commands"]] == [
        "core",
        "marketing",
    ]


def test_a_role_that_can_only_read_is_enough_on_another_target(workspace_on):
    workspace = build(workspace_on("postgres"))
    server, target = workspace.server, workspace.target
    reader = f"{target['user']}_reader"
    server.execute(f"create user {reader} password $${PASSWORD}$$ in role pg_read_all_data")
    server.execute(f"alter user {reader} set default_transaction_read_only = on")
    use_target(workspace, target | {"user": reader, "schema": "pull_request"})
    workspace.edit("models/orders.sql", "cents / 10", "cents / 5")

    answer = workspace.cli("impact", "--json").json()

    assert (names(answer), answer["not_checked"], answer["checked"]) == ({"orders"}, {}, 1)
    assert answer["rebuild"]["cost"] > 0
