"""What a DuckDB file holds, as checksums that can be compared."""

from dataclasses import dataclass, field
from pathlib import Path

import duckdb

# For each relation, the columns that differ between two builds of the same project.
Noise = dict[str, list[str]]
BROKEN_VIEW = "broken view"
_RELATIONS = """
select table_schema, table_name, table_type from information_schema.tables
where table_catalog = current_database() and table_name not like '%__dbt_%'
"""


@dataclass(frozen=True)
class Table:
    # A table, a view, or a view that cannot be read.
    kind: str
    columns: list[tuple[str, str]] = field(default_factory=list)
    rows: int = 0
    # Of whole rows, and of each column. Neither depends on the rows' order, or includes noise.
    checksum: str = ""
    checksums: dict[str, str] = field(default_factory=dict)


Tables = dict[str, Table]


def read_tables(database: Path, noise: Noise) -> Tables:
    settings = {"threads": 1, "autoinstall_known_extensions": False}
    with duckdb.connect(database, config=settings) as connection:
        # A view may name a file that is beside the database.
        connection.execute("set file_search_path = ?", [str(database.parent)])
        found = {}
        for schema, table, kind in connection.execute(_RELATIONS).fetchall():
            name, relation = f"{schema}.{table}".lower(), f"{_quoted(schema)}.{_quoted(table)}"
            try:
                found[name] = _read(connection, relation, kind.lower(), noise.get(name, []))
            except duckdb.Error:
                found[name] = Table(BROKEN_VIEW)
        return found


def _read(
    connection: duckdb.DuckDBPyConnection, relation: str, kind: str, noisy: list[str]
) -> Table:
    columns = [(row[0], row[1]) for row in connection.execute(f"describe {relation}").fetchall()]
    steady = [name for name, _ in columns if name not in noisy]
    values = [f"{_quoted(name)}::varchar" for name in steady]
    sums = [f"sum(hash({value}))::varchar" for value in (", ".join(["0", *values]), *values)]
    query = f"select count(*), {', '.join(sums)} from {relation}"
    rows, checksum, *each = (value or 0 for value in connection.execute(query).fetchall()[0])
    return Table(kind, columns, rows, str(checksum), dict(zip(steady, map(str, each), strict=True)))


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def noise_between(one: Tables, other: Tables) -> Noise:
    return {
        name: [c for c, value in table.checksums.items() if other[name].checksums.get(c) != value]
        for name, table in one.items()
        if other.get(name, table) != table
    }


def difference(before: Table | None, after: Table | None) -> str:
    """In a few words, or empty if there is none."""
    if before is None or after is None:
        return "" if before is after else "is gone" if before else "is new"
    if before.kind != after.kind:
        return f"is a {after.kind}, not a {before.kind}"
    if before.columns != after.columns:
        return f"differs in columns {sorted(set(before.columns) ^ set(after.columns)) or 'order'}"
    if before.rows != after.rows:
        return f"has {after.rows} rows, not {before.rows}"
    columns = [name for name, value in after.checksums.items() if before.checksums[name] != value]
    return f"has other values in {columns or 'its rows'}" if before != after else ""
