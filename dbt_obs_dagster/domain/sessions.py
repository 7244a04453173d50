"""How an attempt's database sessions are named."""

# Postgres keeps 63 bytes of a name, and an attempt's id takes 36.
_OWN_BYTES = 26


def session_name(own: str | None, attempt_id: str) -> str:
    start = (own or "dbt").encode("ascii", "replace")[:_OWN_BYTES].decode()
    return f"{start} {attempt_id}"
