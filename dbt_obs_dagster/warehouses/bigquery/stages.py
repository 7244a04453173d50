"""The datasets of a stage on BigQuery."""

from typing import TYPE_CHECKING, cast

from dbt_obs_dagster.warehouses.scans import ScanBudget
from dbt_obs_dagster.warehouses.stages import StageSchemas

if TYPE_CHECKING:
    from dbt_obs_dagster.warehouses.bigquery.session import BigQuerySession


class BigQueryStages(StageSchemas):
    def names(self) -> list[str]:
        return cast("BigQuerySession", self.session).datasets()

    def create(self, schema: str, first: str, select: str, budget: ScanBudget) -> None:
        self.session.create_schema(schema)
        self.run(f"create table {self.path(schema, first)} as {select}", budget)

    def drop(self, schema: str, budget: ScanBudget) -> None:
        cast("BigQuerySession", self.session).drop_dataset(schema)

    def copy(self, table: str, copy: str, budget: ScanBudget) -> None:
        """It is free, and keeps the partitions. Clones may be only three deep."""
        self.run(f"create table {copy} copy {table}", budget)
