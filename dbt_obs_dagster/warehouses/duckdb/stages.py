"""The schemas of a stage on DuckDB, in the profile's own file."""

from collections.abc import Iterator
from contextlib import chdir, contextmanager
from typing import Self

from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.warehouses.duckdb.profile_connection import ProfileConnection, is_in_memory
from dbt_obs_dagster.warehouses.duckdb.table_states import Tables
from dbt_obs_dagster.warehouses.duckdb.warehouse import DuckDbSession
from dbt_obs_dagster.warehouses.remote import RemoteWarehouse
from dbt_obs_dagster.warehouses.scans import ScanBudget
from dbt_obs_dagster.warehouses.stages import StageSchemas


class DuckDbStages(StageSchemas):
    @classmethod
    @contextmanager
    def open(cls, profile: Profile, warehouse: RemoteWarehouse | None) -> Iterator[Self]:
        if is_in_memory(profile):
            raise ObsError("The profile's database is in memory, so no table outlasts dbt's run.")
        # A view may read a file by a relative path.
        with ProfileConnection(profile, writes=True).open() as db, chdir(profile.working_dir):
            db.execute("set enable_progress_bar = false")
            yield cls(Tables(DuckDbSession(db), profile.output()))

    def names(self) -> list[str]:
        sql = "select schema_name from duckdb_schemas() where database_name = current_database()"
        return [name for (name,) in self.session.fetch(sql)[1]]

    def create(self, schema: str, first: str, select: str, budget: ScanBudget) -> None:
        self.session.define("begin")
        super().create(schema, first, select, budget)
        self.session.define("commit")
