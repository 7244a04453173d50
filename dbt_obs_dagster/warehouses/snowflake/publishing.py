"""Publishing on Snowflake: a clone replaces the table in one statement, and takes its grants."""

from dbt_obs_dagster.warehouses.publishing import Publication, Publisher, Step
from dbt_obs_dagster.warehouses.session import Relation, quoted
from dbt_obs_dagster.warehouses.snowflake.table_states import literal
from dbt_obs_dagster.warehouses.table_states import Table


class SnowflakePublisher(Publisher):
    needs_rehearsal = True

    def obstacle(self, production: Relation, table: Table, *, is_copied: bool) -> str | None:
        if table.state.is_view or not table.state.changed_at:
            return "production has something other than a plain table of that name"
        # A clone has the policies of its source, so they come back with a table that began as one.
        if not is_copied and (policy := self.schemas.reader.policies([table]).get(table.path)):
            return f"it has {policy}, which the table that replaces it would lack"
        titles, streams = self.schemas.session.fetch("show streams in account")
        name = f"{production.database}.{production.schema}.{production.name}"
        if any(row[titles.index("table_name")].replace('"', "") == name for row in streams):
            return "a stream reads it, and would go stale when it is replaced"
        return None

    def copying(self, table: Relation, copy: Relation) -> list[Step]:
        return [self._cloning(table, copy), *self._reclustering(copy)]

    def publishing(self, publication: Publication, table: Table | None) -> list[Step]:
        tested, target = publication.tested, publication.production
        steps = self._unwritten(publication)
        if table:
            steps.append(self._describing(target, tested))
        if table and publication.keeps_replaced:
            steps.append(self._cloning(target, publication.replaced))
        return [*steps, self._cloning(tested, target, " copy grants"), *self._reclustering(target)]

    def _cloning(self, table: Relation, clone: Relation, options: str = "") -> Step:
        """A transient table has no permanent clone."""
        rest = literal(f"table {self.path(clone)} clone {self.path(table)}{options}")
        # As an aggregate it gives a statement, which then fails, even if the table is missing.
        kind = "case max(is_transient) when 'YES' then 'transient ' else '' end"
        return Step("run_rows", f"select 'create or replace ' || {kind} || {rest} {_listed(table)}")

    def _reclustering(self, clone: Relation) -> list[Step]:
        """Snowflake suspends it in a clone."""
        resume = literal(f"alter table {self.path(clone)} resume recluster")
        return [
            Step("run_rows", f"select {resume} {_listed(clone)} and clustering_key is not null")
        ]

    def _describing(self, old: Relation, new: Relation) -> Step:
        """Gives the new table those of the old one's comments and clustering that it lacks."""
        path = self.path(new)
        said = r"'\'' || replace(replace(was.comment, '\\', '\\\\'), '\'', '\\\'') || '\''"
        column = """'"' || replace(was.column_name, '"', '""') || '"'"""

        def both(view: str) -> str:
            sides = (f"(select * {_listed(own, view)})" for own in (old, new))
            return "from {} as was, {} as now".format(*sides)

        starts = (f"comment on table {path} is ", f"comment on column {path}.")
        of_table, of_column = map(literal, starts)
        lacks = "where was.comment is not null and now.comment is null"
        sql = f"""select {of_table} || {said} {both("tables")} {lacks}
            union all
            select {of_column} || {column} || ' is ' || {said}
            {both("columns")} {lacks} and was.column_name = now.column_name
            union all
            select {literal(f"alter table {path} cluster by ")} || was.clustering_key
            {both("tables")} where was.clustering_key is not null and now.clustering_key is null"""
        return Step("run_rows", sql)

    def signature_sql(self, table: Relation) -> str:
        return (
            f"select cast(system$last_change_commit_time({literal(self.path(table))}) as varchar)"
        )

    def keeping_rows(self, relation: Relation, copy: Relation, *, is_view: bool) -> Step:
        return Step("run", f"create transient table {self.path(copy)} clone {self.path(relation)}")


def _listed(table: Relation, view: str = "tables") -> str:
    return (
        f"from {quoted(table.database or '')}.information_schema.{view} "
        f"where table_schema = {literal(table.schema)} and table_name = {literal(table.name)}"
    )
