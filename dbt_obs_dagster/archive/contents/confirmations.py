"""Phrases that confirm a full refresh or a rollback: each good once, for half an hour."""

import re
import secrets
from datetime import UTC, datetime, timedelta

from msgspec import Struct

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.documents import Format
from dbt_obs_dagster.archive.files import safe_name

LIFETIME_MINUTES = 30


class _Issued(Struct):
    binding: str
    at: datetime


class Confirmations:
    def __init__(self, archive: Archive) -> None:
        self._issued = archive.documents("phrases", Format(_Issued))
        self._used = archive.documents("phrases_used", Format(datetime))

    def issue(
        self,
        binding: str,
        target: str | None,
        now: datetime | None = None,
        what: str = "full-refresh",
    ) -> str:
        where = re.sub(r"[^a-z0-9]+", "-", (target or "target").lower())[:30]
        phrase = f"{what}-{where}-{secrets.token_hex(4)}"
        self._issued.put(phrase, _Issued(binding, now or datetime.now(UTC)))
        return phrase

    def redeem(self, phrase: str, binding: str) -> str | None:
        """Uses the phrase up. Returns None if it was valid, and otherwise the reason it was not."""
        key = safe_name(re.sub(r"^\s*(confirm_\w+:|--confirm\b)", "", phrase).strip())
        issued = self._issued.get(key)
        if issued is None:
            return "That phrase was never issued."
        if key in self._used:
            return "That phrase has been used."
        if datetime.now(UTC) - issued.at > timedelta(minutes=LIFETIME_MINUTES):
            return "That phrase has expired."
        if issued.binding != binding:
            return (
                "That phrase is for another target, command, set of vars, set of nodes or version."
            )
        return None if self._used.create(key, datetime.now(UTC)) else "That phrase has been used."

    def forget_before(self, moment: datetime) -> None:
        for key in self._issued.names():
            if (issued := self._issued.get(key)) and issued.at < moment:
                self._issued.delete(key)
                self._used.delete(key)
