"""`why` and `status`, from real bundles."""

import random
import shlex
from datetime import timedelta
from pathlib import Path

import pytest

from dbt_obs_dagster.answers.health import read_health
from dbt_obs_dagster.answers.rules.explain import Explainer
from dbt_obs_dagster.domain.text import moment
from dbt_obs_dagster.monitors import stored as monitors
from dbt_obs_dagster.monitors.rules.results import Result, Standing
from tests.support.artifacts import entry, result, target_folder
from tests.support.timeline import (
    EVERYTHING,
    HOURLY,
    ORDERS,
    REVENUE,
    SHOP,
    SOURCE,
    STG,
    TEST,
    VISITS,
    Timeline,
    changed,
)

STG_FAILS = HOURLY | {STG: "error", TEST: "skipped", ORDERS: "skipped"}
PLANNED = tuple(HOURLY)
BUILD = "dbt-obs launch --command build --select"


@pytest.fixture
def shop(workspace):
    timeline = Timeline(workspace)
    timeline.run(40, EVERYTHING, "all")
    return timeline


def verdict(shop, model, *options):
    answer = shop.ask("why", model, *options)
    return answer["state"], answer["cause"], answer["root"]


def sentence(shop, model):
    shop.load()
    return shop.workspace.cli("why", model).out.splitlines()[0]


def test_a_model_that_is_up_to_date(shop):
    shop.workspace.configure(costs={"hourly_rate": 1800})
    shop.run(30, HOURLY, seconds={STG: 4})
    shop.run(20, HOURLY, seconds={STG: 9})
    assert verdict(shop, "stg") == ("ok", "none", None)
    opening, _, *lines = shop.workspace.cli("why", "stg").out.splitlines()
    assert opening.startswith("stg is up to date: it was built at ")
    facts = {line[:14].strip(): line[14:] for line in lines}
    assert facts["Duration"] == "9 s, against a usual 4 s (the median of 3 builds)"
    assert facts["Tests"] == "1 passing"
    assert facts["Cost"] == "4.50 USD for that build (estimated)"
    assert Path(facts["Compiled SQL"]).read_text() == f"select 3 -- <b>{STG}</b>"
    assert "Repair" not in facts
    assert "is ephemeral" in sentence(shop, "shim")


def test_its_own_error(shop):
    shop.run(10, STG_FAILS, error="no column \x1b[31m[bold]amount\x1b[0m")
    assert verdict(shop, "stg") == ("failing", "own_error", STG)
    text = shop.workspace.cli("why", "stg").out
    assert text.startswith("stg is not up to date: it failed at ")
    assert "no column [bold]amount\n" in text
    assert f"Fix models/stg.sql, then:\n{' ' * 14}{BUILD} stg+" in text
    assert "http://127.0.0.1:3000/runs/00000002-run" in text


def test_a_failed_ancestor_however_far_up_and_in_another_cadence(shop):
    shop.run(10, STG_FAILS)
    shop.run(5, {REVENUE: "success"}, "nightly")
    assert verdict(shop, "orders") == ("blocked", "ancestor_error", STG)
    assert verdict(shop, "revenue") == ("at_risk", "ancestor_error", STG)
    assert "its data may be old: its ancestor stg failed at" in sentence(shop, "revenue")
    assert shop.ask("why", "revenue")["command"] == f"{BUILD} stg+"
    assert verdict(shop, "visits")[0] == "ok"


def test_an_ancestors_test(shop):
    shop.run(10, HOURLY | {TEST: "fail", ORDERS: "skipped"})
    assert verdict(shop, "stg") == ("failing", "own_test", TEST)
    assert verdict(shop, "orders") == ("blocked", "ancestor_test", TEST)
    assert verdict(shop, "revenue") == ("at_risk", "ancestor_test", TEST)
    opening = sentence(shop, "orders")
    assert "the test unique_stg_id failed on its ancestor stg at" in opening
    assert opening.endswith("with 3 failing rows.")


def test_a_stale_source(shop):
    shop.run(10, job="source_freshness", sources={SOURCE: "error"})
    assert verdict(shop, "revenue") == ("at_risk", "stale_source", SOURCE)
    assert "its source app.carts was stale at" in sentence(shop, "revenue")
    assert verdict(shop, "source:app.carts")[0] == "failing"
    shop.run(5, job="source_freshness", sources={SOURCE: "pass"})
    assert verdict(shop, "revenue")[0] == "ok"


