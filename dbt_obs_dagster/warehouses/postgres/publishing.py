"""Publishing on Postgres, in one transaction. The work is in publishing.sql."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from dbt_obs_dagster.warehouses.publishing import (
    Publication,
    Publisher,
    Step,
    text,
)
from dbt_obs_dagster.warehouses.session import Relation
from dbt_obs_dagster.warehouses.table_states import Table

_FUNCTIONS = Step("run", Path(__file__).with_suffix(".sql").read_text("utf-8").strip())


class PostgresPublisher(Publisher):
    is_atomic_for_several = publishes_views = True

    def obstacle(self, production: Relation, table: Table, *, is_copied: bool) -> str | None:
        asked = f"select coalesce(pg_temp.dbt_obs_obstacle({self._name(production)}), '')"
        session = self.schemas.session
        return session.scan(f"{_FUNCTIONS.sql}; {asked}", self.budget)[1][0][0] or None

    def copying(self, table: Relation, copy: Relation) -> list[Step]:
        call = f"select pg_temp.dbt_obs_copy({self._name(table)}, {self._name(copy)})"
        return [_FUNCTIONS, Step("run", call)]

    def beginning(self, publications: Sequence[Publication]) -> list[Step]:
        arguments = (
            f"{self._names(own.tested for own in publications)}::regclass[]",
            self._names(own.production for own in publications),
            text(json.dumps(publications[0].schemas)),
        )
        return [_FUNCTIONS, Step("run", f"select pg_temp.dbt_obs_lock({', '.join(arguments)})")]

    def publishing(self, publication: Publication, table: Table | None) -> list[Step]:
        arguments = (
            self._name(publication.tested),
            self._name(publication.production),
            text(json.dumps(publication.schemas)),
            self._name(publication.replaced),
            str(publication.keeps_replaced),
            self._names(publication.rebuilt_views),
        )
        call = f"select pg_temp.dbt_obs_publish({', '.join(arguments)})"
        return [*self._unwritten(publication), Step("run", call)]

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

    def _names(self, relations: Iterable[Relation]) -> str:
        return f"array[{', '.join(map(self._name, relations))}]::text[]"
