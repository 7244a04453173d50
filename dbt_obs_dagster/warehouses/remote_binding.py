"""What the binders of the warehouses that are reached with the dbt profile have in common."""

from functools import partial
from typing import Any

from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.warehouses.binding import Binder
from dbt_obs_dagster.warehouses.remote import RemoteSession, RemoteWarehouse


class RemoteBinder(Binder):
    """A subclass imports its client library only once it has a session, which reports its lack."""

    def __init__(self, profile: Profile, warehouse: RemoteWarehouse) -> None:
        super().__init__(profile)
        self._warehouse = warehouse
        # A name written alone is looked up where dbt's session would, and not in the store.
        warehouse.schema = profile.connection("schema") or warehouse.schema
        # How the client described each type that was bound, by the type's text.
        self._client_types: dict[str, Any] = {}

    @property
    def _session(self) -> RemoteSession:
        return self._opened(partial(self._warehouse.connect, read_only=True))

    def _client_type(self, data_type: str) -> Any:
        if data_type not in self._client_types:
            data_type = self.columns(f"select {self._null(data_type)} as x")[0].data_type or ""
        return self._client_types[data_type]
