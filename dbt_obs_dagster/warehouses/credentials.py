"""Credentials from a profile, made by its dbt adapter, so that whatever works for dbt works here.

Beside the launcher of the bundled dbt, this is the only module that imports dbt.
"""

from typing import Any

_NOT_CREDENTIALS = ("type", "threads")


def snowflake_arguments(output: dict[str, Any]) -> dict[str, Any]:
    """Returns the connector's arguments, with any refresh token exchanged and private key read."""
    from dbt.adapters.snowflake import SnowflakeCredentials

    credentials = _credentials(SnowflakeCredentials, output)
    place = ("account", "database", "warehouse", "role", "platform_detection_timeout_seconds")
    arguments = {name: getattr(credentials, name, None) for name in place}
    if credentials.insecure_mode:
        arguments["insecure_mode"] = True
    return {k: v for k, v in (arguments | credentials.auth_args()).items() if v is not None}


def bigquery_credentials(output: dict[str, Any]) -> tuple[Any, Any]:
    """The profile with dbt's defaults filled in, and Google's credentials."""
    from dbt.adapters.bigquery.credentials import BigQueryCredentials, create_google_credentials

    profile = _credentials(BigQueryCredentials, output)
    return profile, create_google_credentials(profile)


def _credentials(kind: Any, output: dict[str, Any]) -> Any:
    given = {key: value for key, value in output.items() if key not in _NOT_CREDENTIALS}
    return kind.from_dict(kind.translate_aliases(given))
