"""From a profile to a store and its credentials. Only the Snowflake stand-in is reached."""

import base64
import json
import re
import subprocess
import sys

import jwt
import pytest
import yaml
from cryptography.hazmat.primitives import serialization as keys
from cryptography.hazmat.primitives.asymmetric import rsa

from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.store.marts.build import by_variables
from dbt_obs_dagster.store.store import open_store
from dbt_obs_dagster.warehouses.snowflake.session import resource_for
from tests.support.warehouses import use_target
from tests.support.workspace import REPOSITORY

KEY = rsa.generate_private_key(65537, 2048)
BIGQUERY = {"type": "bigquery", "project": "data", "dataset": "s", "location": "EU"}
POSTGRES = {"type": "postgres", "host": "127.0.0.1", "port": 1, "user": "u", "dbname": "d"}


def key(encoding, passphrase=None):
    lock = keys.BestAvailableEncryption(passphrase) if passphrase else keys.NoEncryption()
    return KEY.private_bytes(encoding, keys.PrivateFormat.PKCS8, lock)


SERVICE_ACCOUNT = {
    "client_email": "dbt@data.iam.example.com",
    "token_uri": "http://127.0.0.1:9/token",
    "private_key": key(keys.Encoding.PEM).decode(),
}


@pytest.fixture
def shop(workspace_on):
    return workspace_on("duckdb")


def warehouse(shop, target):
    use_target(shop, target)
    return open_store(shop.settings).warehouse


def test_a_profile_is_rendered_as_dbt_does(shop, monkeypatch):
    monkeypatch.setenv("PORT", "5439")
    templated = {
        "port": "{{ env_var('PORT') | as_number }}",
        "connect_timeout": "{{ env_var('UNSET', '7') | int }}",
        "user": "{% if env_var('PORT') %}ci_{{ env_var('PORT') }}{% endif %}",
        "pass": "a{{b",
        "sslkey": "keys/client.key",
    }
    assert warehouse(shop, POSTGRES | templated).output == {
        "type": "postgres",
        "host": "127.0.0.1",
        "port": 5439,
        "connect_timeout": 7,
        "user": "ci_5439",
        "database": "d",
        "password": "a{{b",
        "sslkey": str(shop.project / "keys" / "client.key"),
    }


def test_the_settings_can_move_the_store(shop):
    outputs = {"dev": {"type": "redshift"}, "small": POSTGRES}
    shop.write("profiles.yml", yaml.safe_dump({"tiny": {"target": "dev", "outputs": outputs}}))
    assert open_store(shop.settings).adapter.name == "duckdb"
    shop.configure(store={"target": "small"})
    assert open_store(shop.settings).adapter.name == "postgres"
    shop.configure(target="small", store={"local": True})
    assert open_store(shop.settings).adapter.name == "duckdb"
    shop.configure(store={"target": "smal"})
    with pytest.raises(InputError, match="no target 'smal', only: dev, small"):
        open_store(shop.settings)


def test_a_broken_profile_starts_no_second_store(shop):
    shop.write("profiles.yml", "tiny: [")
    with pytest.raises(InputError, match="The profile says where the store is"):
        open_store(shop.settings)
    (shop.project / "profiles.yml").unlink()
    shop.configure(profiles_dir="project")
    assert open_store(shop.settings).adapter.name == "duckdb"


def test_the_marts_profile_holds_no_secret(shop, monkeypatch):
    monkeypatch.setenv("ACCOUNT", json.dumps(SERVICE_ACCOUNT))
    given = {
        "method": "service-account-json",
        "keyfile_json": "{{ env_var('ACCOUNT') | as_native }}",
    }
    connection = warehouse(shop, BIGQUERY | given).dbt_connection()
    output, variables = by_variables(connection, Profile.of(shop.settings).scrubber())
    assert "PRIVATE KEY" not in yaml.safe_dump(output)
    secret = [value for name, value in variables.items() if name.startswith("DBT_ENV_SECRET")]
    assert secret == [SERVICE_ACCOUNT["private_key"]]


@pytest.fixture
def sign_in(shop, snowflake_server):
    """Gives what the connector sent to sign in. The stand-in admits anyone."""

    def sign_in(**given):
        target = snowflake_server.new_target() | given
        target = {k: v for k, v in target.items() if k != "password" and v is not None}
        with warehouse(shop, target).connect() as session:
            assert session.fetch("select 1")[1] == [(1,)]
        return snowflake_server.last_login()

    return sign_in


