"""What changed between a node's last good build and a bad one."""

import subprocess

import pytest

from dbt_obs_dagster.dbt_io.git import read_revision
from dbt_obs_dagster.dbt_io.manifests.edits import edits_of
from dbt_obs_dagster.dbt_io.manifests.fingerprints import Fingerprints
from dbt_obs_dagster.domain.project.revisions import Commit, Revision
from dbt_obs_dagster.domain.secrets import Scrubber
from tests.alerts.shop import BROKEN, Week
from tests.support.artifacts import entry
from tests.support.timeline import HOURLY, ORDERS, SHOP, STG, TEST, VISITS, changed


def coded(entries, node_id, sql):
    return changed(entries, node_id, raw_code=sql, checksum={"checksum": sql[::-1]})


BEFORE = coded(coded(SHOP, STG, "select\n  id\nfrom carts"), ORDERS, "select {{ var('rate') }}")
NEW_STG = coded(BEFORE, STG, "select\n  cart_id\nfrom carts as c")
VARS = {"rate": "1", "other": "1"}


def git(folder, *arguments):
    who = ["-c", "user.name=Ana", "-c", "user.email=ana@example.com", "-c", "commit.gpgsign=false"]
    done = subprocess.run(["git", "-C", folder, *who, *arguments], check=True, capture_output=True)
    return done.stdout.decode().strip()


def commit(folder, subject):
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", subject)
    return git(folder, "rev-parse", "HEAD")


@pytest.fixture
def week(workspace):
    week = Week(workspace)
    week.hour(HOURLY, entries=BEFORE, variables=VARS)
    return week


@pytest.mark.parametrize(
    ("entries", "variables", "words"),
    [
        (coded(BEFORE, ORDERS, "select 2"), VARS, "build: its code\n"),
        (NEW_STG, VARS, "| -  id\n    | -from carts\n    | +  cart_id\n"),
        (changed(BEFORE, ORDERS, config={"materialized": "view"}), VARS, "+materialized: view"),
        (BEFORE, VARS | {"rate": "2"}, "build: the var rate\n"),
        (coded(BEFORE, VISITS, "select 3"), VARS | {"other": "2"}, "which points to the data"),
        (BEFORE, None, "Its vars were not recorded"),
    ],
    ids=["code", "parent", "config", "var", "unrelated", "unknown"],
)
def test_the_alert_and_why_say_what_changed(week, entries, variables, words):
    week.hour(BROKEN, entries=entries, variables=variables)
    [alert] = week.news()
    assert words in alert.text
    change = week.ask("why", "revenue")["on_call"]["change"]
    assert change["summary"] in alert.text
    # Without the incident, `why` works it out from the two attempts.
    for copy in ("state", "state_copy"):
        week.workspace.archive.folder("alerts").delete(copy)
    assert week.ask("why", "orders")["on_call"]["change"] == change


def test_a_test_is_explained_by_its_model_and_a_first_build_by_nothing(week):
    new = entry("model.shop.new", tags=["growth"])
    week.hour({TEST: "fail", "model.shop.new": "error"}, entries=[*NEW_STG, new], variables=VARS)
    finance, growth = week.news()
    assert "the code of stg (upstream)" in finance.text
    assert "last good build" not in growth.text


@pytest.mark.parametrize("together", [False, True])
def test_a_parents_edit_counts_from_when_it_was_built(week, together):
    week.hour({ORDERS: "success"}, entries=NEW_STG, variables=VARS)
    if not together:
        week.hour({STG: "success"}, "nightly", entries=NEW_STG, variables=VARS)
    week.hour(BROKEN if together else {ORDERS: "error"}, entries=NEW_STG, variables=VARS)
    assert "+  cart_id" in week.news()[0].text


def test_a_slow_model_keeps_the_edit_that_slowed_it(workspace):
    week = Week(workspace, domains={"finance": {"max_model_seconds": 10}})
    week.hour(HOURLY, entries=BEFORE)
    for _ in range(2):
        week.hour(HOURLY, entries=NEW_STG, seconds={ORDERS: 20})
        week.sweep(hours=24)
    assert [(d.kind, "+  cart_id" in d.text) for d in week.news()] == [
        ("failure", True),
        ("reminder", True),
    ]


def test_a_regression_shows_the_edit_before_its_first_slow_build(workspace):
    week = Week(workspace, alerts={"silence": False, "regressions": True})
    for hours_ago in range(14, 0, -1):
        slow = {"entries": NEW_STG, "seconds": {ORDERS: 200}}
        week.run(60 * hours_ago, HOURLY, **slow if hours_ago <= 3 else {"entries": BEFORE})
    assert "+  cart_id" in week.ask("why", "orders")["on_call"]["change"]["diff"]
    workspace.record()
    [alert] = week.news()
    assert "+  cart_id" in alert.text


