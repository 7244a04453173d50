"""The alert state in the archive. Only the holder of the `ALERTS` lease may change it."""

import msgspec

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.domain.alerts.state import STATE_VERSION, AlertState
from dbt_obs_dagster.domain.errors import InputError

ALERTS = "alerts"


class _Stamp(msgspec.Struct):
    version: int


class StoredAlerts:
    def __init__(self, archive: Archive) -> None:
        self._folder = archive.folder("alerts")
        self._stored = self._folder.read("state") or msgspec.json.encode(AlertState())
        version = msgspec.json.decode(self._stored, type=_Stamp).version
        if version > STATE_VERSION:
            raise InputError(
                f"{archive.location}: the alert state has version {version}, and this dbt-obs "
                f"reads up to {STATE_VERSION}. Upgrade dbt-obs."
            )
        self.state = msgspec.json.decode(self._stored, type=AlertState)

    def save(self) -> None:
        if (encoded := msgspec.json.encode(self.state)) != self._stored:
            self._folder.put("state", encoded)
            self._stored = encoded
