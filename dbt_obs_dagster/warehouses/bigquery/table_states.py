"""The state of BigQuery's tables, from its tables API, which is free. No table is queried."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from google.cloud import bigquery

from dbt_obs_dagster.domain.errors import DeniedError
from dbt_obs_dagster.domain.project.graph import Column
from dbt_obs_dagster.domain.project.session_states import SessionState
from dbt_obs_dagster.domain.project.table_states import TableState
from dbt_obs_dagster.domain.text import digest
from dbt_obs_dagster.warehouses.bigquery.facts import STANDARD_TYPES
from dbt_obs_dagster.warehouses.bigquery.session import BigQuerySession
from dbt_obs_dagster.warehouses.scans import ScanBudget
from dbt_obs_dagster.warehouses.session import Relation
from dbt_obs_dagster.warehouses.table_states import Table

_REQUESTS_AT_ONCE = 8


class Tables:
    def __init__(self, session: BigQuerySession) -> None:
        self.session = session
        self._found: dict[str, bigquery.Table] = {}

    def read(
        self, database: str | None, schema: str, names: Sequence[str], budget: ScanBudget
    ) -> dict[str, Table]:
        # A name with a wildcard stands for many tables.
        relations = [Relation(schema, name, database) for name in names if "*" not in name]
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            states = list(pool.map(self._state, relations))
        return {
            relation.name: Table(self.session.path(relation), state)
            for relation, state in zip(relations, states, strict=True)
            if state
        }

    def _state(self, relation: Relation) -> TableState | None:
        now = datetime.now(UTC)
        try:
            table = self.session.table(relation)
        except DeniedError:
            return None
        if table is None:
            return TableState(read_at=now, exists=False)
        self._found[self.session.path(relation)] = table
        partitions = table.time_partitioning
        # Rows in the streaming buffer can be read, but are neither counted nor dated yet.
        is_table, buffer = table.table_type == "TABLE", table.streaming_buffer
        is_exact = is_table and buffer is None
        buffered = (buffer and buffer.estimated_rows) or 0
        is_view = table.table_type == "VIEW"
        return TableState(
            read_at=now,
            is_view=is_view,
            columns=tuple(Column(field.name, _type_of(field)) for field in table.schema),
            row_count=(table.num_rows or 0) + buffered if is_table else None,
            is_estimate=is_table and not is_exact,
            token=digest(table.created, table.modified, table.num_rows) if is_exact else None,
            definition=digest(table.view_query) if is_view else None,
            changed_at=table.modified if is_exact else None,
            expires=bool(table.expires or (partitions and partitions.expiration_ms)),
        )

    def session_state(self, environ: Mapping[str, str]) -> SessionState:
        """A function of the team's is always called with its dataset, so none need be listed."""
        zone = str(self.session.fetch("select @@time_zone")[1][0][0])
        return SessionState(settings=digest(zone), time_zone=zone)

    def policies(self, tables: Sequence[Table]) -> dict[str, str]:
        paths = [table.path for table in tables]
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            found = pool.map(self._policy, map(self._found.__getitem__, paths))
            return {path: policy for path, policy in zip(paths, found, strict=True) if policy}

    def _policy(self, table: bigquery.Table) -> str | None:
        if any(map(_has_policy, table.schema)):
            return "a policy on a column"
        try:
            has_one = table.table_type == "TABLE" and self.session.has_row_policy(table)
        except DeniedError:
            return "row access policies that only bigquery.rowAccessPolicies.list would rule out"
        return "a row access policy" if has_one else None


def _has_policy(field: bigquery.SchemaField) -> bool:
    is_tagged = field.policy_tags and field.policy_tags.names
    is_masked = field.to_api_repr().get("dataPolicies")
    return bool(is_tagged or is_masked) or any(map(_has_policy, field.fields))


def _type_of(field: bigquery.SchemaField) -> str:
    kind = STANDARD_TYPES.get(field.field_type, field.field_type)
    if field.fields:
        kind = f"STRUCT<{', '.join(f'{own.name} {_type_of(own)}' for own in field.fields)}>"
    return f"ARRAY<{kind}>" if field.mode == "REPEATED" else kind