def test_a_project_that_does_not_parse_names_the_commit(workspace):
    week, old = Week(workspace), Commit("a" * 40, "Bo", "Start", ("models/stg.sql",))
    new = Commit("b" * 40, "Ana", "Tidy", ("models/stg.sql",))
    last = Commit("c" * 40, "Bo", "Other", ("models/visits.sql",))
    week.hour(HOURLY, revision=Revision(old.commit_id, False, (old,)))
    revision = Revision(last.commit_id, False, (last, new, old))
    week.hour({}, error="Error in models/stg.sql", revision=revision, planned=(STG, ORDERS))
    [alert] = week.news()
    assert "build: models/stg.sql\n    Commit: bbbbbbb by Ana, Tidy\n" in alert.text
    assert week.ask("why", "orders")["on_call"]["change"]["commit_id"] == new.commit_id


def test_a_changed_var_names_the_commit_of_the_file_that_declares_vars(workspace):
    week, old = Week(workspace), Commit("a" * 40, "Bo", "Start", ("dbt_project.yml",))
    new = Commit("b" * 40, "Ana", "Raise the rate", ("dbt_project.yml",))
    last = Commit("c" * 40, "Bo", "Other", ("README.md",))
    week.hour(
        HOURLY, entries=BEFORE, variables=VARS, revision=Revision(old.commit_id, False, (old,))
    )
    revision = Revision(last.commit_id, False, (last, new, old))
    week.hour(BROKEN, entries=BEFORE, variables=VARS | {"rate": "2"}, revision=revision)
    [alert] = week.news()
    assert "Commit: dbt_project.yml was last changed in bbbbbbb by Ana, Raise the" in alert.text


def test_only_the_macros_that_a_model_calls_are_blamed():
    def code(**bodies):
        macros = {"outer": "{{ adapter.dispatch('inner')() }}", "default__inner": "1", "id": "1"}
        listed = {
            f"macro.shop.{name}": {"name": name, "package_name": "shop", "macro_sql": sql}
            for name, sql in (macros | bodies).items()
        }
        nodes = {ORDERS: entry(ORDERS, raw_code="select id,\r\n{{ shop.outer() }}")}
        return Fingerprints({"nodes": nodes, "macros": listed})

    edits = edits_of(ORDERS, code(), code(default__inner="2", id="2"))
    assert [(e.kind, e.name, e.after) for e in edits] == [("macro", "default__inner", "2")]


def test_the_revision_of_a_project_in_a_folder_of_its_repository(tmp_path, monkeypatch):
    project, scrubber = tmp_path / "my dbt", Scrubber(["hunter22"])
    (project / "target").mkdir(parents=True)
    (project / "é.sql").write_text("select 1")
    git(tmp_path, "init", "-q")
    assert read_revision(project, scrubber) is None
    monkeypatch.setenv("DBT_OBS_GIT_COMMIT", "abc1234")
    assert read_revision(project, scrubber).commit_id == "abc1234"
    commit(tmp_path, "Start")
    (project / "é.sql").write_text("select 0")
    head = commit(tmp_path, "Use hunter22")
    for output in ("my dbt/target/a.sql", "my dbt/.user.yml", "my dbt/a.duckdb", "other.sql"):
        (tmp_path / output).touch()
    revision = read_revision(project, scrubber)
    assert (revision.commit_id, revision.is_dirty) == (head, False)
    assert [(c.subject, c.files) for c in revision.history] == [
        ("Use *****", ("é.sql",)),
        ("Start", ()),
    ]
    (project / "é.sql").write_text("select 2")
    assert read_revision(project, scrubber).uncommitted == ("é.sql",)


@pytest.mark.e2e
def test_a_committed_edit_that_breaks_a_model_is_shown_in_its_alert(workspace):
    workspace.write(".gitignore", "*.duckdb*\n")
    workspace.write("macros/one.sql", "{% macro one() %}\n1\n{% endmacro %}\n")
    workspace.write("models/extra.sql", "{{ config(tags=['hourly']) }}\nselect {{ one() }} as id")
    git(workspace.project, "init", "-q")
    first = commit(workspace.project, "Start")
    assert workspace.cli("run", "hourly").code == 0
    workspace.edit("macros/one.sql", "1", "no_such_column")
    culprit = commit(workspace.project, "Read the column")
    workspace.write("README.md", "Unrelated")
    head = commit(workspace.project, "Add a README")
    outcome = workspace.cli("run", "hourly")
    assert outcome.code == 1
    for shown in (outcome.out, workspace.cli("why", "extra").out):
        assert "Changed since its last good build: the macro one\n" in shown
        assert f"{culprit[:7]} by Ana, Read the column\n" in shown
        assert "| +no_such_column\n" in shown
    attempts = "select git_commit, git_dirty from fct_invocations order by started_at"
    assert workspace.query(attempts) == [(first, False), (head, False)]
    assert workspace.query("select name, git_commit from fct_incidents") == [("extra", culprit)]
