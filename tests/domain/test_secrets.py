import json

import duckdb
import pytest
import sqlglot
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from dbt_obs_dagster.dbt_io.artifacts import knowing_names, read_artifact
from dbt_obs_dagster.dbt_io.results import RunResults
from dbt_obs_dagster.domain.secrets import Scrubber, has_mask, parseable
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import scrubber_for
from tests.support.artifacts import result, target_folder


def test_only_variables_that_hold_secrets_count():
    scrubber = Scrubber.of(
        {
            "DBT_ENV_SECRET_PIN": "4711",
            "PGPASSWORD": "hunter-two",
            "SLACK_BOT_TOKEN": "xoxb-123456",
            "PWD": "/home/somebody",
            "PRIVATE_KEY_PATH": "/keys/one.p8",
            "MAX_TOKENS": "100000",
            "USE_TOKEN": "true",
            "TOKEN_TTL": "864000",
            "SECRET_ROTATION_DAYS": "30",
            "DB_PASS": "abc",
            "DSN": "host=db password=in-a-string",
        }
    )
    assert set(scrubber.secrets) == {"4711", "hunter-two", "xoxb-123456", "in-a-string"}
    assert scrubber.words == ["abc"]


@pytest.mark.parametrize(
    ("password", "text", "left"),
    [
        ("abc", "abc, abcd, x_abc and 'abc'", "*****, abcd, x_abc and '*****'"),
        ("4711", "pin 4711 of 147110", "pin ***** of 147110"),
        ("p@s5", "xp@s5x p%40s5", "x*****x *****"),
        ("dbt", "dbt-obs ran dbt as dbt:dbt@db", "dbt-obs ran dbt as dbt:*****@db"),
        ("test", "START test a: 'test' {pw: test}", "START test a: '*****' {pw: *****}"),
        ("it's-mine", "'it''s-mine'", "'*****'"),
    ],
)
def test_a_short_password_is_masked_but_not_inside_other_words(password, text, left):
    assert Scrubber.of({"PGPASSWORD": password}).text(text) == left


def test_secrets_are_found_among_nested_vars():
    given = {
        "crm": {"api_key": "nested-key", "region": "europe"},
        "password": ["first-one", {"prod": 123456}],
        "secret_columns": ["salary"],
        "token_field": "user_token",
    }
    assert set(Scrubber().with_values(given).secrets) == {"nested-key", "first-one", "123456"}


@pytest.mark.parametrize("kind", ["webhook", "teams", "json", "apprise", "pagerduty"])
def test_the_variable_of_a_channel_is_a_secret_under_any_name(monkeypatch, kind):
    monkeypatch.setenv("GROWTH", " https://example.com/a1b2\n")
    settings = Settings.model_validate({"alerts": {"channels": [f"{kind}:GROWTH"]}})
    assert scrubber_for(settings).text("to https://example.com/a1b2.") == "to *****."


def manifest_with(raw, compiled, adapter="postgres"):
    node = {"database": "analytics", "raw_code": raw, "compiled_code": compiled}
    return {"metadata": {"adapter_type": adapter}, "nodes": {"a": node}}


@pytest.mark.parametrize(
    ("password", "raw", "compiled", "left"),
    [
        ("analytics", "", "from analytics.a -- analytics", "from analytics.a -- *****"),
        ("analytics", "", "'analytics' from \"analytics\".a", "'*****' from \"analytics\".a"),
        ("user", "select user", "select user, 'user'", "select user, '*****'"),
        ("Salary", 'select "Salary"', 'select "Salary"', 'select "Salary"'),
        ("100", "limit 100", "limit 100", "limit 100"),
        ("4711", "pin = {{ var('pin') }}", "pin = 4711", "pin = *****"),
        ("hunter", '{% set p = "hunter" %} {{ p }}', "hunter", "*****"),
        ("a1b2c3d4", "identified by a1b2c3d4", "identified by a1b2c3d4", "identified by *****"),
    ],
)
def test_sql_keeps_a_secret_only_as_a_name_that_the_project_has(password, raw, compiled, left):
    manifest = manifest_with(raw, compiled)
    scrubber = knowing_names(Scrubber.of({"PGPASSWORD": password}), manifest)
    assert scrubber.document(manifest)["nodes"]["a"]["compiled_code"] == left


def test_masked_sql_can_still_be_analysed():
    stored = "/***** a banner *****/ select id from t_***** where pin = ***** and k = '*****'"
    assert sqlglot.parse_one(parseable(stored)).find(sqlglot.exp.Table).name == "t__masked_"
    assert (has_mask(stored), has_mask("/***** a banner *****/ select 1")) == (True, False)