def test_a_killed_run(shop):
    killed = shop.run(10, {STG: "interrupted"}, status="killed", planned=PLANNED)
    assert verdict(shop, "stg") == ("failing", "killed", killed)
    assert sentence(shop, "stg").endswith("UTC, while building it.")
    assert sentence(shop, "visits").endswith("UTC, before reaching it.")
    assert sentence(shop, "revenue").endswith("UTC, while building its ancestor stg.")
    assert shop.ask("why", "orders")["command"] == "dbt-obs retry 00000002"
    [problem] = shop.ask("status")["problems"]
    assert (problem["cause"], problem["affected"]) == ("killed", 4)
    shop.run(5, HOURLY)
    assert verdict(shop, "revenue")[0] == "ok"


def test_a_run_that_was_killed_before_it_had_a_plan(shop):
    killed = shop.run(10, status="killed", entries=None)
    assert verdict(shop, "visits") == ("blocked", "killed", killed)


def test_a_project_that_no_longer_parses(shop):
    failed = shop.run(10, error="Compilation Error in model x", planned=PLANNED)
    assert verdict(shop, "orders") == ("blocked", "run_failed", failed)
    assert shop.ask("why", "orders")["error"] == "Compilation Error in model x"


def test_a_later_run_that_builds_nothing_does_not_hide_a_failure_or_a_timeout(shop):
    shop.run(20, HOURLY | {ORDERS: "timed_out"}, status="timed_out")
    failed = shop.run(10, error="Compilation Error in model x", planned=PLANNED)
    assert verdict(shop, "orders") == ("failing", "run_failed", failed)
    assert "before reaching it, and it timed out at" in shop.ask("why", "orders")["sentence"]
    assert verdict(shop, "visits")[0] == "blocked"
    shop.run(5, {ORDERS: "interrupted"}, status="canceled")
    assert "it timed out at" in shop.ask("why", "orders")["sentence"]


def test_a_cancel_or_a_failed_launch_leaves_a_timely_model_alone(shop):
    shop.run(20, job="manual", error="bad var", planned=PLANNED)
    assert shop.ask("status")["healthy"]
    canceled = shop.run(10, {STG: "interrupted"}, status="canceled", planned=PLANNED)
    assert verdict(shop, "stg") == ("blocked", "canceled", canceled)
    assert verdict(shop, "visits")[0] == "ok"


def test_a_schedule_that_did_not_run(workspace):
    shop = Timeline(workspace)
    shop.run(300, HOURLY)
    shop.run(10, {REVENUE: "success"}, "nightly")
    shop.run(5, job="source_freshness", sources={SOURCE: "error"})
    assert verdict(shop, "orders") == ("overdue", "schedule_missed", "hourly")
    assert "the hourly schedule did not run, and it was due by" in sentence(shop, "orders")
    assert verdict(shop, "revenue") == ("at_risk", "schedule_missed", "hourly")
    answer = shop.ask("why", "orders")
    assert (answer["command"], len(answer["also"])) == ("dbt-obs run hourly", 1)


def test_never_having_been_built(workspace):
    shop = Timeline(workspace)
    shop.run(10, HOURLY)
    assert verdict(shop, "revenue") == ("never_built", "never_built", "nightly")
    assert shop.ask("why", "revenue")["command"] == f"{BUILD} +revenue"
    assert workspace.cli("status", "--check").code == 0


def test_an_error_about_a_table_that_was_never_built_is_traced_to_why_it_was_not(workspace):
    shop = Timeline(workspace)
    shop.run(20, STG_FAILS)
    shop.run(10, {REVENUE: "error"}, "nightly", error="Table with name orders does not exist!")
    assert verdict(shop, "revenue") == ("blocked", "ancestor_error", STG)
    shop.run(5, {REVENUE: "error"}, "nightly", error="syntax error")
    assert verdict(shop, "revenue") == ("failing", "own_error", REVENUE)


