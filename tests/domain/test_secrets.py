import json

from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from dbt_obs_dagster.dbt_io.artifacts import read_artifact
from dbt_obs_dagster.dbt_io.results import RunResults
from dbt_obs_dagster.domain.secrets import Scrubber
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
        }
    )
    assert set(scrubber.secrets) == {"4711", "hunter-two", "xoxb-123456"}


def test_a_password_that_is_a_common_word_leaves_the_graph_whole():
    document = {
        "metadata": {"adapter_type": "postgres", "env": {"name": "postgres"}},
        "nodes": {"a": {"schema": "postgres", "raw_code": "password 'postgres'"}},
    }
    assert Scrubber(["postgres"]).document(document) == {
        "metadata": {"adapter_type": "postgres", "env": {"name": "*****"}},
        "nodes": {"a": {"schema": "postgres", "raw_code": "password '*****'"}},
    }


@given(st.text(st.sampled_from("AB\\\"'\né中"), min_size=6), st.text("xyz ", max_size=5))
def test_no_form_of_a_secret_survives(secret, around):
    secret = f"S{secret}"
    document = {"message": around + secret + around, "args": {"vars": json.dumps([secret])}}
    assert "S" not in json.dumps(Scrubber([secret]).document(document), ensure_ascii=False)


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
