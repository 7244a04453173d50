"""Reads the columns of the tables that an attempt built, once after each change to the project."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.dagster_facts import TableColumns, table_columns
from dbt_obs_dagster.dbt_io.manifest import decode_graph
from dbt_obs_dagster.domain.graph import Column, Node, node_from_id
from dbt_obs_dagster.domain.records import Record
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.warehouses.choose import warehouse_of

# Given a database and a schema, returns each column's table, name and type, in the tables' order.
_Reader = Callable[[str | None, str], Sequence[Sequence[Any]]]


def remember_columns(settings: Settings, archive: Archive, record: Record) -> None:
    """Call it while the attempt's lease is held, since a reader keeps DuckDB's writer out."""
    facts, manifest_id = table_columns(archive, settings.project_name), record.envelope.manifest_id
    known = facts.read()
    unread = [
        result.node_id
        for result in record.results
        if result.outcome == "success" and node_from_id(result.node_id).is_asset
        if result.node_id not in known or known[result.node_id].manifest_id != manifest_id
    ]
    if not unread or not (manifest := archive.manifest(record.manifest_id)):
        return
    schemas: dict[tuple[str | None, str], list[Node]] = defaultdict(list)
    for node in map(decode_graph(manifest).node, unread):
        schemas[node.database, node.schema or ""].append(node)
    # A table counts as read even if that fails, so that a missing right costs one try and no more.
    found = dict.fromkeys(unread, TableColumns(manifest_id, ()))
    try:
        with _reader(settings) as read:
            for (database, schema), nodes in schemas.items():
                tables = defaultdict(list)
                for table, name, data_type in read(database, schema):
                    tables[table.lower()].append(Column(name, data_type))
                for node in nodes:
                    columns = tables[(node.identifier or node.name).lower()]
                    found[node.node_id] = TableColumns(manifest_id, tuple(columns))
    finally:
        facts.add(found)


@contextmanager
def _reader(settings: Settings) -> Iterator[_Reader]:
    profile = Profile.of(settings)
    path = profile.connection("path") if profile.connection("type") == "duckdb" else None
    if warehouse := warehouse_of(profile, settings):
        with warehouse.connect(read_only=True) as session:
            yield session.columns
    elif path and ":" not in path:
        from dbt_obs_dagster.warehouses.duckdb.connection import connect
        from dbt_obs_dagster.warehouses.duckdb.warehouse import DuckDbSession

        with connect(profile.local_path(path), 0, read_only=True) as connection:
            yield DuckDbSession(connection).columns
    else:
        yield lambda _database, _schema: ()
