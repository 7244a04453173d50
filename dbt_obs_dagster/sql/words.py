"""What the words of a piece of SQL show, where it cannot be parsed or need not be."""

import re

from dbt_obs_dagster.sql.statements import pieces_of

# These read the clock, or give another value each time, without brackets too.
BARE = frozenset(
    """current_timestamp current_time current_datetime localtime localtimestamp systimestamp
    sysdate nextval currval tablesample""".split()  # noqa: SIM905
)
CALLED = BARE | frozenset(
    """now getdate get_current_time get_current_timestamp clock_timestamp statement_timestamp
    transaction_timestamp timeofday current_localtime current_localtimestamp utc_timestamp rand
    random randn randstr random_normal normal uniform zipf setseed uuid uuidv4 uuidv7 uuid_string
    generate_uuid gen_random_uuid uuid_generate_v1 uuid_generate_v4 gen_random_bytes lastval setval
    seq1 seq2 seq4 seq8 txid_current pg_current_xact_id last_query_id""".split()  # noqa: SIM905
)
DATES = frozenset({"current_date", "today"})

_VOLATILE = re.compile(
    rf"\b({'|'.join(BARE)}|current_date)\b|\b({'|'.join(CALLED | DATES)})\s*\(", re.IGNORECASE
)
_SIMPLE_JINJA = re.compile(r"\{\{-?\s*(this|target)(\.\w+)?\s*-?\}\}")


def volatile_word(sql: str) -> str | None:
    found = _VOLATILE.search(sql)
    return (found[1] or found[2]).lower() if found else None


def mentions_clock(code: str) -> bool:
    """Whether it may differ from one moment to the next. A date stays the same for a day."""
    return "current_timestamp" in code.lower() or any(
        (found[1] or found[2]).lower() not in DATES for found in _VOLATILE.finditer(code)
    )


def is_harmless_hook(hook: str) -> bool:
    """Whether the hook surely changes no row, as when it only grants, comments or indexes."""
    sql = _SIMPLE_JINJA.sub("name", hook)
    return "{" not in sql and not any(pieces_of(sql))