def test_a_password_that_is_a_common_word_leaves_the_graph_whole():
    document = {
        "metadata": {"adapter_type": "postgres", "env": {"name": "postgres"}},
        "nodes": {"a": {"schema": "postgres", "compiled_code": "password 'postgres'"}},
    }
    assert Scrubber(["postgres"]).document(document) == {
        "metadata": {"adapter_type": "postgres", "env": {"name": "*****"}},
        "nodes": {"a": {"schema": "postgres", "compiled_code": "password '*****'"}},
    }


@given(st.text(st.sampled_from("AB\\\"'\né中"), min_size=6), st.text("xyz ", max_size=5))
def test_no_form_of_a_secret_survives(secret, around):
    secret = f"S{secret}"
    document = {"message": around + secret + around, "args": {"vars": json.dumps([secret])}}
    scrubber = Scrubber().including([secret])
    assert "S" not in json.dumps(scrubber.document(document), ensure_ascii=False)


@given(st.text("0123456789abcdef:-.TZ", min_size=1, max_size=3))
def test_a_short_secret_is_masked_in_text_and_leaves_the_record_readable(tmp_path_factory, secret):
    at = "2026-03-01T10:44:35.443789Z"
    timing = [{"name": "execute", "started_at": at, "completed_at": at}]
    given_result = result("model.shop.a", message=f"port {secret}", timing=timing, thread_id="1")
    folder = target_folder(tmp_path_factory.mktemp("run"), results=[given_result], at=at)
    plain, masked = (
        read_artifact(folder / "run_results.json", scrubber)
        for scrubber in (Scrubber(), Scrubber([secret]))
    )
    assert masked.metadata == plain.metadata
    [before], [after] = (artifact.view(RunResults).node_results() for artifact in (plain, masked))
    assert after == structs.replace(before, message="port *****")


def test_a_secret_that_was_given_as_a_number_is_masked_too():
    document = {"args": {"threads": 443, "vars": {"port": 443}}}
    assert Scrubber(["443"]).document(document)["args"] == {
        "threads": 443,
        "vars": {"port": "*****"},
    }


@pytest.mark.parametrize("place", range(0, 200, 25))
def test_a_secret_that_an_error_cuts_short_is_masked(place):
    secret = "zq" * 60
    sql = f"select '{secret}', {' ' * (place // 2)}nothing{' ' * (place // 3)}, '{secret}'"
    with pytest.raises(duckdb.BinderException) as raised:
        duckdb.connect().execute(sql)
    left = Scrubber([secret]).text(str(raised.value))
    assert ("zqz" in left, "nothing" in left) == (False, True)


@pytest.mark.parametrize(
    ("name", "value", "is_secret"),
    [
        ("STRIPE_KEY", "sk_live_abcdef", True),
        ("GH_PAT", "ghp_abcdef", True),
        ("DB_PW", "abcdef", True),
        ("pwd", "abcdef", True),
        ("hash_key", "9abcdef9", True),
        ("ODBC", "Server=db;Pwd=abcdef;", True),
        ("EXPORT", "https://example.com/a?sv=1&sig=abcdef123", True),
        ("customer_key", "abcdef_id", False),
        ("UNIQUE_KEY", "abcdef_id", False),
        ("SSH_KEY", "/keys/abcdef.pem", False),
    ],
)
def test_a_key_is_a_secret_unless_it_is_a_column_or_a_file(name, value, is_secret):
    assert ("abcdef" not in Scrubber.of({name: value}).text(value)) == is_secret


def project_with(folder, profile):
    (folder / "dbt_project.yml").write_text("{name: shop, profile: shop}")
    (folder / "profiles.yml").write_text(f"shop:\n  target: dev\n  outputs:\n    dev:\n{profile}")
    return scrubber_for(Settings(project_dir=folder))


def test_the_lines_that_dbt_quotes_from_a_broken_profile_are_masked(tmp_path):
    lines = "      password: @first-one\n      private_key: |\n        second-one\n      user: me\n"
    assert project_with(tmp_path, lines).text(lines).split() == [
        *("password:", "*****", "private_key:", "|", "*****", "user:", "me")
    ]


def test_a_password_that_is_the_databases_name_is_not_given_away_by_its_masks(tmp_path):
    scrubber = project_with(tmp_path, "      {type: postgres, dbname: sales, password: sales}")
    told = 'model sales_bad (models/sales/a.sql): no column in "sales"."a"'
    assert scrubber.text(f"{told} password=sales") == f"{told} password=*****"


def test_an_edit_from_one_secret_to_another_is_still_an_edit():
    scrubber = Scrubber(["first-one", "second-one"])
    before, after = (scrubber.document({"macro_sql": f"'{s}'"}) for s in scrubber.secrets)
    assert (before != after, "-one" in f"{before}{after}") == (True, False)
