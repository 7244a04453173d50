"""A connection to BigQuery.

A few rows go as parameters of the script that inserts them. A load job fills one table and joins
no transaction, so many rows go by one job into a table that is private to the load, and from there
by that script into their own tables.
"""

import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, date, datetime, timedelta
from typing import Any

import pyarrow as pa
from google.api_core import exceptions
from google.cloud import bigquery

from dbt_obs_dagster.domain.errors import InputError, UnavailableError
from dbt_obs_dagster.warehouses import sql_text
from dbt_obs_dagster.warehouses.bigquery import staging
from dbt_obs_dagster.warehouses.bigquery.client import (
    LOST_RACE,
    explained,
    resource_for,
    within_rate_limits,
)
from dbt_obs_dagster.warehouses.bigquery.facts import backquoted
from dbt_obs_dagster.warehouses.inline_rows import field_names, inline_rows
from dbt_obs_dagster.warehouses.remote import OUR_TAG, RemoteSession, RemoteWarehouse
from dbt_obs_dagster.warehouses.scans import ScanBudget
from dbt_obs_dagster.warehouses.session import (
    BATCH_ROWS,
    Load,
    Relation,
    Result,
    Statement,
    StatementError,
)

_PARAMETERS = {bool: "BOOL", int: "INT64", float: "FLOAT64", datetime: "DATETIME", date: "DATE"}
_BAD_ROWS = re.compile(r"Required field \S+ cannot be null|has maximum length|is out of range")
_LABELS = {"app": OUR_TAG}
# BigQuery does not turn text into these types by itself.
_FROM_TEXT = {
    "JSON": "parse_json({}, wide_number_mode => 'round')",
    "BYTES": "from_base64({})",
    "GEOGRAPHY": "st_geogfrom({})",
}
_REGIONAL_VIEW = re.compile(r"`region-([\w-]+)`\.INFORMATION_SCHEMA\.", re.IGNORECASE)
_MOST_CLUSTER_COLUMNS = 4
# The staging table expires after this long, so a killed load leaves nothing behind.
_STAGING_LASTS = timedelta(hours=6)
_REQUEST_TIMEOUT_S = 300
# Three of the periods over which BigQuery counts a table's updates.
_RATE_WINDOWS_S = 30
_OVER_BYTES = "exceeded limit for bytes billed"


@contextmanager
def connect(warehouse: RemoteWarehouse) -> Iterator["BigQuerySession"]:
    resource, profile, credentials = resource_for(warehouse)
    with (warehouse.resource or resource).get_client() as client:
        yield BigQuerySession(warehouse, client, profile, credentials)


