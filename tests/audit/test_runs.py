"""One project's audited runs, with real dbt. The tests of each warehouse follow one another."""

import json

import dagster as dg
import pytest

from dbt_obs_dagster.domain.secrets import MASK
from tests.audit.project import FILES, TABLE, in_stage, last_record, rows, site_on, statuses
from tests.support.browser import open_browser, rows_of, tile, visiting, write_report
from tests.support.dagster_ui import dagster_ui

pytestmark = pytest.mark.e2e

ADD = "insert into raw.{} (id, customer, amount, email) values ({}, 1, {}, 'new@example.com')"
BELOW_IN_YAML = """snapshots:
  - {name: past_orders, relation: "ref('orders')",
     config: {schema: past, unique_key: id, strategy: check, check_cols: [amount]}}"""
NO_LOSS = "select * from {{ ref('orders') }} where amount < 0"
# For what does not depend on the warehouse.
on_postgres = pytest.mark.parametrize("site", ["postgres"], indirect=True)


@pytest.fixture(scope="module", params=["postgres", "duckdb"])
def site(request, workspace_on, module_workspace):
    workspace = module_workspace if request.param == "duckdb" else workspace_on(request.param)
    files = FILES | {"snapshots/below.yml": BELOW_IN_YAML, "tests/no_loss.sql": NO_LOSS}
    site = site_on(workspace, files)
    site.cli, site.is_postgres = workspace.cli, request.param == "postgres"
    return site


def run(site, *arguments, code=0):
    done = site.cli(*(arguments or ("run", "hourly")))
    assert done.code == code, done.out + done.err
    return done


def test_a_first_run_publishes_everything_under_its_own_name(site):
    if site.is_postgres:
        site.workspace.edit(
            "models/orders.sql", "post_hook", "grants={'select': 'admin'}, post_hook"
        )

    run(site)

    assert set(statuses(site).values()) == {"success"}
    found = rows(site)
    assert [len(found[name]) for name in ("orders", "payments", "big_orders")] == [9, 9, 5]
    assert (found["totals"], found["report_v1"]) == ([(540,)], [(9, "shop")])
    assert site.sql("select count(*) from past.past_orders") == [(9,)]
    assert site.sql("select count(*) from past.history") == [(4,)]
    assert in_stage(site) == []
    logged = sorted(what for (what,) in site.sql("select * from raw.log"))
    assert logged == ["schema crm", "schema past", "schema shop", "start"]
    record = last_record(site)
    stored = [
        record.compiled_sql,
        record.results,
        site.workspace.archive.manifest(record.manifest_id),
    ]
    bundle = site.workspace.archive.bundle(record.attempt_id, files=("run_results.json",))
    stored.append(bundle.files["run_results.json"])
    assert not any(name in str(stored) for name in ("dbt_obs_audit_", "dbt_obs_publish"))
    assert record.manifest_id == record.envelope.manifest_id
    if site.is_postgres:
        about = "select obj_description(oid), col_description(oid, 1), relacl::text from pg_class"
        [(of_table, of_column, grants)] = site.sql(f"{about} where oid = 'shop.orders'::regclass")
        assert (of_table, of_column) == ("One row for each order.", "By a hook")
        assert "admin=r/" in grants


def test_a_failed_test_keeps_its_whole_group_out_and_no_other(site):
    before = site.before = rows(site)
    site.sql(
        ADD.format("orders", 11, -5), ADD.format("late", 11, 7), "update raw.other set customer = 9"
    )

    printed = run(site, code=1).out

    assert rows(site) == before
    assert site.sql("select * from crm.customers_v2") == [(9,)]
    found = statuses(site)
    assert [found[n] for n in ("orders", "payments", "totals")] == [
        "rejected",
        "skipped",
        "skipped",
    ]
    assert "orders was rejected: its readers still have the last good rows, from 20" in printed
    assert "orders rejected" in in_stage(site)
    shown = run(site, "show", "no_loss", "--rows", "--json").json()
    assert (shown["source"], shown["rows"]) == ("rejected", [[11, 1, -5, MASK]])


@on_postgres
def test_every_surface_shows_the_rejection(site, chromium):
    why = site.cli("why", "orders", "--json").json()
    assert (why["state"], why["root"]) == ("rejected", "test.tiny.no_loss")
    assert "Its readers still have the last good rows, from" in why["sentence"]
    assert site.cli("why", "totals", "--json").json()["root"] == "test.tiny.no_loss"
    status = site.cli("status", "--json").json()
    assert [problem["cause"] for problem in status["problems"]] == ["test"]
    assert sum(row["models"]["rejected"] for row in status["domains"]) == 1
    health = "select last_status, blocked_by from model_health where name = 'orders'"
    assert site.workspace.query(health) == [("rejected", "test.tiny.no_loss")]
    with site.workspace.instance() as instance:
        key = dg.AssetKey("orders")
        [seen] = instance.fetch_observations(key, limit=1).records
        assert len(instance.fetch_materializations(key, limit=5).records) == 1
    assert seen.asset_observation.metadata["status"].value == "rejected"
    with dagster_ui(site.workspace) as ui:
        orders, totals = ui.asset("orders"), ui.asset("totals")
    assert orders.why.description.startswith(why["sentence"])
    assert (orders.status, orders.why.result) == ("Materialized", "Failed")
    assert orders.why.metadata["failing rows"] == "dbt-obs show no_loss --rows"
    assert (totals.is_red, totals.why.metadata["state"]) == (False, "blocked")
    run(site, "publish")
    manifest = site.workspace.settings.state_dir / "archive/catalog/latest/manifest.json"
    meta = json.loads(manifest.read_text())["nodes"]["model.tiny.orders"]["meta"]
    assert meta["dbt_obs_status"]["status"] == "rejected"
    with open_browser(chromium) as browser, visiting(browser) as visit:
        file = write_report(site.workspace)
        assert "Its readers still have the last good rows" in visit(file).inner_text(".rejection")
        assert tile(visit(file, "cost"), "Auditing adds")[0].endswith(" USD")
        page = visit(file, f"runs/{last_record(site).attempt_id}")
        [row] = [row for row in rows_of(page, "nodes") if row["Node"] == "orders"]
    assert (row["Status"], row["Note"]) == (
        "Rejected",
        "It was built and not published, because no_loss failed.",
    )
    costs = {line["name"]: line for line in site.cli("cost", "--json").json()}
    assert 0 < costs["payments"]["audit_cost"] < costs["payments"]["cost"]
    assert costs["totals"]["audit_cost"] is None


