"""The alert state in the archive. Only the holder of the `ALERTS` lease may change it."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import msgspec

from dbt_obs_dagster.alerts.rules.state import AlertState
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.documents import Format
from dbt_obs_dagster.domain.alerts import Origin

ALERTS = "alerts"
# Nothing else knows the open incidents' threads or the outbox, so the state is kept twice.
_COPIES = ("state", "state_copy")


def _to_version_2(state: dict[str, Any]) -> dict[str, Any]:
    """Turns each incident about a damaged bundle, which could never close, into a past alert."""
    for scope in state.get("scopes", {}).values():
        for key, incident in list(scope.get("incidents", {}).items()):
            kind, _, subject = key.partition(" ")
            if kind == "record" and subject != "record":
                del scope["incidents"][key]
                said = state.setdefault("said", {})
                said[f"set_aside attempts/{subject}.zip"] = incident["notified_at"]
    return state


def _to_version_3(state: dict[str, Any]) -> dict[str, Any]:
    """Renames three fields of a notice, and says where each incident opened if it does not."""
    names = {"mended": "recovered", "unmended": "still_open", "echoed": "was_shown"}
    for notice in [*state.get("outbox", ()), *state.get("withdrawn", ())]:
        notice.update({new: notice.pop(old) for old, new in names.items() if old in notice})
    incidents = [(ended["scope"], ended["incident"]) for ended in state.get("closed", ())]
    for name, scope in state.get("scopes", {}).items():
        incidents += [(name, incident) for incident in scope.get("incidents", {}).values()]
    for name, incident in incidents:
        at = min(msgspec.convert([incident["seen_at"], incident["notified_at"]], list[datetime]))
        incident["opened"] = incident.get("opened") or Origin.of_scope(name, at)
    return state


ALERT_STATE = Format(AlertState, 3, {2: _to_version_2, 3: _to_version_3})


class StoredAlerts:
    def __init__(self, archive: Archive) -> None:
        self._copies = archive.documents("alerts", ALERT_STATE)
        first, second = _COPIES
        found = self._copies.get(first)
        self.state = found or self._copies.get(second) or AlertState()
        # A state that came from the second copy is saved even unchanged.
        is_whole = found or second not in self._copies
        self._stored = msgspec.json.encode(self.state) if is_whole else b""

    def save(self) -> None:
        if (encoded := msgspec.json.encode(self.state)) != self._stored:
            for copy in _COPIES:
                self._copies.put(copy, self.state)
            self._stored = encoded


@contextmanager
def changing_alerts(archive: Archive) -> Iterator[AlertState]:
    """Holds the lease, and saves the state unless the block raises."""
    with archive.leases.hold(ALERTS, "another alert sweep"):
        stored = StoredAlerts(archive)
        yield stored.state
        stored.save()


def unsent_alerts(archive: Archive) -> dict[str, str | None]:
    """Returns the attempt id of each unsent alert, by alert id, so that pruning keeps both."""
    state = StoredAlerts(archive).state
    return {n.notice_id: n.origin.attempt_id for n in [*state.outbox, *state.withdrawn]}
