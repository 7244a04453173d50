"""How far history has been collected and priced. It is committed together with the rows."""

from datetime import datetime, timedelta

import msgspec
from msgspec import Struct, field, structs

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.costs.rules.spans import FIRST_STEP_HOURS, Span
from dbt_obs_dagster.domain.errors import require_readable
from dbt_obs_dagster.store.store import Writer
from dbt_obs_dagster.store.tables.copied import HISTORY_PROGRESS
from dbt_obs_dagster.warehouses.history import Notes

_KEY = "history_progress"
_VERSION = 1
_SOURCES = ("account_usage", "table_function", "metering", "jobs_by_project", "jobs_by_user")
# Longer than metering is late.
_LAST_STRETCH = timedelta(days=1)


class Coverage(Struct, frozen=True):
    """The time range that the store has of one history source, within one scope."""

    scope: str
    since: datetime
    until: datetime


class Progress(Notes):
    version: int = _VERSION
    # By source and scope, so that deployments with different settings can share a store.
    coverage: dict[str, Coverage] = field(default_factory=dict)
    # When the last attempt that has been priced, or is in `unpriced`, was loaded.
    priced_through: datetime | None = None
    # The whole hours that have changed since they were priced.
    unpriced: list[Span] = field(default_factory=list)
    step_hours: int = FIRST_STEP_HOURS

    @classmethod
    def stored(cls, archive: Archive, writer: Writer) -> "Progress":
        if text := writer.setting(HISTORY_PROGRESS):
            progress = msgspec.json.decode(text, type=cls)
            require_readable("The store's query history has version", progress.version, _VERSION)
            return progress
        # Version 1 of the store has one setting for each source.
        progress = cls()
        for source in _SOURCES:
            if text := writer.setting(f"history_from_{source}"):
                progress.cover(source, msgspec.json.decode(text, type=Coverage))
        return progress if progress.coverage else cls._after_another_store(archive)

    @classmethod
    def _after_another_store(cls, archive: Archive) -> "Progress":
        """Goes on from where the last store stopped, even if that was before the backfill starts.

        It claims only the end of what that store had, so the backfill is read again. That fills any
        gap that a damaged file has left.
        """
        last = archive.cursor(_KEY, cls).get() or cls()
        require_readable("The archive's query history has version", last.version, _VERSION)
        coverage = {
            key: structs.replace(had, since=max(had.since, had.until - _LAST_STRETCH))
            for key, had in last.coverage.items()
        }
        return cls(coverage=coverage, warehouses=last.warehouses, readings=last.readings)

    def keep_in(self, archive: Archive) -> None:
        if self.coverage:
            archive.cursor(_KEY, type(self)).put(self)

    def covered(self, source: str, scope: str) -> Coverage | None:
        return self.coverage.get(f"{source} {scope}")

    def cover(self, source: str, coverage: Coverage) -> None:
        self.coverage[f"{source} {coverage.scope}"] = coverage

    def encoded(self) -> str:
        return msgspec.json.encode(self).decode()
