"""How the last publication to the catalog went, for the alert sweep to find."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from uuid import uuid4

from msgspec import Struct, structs

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.documents import Format
from dbt_obs_dagster.domain.secrets import Scrubber


class Publication(Struct, frozen=True, kw_only=True):
    at: datetime
    dagster_run_id: str | None
    # The lease holder of the publishing process. It is None once the publication has finished.
    holder: str | None = None
    error: str | None = None


class Publications:
    def __init__(self, archive: Archive) -> None:
        self._leases = archive.leases
        self._last = archive.documents("publishing", Format(Publication))["last"]

    @contextmanager
    def turn(self, on_wait: Callable[[str], None]) -> Iterator[str]:
        """Waits until no other publication is running, and yields the id of the lease's holder."""
        holder = uuid4().hex
        with self._leases.open("another publication", holder) as lease:
            lease.acquire(["catalog"], on_wait)
            yield holder

    @contextmanager
    def noted(self, holder: str, run_id: str | None, scrubber: Scrubber) -> Iterator[None]:
        def note(holder: str | None = None, error: str | None = None) -> None:
            now = datetime.now(UTC)
            self._last.put(Publication(at=now, dagster_run_id=run_id, holder=holder, error=error))

        note(holder)
        try:
            yield
        except Exception as error:
            note(error=scrubber.text(str(error) or repr(error)))
            raise
        except BaseException:
            # A cancel is neither a failure nor a recovery.
            self._last.delete()
            raise
        note()

    def last(self) -> Publication | None:
        """Returns the last publication, or None if there is none or it is still running."""
        last = self._last.get()
        if last is None or last.holder is None:
            return last
        # The file is read again, because the publication may have finished and released its lease
        # since the first read.
        if self._leases.is_live(last.holder) or self._last.get() != last:
            return None
        return structs.replace(last, error="Its process was killed, or its machine was lost.")
