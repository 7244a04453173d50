"""The archive's version, which is stamped on it before anything else is written.

Each document has a version of its own. The stamp keeps an older release away from a layout that it
would misread, or would not keep whole.
"""

from msgspec import Struct

from dbt_obs_dagster.archive.documents import Document, Format
from dbt_obs_dagster.domain.errors import InputError

# Version 2 adds the folder `set_aside`, and fields to envelopes, records and parses.
# Version 3 adds `state`, `index`, `history` and `setting_versions`, and a version to each file.
FORMAT_VERSION = 3
_BUCKET_FIX = (
    "\nCheck that the bucket exists and can be reached, and that the cloud's credentials in the "
    "environment may list, read, write and delete there."
)


class Stamp(Struct):
    version: int


STAMP = Format(Stamp, FORMAT_VERSION)


class FormatStamp:
    def __init__(self, stamp: Document[Stamp], location: str) -> None:
        self._stamp = stamp
        self._location = location
        # None while the archive has no stamp, as when it is new.
        self.version: int | None = None

    def check(self) -> None:
        """Refuses an archive from a newer release. It writes nothing, so read access is enough."""
        try:
            stamp = self._stamp.get()
        except OSError as error:
            raise self._unusable(error) from None
        self.version = stamp.version if stamp else None

    def bring_up_to_date(self) -> None:
        if self.version == FORMAT_VERSION:
            return
        # Set first, because writing the stamp is itself a write to the archive.
        before, self.version = self.version, FORMAT_VERSION
        try:
            self._stamp.put(Stamp(FORMAT_VERSION))
        except OSError as error:
            self.version = before
            raise self._unusable(error) from None

    def _unusable(self, error: OSError) -> "UnusableArchiveError":
        cause = str(error).removeprefix(f"{self._stamp.folder.files.path(self._stamp.key)}: ")
        fix = _BUCKET_FIX if "://" in self._location else ""
        return UnusableArchiveError(f"{self._location}: cannot use it as the archive: {cause}{fix}")


class UnusableArchiveError(InputError, OSError):
    """The archive cannot be used. As an `OSError`, it is retried like any failed request."""
