"""What a statement or a template writes, from its words. Nothing is parsed."""

import re
from collections.abc import Iterator, Set

from dbt_obs_dagster.domain.project.session_states import ANY_TABLE, Name
from dbt_obs_dagster.domain.secrets import MASK, MASKED
from dbt_obs_dagster.domain.sql_spans import statements_in

_FLAGS = re.IGNORECASE | re.VERBOSE | re.DOTALL
_PART = r"""(?:"[^"\n]+"|`[^`\n]+`|[\w$-]|\{\{.*?\}\})+"""
_TABLE = rf"{_PART}(?:\.{_PART})*"
# The words that come before the name of a table that is written.
_WRITE = re.compile(
    rf"""\b(?:(?:insert|merge|copy)\s+(?:\w+\s+){{0,2}}?into|delete\s+from|truncate(?:\s+table)?
    |(?:create|alter|drop|refresh)\s+(?:(?:or|replace|global|local|temp\w*|transient|unlogged
        |secure|materialized|dynamic|external|recursive)\s+)*(?:table|view)
    |(?:create|alter|drop)(?=\s+(?:or\s+replace\s+)?(?:\{{|['"]\s*[~+]))
    |rename\s+to|swap\s+with
    |update(?=\s+(?:only\s+)?{_TABLE}(?:\s+\w+){{0,2}}?\s+set\b|\s+(?:['"]\s*[~+]|\{{\w*\}}|%s))
    |(?:insert|merge|delete|copy)(?=\s+{_TABLE}\s*(?:\(|\s(?:using|where|from|select|values)\b)))
    \s+(?:(?:only|concurrently|if\s+(?:not\s+)?exists)\s+)?(?P<table>{_TABLE})?(?P<more>\s*,)?""",
    _FLAGS & ~re.DOTALL,
)
_RUNS_OTHER_CODE = re.compile(
    rf"""\bcall\s+(?!(noop_)?statement\b){_TABLE}\s*\(|\bdo\s+\$|\bexecute\s+(immediate|task)\b
    |\b(drop|alter|replace)\s+(schema|database)\b|\bimport\s+database\b""",
    _FLAGS & ~re.DOTALL,
)
_RESOURCES = r"""\w*(mem|memory|memory_limit|threads|timeout|temp_directory\w*|progress_bar)
    |query_tag|application_name|jit|max_parallel\w+|synchronous_commit"""
# These change no table's rows or columns, and nothing that another statement reads.
_HARMLESS = re.compile(
    rf"""(begin|start\s+transaction|commit|rollback|checkpoint)(\s+(transaction|work))?$
    |(grant|revoke|analyze|vacuum|comment\s+(if\s+exists\s+)?on|use\s+warehouse|create\s+schema
        |show\s+(grants|parameters)|(create|drop)\s+(unique\s+)?index)\b
    |(set(\s+local|\s+session)?|reset|pragma|alter\s+session\s+(un)?set)\s+({_RESOURCES})\b[^,]*$
    |alter\s+(table|view)\s+{_TABLE}\s+(owner\s+to|(add|drop)\s+(constraint|primary\s+key|unique)
        |cluster\s+by|(resume|suspend)\s+recluster)\b
    |select\s+grantee,\s+privilege_type\s+from\s""",
    _FLAGS,
)
_SETS_UP = re.compile(
    r"""(create|drop)\s+(or\s+replace\s+)?(\w+\s+)?
        (function|macro|procedure|type|extension|secret|sequence)\b(?!.*\bcascade$)
    |(declare|install|load|attach|set\s+local)\b""",
    _FLAGS,
)
_ENUM_OF_ROWS = re.compile(r"\bas\s+enum\s*\(\s*[^'\s)]", _FLAGS)
_DEFINES = re.compile(
    r"\b(create|drop|alter)\s+(or\s+replace\s+)?(temp\w*\s+)?(function|macro|type)\b", _FLAGS
)
_SETS = re.compile(r"(set|alter\s+session)\b", _FLAGS)
_READS = re.compile(r"\(*\s*(select|with|from|values|describe|show|summarize)\b", _FLAGS)
_WRITES = re.compile(
    r"(insert|update|delete|merge|copy|truncate|create|alter|drop|refresh)\b", _FLAGS
)
# What shows that Jinja adds more to a name.
_GOES_ON = re.compile(r"""['"]\s*[~+]|\{%(?!-?\s*(end|el))|\.|\{(?![%#])|%""")
# In `"delete from " ~ this ~ " where"`, what looks like a quoted name is between two strings.
_JOINS_STRINGS = re.compile(r'"\s*[~+]')
_WORD = re.compile(r"[\w$]+")


def pieces_of(sql: str) -> Iterator[str]:
    """The statements in what dbt sent, without comments and without the harmless ones."""
    sql = sql.replace(MASK, MASKED)
    # Dialects differ on whether a backslash before a quote ends a string, so both are tried.
    readings = dict.fromkeys([sql, sql.replace("\\'", " '")])
    pieces = dict.fromkeys(piece for reading in readings for piece in statements_in(reading))
    return (piece for piece in pieces if not _HARMLESS.match(piece))


def words_in(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))


def defines_function(text: str) -> bool:
    """Whether any branch defines a function or a type."""
    return bool(_DEFINES.search(text))


def name_of(path: str) -> Name:
    """A part that Jinja fills in or a mask hides may be anything."""
    parts = re.sub(r"\{\{.*?\}\}", MASKED, path).replace('"', "").replace("`", "").split(".")
    known = ["" if MASKED in part else part.lower() for part in ["", "", *parts]]
    return known[-3], known[-2], known[-1]


def named_writes(text: str, writers: Set[str] = frozenset()) -> frozenset[Name]:
    """The tables that the text names as written, in any branch and in any string.

    `writers` are the functions that may write.
    """
    names: list[Name] = []
    if _RUNS_OTHER_CODE.search(text) or (writers and not writers.isdisjoint(words_in(text))):
        names.append(ANY_TABLE)
    for found in _WRITE.finditer(text):
        name, verb = name_of(found["table"] or ""), found[0].lower()
        if verb.startswith("rename") and names and not name[1]:
            name = (*names[-1][:2], name[2])
        is_list = found["more"] and verb.startswith(("truncate", "drop"))
        goes_on = _GOES_ON.match(text, found.end()) or _JOINS_STRINGS.search(found["table"] or "")
        names.append(ANY_TABLE if is_list or goes_on or not name[2] else name)
    return frozenset(names)


def writes_of(piece: str, writers: Set[str], *, may_set: bool = False) -> frozenset[Name]:
    """What one statement wrote. One that is not understood may have written anything.

    A setting can reach other nodes, unless the caller has accounted for it with `may_set`.
    """
    named = frozenset[Name]()
    if _SETS_UP.match(piece):
        # An enum can take its values from a table.
        is_understood = not _ENUM_OF_ROWS.search(piece)
    elif _SETS.match(piece):
        # The zone and the role are also those in which we judge the date and read the tables.
        is_understood = may_set and not re.search("(?i)zone|role|auth", piece)
    elif _READS.match(piece):
        named = named_writes(piece, writers)
        is_understood = bool(named) or "into" not in words_in(piece)
    else:
        named = named_writes(piece, writers)
        is_understood = bool(named and _WRITES.match(piece))
    return named if is_understood else named | {ANY_TABLE}
