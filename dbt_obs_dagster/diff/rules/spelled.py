"""Finds the parents that a model's SQL spells out, beside its `ref` or a `depends_on` comment.

In production's SQL the two look alike. In the stage's, `ref` has moved and the other has not.
"""

import re
from collections.abc import Iterable, Iterator

from sqlglot import exp

from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.sql.parsing import UnreadableError, parse_query

_QUALIFIED = re.compile(r"[\w$-]+(?:\.[\w$-]+)+")
_NAME = re.compile(r"[\w$-]+(?:\.[\w$-]+)*")


def spelled_out(staged_sql: str, adapter: str | None, parents: Iterable[Node]) -> set[str]:
    """The ids of those parents whose tables in production the SQL names."""
    if not (keys := {parent.node_id: parent.table_key for parent in parents}):
        return set()
    return {
        node_id
        for name in set(_tables(staged_sql, adapter))
        for node_id, key in keys.items()
        if all(part == own or not own for part, own in zip(name[::-1], key[::-1], strict=False))
    }


def _tables(sql: str, adapter: str | None) -> Iterator[tuple[str, ...]]:
    try:
        query = parse_query(sql, adapter).query
    except UnreadableError:
        yield from _names(_QUALIFIED, sql)
        return
    # DuckDB's `query_table` and Snowflake's `identifier` and `table` take a name as a string.
    for text in query.find_all(exp.Literal, exp.RawString):
        holder = text.find_ancestor(exp.Table, exp.TableFromRows, exp.Lateral, exp.Select)
        if holder and not isinstance(holder, exp.Select):
            yield from _names(_NAME, text.name)
    for table in query.find_all(exp.Table):
        if table.name and (table.db or not _is_cte(table)):
            yield tuple(part.lower() for part in (table.catalog, table.db, table.name) if part)


def _names(pattern: re.Pattern[str], text: str) -> Iterator[tuple[str, ...]]:
    names = pattern.findall(re.sub(r'["`]', "", text.lower()))
    return (tuple(name.split(".")) for name in names)


def _is_cte(table: exp.Table) -> bool:
    """In `with orders as (select * from orders)`, the second is the table."""
    name, inner = table.name.lower(), table.parent
    while inner:
        if isinstance(inner, exp.CTE) and inner.alias.lower() == name:
            return bool(inner.parent and inner.parent.args.get("recursive"))
        if isinstance(inner, exp.Query) and any(c.alias.lower() == name for c in inner.ctes):
            return True
        inner = inner.parent
    return False
