"""Makes, fills and drops the schemas of a stage, all in the target's own database."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Self

from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.warehouses.remote import RemoteWarehouse
from dbt_obs_dagster.warehouses.scans import ScanBudget
from dbt_obs_dagster.warehouses.session import Relation, Result
from dbt_obs_dagster.warehouses.table_states import TableReader


class StageSchemas(ABC):
    """Schemas go by their exact names. Each default is what most databases do."""

    def __init__(self, reader: TableReader) -> None:
        self.reader, self.session = reader, reader.session

    @classmethod
    def open(
        cls, profile: Profile, warehouse: RemoteWarehouse | None
    ) -> AbstractContextManager[Self]:
        assert warehouse
        return cls._connected(warehouse)

    @classmethod
    @contextmanager
    def _connected(cls, warehouse: RemoteWarehouse) -> Iterator[Self]:
        with warehouse.connect() as session:
            yield cls(warehouse.tables(session))

    @abstractmethod
    def names(self) -> list[str]:
        """All the schemas that the role can see."""

    def run(self, sql: str, budget: ScanBudget) -> Result:
        """Runs a query or DDL, and stops it with an `OverBudgetError`."""
        return self.session.scan(sql, budget)

    def path(self, schema: str, name: str) -> str:
        return self.session.path(Relation(schema, name))

    def create(self, schema: str, first: str, select: str, budget: ScanBudget) -> None:
        """Makes it with its first table, in one step where that can be. It must not exist."""
        table = f"create table {self.path(schema, first)} as {select}"
        self.run(f"create schema {self.session.quote(schema)}; {table}", budget)

    def drop(self, schema: str, budget: ScanBudget) -> None:
        self.run(f"drop schema if exists {self.session.quote(schema)} cascade", budget)

    def drop_table(self, path: str, budget: ScanBudget) -> None:
        self.run(f"drop table if exists {path}", budget)

    def copy(self, table: str, copy: str, budget: ScanBudget) -> None:
        """Copies only rows and types, since a column's default may use production's sequence."""
        self.run(f"create table {copy} as select * from {table}", budget)

    def count(self, table: str, budget: ScanBudget) -> int:
        return int(self.run(f"select count(*) from {table}", budget)[1][0][0])

    def allow_whole_reads(self, table: str, budget: ScanBudget) -> None:  # noqa: B027
        """For a staged table, whose config may have a query refused unless it has a filter."""
