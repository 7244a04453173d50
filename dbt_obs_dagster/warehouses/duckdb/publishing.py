"""Publishing on DuckDB: the table is made again in one transaction, with all that it had."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.warehouses.publishing import (
    Publication,
    Publisher,
    Step,
    text,
)
from dbt_obs_dagster.warehouses.session import Relation, quoted
from dbt_obs_dagster.warehouses.table_states import Table

_REMAKE = Path(__file__).with_suffix(".sql").read_text("utf-8")


def _identifier(sql: str) -> str:
    return f"""'"' || replace({sql}, '"', '""') || '"'"""


def _is(relation: Relation, column: str = "table_name") -> str:
    """DuckDB ignores the case of names."""
    given = map(text, (relation.database or "", relation.schema, relation.name))
    lowered = ", ".join(f"lower({name})" for name in given)
    return f"(lower(database_name), lower(schema_name), lower({column})) = ({lowered})"


def _with_real_schemas(sql: str, schemas: Mapping[str, str]) -> str:
    """Wraps an expression for a view's SQL, in which the stage's schemas have no quotes."""
    for staged, real in schemas.items():
        name = quoted(real) + "."
        sql = f"replace({sql}, {text(staged + '.')}, {text(name)})"
    return sql


class DuckDbPublisher(Publisher):
    is_atomic_for_several = publishes_views = True

    def obstacle(self, production: Relation, table: Table, *, is_copied: bool) -> str | None:
        # A foreign key cannot reach another schema.
        ends = f"{_is(production)} or {_is(production, 'referenced_table')}"
        keys = f"from duckdb_constraints() where constraint_type = 'FOREIGN KEY' and ({ends})"
        return "a foreign key ties it to another table" if self.ask(keys) else None

    def copying(self, table: Relation, copy: Relation) -> list[Step]:
        return [self._remaking(table, copy, "", "''")]

    def publishing(self, publication: Publication, table: Table | None) -> list[Step]:
        target, keeping = publication.production, ""
        if publication.keeps_replaced:
            keeping = self.keeping_rows(target, publication.replaced, is_view=False).sql
        query = _with_real_schemas("substr(sql, strpos(sql, ' AS '))", publication.schemas)
        remaking = self._remaking(publication.tested, target, keeping, query)
        return [*self._unwritten(publication), remaking]

    def _remaking(self, source: Relation, target: Relation, keeping: str, query: str) -> Step:
        sql = _REMAKE.format(
            source=text(self.path(source)),
            target=text(self.path(target)),
            schema=text(quoted(target.database or "", target.schema)),
            is_source=_is(source),
            is_target=_is(target),
            keeping=text(keeping),
            query=query,
            names="database_name, schema_name, table_name",
            first_name=_identifier("names[1]"),
            column=_identifier("column_name"),
            index=_identifier("name"),
            comment="'''' || replace(said, '''', '''''') || ''''",
        )
        return Step("run_rows", sql)

    def signature_sql(self, table: Relation) -> str:
        """Only the run's hooks can write meanwhile, and dbt's DuckDB may have another hash."""
        return f"select cast(count(*) as varchar) from {self.path(table)}"

    def perform(self, steps: Sequence[Step]) -> None:
        session = self.schemas.session
        session.define("begin")
        try:
            super().perform(steps)
        except BaseException:
            with suppress(ObsError):
                session.define("rollback")
            raise
        session.define("commit")

    def make_schema(self, beside: Relation) -> None:
        path = quoted(beside.database or "", beside.schema)
        self.schemas.session.define(f"create schema if not exists {path}")
