"""The schemas of a stage on Snowflake."""

from dbt_obs_dagster.warehouses.scans import ScanBudget
from dbt_obs_dagster.warehouses.stages import StageSchemas


class SnowflakeStages(StageSchemas):
    def names(self) -> list[str]:
        titles, rows = self.session.fetch(f"show terse schemas in database {self._database}")
        return [row[titles.index("name")] for row in rows]

    @property
    def _database(self) -> str:
        return self.path("s", "t").removesuffix('."S"."T"')

    def create(self, schema: str, first: str, select: str, budget: ScanBudget) -> None:
        """A transient schema's tables have no Fail-safe, so they cost nothing once dropped."""
        self.run(f"create transient schema {self._database}.{self.session.quote(schema)}", budget)
        self.run(f"create table {self.path(schema, first)} as {select}", budget)

    def drop(self, schema: str, budget: ScanBudget) -> None:
        path = f"{self._database}.{self.session.quote(schema)}"
        self.run(f"drop schema if exists {path} cascade", budget)

    def copy(self, table: str, copy: str, budget: ScanBudget) -> None:
        """dbt's tables are transient, and such a table has no permanent clone."""
        self.run(f"create transient table {copy} clone {table}", budget)
