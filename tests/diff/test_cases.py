"""One diff of many edits: on DuckDB against what last ran, and on Postgres against git."""

import json
from datetime import timedelta

import pytest

from dbt_obs_dagster.domain.secrets import MASK
from tests.diff.cases import CASES, PIN, PROJECT, SHARED, VOUCHED
from tests.diff.site import FIRST_DAY, Site, by_name, counts

pytestmark = pytest.mark.e2e

TRIALS = {
    "duckdb-archive": (),
    "postgres-base": ("--base", "HEAD"),
    "duckdb-base": ("--base", "HEAD"),
    "postgres-archive": (),
}
REPEATS = ("duckdb-base", "postgres-archive")
NEXT_KEY = {
    "duckdb": "create macro raw.next_key() as nextval('raw.keys')",
    "postgres": "create function raw.next_key() returns bigint return nextval('raw.keys')",
}


@pytest.fixture(scope="module")
def secret():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PIN_SECRET", PIN)
        yield


@pytest.fixture(
    scope="module",
    params=[pytest.param(n, marks=[pytest.mark.repeat] * (n in REPEATS)) for n in TRIALS],
)
def trial(request, workspace_on, module_workspace, secret):
    kind = request.param.partition("-")[0]
    workspace = module_workspace if request.param == "duckdb-archive" else workspace_on(kind)
    files = SHARED | {path: text for case in CASES.values() for path, text in case.files.items()}
    site = Site(
        workspace,
        files,
        PROJECT,
        diff={"vouch_for": f"{VOUCHED} vouched_too"},
        costs={"hourly_rate": 1},
    )
    site.kind = kind
    site.load_sources()
    site.sql("create table raw.visits (n int)", "create sequence raw.keys", NEXT_KEY[kind])
    ran = workspace.cli("run", "all")
    assert ran.code == 0, ran.out + ran.err
    site.sql("insert into raw.late select 11, 2, 110, 'late@example.com', '2024-03-12'")
    for path, *change in (edit for case in CASES.values() for edit in case.edits):
        if change == [None]:
            (workspace.project / path).unlink()
        else:
            (workspace.edit if change[1:] else workspace.write)(path, *change)
    [(site.last_key,)] = site.sql("select raw.next_key()")
    site.before, site.status = site.production(), workspace.cli("status", "--json").json()
    site.done = site.diff(*TRIALS[request.param], "--json", "--rows", "--fail-on", "data")
    assert site.done.out, site.done.err
    site.answer = site.done.json()
    site.diffs = by_name(site.answer["diffs"])
    return site


def result_of(site, name):
    def is_named(node_id):
        return node_id.split(".", 2)[2] == name

    if diff := site.diffs.get(name):
        return diff["status"] if diff["status"] in ("identical", "unproven") else counts(diff)
    if any(map(is_named, site.answer["below_identical"])):
        return "spared"
    return next((why for i, why in site.answer["not_compared"].items() if is_named(i)), None)


@pytest.mark.parametrize("case", CASES)
def test_each_edit(trial, case):
    for name, expected in CASES[case].expected.items():
        found = result_of(trial, name)
        expected = expected[trial.kind] if isinstance(expected, dict) else expected
        is_reason = isinstance(expected, str) and " " in expected
        assert expected in str(found) if is_reason else found == expected, (name, found)


def test_nothing_else_is_compared(trial):
    expected = {name for case in CASES.values() for name in case.expected}
    assert trial.diffs.keys() <= expected
    assert len(trial.diffs) + sum(
        len(trial.answer[key]) for key in ("below_identical", "not_compared")
    ) == len(expected)


def test_what_an_identical_model_spares_is_not_built(trial):
    assert "after: same," in trial.done.err
    assert ": below," not in trial.done.err
    assert "sales_ids" not in trial.done.err


def test_production_is_as_it_was_and_no_stage_is_left(trial):
    assert trial.production() == trial.before
    assert trial.stages() == []
    assert trial.sql("select raw.next_key()") == [(trial.last_key + 1,)]


def test_jinja_that_writes_is_not_checked(trial):
    assert trial.answer["not_checked"]["model.tiny.purger"] == (
        "its Jinja may write any table, which compiling it would do too"
    )


def test_a_table_that_moves_differs(trial):
    moved = trial.diffs["aliased"]
    assert moved["status"] == "differs"
    assert [name.rpartition(".")[2] for name in moved["moves"]] == [
        '"first_alias"',
        '"second_alias"',
    ]


