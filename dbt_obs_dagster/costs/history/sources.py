"""Where each warehouse keeps its history, and what lets a user read it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from dbt_obs_dagster.settings import Settings

if TYPE_CHECKING:
    import pyarrow as pa

QUERY_HISTORY_GRANT = "grant database role snowflake.governance_viewer to role <role>;"
METERING_GRANT = "grant database role snowflake.usage_viewer to role <role>;"
PROJECT_JOBS_GRANT = (
    "gcloud projects add-iam-policy-binding <project> --member=<member> "
    "--role=roles/bigquery.resourceViewer"
)


class Warehouse(Protocol):
    """The part of a store that history is read through."""

    @property
    def kind(self) -> str: ...

    @property
    def region(self) -> str | None: ...

    def stream(self, sql: str, parameters: Sequence[Any] = ()) -> Iterator["pa.RecordBatch"]: ...


@dataclass(frozen=True)
class Probe:
    name: str
    sql: str
    grant: str
    # False if collection carries on without this source, and warns of what is missing.
    required: bool


def has_history(warehouse: Warehouse) -> bool:
    return warehouse.kind in ("snowflake", "bigquery")


def jobs_view(warehouse: Warehouse, view: str) -> str:
    region = (warehouse.region or "us").lower().removeprefix("region-").replace("`", "")
    return f"`region-{region}`.INFORMATION_SCHEMA.{view}"


def project_jobs(settings: Settings, warehouse: Warehouse) -> str:
    if named := settings.costs.bigquery.jobs:
        return ".".join(f"`{part}`" for part in named.split("."))
    return jobs_view(warehouse, "JOBS_BY_PROJECT")


def history_probes(settings: Settings, store: Warehouse) -> list[Probe]:
    """Returns a trial query for each history source, with the grant that it needs.

    `<role>`, `<project>` and `<member>` in a grant stand for those of the profile.
    """
    if store.kind == "snowflake":
        usage = settings.costs.snowflake.account_usage
        return [
            Probe(
                "query history",
                f"select query_id from {usage}.query_history limit 0",
                QUERY_HISTORY_GRANT,
                required=False,
            ),
            Probe(
                "warehouse metering",
                f"select warehouse_name from {usage}.warehouse_metering_history limit 0",
                METERING_GRANT,
                required=False,
            ),
        ]
    if store.kind == "bigquery":
        recent = "creation_time > timestamp_sub(current_timestamp(), interval 1 minute)"
        sql = f"select job_id from {project_jobs(settings, store)} where {recent} limit 1"
        return [Probe("job history", sql, PROJECT_JOBS_GRANT, required=False)]
    return []