def test_a_skip_whose_cause_has_been_repaired(shop):
    shop.run(20, STG_FAILS)
    shop.run(10, {STG: "success"}, "manual")
    assert verdict(shop, "orders") == ("blocked", "skipped", STG)
    assert sentence(shop, "orders").endswith("because stg failed, though that has passed since.")
    assert shop.ask("why", "revenue")["command"] == f"{BUILD} orders+"


def test_a_file_that_was_refused(shop):
    shop.run(10, job="external", error="a.csv: no column id", command="load", planned=(SOURCE,))
    assert verdict(shop, "stg") == ("at_risk", "file_not_loaded", SOURCE)
    shop.run(5, HOURLY)
    assert verdict(shop, "stg")[0] == "ok"


def test_a_parse_error_fails_no_model_and_every_way_in_leads_to_its_error(shop):
    error = "Compilation Error in model revenue (models/revenue.sql)\n  unexpected '}'"
    shop.run(10, error=error, planned=PLANNED)
    status = shop.ask("status")
    assert [(p["cause"], p["error"]) for p in status["problems"]] == [("run_failed", error)]
    assert [domain["models"]["failing"] for domain in status["domains"]] == [0, 0]
    assert "unexpected '}'" in shop.workspace.cli("status").out
    # revenue is in another job, so this run never planned it.
    for model in ("revenue", "stg"):
        answer = shop.ask("why", model)
        assert (answer["state"], answer["error"]) == ("blocked", error)
        assert answer["culprit"]["node_id"] == REVENUE

    shop.run(
        5, error="Compilation Error in model fresh (models/fresh.sql)\n  boom", planned=PLANNED
    )
    assert "boom" in shop.workspace.cli("why", "fresh").err


def test_a_stale_source_and_a_failing_test_of_its_own_are_both_told(shop):
    shop.run(20, job="source_freshness", sources={SOURCE: "error"})
    shop.run(10, HOURLY | {TEST: "fail", ORDERS: "skipped"})
    assert verdict(shop, "stg") == ("failing", "stale_source", SOURCE)
    told = sentence(shop, "stg")
    assert ("app.carts was stale" in told, "unique_stg_id failed on it" in told) == (True, True)
    assert [p["root"] for p in shop.ask("status")["problems"]] == [TEST, SOURCE]


@pytest.mark.parametrize("told_by", ["dbt", "the monitors"])
def test_a_model_built_on_time_from_a_source_that_has_stopped_is_at_risk(shop, told_by):
    if told_by == "dbt":
        shop.run(20, job="source_freshness", sources={SOURCE: "warn"})
    else:
        about = {"node_id": SOURCE, "name": "app.carts", "measured_at": shop.now, "value": 9000}
        stopped = Result(
            monitor="freshness", status="anomaly", expected_low=0, expected_high=3600, **about
        )
        standing = Standing(project_name="shop", target_name="prod", results={SOURCE: [stopped]})
        monitors.save(shop.workspace.archive, standing, {})
    shop.run(10, HOURLY)
    assert verdict(shop, "orders") == ("at_risk", "late_source", SOURCE)
    assert "but its data may be old: its source app.carts" in sentence(shop, "orders")
    assert verdict(shop, "visits")[0] == "ok"
    assert shop.workspace.cli("status", "--check").code == 0


def test_a_failure_stays_open_while_the_model_is_only_skipped(shop):
    shop.run(30, HOURLY | {ORDERS: "error"})
    shop.run(20, STG_FAILS)
    assert verdict(shop, "orders") == ("blocked", "ancestor_error", STG)
    assert [p["root"] for p in shop.ask("status")["problems"]] == [STG, ORDERS]
    shop.run(10, {STG: "success"}, "manual")
    assert verdict(shop, "orders") == ("failing", "own_error", ORDERS)


def test_with_the_store_down_the_archive_answers_and_says_what_it_left_out(shop):
    shop.load()
    shop.run(10, STG_FAILS)
    (shop.workspace.settings.state_dir / "store.duckdb").write_text("not a database")
    status, answer = shop.workspace.cli("status"), shop.workspace.cli("why", "orders")
    assert (status.code, "stg failed" in status.out) == (0, True)
    assert "The store lacks 1 attempt" in status.out
    assert (answer.code, "its ancestor stg failed" in answer.out) == (0, True)
    assert "The usual duration, advice, the cost, since the store cannot be read" in answer.out
    assert "Cost  " not in answer.out