def test_an_error_masks_only_values_and_promises_no_log(trial):
    reason = trial.answer["not_compared"]["model.tiny.lazy"]
    assert reason.startswith(
        ("it could not be compared: invalid input", "it could not be compared: Conversion")
    )
    assert "dbt-obs logs" not in trial.done.out


def test_a_column_has_its_changes_sum_nulls_and_range(trial):
    sales = trial.diffs["sales"]
    amount = by_name(sales["columns"])["amount"]
    assert (sales["key"], sales["exposures"]) == (["id"], ["The finance dashboard"])
    assert amount["changed"] == 3
    figures = [
        [amount[s][k] for k in ("sum", "null_rate", "min", "max")] for s in ("before", "after")
    ]
    assert figures == [[550, 0, 10, 100], [553, 0, 10, 101]]
    assert [(row["change"], row["values"]["amount"]) for row in sales["samples"][:2]] == [
        ("before", 80),
        ("after", 81),
    ]


def test_columns_that_come_go_or_change_their_type(trial):
    columns = by_name(trial.diffs["shaped"]["columns"])
    assert (columns["email"]["before"], columns["customer"]["after"]) == (None, None)
    assert "9,2" in columns["amount"]["after"]["type"]
    assert trial.diffs["shaped"]["status"] == "differs"


def test_clocks_are_named(trial):
    def left_out(name):
        return {column["name"] for column in trial.diffs[name]["columns"] if column["left_out"]}

    assert left_out("clocked") == {"seen", "luck", "run", "home"}
    assert left_out("clocked_child") == {"twice"}
    assert (left_out("batched"), trial.diffs["batched"]["doubts"]) == (
        set(),
        ["Only its last batches are compared."],
    )
    assert left_out("ticks_read") == {"seen"}


def test_it_says_why_a_key_was_not_taken(trial):
    assert trial.diffs["twice"]["notes"] == ["id is no key, as it has duplicates."]
    assert trial.diffs["nulled"]["notes"] == ["id is no key, as it has nulls."]


def test_it_says_how_the_two_sides_started(trial):
    starts = {name: diff["start"] for name, diff in trial.diffs.items()}
    assert starts["sales"] is None
    assert starts["grown"] == "Both sides were built from nothing."
    assert "identical when built from nothing" in starts["appended"]
    assert "copy of production's table" in starts["history"]
    assert trial.diffs["history"]["rows_before"] == 11
    assert f"to {FIRST_DAY + timedelta(days=10)} 12:00 UTC" in starts["batched"]
    assert trial.diffs["batched"]["rows_before"] == 3


def test_tests_that_newly_fail_break_and_one_that_passes_is_told(trial):
    changes = {t["name"]: (t["before"], t["after"]) for t in trial.answer["test_changes"]}
    assert changes == {
        "is_round": ("pass", "fail"),
        "is_not_100": ("warn", "pass"),
        "keeps_amounts": ("pass", "fail"),
    }
    breaking = {w["name"] for w in trial.answer["warnings"] if w["severity"] == "breaking"}
    assert breaking >= {"is_round", "keeps_amounts", "crashes"}
    assert (trial.done.code, trial.answer["data_differs"]) == (1, True)


def test_no_sensitive_value_is_shown(trial):
    for name, column in (("people", "amount"), ("people_child", "scaled")):
        found = by_name(trial.diffs[name]["columns"])[column]
        assert (found["is_masked"], found["changed"], found["after"]["max"]) == (True, 3, None)
        assert {row["values"][column] for row in trial.diffs[name]["samples"]} == {MASK}
    assert PIN not in trial.done.out + trial.done.err
    assert by_name(trial.diffs["pinned"]["columns"])["pin"]["after"]["sum"] is None
    assert "@example.com" not in json.dumps(
        [trial.answer["not_compared"], trial.answer["warnings"]]
    )


def test_only_its_cost_is_recorded(trial):
    workspace = trial.workspace
    assert len(workspace.archive.sealed_ids()) == 1
    workspace.record()
    assert workspace.cli("status", "--json").json()["problems"] == trial.status["problems"]
    lines = {line["kind"]: line for line in workspace.cli("cost", "--by", "job", "--json").json()}
    assert lines["diff"]["cost"] > 0
    assert workspace.query("select count(*) from fct_invocations") == [(1,)]
    named = "select count(*) from fct_queries where used_by = 'diff' and node_id is not null"
    assert workspace.query(named) == [(0,)]
