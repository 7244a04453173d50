"""Binding on BigQuery, by a dry run, which is free."""

import re
from typing import TYPE_CHECKING, Any, cast

from dbt_obs_dagster.domain.project.graph import Column
from dbt_obs_dagster.warehouses.bigquery.facts import STANDARD_TYPES, backquoted
from dbt_obs_dagster.warehouses.binding import SEVERAL_STATEMENTS, NotBoundError, RefusedError
from dbt_obs_dagster.warehouses.remote_binding import RemoteBinder

if TYPE_CHECKING:
    from dbt_obs_dagster.warehouses.bigquery.session import BigQuerySession

_REFUSALS = ("invalidQuery", "notFound")
# BigQuery gives these the same reason as a mistake in the SQL.
_NO_REFUSAL = re.compile(r"Access Denied|Exceeded rate limits|query is too (large|complex)")


class BigQueryBinder(RemoteBinder):
    def quote(self, name: str) -> str:
        return backquoted(name)

    def _describe(self, select: str) -> list[Column]:
        fields = self._dry_run(select)
        # A query's result gets names such as `f0_` and `id_1` for columns that have none or the
        # same, which a table may not have. Selecting by name shows whether they were made up.
        names = [field.name for field in fields]
        repeated = {re.sub(r"_\d+$", "", name) for name in names if re.search(r"_\d+$", name)}
        if doubtful := [n for n in names if n in repeated or re.fullmatch(r"f\d+_", n)]:
            self._dry_run(f"select {', '.join(map(self.quote, doubtful))} from ({select})")
        self._client_types |= {_type_of(field): field for field in fields}
        return [Column(field.name, _type_of(field)) for field in fields]

    def _dry_run(self, select: str) -> list[Any]:
        session = cast("BigQuerySession", self._session)
        from google.api_core.exceptions import GoogleAPICallError

        from dbt_obs_dagster.warehouses.bigquery.client import explained

        with explained(self._warehouse):
            try:
                job = session.dry_run(select)
            except GoogleAPICallError as error:
                detail = next((own for own in error.errors if isinstance(own, dict)), {})
                message = detail.get("message", "")
                if detail.get("reason") in _REFUSALS and not _NO_REFUSAL.search(message):
                    raise RefusedError(message) from None
                raise
        if job.statement_type != "SELECT":
            raise NotBoundError(SEVERAL_STATEMENTS)
        return list(job.schema or ())

    def _has_database(self, name: str) -> bool:
        return cast("BigQuerySession", self._session).has_project(name)

    def _contract_type(self, data_type: str) -> object:
        """dbt compares a struct's fields one by one, in any order."""
        field = self._client_type(data_type)
        from dbt.adapters.bigquery.column import BigQueryColumn

        column = BigQueryColumn.create_from_field(field)
        return {own.name.removeprefix(field.name): own.data_type for own in column.flatten()}


def _type_of(field: Any) -> str:
    kind: str = STANDARD_TYPES.get(field.field_type, field.field_type)
    if field.fields:
        members = (f"{backquoted(own.name)} {_type_of(own)}" for own in field.fields)
        kind = f"STRUCT<{', '.join(members)}>"
    elif field.range_element_type:
        kind = f"RANGE<{field.range_element_type.element_type}>"
    return f"ARRAY<{kind}>" if field.mode == "REPEATED" else kind