def test_a_reader_with_the_store_and_another_archive_is_answered_from_the_marts(shop, tmp_path):
    shop.run(10, STG_FAILS)
    expected = shop.ask("why", "orders")
    shop.workspace.configure(archive=str(tmp_path / "elsewhere"))
    assert shop.workspace.cli("why", "orders", "--json").json() | {"on_call": None} == (
        expected | {"on_call": None}
    )


def test_record_keeps_the_figures_so_that_why_needs_no_store(workspace):
    workspace.configure(costs={"hourly_rate": 3600})
    shop = Timeline(workspace)
    for minutes in range(50, 15, -1):
        shop.run(minutes, HOURLY)
    from_store = shop.ask("why", "orders")
    assert (from_store["usual_run_count"], from_store["cost"]) == (35, 2)
    workspace.record()
    with workspace.holding_open(workspace.settings.state_dir / "store.duckdb"):
        workspace.configure(costs={"hourly_rate": 3600}, lock_wait_seconds=0)
        assert workspace.cli("why", "orders", "--json").json() == from_store
    # One more ordinary build leaves the timing as it is, and a slow one has it read again.
    for minutes, seconds, expected in ((10, 2, (35, [])), (5, 25, (37, ["regression"]))):
        shop.run(minutes, HOURLY, seconds={ORDERS: seconds})
        workspace.record()
        answer = workspace.cli("why", "orders", "--json").json()
        assert (answer["usual_run_count"], [a["advice"] for a in answer["advice"]]) == expected
        assert answer["cost"] == seconds


def test_a_parse_error_is_pinned_on_the_node_that_dbt_names_or_on_none(shop):
    def cause(error):
        shop.run(10 - shop.count, error=error, planned=PLANNED)
        [target_health] = read_health(shop.workspace.settings, None, None).targets
        [found] = Explainer(target_health).root_causes()
        return found.reason.node_id, found.headline.partition(" UTC")[2]

    named = "Compilation Error in model orders (models/orders.sql)\n  unexpected '}'"
    assert cause(named) == (ORDERS, ", on an error in orders.")
    assert shop.ask("why", "visits")["culprit"] == {
        "node_id": ORDERS,
        "name": "orders",
        "file_path": "models/orders.sql",
        "compiled_sql_path": None,
    }
    missing = f"Model '{REVENUE}' (models/revenue.sql) depends on a node named 'stg' which was not"
    assert cause(missing) == (REVENUE, ", on an error in revenue.")
    assert cause("Compilation Error in model new (models/new.sql)") == ("", ".")
    assert cause("Error reading shop: schema.yml - Runtime Error") == ("", ".")


def facts_of(shop, name):
    shop.load()
    lines = shop.workspace.cli("why", name).out.splitlines()
    return {line[:14].strip(): line[14:] for line in lines}


def test_an_error_is_shown_with_the_file_and_sql_that_it_is_about(shop):
    shop.run(20, STG_FAILS)
    facts = facts_of(shop, "orders")
    assert (facts["Error in"], facts["File"]) == ("stg", "models/stg.sql")
    assert Path(facts["Compiled SQL"]).read_text() == f"select 2 -- <b>{STG}</b>"
    assert shop.ask("why", "orders")["file_path"] == "models/orders.sql"

    shop.run(10, HOURLY | {TEST: "fail", ORDERS: "skipped"})
    for name in ("stg", "orders", "unique_stg_id"):
        assert Path(facts_of(shop, name)["Compiled SQL"]).read_text().endswith(f"{TEST}</b>")
    assert verdict(shop, "unique_stg_id") == ("failing", "own_test", TEST)


def test_a_model_is_meant_before_an_exposure_of_its_name(shop):
    exposure, (one, two) = "exposure.shop.plans", (f"model.shop.plans.v{n}" for n in (1, 2))
    project = [*SHOP, entry(exposure), entry(one, version=1)]
    shop.run(20, HOURLY, entries=project)
    answer = shop.ask("why", "plans")
    assert (answer["node_id"], answer["same_name"]) == (one, [exposure])
    shop.run(10, HOURLY, entries=[*project, entry(two, version=2)])
    assert shop.ask("why", "exposure:plans")["node_id"] == exposure
    assert "any of: plans.v1, plans.v2." in shop.workspace.cli("why", "plans").err


