"""The keys by which a query's columns, aliases and CTEs are looked up.

A key is the name in lower case. Where quotes make a name another one, as Snowflake's `"x"` is not
`x`, the key is the exact name in quotes.
"""

from typing import Any

from dbt_obs_dagster.warehouses.facts import Grammar


def key_of(identifier: Any, grammar: Grammar) -> str:
    name = str(identifier.name)
    if grammar.fold and identifier.args.get("quoted") and grammar.fold(name) != name:
        return quoted(name)
    return name.lower()


def spelling_of(identifier: Any, grammar: Grammar) -> str:
    """Where a name keeps its case and any case finds it: the name, unless it is in lower case."""
    name = str(identifier.name)
    return "" if grammar.fold or name == name.lower() else name


def quoted(name: str) -> str:
    return f'"{name}"'


def is_quoted(key: str) -> bool:
    return len(key) > 2 and key[0] == key[-1] == '"'


def plain(key: str) -> str:
    return key[1:-1].lower() if is_quoted(key) else key