@on_postgres
def test_dbt_run_is_tested_too_and_a_test_below_holds_back_the_model_above(site):
    site.sql("update raw.orders set amount = 5 where id = 11")
    site.sql("update raw.late set amount = null where id = 11")

    run(site, "launch", "--select", "orders payments", code=1)

    assert rows(site) == site.before
    found = statuses(site)
    assert (found["orders"], found["payments"]) == ("rejected", "rejected")


def test_a_rejected_increment_is_taken_up_and_history_stays(site):
    site.sql("update raw.orders set amount = 5 where id = 11")
    site.sql("update raw.late set amount = 7 where id = 11", "delete from raw.late where id < 11")
    site.workspace.edit("models/orders.sql", "customer, amount", "customer, 0 as extra, amount")

    run(site)

    found = rows(site)
    assert found["payments"] == sorted([*site.before["payments"], (11, 7)], key=str)
    assert (found["totals"], found["report_v1"]) == ([(545,)], [(10, "shop")])
    assert len(found["orders"][0]) == 5
    assert in_stage(site).count("customers_v2 until") == 2
    assert site.cli("status", "--check").code == 0


def test_a_rollback_says_what_it_would_do_and_then_restores_the_rows(site):
    asked = run(site, "rollback", "orders", code=1)
    assert "orders would get back the 9 rows" in asked.err
    assert "in place of its 10" in asked.err
    assert all(name in asked.err.splitlines()[1] for name in ("payments", "totals", "past_orders"))
    assert len(rows(site)["orders"]) == 10
    confirm = asked.out.splitlines()[-1].split()

    run(site, "rollback", "orders", *confirm)

    assert rows(site)["orders"] == site.before["orders"]
    assert statuses(site) == {"orders": "rolled_back"}
    assert site.cli("why", "orders", "--json").json()["state"] == "rolled_back"
    with dagster_ui(site.workspace) as ui:
        shown = ui.asset("orders").why
    assert (shown.result, shown.metadata["state"]) == ("Warning", "rolled_back")
    launches = "select status from fct_launches where command = 'rollback' order by launched_at"
    assert site.workspace.query(launches) == [("needs_confirmation",), ("started",)]
    assert (
        "No earlier rows of orders are kept"
        in run(site, "rollback", "orders", *confirm, code=1).err
    )


@pytest.mark.parametrize(
    ("model", "code", "words"),
    [
        ("totals", 1, "not in audit.select"),
        ("big_orders", 1, "is a view"),
        ("order", 2, "'orders'"),
    ],
)
@on_postgres
def test_a_rollback_that_cannot_be_is_explained(site, model, code, words):
    assert words.strip("'") in run(site, "rollback", model, code=code).err


@on_postgres
def test_what_cannot_be_audited_is_not_built_and_the_rest_is(site):
    hook = "post_hook='insert into raw.log select customer from {{ this }}', schema"
    site.workspace.edit("models/customers_v2.sql", "schema", hook)
    site.sql(
        """create trigger t before update on shop.plans
        execute function suppress_redundant_updates_trigger()"""
    )
    site.sql("update raw.other set customer = 4")

    assert "customers.v2 cannot be audited" in run(site, "check", code=1).out
    printed = run(site, code=1).out

    found = statuses(site)
    assert [found[n] for n in ("customers", "plans", "orders")] == ["error", "error", "success"]
    alert = printed.partition("[alert]")[2]
    assert "It cannot be audited, and so was not built, because its hook writes raw.log." in alert
    assert "because it has a trigger or a rule, which would act on each replaced row." in alert
    assert site.sql("select * from crm.customers_v2") == [(9,)]


@on_postgres
def test_what_only_the_run_can_see_fails_it_and_publishes_nothing(site):
    before = rows(site)
    files = {
        "tests/by_name.sql": "-- depends_on: {{ ref('orders') }}\ntable shop.orders limit 0",
        "models/customers_v2.sql": TABLE + " select '{{ this }}' as customer",
        "macros/naming.sql": FILES["macros/naming.sql"].partition("{% macro ref")[0],
        "models/naive.sql": "select * from {{ builtins.ref('history') }}",
    }
    for path, text in files.items():
        site.workspace.write(path, text)
    site.sql("update raw.orders set amount = 6 where id = 11")

    run(site, code=1)

    errors = "\n".join(result.message or "" for result in last_record(site).results)
    assert rows(site) == before
    assert "and would miss the rows being tested" in errors
    assert "has the name of an audited table's schema as a value" in errors
    assert "naive reads it without the project's ref, and would not wait for it" in errors


@on_postgres
def test_nothing_is_built_while_the_selection_is_wrong(site):
    site.workspace.configure(default_cadence="hourly", audit={"select": "orders paymnets"})

    error = run(site, code=1).err

    assert "Nothing is built while audit.select is wrong" in error
    assert last_record(site).results == []