class BigQuerySession(RemoteSession):
    def __init__(
        self, warehouse: RemoteWarehouse, client: bigquery.Client, profile: Any, credentials: Any
    ) -> None:
        super().__init__(warehouse)
        self._client = client
        self._profile = profile
        self._credentials = credentials
        # By default the client tries for ten minutes to reach a service that is down.
        self._request_options: dict[str, Any] = {
            "retry": bigquery.DEFAULT_RETRY.with_timeout(warehouse.timeout_s),
            "timeout": _REQUEST_TIMEOUT_S,
        }

    def quote(self, exact: str) -> str:
        return backquoted(exact)

    def path(self, relation: Relation) -> str:
        table = self._table(relation)
        return ".".join(map(self.quote, (table.project, table.dataset_id, table.table_id)))

    def _dataset(self, schema: str, database: str | None = None) -> bigquery.DatasetReference:
        schema = self._warehouse.real_schema(schema)
        return bigquery.DatasetReference(database or self._profile.database, schema)

    def _table(self, relation: Relation) -> bigquery.TableReference:
        return self._dataset(relation.schema, relation.database).table(relation.name)

    def column_type(self, kind: str) -> str:
        if decimal := re.fullmatch(r"DECIMAL\((\d+),(\d+)\)", kind):
            precision, scale = map(int, decimal.groups())
            return "NUMERIC" if scale <= 9 and precision - scale <= 29 else "BIGNUMERIC"
        return super().column_type(kind)

    def relations(self, schema: str, database: str | None = None) -> dict[str, bool] | None:
        """Lists tables through the API, which is free, whereas the information schema is billed."""
        with explained(self._warehouse), suppress(exceptions.NotFound):
            tables = self._client.list_tables(
                self._dataset(schema, database), **self._request_options
            )
            return {table.table_id: table.table_type == "VIEW" for table in tables}
        return None

    def table(self, relation: Relation) -> bigquery.Table | None:
        with explained(self._warehouse), suppress(exceptions.NotFound):
            return self._client.get_table(self._table(relation), **self._request_options)
        return None

    def has_row_policy(self, table: bigquery.Table) -> bool:
        """The client has no method of its own for this request of the API."""
        path = f"{table.path}/rowAccessPolicies"
        with explained(self._warehouse):
            answer = self._client._call_api(method="GET", path=path, **self._request_options)
        return bool(answer.get("rowAccessPolicies"))

    def has_project(self, name: str) -> bool:
        with explained(self._warehouse), suppress(exceptions.NotFound):
            list(self._client.list_datasets(name, max_results=1, **self._request_options))
            return True
        return False

    def datasets(self) -> list[str]:
        with explained(self._warehouse):
            found = self._client.list_datasets(self._profile.database, **self._request_options)
            return [dataset.dataset_id for dataset in found]

    def drop_dataset(self, name: str) -> None:
        with explained(self._warehouse):
            self._client.delete_dataset(
                self._dataset(name),
                delete_contents=True,
                not_found_ok=True,
                **self._request_options,
            )

    def overwrite(self, table: str, source: str) -> None:
        config = bigquery.CopyJobConfig(write_disposition="WRITE_TRUNCATE", labels=_LABELS)
        with explained(self._warehouse):
            job = self._client.copy_table(source, table, job_config=config, **self._request_options)
            job.result(retry=self._request_options["retry"])

    def dry_run(self, sql: str) -> bigquery.QueryJob:
        """As in dbt's jobs, there is no default dataset."""
        config = bigquery.QueryJobConfig(dry_run=True, use_query_cache=False, labels=_LABELS)
        return self._client.query(sql, config, job_retry=None, **self._request_options)

    def unfinished_jobs(self, label: str, value: str) -> list[bigquery.QueryJob]:
        """The user's own queries with this label. Listing them is free, and needs no role."""
        with explained(self._warehouse):
            # In this order, a job that starts meanwhile is not missed.
            jobs = {
                job.job_id: job
                for state in ("pending", "running")
                for job in self._client.list_jobs(state_filter=state, **self._request_options)
            }
        queries = (job for job in jobs.values() if isinstance(job, bigquery.QueryJob))
        return [job for job in queries if job.labels.get(label) == value]

    def cancel(self, job: bigquery.QueryJob) -> None:
        with explained(self._warehouse), suppress(exceptions.NotFound):
            job.cancel(**self._request_options)

    def declared_types(self, relation: Relation) -> dict[str, str]:
        with explained(self._warehouse):
            fields = self._client.get_table(self._table(relation), **self._request_options).schema
        return {
            field.name: f"DECIMAL({field.precision},{field.scale or 0})"
            if field.precision
            else {"NUMERIC": "DECIMAL(38,9)"}.get(field.field_type, field.field_type)
            for field in fields
        }

    def identity(self) -> dict[str, str]:
        account = getattr(self._credentials, "service_account_email", None)
        member = f"serviceAccount:{account}" if account else "user:YOUR_EMAIL"
        return {"project": self._client.project, "member": member}

    def create_schema(self, schema: str, database: str | None = None) -> None:
        dataset = bigquery.Dataset(self._dataset(schema, database))
        dataset.location = self.location()
        with explained(self._warehouse):
            self._client.create_dataset(dataset, exists_ok=True, **self._request_options)

    def location(self) -> str | None:
        """The profile's location, or else that of its dataset, where BigQuery runs dbt's jobs."""
        if self._profile.location:
            return str(self._profile.location)
        with explained(self._warehouse), suppress(exceptions.NotFound):
            dataset = bigquery.DatasetReference(self._profile.database, self._profile.schema)
            return str(self._client.get_dataset(dataset, **self._request_options).location)
        return None

    def define(self, sql: str) -> None:
        with explained(self._warehouse):
            self._run(sql)

    def index(self, relation: Relation, columns: Sequence[str]) -> None:
        """Clusters the table where it stands. Partitioning it would take a copy and a swap."""
        if not columns:
            return
        table = bigquery.Table(self._table(relation))
        table.clustering_fields = list(columns[:_MOST_CLUSTER_COLUMNS])
        with explained(self._warehouse):
            # The client waits out a rate limit itself here, but only for as long as it may retry.
            patient = self._request_options | {
                "retry": bigquery.DEFAULT_RETRY.with_timeout(
                    max(self._warehouse.timeout_s, _RATE_WINDOWS_S)
                )
            }
            table = self._client.update_table(table, ["clustering_fields"], **patient)
        if table.num_rows:
            # The rows that are there already are clustered only when they are written again.
            first = self.quote(columns[0])
            self.define(f"update {self.path(relation)} set {first} = {first} where true")

    def commit(self, steps: Sequence[Statement | Load]) -> None:
        loads = [step for step in steps if isinstance(step, Load)]
        with ExitStack() as stack:
            if (arrays := inline_rows(loads)) is None:
                inserts = iter(stack.enter_context(self._staged(loads)))
            else:
                inserts = map(self._from_parameter, range(len(loads)), loads, arrays)
            script, parameters = ["begin transaction"], list[Any]()
            for step in steps:
                statement = next(inserts) if isinstance(step, Load) else step
                script.append(statement.sql)
                parameters += statement.parameters
                if statement.must_match:
                    script.append(
                        f"if @@row_count = 0 then raise using message = '{LOST_RACE}'; end if"
                    )
            try:
                with explained(self._warehouse):
                    self._run(";\n".join([*script, "commit transaction"]), parameters)
            except StatementError as error:
                if loads and _BAD_ROWS.search(str(error)):
                    raise InputError(f"its rows break a rule of the table: {error}") from None
                raise

    def _insert(self, load: Load, values: Sequence[str], source: str) -> str:
        parsed = (
            _FROM_TEXT.get(load.parsed.get(column, ""), "{}").format(value)
            for column, value in zip(load.columns, values, strict=True)
        )
        columns = ", ".join(map(self.quote, load.columns))
        select = f"select {', '.join(parsed)} from {source}"
        return f"insert into {self.path(load.relation)} ({columns}) {select}"

    def _from_parameter(self, part: int, load: Load, array: str) -> Statement:
        """An INSERT that reads no table, and so has no bytes to bill."""
        values = [
            f"cast(json_value(item, '$.{name}') as {self.column_type(kind)})"
            for name, kind in zip(field_names(part, load), load.columns.values(), strict=True)
        ]
        return Statement(self._insert(load, values, "unnest(json_query_array(?)) as item"), [array])

    @contextmanager
    def _staged(self, loads: Sequence[Load]) -> Iterator[list[Statement]]:
        """Uploads the rows to a staging table, and yields an INSERT for each load."""
        relation = Relation(self._warehouse.schema, f"load_{uuid.uuid4().hex}")
        columns = staging.staged_columns(loads)
        schema = [bigquery.SchemaField(c, self.column_type(kind)) for c, kind in columns.items()]
        table = bigquery.Table(self._table(relation), schema)
        table.expires = datetime.now(UTC) + _STAGING_LASTS
        config = bigquery.LoadJobConfig(source_format="PARQUET", schema=schema, labels=_LABELS)
        data = staging.staged_file(loads)
        with explained(self._warehouse):
            self._client.create_table(table, exists_ok=True, **self._request_options)
        try:
            with explained(self._warehouse):
                job = self._client.load_table_from_file(
                    data, table, size=data.getbuffer().nbytes, job_config=config
                )
                job.result(retry=self._request_options["retry"])
            source = f"{self.path(relation)} where {staging.PART} ="
            yield [
                Statement(self._insert(load, field_names(part, load), f"{source} {part}"))
                for part, load in enumerate(loads)
            ]
        finally:
            with suppress(exceptions.GoogleAPIError, OSError):
                self._client.delete_table(table, **self._request_options)

    def fetch(self, sql: str, parameters: Sequence[Any] = ()) -> Result:
        with explained(self._warehouse):
            rows = self._run(sql, parameters)
            return [field.name for field in rows.schema], [tuple(row) for row in rows]

    def scan(self, sql: str, budget: ScanBudget) -> Result:
        config, seconds = self._job_config(), budget.time_limit()
        config.job_timeout_ms = int(1000 * seconds)
        if budget.bytes_left is not None:
            # To BigQuery, 0 would mean no limit. A query that reads no column is still free.
            limits = (max(budget.bytes_left, 1), config.maximum_bytes_billed)
            config.maximum_bytes_billed = min(filter(None, limits))
        try:
            with explained(self._warehouse):
                job = self._client.query(sql, config, job_retry=None, **self._request_options)
                try:
                    retry = self._request_options["retry"]
                    rows = job.result(retry=retry, job_retry=None, timeout=seconds)
                except TimeoutError:
                    # BigQuery only tries to keep a job's own timeout.
                    job.cancel(**self._request_options)
                    raise
                found = [field.name for field in rows.schema], [tuple(row) for row in rows]
        except UnavailableError as error:
            if (
                _OVER_BYTES in str(error)
                and config.maximum_bytes_billed != self._profile.maximum_bytes_billed
            ):
                raise budget.out_of_bytes() from None
            if not budget.seconds_left:
                raise budget.out_of_time() from None
            raise
        if budget.bytes_left is not None:
            budget.bytes_left -= job.total_bytes_billed or 0
        return found

    def batches(self, sql: str, parameters: Sequence[Any] = ()) -> Iterator[pa.RecordBatch]:
        with explained(self._warehouse):
            yield from self._run(sql, parameters, BATCH_ROWS).to_arrow_iterable()

    def _job_config(self) -> bigquery.QueryJobConfig:
        config = bigquery.QueryJobConfig(labels=_LABELS)
        if self._profile.priority:
            config.priority = self._profile.priority.value.upper()
        # Older releases of dbt-bigquery have no such field.
        if reservation := self._warehouse.output.get("reservation"):
            config.reservation = reservation
        if self._profile.maximum_bytes_billed:
            config.maximum_bytes_billed = self._profile.maximum_bytes_billed
        return config

    def _run(self, sql: str, parameters: Sequence[Any] = (), page_rows: int | None = None) -> Any:
        config = self._job_config()
        # A region's views can be read only in that region, which need not be the store's.
        regional = _REGIONAL_VIEW.search(sql)
        if not regional:
            config.default_dataset = self._dataset(self._warehouse.schema)
        if parameters:
            # Parameters are passed by name, so that they work across the statements of a script.
            sql = sql_text.with_markers(sql, "bigquery", "@p{}".format)
            config.query_parameters = [
                bigquery.ScalarQueryParameter(f"p{n}", _PARAMETERS.get(type(v), "STRING"), v)
                for n, v in enumerate(parameters)
            ]
        location = regional[1] if regional else None

        @within_rate_limits
        def run() -> Any:
            job = self._client.query(
                sql, config, location=location, job_retry=None, **self._request_options
            )
            return job.result(page_rows, retry=self._request_options["retry"], job_retry=None)

        return run()
