"""BigQuery's client, with the profile's credentials, and what its errors mean."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from dagster_gcp import BigQueryResource
from google.api_core import exceptions
from google.api_core.client_options import ClientOptions
from google.api_core.retry import Retry
from google.auth.exceptions import GoogleAuthError
from google.cloud import bigquery

from dbt_obs_dagster.domain.errors import DeniedError, UnavailableError
from dbt_obs_dagster.warehouses.remote import RemoteWarehouse
from dbt_obs_dagster.warehouses.session import ConflictError, HiddenError, StatementError

LOST_RACE = "dbt-obs: another collector came first"
_CONFLICTS = (LOST_RACE, "due to concurrent update")
_SANDBOX = (
    "BigQuery's sandbox cannot hold the store, since it allows no DML. "
    "Enable billing for the project, or set `store.local: true`."
)


def _is_over_a_rate_limit(error: Exception) -> bool:
    """A job or a script reports this as a 400 or a 403, so only its text is a sure sign."""
    return isinstance(error, exceptions.GoogleAPICallError) and "Exceeded rate limits" in str(error)


# A table takes 5 updates and 25 DML statements in ten seconds, from all its writers together. What
# is refused has changed nothing, and a refused script is rolled back, so it is safe to send again.
within_rate_limits = Retry(_is_over_a_rate_limit, initial=2, maximum=20, timeout=120)


def resource_for(warehouse: RemoteWarehouse) -> tuple[BigQueryResource, Any, Any]:
    """Returns the Dagster resource, the profile with dbt's defaults, and Google's credentials."""
    from dbt.adapters.bigquery.credentials import BigQueryCredentials, create_google_credentials

    try:
        profile = warehouse.credentials(BigQueryCredentials)
        credentials = create_google_credentials(profile)
    except ModuleNotFoundError:
        raise
    except Exception as error:
        raise warehouse.bad_profile(error) from None
    options = ClientOptions(
        api_endpoint=profile.api_endpoint, quota_project_id=profile.quota_project
    )

    class ProfileResource(BigQueryResource):
        """The stock resource takes only default credentials or a key, and no endpoint."""

        @contextmanager
        def get_client(self) -> Iterator[bigquery.Client]:
            client = bigquery.Client(
                self.project, credentials, location=self.location, client_options=options
            )
            with closing(client):
                yield client

    resource = ProfileResource(project=profile.execution_project, location=profile.location)
    return resource, profile, credentials


@contextmanager
def explained(warehouse: RemoteWarehouse) -> Iterator[None]:
    try:
        yield
    except exceptions.GoogleAPICallError as error:
        details = [detail for detail in error.errors if isinstance(detail, dict)]
        cause = next((detail.get("message") for detail in details), None) or error.message
        if any(text in cause for text in _CONFLICTS):
            raise ConflictError from None
        if "not allowed in the free tier" in cause:
            raise UnavailableError(f"{warehouse.explain(cause)}\n{_SANDBOX}") from None
        if "or perhaps it does not exist" in cause:
            raise HiddenError(warehouse.explain(cause)) from None
        # A quota that is used up is a 403 too, and a script reports every fault as a 400.
        if any(d.get("reason") == "accessDenied" for d in details) or "Access Denied" in cause:
            raise DeniedError(warehouse.denied(cause)) from None
        is_refusal = isinstance(error, exceptions.BadRequest | exceptions.NotFound)
        kind = StatementError if is_refusal else UnavailableError
        raise kind(warehouse.explain(cause)) from None
    except (exceptions.GoogleAPIError, GoogleAuthError, OSError) as error:
        raise UnavailableError(warehouse.explain(getattr(error, "cause", error))) from None
