"""Finds the rows that fail a test: in the warehouse, or in the sample that an attempt kept."""

from typing import Any, Literal

from msgspec import Struct

from dbt_obs_dagster.answers.history.attempts import ListedAttempt
from dbt_obs_dagster.answers.history.compiled import CompiledSql
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.dbt_io.manifests.node_details import Details
from dbt_obs_dagster.domain.errors import InputError, ObsError
from dbt_obs_dagster.domain.project.graph import node_from_id
from dbt_obs_dagster.domain.records import REJECTED_KEPT_FOR, Record
from dbt_obs_dagster.domain.secrets import has_mask
from dbt_obs_dagster.monitors.failing_rows import Sampler, name_in
from dbt_obs_dagster.monitors.rules.measurements import Sample
from dbt_obs_dagster.monitors.sensitivity import masking_now
from dbt_obs_dagster.monitors.stored import MEASUREMENTS
from dbt_obs_dagster.runs.recompiling import unmasked_sql
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.settings.projects import dbt_name
from dbt_obs_dagster.warehouses.choose import table_reader

Source = Literal["query", "table", "kept", "rejected"]
_KEPT_FOR = f"Rejected rows are kept for {REJECTED_KEPT_FOR.days} days, or until others are."


class FailingRows(Struct, frozen=True, kw_only=True):
    """`--json` prints these fields unchanged."""

    node_id: str
    name: str
    attempt: ListedAttempt
    # The test's status and its count of failures in that attempt.
    status: str | None
    failures: int | None
    # The test's SQL run now, the table that dbt stored the failures in, or the attempt's sample.
    # It is `rejected` if the SQL was run on the rows that an audit kept out of production.
    source: Source
    table: str | None
    columns: list[str]
    rows: list[list[Any]]
    masked: list[str]


def failing_rows(
    settings: Settings, archive: Archive, test: CompiledSql, limit: int | None, *, as_it_was: bool
) -> FailingRows:
    """`as_it_was` asks for the attempt's own sample. Without one, the warehouse is asked."""
    if node_from_id(test.node_id).resource_type != "test":
        raise InputError(
            f"--rows is for a data test, and {test.name} is not one. "
            f"`dbt-obs why {test.name}` names its failing tests."
        )
    if not (test.sql and test.attempt):
        raise ObsError(test.note or f"No attempt has compiled {test.name}.")
    bundle = archive.bundle(test.attempt.attempt_id, files=(MEASUREMENTS.name,))
    record, measured = bundle.record, MEASUREMENTS.of(bundle)
    source: Source = "kept"
    table = None
    if not (sample := measured.samples.get(test.node_id) if measured and as_it_was else None):
        sample, table = _from_warehouse(settings, archive, record, test, limit, as_it_was)
        source = "table" if table else "query"
        if rejected := not table and _rejected_in(test.sql, record):
            source, table = "rejected", ", ".join(rejected.values())
    return FailingRows(
        node_id=test.node_id,
        name=test.name,
        attempt=test.attempt,
        status=test.status,
        failures=next((r.failures for r in record.results if r.node_id == test.node_id), None),
        source=source,
        table=table,
        columns=sample.columns,
        rows=sample.rows[:limit],
        masked=sample.masked,
    )


def _from_warehouse(
    settings: Settings,
    archive: Archive,
    record: Record,
    test: CompiledSql,
    limit: int | None,
    as_it_was: bool,
) -> tuple[Sample, str | None]:
    envelope, sql = record.envelope, test.sql or ""
    own = next((p for p in settings.projects if dbt_name(p) == envelope.project_name), None)
    if own is None:
        raise ObsError(
            f"The settings have no project {envelope.project_name}, so its warehouse is unknown. "
            f"`dbt-obs show {test.name}` prints the SQL to run there."
        )
    # Without the manifest, nothing would be known to be sensitive.
    if not (manifest := archive.manifest(record.manifest_id)):
        raise ObsError("The attempt has no manifest, which says what is sensitive. Run it again.")
    own = own.model_copy(update={"target": envelope.target_name or own.target})
    details, options = Details(manifest), own.failing_rows
    # The table holds the failures of the last run, which may not be the one that is asked for.
    has_stored = test.status in ("fail", "warn") and not as_it_was
    table = details.of(test.node_id).failures_table(envelope.arguments) if has_stored else None
    if has_mask(sql):
        sql = unmasked_sql(own, record, test.node_id)
    profile = Profile.of(own)
    dialect, scrubber = profile.connection("type") or "", profile.scrubber()
    with table_reader(own) as reader:
        if reader is None:
            raise ObsError(
                f"dbt-obs cannot open the {dialect} database of target {own.target}. "
                f"`dbt-obs show {test.name}` prints the SQL to run there."
            )
        masking = masking_now(own, archive, record, is_stored=bool(table))
        sampler = Sampler(reader.session, details, masking, scrubber)
        rejected = {} if table else _rejected_in(sql, record)
        try:
            return sampler.sample(test.node_id, sql, table, limit or options.limit, rejected), table
        except ObsError as error:
            raise ObsError(
                f"The rows of {test.name} could not be read: {scrubber.text(str(error))}"
                + f"\n{_KEPT_FOR}" * bool(rejected)
            ) from None


def _rejected_in(sql: str, record: Record) -> dict[str, str]:
    return {
        name: kept for name, kept in record.rejected_tables.items() if name_in(name).search(sql)
    }
