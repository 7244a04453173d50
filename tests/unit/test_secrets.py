import json

from hypothesis import given
from hypothesis import strategies as st

from dbt_obs_dagster.domain.secrets import Scrubber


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
