"""The datasets of a stage on BigQuery."""

from typing import TYPE_CHECKING, Any, cast

from dbt_obs_dagster.warehouses.scans import ScanBudget
from dbt_obs_dagster.warehouses.session import Relation, StatementError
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

    def count(self, table: str, budget: ScanBudget) -> int:
        found = self._described(table)
        return (
            int(found.num_rows) if found.require_partition_filter else super().count(table, budget)
        )

    def allow_whole_reads(self, table: str, budget: ScanBudget) -> None:
        if self._described(table).require_partition_filter:
            self.run(f"alter table {table} set options (require_partition_filter = false)", budget)

    def _described(self, table: str) -> Any:
        project, dataset, name = table.replace("`", "").rsplit(".", 2)
        if found := cast("BigQuerySession", self.session).table(Relation(dataset, name, project)):
            return found
        raise StatementError(f"{table} was not found.")
