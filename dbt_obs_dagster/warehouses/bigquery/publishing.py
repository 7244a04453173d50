"""Publishing on BigQuery: a copy job overwrites the table, which is atomic and bills no bytes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

from dbt_obs_dagster.warehouses.publishing import Publication, Publisher, Step
from dbt_obs_dagster.warehouses.session import Relation
from dbt_obs_dagster.warehouses.table_states import Table

if TYPE_CHECKING:
    from dbt_obs_dagster.warehouses.bigquery.session import BigQuerySession

_OPTIONS = """'description', 'labels', 'friendly_name', 'expiration_timestamp',
    'partition_expiration_days', 'require_partition_filter'"""


def _literal(value: str) -> str:
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"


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
        return [*steps, Step("copy_job", *names), self._with_options(tested, target)]

    def _with_options(self, tested: Relation, target: Relation) -> Step:
        """A copy job leaves the options of a table that exists, such as its description."""
        start = _literal(f"alter table {self.path(target)} set options (")
        return Step(
            "run_rows",
            f"""select concat({start}, string_agg(concat(option_name, ' = ', option_value)), ')')
            from {self._listed(tested, "TABLE_OPTIONS")} and option_name in ({_OPTIONS})
            group by table_name""",
        )

    def _listed(self, table: Relation, view: str) -> str:
        dataset = self.path(table).rpartition(".")[0]
        return f"{dataset}.INFORMATION_SCHEMA.{view} where table_name = {_literal(table.name)}"

    def signature_sql(self, table: Relation) -> str:
        written = "format('%t %t', sum(total_rows), max(last_modified_time))"
        return f"select {written} from {self._listed(table, 'PARTITIONS')}"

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
