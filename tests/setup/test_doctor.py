from importlib.metadata import version

import pytest

from dbt_obs_dagster.store.store import open_store
from tests.support.warehouses import REPEATED_ON_STAND_INS, use_target

HISTORY = {
    "postgres": [],
    "snowflake": ["query history", "warehouse metering"],
    "bigquery": ["job history"],
}


def examine(workspace, *options):
    outcome = workspace.cli("doctor", "--json", *options)
    return outcome.code, {finding["name"]: finding for finding in outcome.json()}


def statuses(findings):
    return {name: finding["status"] for name, finding in findings.items()}


@pytest.mark.parametrize("kind", REPEATED_ON_STAND_INS)
def test_a_sound_set_up_passes_and_is_left_as_it_was(workspace_on, kind):
    shop = workspace_on(kind)
    code, findings = examine(shop)
    tried = ["archive", "dbt", "profile", "store", *HISTORY[kind], "alerts to file"]
    assert (code, statuses(findings)) == (0, dict.fromkeys(tried, "ok"))
    with open_store(shop.settings).warehouse.connect() as session:
        assert session.relations("dbt_obs") == {}


def test_on_postgres_the_grants_that_it_prints_are_enough(workspace_on):
    shop = workspace_on("postgres")
    database = shop.target["database"]
    with open_store(shop.settings).writer():
        pass
    use_target(shop, shop.server.new_target() | {"database": database})
    shop.server.execute(f"revoke all on database {database} from public")
    outcome = shop.cli("doctor")
    assert outcome.code == 1
    assert "permission denied" in outcome.out
    for grant in examine(shop)[1]["store"]["grants"]:
        assert grant in outcome.out
        shop.server.execute(grant, database)
    assert examine(shop)[0] == 0


def test_a_wrong_password_is_reported_and_never_shown(workspace_on):
    shop = workspace_on("postgres")
    use_target(shop, shop.target | {"password": "not-the-password"})
    outcome = shop.cli("doctor")
    assert outcome.code == 1
    assert "password authentication failed" in outcome.out
    assert "not-the-password" not in outcome.out + outcome.err


@pytest.mark.parametrize(
    ("kind", "history", "history_grant", "store_grant"),
    [
        (
            "snowflake",
            "account_usage",
            "grant database role snowflake.governance_viewer to role transformer;",
            "grant usage, create table, create view, create stage on schema {0}.dbt_obs "
            "to role transformer;",
        ),
        (
            "bigquery",
            "JOBS_BY_PROJECT",
            "gcloud projects add-iam-policy-binding {0} --member=user:YOUR_EMAIL "
            "--role=roles/bigquery.resourceViewer",
            "gcloud projects add-iam-policy-binding {0} --member=user:YOUR_EMAIL "
            "--role=roles/bigquery.dataEditor",
        ),
    ],
)
def test_denied_history_is_a_warning_and_a_denied_store_a_failure(
    workspace_on, kind, history, history_grant, store_grant
):
    shop = workspace_on(kind)
    shop.server.deny(shop.target, history)
    code, findings = examine(shop)
    denied = findings[HISTORY[kind][0]]
    assert (code, denied["status"]) == (0, "warning")
    assert denied["grants"] == [history_grant.format(shop.target["database"])]
    shop.server.deny(shop.target, "create table")
    code, findings = examine(shop)
    assert (code, findings["store"]["status"]) == (1, "failed")
    assert store_grant.format(shop.target["database"]) in findings["store"]["grants"]


@pytest.mark.e2e
def test_on_duckdb_dbt_tries_the_profile(workspace_on):
    workspace = workspace_on("duckdb")
    code, findings = examine(workspace)
    assert (code, findings["profile"]["detail"]) == (0, "target dev of tiny connects to duckdb")
    core, adapter = version("dbt-core"), version("dbt-duckdb")
    assert findings["dbt"]["detail"] == f"dbt {core} (bundled) with adapter duckdb {adapter}"
    workspace.edit("profiles.yml", "type: duckdb", "type: nodb")
    code, findings = examine(workspace)
    assert (code, findings["store"]["status"]) == (1, "ok")
    assert "pip install dbt-nodb" in findings["profile"]["detail"]


def test_a_wrong_executable_is_the_one_failure(workspace_on):
    workspace = workspace_on("duckdb")
    workspace.configure(dbt_executable=workspace.script("dbt", "echo I am a teapot"))
    code, findings = examine(workspace)
    assert (code, findings["dbt"]["status"], findings["profile"]["status"]) == (
        1,
        "failed",
        "skipped",
    )
    assert "Set dbt_executable" in findings["dbt"]["detail"]
    assert "I am a teapot" in findings["dbt"]["detail"]


def test_the_marts_need_their_adapter_beside_dbt_obs(workspace_on, monkeypatch):
    shop = workspace_on("postgres")
    monkeypatch.setattr("dbt_obs_dagster.warehouses.remote.find_spec", lambda _: None)
    store = examine(shop)[1]["store"]
    assert (store["status"], "dbt-obs[postgres]" in store["detail"]) == ("failed", True)


def test_slack_is_tried_even_when_the_profile_is_broken(workspace_on, slack, monkeypatch):
    workspace = workspace_on("duckdb")
    workspace.configure(**slack.settings(channels=["#gone"]))
    (workspace.project / "profiles.yml").write_text("tiny: [")
    findings = examine(workspace)[1]
    assert findings["profile"]["status"] == "failed"
    assert (findings["alerts to #data"]["status"], slack.posts) == ("ok", [])

    findings = examine(workspace, "--send")[1]
    assert slack.channels == ["#data", "#growth", "#product"]
    assert "channel_not_found" in findings["alerts to #gone"]["detail"]

    slack.scopes = "users:read"
    assert "lacks the scope chat:write" in examine(workspace)[1]["alerts to #data"]["detail"]
    monkeypatch.setenv("SLACK_BOT_TOKEN", "xoxb-revoked")
    assert "invalid_auth" in examine(workspace)[1]["alerts to #data"]["detail"]
