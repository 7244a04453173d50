"""The schemas of a stage on Postgres."""

from dbt_obs_dagster.warehouses.scans import OverBudgetError, ScanBudget
from dbt_obs_dagster.warehouses.session import Result
from dbt_obs_dagster.warehouses.stages import StageSchemas

# A production run holds its table for a moment as it swaps it in.
_WAIT = "set local lock_timeout = '20s';"


class PostgresStages(StageSchemas):
    def names(self) -> list[str]:
        return [name for (name,) in self.session.fetch("select nspname from pg_namespace")[1]]

    def run(self, sql: str, budget: ScanBudget) -> Result:
        from psycopg2.extensions import set_wait_callback
        from psycopg2.extras import wait_select

        # With this, Ctrl-C cancels the query, and does not wait for its end.
        set_wait_callback(wait_select)
        try:
            is_query = sql.startswith("select")
            return super().run(f"{_WAIT} {sql}{'' if is_query else '; select'}", budget)
        except OverBudgetError:
            if budget.seconds_left > 1:
                raise KeyboardInterrupt from None
            raise
        finally:
            set_wait_callback(None)

    def drop_table(self, path: str, budget: ScanBudget) -> None:
        super().drop_table(f"{path} cascade", budget)
