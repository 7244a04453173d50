"""Tests the store's permissions by doing what recording does, on a temporary table."""

import uuid
from contextlib import ExitStack
from datetime import UTC, datetime

import pyarrow as pa

from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.store.store import Store
from dbt_obs_dagster.store.writer import SETTINGS
from dbt_obs_dagster.warehouses.session import SCHEMA, Load, Relation, create_table


def write_and_read(store: Store) -> None:
    token = uuid.uuid4().hex
    table, view = Relation(SCHEMA, f"trial_{token}"), Relation(SCHEMA, f"trial_view_{token}")
    with store.warehouse.connect() as session, ExitStack() as cleanup:
        relations = session.relations(SCHEMA)
        if relations is None:
            session.create_schema(SCHEMA)
        is_in_use = session.fold(SETTINGS.name) in (relations or {})
        columns = {session.fold("token"): "VARCHAR"}
        create_table(session, table, columns)
        cleanup.callback(session.define, f"drop table {session.path(table)}")
        session.commit([Load(table, columns, pa.table([[token]], names=list(columns)))])
        session.define(f"create view {session.path(view)} as select * from {session.path(table)}")
        cleanup.callback(session.define, f"drop view {session.path(view)}")
        if session.fetch(f"select token from {session.path(view)}")[1] != [(token,)]:
            raise ObsError(f"{store.location}: a row that was loaded could not be read back.")
    # Existing raw tables may belong to another role, so access to them is tested too.
    if is_in_use:
        with store.writer() as writer:
            writer.set("tried_at", datetime.now(UTC).isoformat())
            writer.row_counts()
