"""The alert state in the archive. Only the holder of the `ALERTS` lease may change it."""

from collections.abc import Callable
from typing import Any

import msgspec

from dbt_obs_dagster.alerts.rules.state import STATE_VERSION, AlertState
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.versions import Stamp
from dbt_obs_dagster.domain.errors import require_readable

ALERTS = "alerts"
# Nothing else knows the open incidents' threads or the outbox, so the state is kept twice.
_COPIES = ("state", "state_copy")


def _to_version_2(state: dict[str, Any]) -> None:
    """Turns each incident about a damaged bundle, which could never close, into a past alert."""
    for scope in state.get("scopes", {}).values():
        for key, incident in list(scope.get("incidents", {}).items()):
            kind, _, subject = key.partition(" ")
            if kind == "record" and subject != "record":
                del scope["incidents"][key]
                said = state.setdefault("said", {})
                said[f"set_aside attempts/{subject}.zip"] = incident["notified_at"]


# The upgrades, by the version that each leads to. They change the stored document in place.
_UPGRADES: dict[int, Callable[[dict[str, Any]], None]] = {2: _to_version_2}


class StoredAlerts:
    def __init__(self, archive: Archive) -> None:
        self._location = archive.location
        self._folder = archive.folder("alerts")
        first, second = _COPIES
        found = self._folder.decoded(first, self._decode)
        self.state = found or self._folder.decoded(second, self._decode) or AlertState()
        # A state that came from the second copy, or from an older version, is saved even unchanged.
        is_current = self.state.version == STATE_VERSION and (found or second not in self._folder)
        self._stored = msgspec.json.encode(self.state) if is_current else b""
        self.state.version = STATE_VERSION

    def _decode(self, data: bytes) -> AlertState:
        version = msgspec.json.decode(data, type=Stamp).version
        require_readable(f"{self._location}: the alert state has version", version, STATE_VERSION)
        if version < STATE_VERSION:
            document = msgspec.json.decode(data)
            for newer in range(version + 1, STATE_VERSION + 1):
                _UPGRADES[newer](document)
            data = msgspec.json.encode(document)
        return msgspec.json.decode(data, type=AlertState)

    def save(self) -> None:
        if (encoded := msgspec.json.encode(self.state)) != self._stored:
            for copy in _COPIES:
                self._folder.put(copy, encoded)
            self._stored = encoded


def unsent_alerts(archive: Archive) -> dict[str, str | None]:
    """Returns the attempt id of each unsent alert, by alert id, so that pruning keeps both."""
    state = StoredAlerts(archive).state
    return {n.notice_id: n.origin.attempt_id for n in [*state.outbox, *state.withdrawn]}
