"""What the words of a piece of SQL show, where it cannot be parsed or need not be."""

import re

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
_HARMLESS = re.compile(
    r"\s*($|(grant|revoke|analyze|vacuum|comment\s+on|create\s+(unique\s+)?index)\b)", re.IGNORECASE
)
_WRITE = re.compile(
    r"""\b(?:(?:insert|merge|copy)\s+(?:\w+\s+){0,2}?into|insert|merge|update|delete(?:\s+from)?
    |truncate(?:\s+table)?|(?:alter|replace|create)\s+(?:\w+\s+)?(?:table|view))
    \s+(?:only\s+|if\s+(?:not\s+)?exists\s+)?((?:"[^"]+"|`[^`]+`|[\w$.])+)""",
    re.IGNORECASE | re.VERBOSE,
)


def volatile_word(sql: str) -> str | None:
    found = _VOLATILE.search(sql)
    return (found[1] or found[2]).lower() if found else None


def is_harmless_hook(hook: str) -> bool:
    """Whether the hook surely changes no row: it only grants, comments, indexes or analyses."""
    sql = _SIMPLE_JINJA.sub("name", hook)
    return "{" not in sql and all(_HARMLESS.match(statement) for statement in sql.split(";"))


def written_tables(sql: str) -> set[str]:
    """The names, in lower case and with no schema, of the tables that a statement may write."""
    return {re.sub('["`]', "", name).rpartition(".")[2].lower() for name in _WRITE.findall(sql)}
