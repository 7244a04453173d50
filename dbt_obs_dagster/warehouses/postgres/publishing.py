"""Publishing on Postgres, in one transaction. The work is in publishing.sql."""

from collections.abc import Sequence
from pathlib import Path

from dbt_obs_dagster.warehouses.publishing import (
    Publication,
    Publisher,
    Step,
    text,
    with_real_schemas,
)
from dbt_obs_dagster.warehouses.session import Relation
from dbt_obs_dagster.warehouses.table_states import Table

_FUNCTIONS = Step("run", Path(__file__).with_suffix(".sql").read_text("utf-8").strip())
# While a change of columns waits for a reader, later readers wait behind it.
_PATIENCE = "set local lock_timeout = '30s'"


class PostgresPublisher(Publisher):
    is_atomic_for_several = publishes_views = True

    def obstacle(self, production: Relation, table: Table, *, is_copied: bool) -> str | None:
        asked = f"select coalesce(pg_temp.dbt_obs_obstacle({self._name(production)}), '')"
        session = self.schemas.session
        return session.scan(f"{_FUNCTIONS.sql}; {asked}", self.budget)[1][0][0] or None

    def copying(self, table: Relation, copy: Relation) -> list[Step]:
        call = f"select pg_temp.dbt_obs_copy({self._name(table)}, {self._name(copy)})"
        return [_FUNCTIONS, Step("run", call)]

    def publishing(self, publication: Publication, table: Table | None) -> list[Step]:
        tested, target = self._name(publication.tested), self._name(publication.production)
        query = with_real_schemas(f"pg_get_viewdef({tested}::regclass)", publication.schemas)
        arguments = (
            tested,
            target,
            query if publication.is_view else "null",
            self._name(publication.replaced),
            str(publication.keeps_replaced),
            f"array[{', '.join(map(self._name, publication.rebuilt_views))}]::text[]",
        )
        return [
            _FUNCTIONS,
            Step("run", f"{_PATIENCE}; select pg_temp.dbt_obs_lock({target})"),
            *self._unwritten(publication),
            Step("run", f"select pg_temp.dbt_obs_publish({', '.join(arguments)})"),
        ]

    def signature_sql(self, table: Relation) -> str:
        """Each row holds the number of the transaction that wrote it."""
        return f"select concat(count(*), ' ', sum(xmin::text::bigint)) from {self.path(table)}"

    def perform(self, steps: Sequence[Step]) -> None:
        super().perform([step for step in steps if step.kind == "expect"])
        self.schemas.run(";\n".join(step.sql for step in steps if step.kind == "run"), self.budget)

    def dropping(self, relation: Relation, *, is_view: bool, with_views: bool = False) -> Step:
        return Step(
            "run", super().dropping(relation, is_view=is_view).sql + " cascade" * with_views
        )

    def _name(self, relation: Relation) -> str:
        return text(self.path(relation))