@pytest.mark.parametrize("form", ["file", "pem", "der"])
def test_a_snowflake_key_pair(shop, sign_in, form):
    pem = key(keys.Encoding.PEM, b"open sesame").decode()
    shop.write("key.p8", pem)
    given = {
        "file": {"private_key_path": "key.p8"},
        "pem": {"private_key": pem},
        "der": {"private_key": base64.b64encode(key(keys.Encoding.DER, b"open sesame")).decode()},
    }[form]
    login = sign_in(**given, private_key_passphrase="open sesame")
    assert login["AUTHENTICATOR"] == "SNOWFLAKE_JWT"
    assert jwt.decode(login["TOKEN"], KEY.public_key(), ["RS256"])["sub"] == "FAKESNOW.FAKE"
    with pytest.raises(InputError, match="target 'dev' cannot be used"):
        sign_in(**given, private_key_passphrase="wrong")


def test_snowflake_oauth(sign_in):
    login = sign_in(authenticator="oauth", token="an-access-token")
    assert (login["AUTHENTICATOR"], login["TOKEN"]) == ("OAUTH", "an-access-token")
    assert login["SESSION_PARAMETERS"]["TIMEZONE"] == "UTC"


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ({"authenticator": "programmatic_access_token"}, "PROGRAMMATIC_ACCESS_TOKEN"),
        ({"authenticator": "jwt"}, "OAUTH"),
    ],
)
def test_a_snowflake_token_needs_no_user_and_is_a_secret(shop, sign_in, given, sent):
    token = "a-long-token"
    login = sign_in(**given, token=token, user=None)
    assert (login["AUTHENTICATOR"], login["TOKEN"]) == (sent, token)
    assert token not in Profile.of(shop.settings).scrubber().text(token)


@pytest.mark.parametrize(
    "given",
    [
        {"workload_identity_provider": "oidc", "token": "an-id-token"},
        {"workload_identity_provider": "aws"},
        {"workload_identity_provider": "gcp"},
        {"workload_identity_provider": "azure", "workload_identity_entra_resource": "api://sf"},
    ],
)
def test_a_workload_identity_is_handed_to_the_connector(shop, given):
    """It does not sign in, since the connector gives such an identity only to Snowflake's hosts."""
    target = {"type": "snowflake", "account": "a", "database": "d", "schema": "s"}
    resource = resource_for(
        warehouse(shop, target | given | {"authenticator": "workload_identity"})
    )
    arguments = resource.additional_snowflake_connection_args
    assert arguments.items() >= (given | {"authenticator": "WORKLOAD_IDENTITY"}).items()


def test_the_docs_snowflake_profile_signs_in_with_its_key_pair(shop, sign_in, monkeypatch):
    page = (REPOSITORY / "docs" / "warehouses.md").read_text()
    [profile] = yaml.safe_load(re.search(r"(?s)```yaml\n(# profiles.yml.*?)```", page)[1]).values()
    monkeypatch.setenv("DBT_ENV_SECRET_PRIVATE_KEY", key(keys.Encoding.PEM, b"sesame").decode())
    monkeypatch.setenv("DBT_ENV_SECRET_PASSPHRASE", "sesame")
    given = {k: v for k, v in profile["outputs"]["prod"].items() if k.startswith("private_key")}
    assert sign_in(**given)["AUTHENTICATOR"] == "SNOWFLAKE_JWT"


@pytest.mark.parametrize("method", ["service-account", "service-account-json", "oauth"])
@pytest.mark.parametrize("impersonated", [None, "obs@data.iam.example.com"])
def test_bigquery_credentials(shop, monkeypatch, method, impersonated):
    file = shop.write(
        "key.json", json.dumps(SERVICE_ACCOUNT | {"type": "service_account", "project_id": "data"})
    )
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(file))
    given = {
        "method": method,
        "keyfile": "key.json",
        "keyfile_json": SERVICE_ACCOUNT,
        "impersonate_service_account": impersonated,
        "execution_project": "billing",
    }
    with warehouse(shop, BIGQUERY | given).connect() as session:
        member = f"serviceAccount:{impersonated or SERVICE_ACCOUNT['client_email']}"
        assert session.identity() == {"project": "billing", "member": member}


def test_reading_the_duckdb_store_imports_nothing_heavy(workspace):
    script = """
import sys
from dbt_obs_dagster.settings import load_settings
from dbt_obs_dagster.store.store import open_store
open_store(load_settings()).query("select count(*) from model_health where name = ?", ["a"])
print(*sys.modules)"""
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=workspace.root, text=True)
    heavy = "dbt dagster pyarrow pandas numpy sqlglot jinja2 psycopg2 snowflake.connector"
    assert "duckdb" in loaded.split()
    assert set(heavy.split()).isdisjoint(loaded.split())
