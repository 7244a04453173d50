"""BigQuery, as the profile describes it."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any, cast

from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.warehouses.bigquery.facts import BIGQUERY
from dbt_obs_dagster.warehouses.remote import RemoteSession, RemoteWarehouse
from dbt_obs_dagster.warehouses.running import TwinQueryError, Unfinished, is_same_text
from dbt_obs_dagster.warehouses.table_states import TableReader

if TYPE_CHECKING:
    from dbt_obs_dagster.warehouses.bigquery.session import BigQuerySession

BINDING = "gcloud projects add-iam-policy-binding {} --member=<member> --role=roles/bigquery.{}"


class BigQuery(RemoteWarehouse):
    adapter = BIGQUERY

    @property
    def _address(self) -> str:
        project = self.output.get("database")
        return f"project {project}" if project else "the default project"

    @property
    def region(self) -> str | None:
        """Where the profile's jobs run. If it names no location, this signs in to find out."""
        if location := self.output.get("location"):
            return str(location)
        with self.connect() as session:
            return cast("BigQuerySession", session).location()

    def _connect(self, read_only: bool) -> AbstractContextManager[RemoteSession]:
        from dbt_obs_dagster.warehouses.bigquery.session import connect

        return connect(self)

    def end_queries(self, unfinished: Unfinished) -> None:
        """dbt labels each job with its invocation's id. Canceling a script cancels its children."""
        if not unfinished.invocation_id:
            raise ObsError("dbt did not log the id with which it labels its jobs.")
        with self.connect() as opened:
            session = cast("BigQuerySession", opened)
            jobs = session.unfinished_jobs("dbt_invocation_id", unfinished.invocation_id)
            if not unfinished.has_ended:
                texts = [statement.sql for statement in unfinished.statements]
                jobs = [j for j in jobs if any(is_same_text(self.scrub(j.query), t) for t in texts)]
                if len(jobs) > len(texts):
                    raise TwinQueryError
            for job in jobs:
                session.cancel(job)

    @property
    def grants(self) -> list[str]:
        return [
            BINDING.format("<project>", "jobUser"),
            BINDING.format(self.output.get("database", "<project>"), "dataEditor"),
        ]

    @property
    def schema_grant(self) -> str:
        # The role that edits tables also makes datasets.
        return self.grants[-1]

    def tables(self, session: RemoteSession) -> TableReader:
        from dbt_obs_dagster.warehouses.bigquery.table_states import Tables

        return Tables(cast("BigQuerySession", session))

    def default_resource(self, shown: Mapping[str, str]) -> Any:
        from dagster_gcp import BigQueryResource

        from dbt_obs_dagster.warehouses.bigquery.client import resource_for

        warehouse = self

        class ProfileBigQueryResource(BigQueryResource):
            """Signs in to BigQuery with the dbt profile."""

            @contextmanager
            def get_client(self) -> Iterator[Any]:
                with resource_for(warehouse)[0].get_client() as client:
                    yield client

        project = shown.get("execution_project") or shown.get("database")
        return ProfileBigQueryResource(project=project, location=shown.get("location"))