def test_the_repair_for_many_models_builds_them_all(workspace):
    def command(project):
        shop.run(10 - shop.count, HOURLY, entries=[*SHOP, *project])
        [problem] = shop.ask("status")["problems"]
        assert f"and {len(project)} other" in problem["headline"]
        return shlex.split(problem["command"])

    shop = Timeline(workspace)
    few = [entry("model.shop.a"), entry("model.shop.b", "model.shop.a")]
    assert command(few) == [*BUILD.split(), "+b +revenue"]
    many = [entry(f"model.shop.m{n}") for n in range(22)]
    assert command(many) == ["dbt-obs", "run", "nightly"]
    unbuilt_parent = entry("model.shop.outside", tags=["external"])
    shop.run(
        5,
        HOURLY,
        entries=[*SHOP, *many, unbuilt_parent, entry("model.shop.x", "model.shop.outside")],
    )
    assert shop.ask("status")["problems"][0]["command"] == "dbt-obs run all"


@pytest.mark.parametrize(
    ("minutes_ago", "status", "freshness", "state"),
    [
        (10, "pass", "fresh", "ok"),
        (10, "warn", "late", "ok"),
        (324 * 24 * 60, "pass", "old", "unknown"),
        (10, "error", "stale", "failing"),
        (10, "runtime error", "check_failed", "failing"),
        (10, "skipped", "not_checked", "unknown"),
    ],
)
def test_a_sources_freshness(workspace, minutes_ago, status, freshness, state):
    shop, limit = Timeline(workspace), {"error_after": {"count": 2, "period": "hour"}}
    project = changed(SHOP, SOURCE, freshness=limit)
    shop.run(minutes_ago, job="source_freshness", sources={SOURCE: status}, entries=project)
    answer, summary = shop.ask("why", "app.carts"), shop.ask("status")
    assert (answer["freshness"], answer["state"]) == (freshness, state)
    assert {name: n for name, n in summary["sources"].items() if n} == {freshness: 1}
    assert sum(row["stale_sources"] for row in summary["domains"]) == (freshness == "stale")
    assert (answer["cause"] == "unchecked_source") == (freshness == "check_failed")


def test_removed_and_renamed_models_and_their_tables(workspace):
    def model(name, table=None, **fields):
        relation = {"database": "db", "schema": "main", "alias": table or name}
        return entry(f"model.shop.{name}", **relation, **fields)

    shop = Timeline(workspace)
    before = [model("old", checksum="1"), model("dropped"), model("aliased"), model("unbuilt")]
    for minutes in (60, 50):
        shop.run(minutes, {m["unique_id"]: "success" for m in before[:3]}, entries=before)
    for minutes in (40, 30):
        shop.run(minutes, entries=[model("new", checksum="1"), model("heir", "ALIASED")])
    shop.run(55, target_name="dev", entries=before)
    workspace.configure(target="prod")

    def ago(minutes, seconds=0):
        return shop.now.replace(tzinfo=None) - timedelta(minutes=minutes, seconds=-seconds)

    answer = shop.ask("why", "old")
    assert (answer["state"], answer["left_behind"]) == ("removed", "db.main.old")
    assert answer["sentence"] == (
        f"old is no longer in the project: it was renamed to new by {moment(ago(40))}. "
        f"It was last built at {moment(ago(50, 2))}."
    )
    assert shop.ask("why", "old", "--target", "dev")["state"] == "never_built"
    assert workspace.query("select name, left_behind from removed_models order by 1") == [
        ("aliased", None),
        ("dropped", "db.main.dropped"),
        ("old", "db.main.old"),
        ("unbuilt", None),
    ]
    assert "- db.main.dropped (dropped, removed 40 min ago)\n" in workspace.cli("status").out
    assert facts_of(shop, "dropped")["Left behind"] == "db.main.dropped"


