"""A warehouse whose store is in a schema of its own, so that a trial touches no real record."""

import copy
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, cast

from dbt_obs_dagster.warehouses.remote import RemoteWarehouse
from dbt_obs_dagster.warehouses.session import SCHEMA, Columns, Load, Relation, Session, Statement


class Scratch:
    def __init__(self, warehouse: RemoteWarehouse) -> None:
        self._warehouse = copy.copy(warehouse)
        self.schema = self._warehouse.schema = f"{SCHEMA}_trial_{uuid.uuid4().hex[:8]}"
        self.adapter = warehouse.adapter

    @property
    def location(self) -> str:
        return self._warehouse.location

    @property
    def region(self) -> str | None:
        return self._warehouse.region

    @contextmanager
    def connect(self, *, read_only: bool = False) -> Iterator[Session]:
        with self._warehouse.connect(read_only=read_only) as session:
            yield cast(Session, _Redirected(session, self.schema))

    def dbt_connection(self) -> dict[str, Any]:
        return self._warehouse.dbt_connection()

    def create(self) -> None:
        with self._warehouse.connect() as session:
            session.create_schema(self.schema)

    def drop(self) -> None:
        with self._warehouse.connect() as session:
            schema = session.path(Relation(self.schema, "any")).rpartition(".")[0]
            session.define(f"drop schema {schema} cascade")


class _Redirected:
    """A session that takes every mention of the store's schema to mean another."""

    def __init__(self, session: Session, schema: str) -> None:
        self._session = session
        self._schema = schema

    def __getattr__(self, name: str) -> Any:
        return getattr(self._session, name)

    def _name(self, schema: str) -> str:
        return self._schema if schema == SCHEMA else schema

    def _moved(self, relation: Relation) -> Relation:
        return relation._replace(schema=self._name(relation.schema))

    def path(self, relation: Relation) -> str:
        return self._session.path(self._moved(relation))

    def relations(self, schema: str, database: str | None = None) -> dict[str, bool] | None:
        return self._session.relations(self._name(schema), database)

    def create_schema(self, schema: str, database: str | None = None) -> None:
        self._session.create_schema(self._name(schema), database)

    def add_columns(self, relation: Relation, columns: Columns) -> None:
        self._session.add_columns(self._moved(relation), columns)

    def index(self, relation: Relation, columns: Sequence[str]) -> None:
        self._session.index(self._moved(relation), columns)

    def large_tables(self, schema: str) -> dict[str, int]:
        return self._session.large_tables(self._name(schema))

    def commit(self, steps: Sequence[Statement | Load]) -> None:
        self._session.commit(
            [
                replace(s, relation=self._moved(s.relation)) if isinstance(s, Load) else s
                for s in steps
            ]
        )
