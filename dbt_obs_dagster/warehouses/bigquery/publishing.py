"""Publishing on BigQuery: a copy job overwrites the table, which is atomic and bills no bytes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

from dbt_obs_dagster.warehouses.publishing import Publication, Publisher, Step, text
from dbt_obs_dagster.warehouses.session import Relation
from dbt_obs_dagster.warehouses.table_states import Table

if TYPE_CHECKING:
    from dbt_obs_dagster.warehouses.bigquery.session import BigQuerySession


class BigQueryPublisher(Publisher):
    needs_rehearsal = True

    @property
    def _session(self) -> "BigQuerySession":
        return cast("BigQuerySession", self.schemas.session)

    def obstacle(self, production: Relation, table: Table, *, is_copied: bool) -> str | None:
        if table.state.is_view or not table.state.changed_at:
            return "production has a view of that name, or a table into which rows are streamed"
        if policy := self.schemas.reader.policies([table]).get(table.path):
            return f"it has {policy}, which overwriting it could remove"
        return None

    def copying(self, table: Relation, copy: Relation) -> list[Step]:
        return [self.keeping_rows(table, copy, is_view=False)]

    def publishing(self, publication: Publication, table: Table | None) -> list[Step]:
        tested, target = publication.tested, publication.production
        steps = self._unwritten(publication)
        if table and publication.keeps_replaced:
            steps += self.copying(target, publication.replaced)
        names = (f"{own.database}.{own.schema}.{own.name}" for own in (tested, target))
        return [*steps, Step("copy_job", *names)]

    def signature_sql(self, table: Relation) -> str:
        dataset = self.path(table).rpartition(".")[0]
        return (
            "select format('%t %t', sum(total_rows), max(last_modified_time)) "
            f"from {dataset}.INFORMATION_SCHEMA.PARTITIONS where table_name = {text(table.name)}"
        )

    def perform(self, steps: Sequence[Step]) -> None:
        for step in steps:
            if step.kind == "copy_job":
                self._session.overwrite(step.value, step.sql)
            else:
                super().perform([step])

    def database(self) -> str:
        return self._session.path(Relation("any", "any")).rsplit(".", 2)[0].strip("`")

    def keeping_rows(self, relation: Relation, copy: Relation, *, is_view: bool) -> Step:
        """Clones may be only three deep."""
        return Step("run", f"create table {self.path(copy)} copy {self.path(relation)}")
