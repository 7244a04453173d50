"""Snowflake's transient errors, by the codes of the service and of its Python connector."""

from dbt_obs_dagster.warehouses.facts import Faults, TransientError

# The connector puts an error's number, its SQLSTATE and its query's id before the text.
_CODES = r"(?:\d{6}(?: \(\w{5}\))?: )*(?:[0-9a-f-]{36}: )?"

FAULTS = Faults(
    transient=(
        TransientError(
            "a conflict with another transaction",
            rf"{_CODES}Statement '[^']*' has locked table",
            is_undone=True,
        ),
        TransientError("an internal error", rf"{_CODES}SQL execution internal error"),
        TransientError("a rate limit", rf"{_CODES}HTTP 429"),
        TransientError("an unavailable service", rf"{_CODES}HTTP (?:408|50[0234])"),
        # A failed sign-in has the number 250001 too, and other words.
        TransientError(
            "a lost connection",
            rf"{_CODES}(?:Could not connect to Snowflake backend|Connection is closed"
            r"|Failed to get the response|Failed to execute request(?!.*(?i:certificate))"
            r"|Session no longer exists|Authentication token has expired)",
        ),
    )
)