def test_a_dev_run_neither_clears_nor_hides_production(shop):
    shop.workspace.configure(target="prod")
    shop.run(20, STG_FAILS)
    shop.run(10, EVERYTHING, target_name="dev")
    assert verdict(shop, "stg")[0] == "failing"
    assert verdict(shop, "stg", "--target", "dev")[0] == "ok"
    refused = shop.workspace.cli("status", "--target", "prd")
    assert (refused.code, "Did you mean 'prod'?" in refused.err) == (2, True)


def test_names_as_people_type_them(shop):
    versions = [entry(f"model.shop.plans.v{n}", version=n) for n in (1, 2)]
    shop.run(10, HOURLY, entries=[*SHOP, *versions])
    for typed in (" Orders ", ORDERS, "models/orders.sql", "../shop/models/orders.sql"):
        assert shop.ask("why", typed)["node_id"] == ORDERS
    assert shop.ask("why", "plans.v2")["node_id"] == "model.shop.plans.v2"
    for typed, hint in (("odrers", "Did you mean 'orders'"), ("plans", "plans.v1, plans.v2")):
        outcome = shop.workspace.cli("why", typed)
        assert (outcome.code, outcome.out) == (2, "")
        assert hint in outcome.err


def test_status_shows_domains_and_jobs_on_one_screen_and_can_fail(shop):
    assert shop.ask("status")["healthy"]
    assert shop.workspace.cli("status", "--check").code == 0
    shop.run(10, STG_FAILS)
    status = shop.ask("status")
    [problem] = status["problems"]
    assert (problem["root"], problem["domains"]) == (STG, ["finance"])
    assert (problem["affected"], problem["blocked"], problem["at_risk"]) == (2, 1, 1)
    assert {
        row["domain"]: {state: n for state, n in row["models"].items() if n}
        for row in status["domains"]
    } == {"finance": {"failing": 1, "blocked": 1}, "growth": {"at_risk": 1, "ok": 1}}
    assert [(row["job"], row["last_status"]) for row in status["jobs"]] == [
        ("all", "success"),
        ("hourly", "failed"),
        ("nightly", None),
    ]
    plain, checked = shop.workspace.cli("status"), shop.workspace.cli("status", "--check")
    assert (plain.code, checked.code) == (0, 1)
    assert len(plain.out.splitlines()) <= 24
    assert "UTC. It blocks 1 model and puts 1 model at risk.\n" in plain.out
    tables = [line for line in plain.out.splitlines() if not line.startswith("- ")]
    assert max(len(line.rstrip()) for line in tables) <= 80


def test_status_shows_a_project_that_has_never_parsed(workspace):
    shop = Timeline(workspace)
    shop.run(10, error="bad YAML", entries=None)
    assert [problem["cause"] for problem in shop.ask("status")["problems"]] == ["run_failed"]


def test_after_a_bare_ingest(workspace, tmp_path):
    (workspace.root / "dbt_obs.yml").unlink()
    for command in (["status"], ["why", "stg"]):
        outcome = workspace.cli(*command)
        assert (outcome.code, "dbt-obs ingest" in outcome.err) == (1, True)
    results = [result(node_id, status) for node_id, status in STG_FAILS.items()]
    assert workspace.cli("ingest", target_folder(tmp_path / "target", SHOP, results)).code == 0
    answer = workspace.cli("why", "orders", "--json").json()
    assert (answer["root"], answer["command"]) == (STG, "dbt build --select stg+")


def test_health_from_distinct_outcomes_equals_health_from_the_whole_history(workspace):
    shop, chance = Timeline(workspace), random.Random(6)
    for minutes in chance.sample(range(1, 5000), 120):
        picked = [node_id for node_id in (STG, TEST, VISITS) if chance.random() < 0.7]
        words = ["success", "error", "skipped"]
        shop.run(
            minutes, {n: chance.choice(words) for n in picked}, target_name=chance.choice("ab")
        )
    shop.load()
    assert workspace.query(
        """select target_name, node_id, last_status, last_attempt_at, last_success_at
        from node_health where last_status is not null order by all"""
    ) == workspace.query(
        """select target_name, node_id,
            arg_max(status, reported_at) filter (resource_type = 'model' or status != 'skipped'),
            max(reported_at) filter (resource_type = 'model' or status != 'skipped'),
            max(reported_at) filter (status = 'success')
        from fct_node_executions group by all order by all"""
    )
