"""The archive's layout, and its sealed bundles."""

import hashlib
import io
import zipfile
from collections.abc import Container, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeVar

import msgspec

from dbt_obs_dagster.archive.documents import Document, Documents, Format
from dbt_obs_dagster.archive.files import DAMAGE, Folder, open_location, unzipped, zipped
from dbt_obs_dagster.archive.journal import Journal
from dbt_obs_dagster.archive.leases import Leases, LeaseState
from dbt_obs_dagster.archive.set_aside import Note, SetAside
from dbt_obs_dagster.archive.versions import FORMAT_VERSION, STAMP, FormatStamp
from dbt_obs_dagster.domain.alerts import Delivery
from dbt_obs_dagster.domain.errors import DamagedError, MissingError
from dbt_obs_dagster.domain.records import Envelope, Launch, Record
from dbt_obs_dagster.domain.row_values.records import without_row_values
from dbt_obs_dagster.settings import Settings

if TYPE_CHECKING:
    from upath import UPath

T = TypeVar("T")

_RECORD = "record.json"
# A mark says that some work on an attempt or an entry is still to do, and since when.
_MARK = Format(datetime)
# `check`, `impact` and `doctor` write only here. That leaves the archive's version as it is, so
# that a pull request's job with a newer release does not lock production's release out.
_READ_BY_ANY_RELEASE = frozenset(
    ("leases", "parses", "last_parses", "manifests", "set_aside", "rejected")
)


@dataclass(frozen=True)
class Bundle:
    """An attempt's record, and the files from dbt that it was read from."""

    record: Record
    files: Mapping[str, bytes] = field(default_factory=dict)


@dataclass(frozen=True)
class BundleFile(Generic[T]):
    """A document that a feature adds to a bundle."""

    name: str
    form: Format[T]

    def holding(self, value: T) -> dict[str, bytes]:
        return {self.name: self.form.encode(value)}

    def of(self, bundle: Bundle) -> T | None:
        """The bundle must have been opened with this file's name."""
        if (data := bundle.files.get(self.name)) is None:
            return None
        return self.form.decode(f"{self.name} of attempt {bundle.record.attempt_id}", data)


class Archive:
    def __init__(self, settings: Settings) -> None:
        self.location = settings.archive_location
        self._root = open_location(self.location)
        self._policy = settings.policy
        notes, rejected = (self.documents(name, Format(Note)) for name in ("set_aside", "rejected"))
        self.set_aside = SetAside(notes, self.folder("set_aside", ".damaged"), rejected)
        self._stamp = FormatStamp(self.documents("", STAMP)["format"], self.location)
        self._stamp.check()
        self.leases = Leases(self.documents("leases", Format(LeaseState)), settings.lease_seconds)
        self._envelopes = self.documents("open", Format(Envelope))
        self._bundles = self.folder("attempts", ".zip")
        self._manifests = self.folder("manifests", ".json.gz")
        self._retired = self.folder("retired_manifests", ".json.gz")
        self._invocations = self.documents("invocations", Format(str))
        self.to_load = self.documents("to_load", _MARK)
        self.to_alert = self.documents("to_alert", _MARK)
        self.to_analyse = self.documents("to_analyse", _MARK)
        self.to_fold = self.documents("to_fold", _MARK)
        self.deliveries = self.journal("deliveries", Format(Delivery))
        self.launches = self.journal("launches", Format(Launch))

    def folder(self, name: str, suffix: str = ".json") -> Folder:
        """For files that are not documents, such as dbt's own."""
        return Folder(self._root / name if name else self._root, suffix, self)

    def documents(self, name: str, form: Format[T]) -> Documents[T]:
        return Documents(
            self.folder(name, form.packing.suffix),
            form,
            lambda key: self.leases.hold(f"{name}/{key}", f"another change of {name}/{key}"),
        )

    def cursor(self, key: str, kind: type[T]) -> Document[T]:
        """A note of how far some work has come. If it is lost, that work is done again."""
        return self.documents("cursors", Format(kind))[key]

    def journal(self, name: str, form: Format[T]) -> Journal[T]:
        return Journal(self.documents(name, form), self.documents(f"{name}_to_load", _MARK))

    @property
    def is_of_this_release(self) -> bool:
        """Whether it exists, and a write would leave its version as it is."""
        return self._stamp.version == FORMAT_VERSION

    def before_write(self, folder: str) -> None:
        if self._stamp.version is None or folder not in _READ_BY_ANY_RELEASE:
            self._stamp.bring_up_to_date()

    def keep_damaged(self, path: "Path | UPath", data: bytes, error: Exception) -> None:
        file = str(path).removeprefix(str(self._root)).lstrip("/")
        self.set_aside.add_file(file, data, error)

    def open_attempt(self, envelope: Envelope) -> None:
        self._envelopes.put(envelope.attempt_id, envelope)

    def open_ids(self) -> list[str]:
        return self._envelopes.names()

    def envelope(self, attempt_id: str) -> Envelope | None:
        """Returns an open attempt's envelope, or None if the attempt is not open.

        A damaged envelope is replaced by a blank one with no Dagster run, so the attempt stays
        open.
        """
        blank = Envelope(attempt_id=attempt_id, started_at=datetime.now(UTC), policy=self._policy)
        return self._envelopes.get(attempt_id, stand_in=blank)

    def is_sealed(self, attempt_id: str) -> bool:
        return attempt_id in self._bundles

    def holds(self, attempt_id: str) -> bool:
        # The envelope is checked first, because sealing writes the bundle and then removes the
        # envelope.
        return attempt_id in self._envelopes or self.is_sealed(attempt_id)

    def holds_invocation(self, invocation_id: str) -> bool:
        return invocation_id in self._invocations or self.is_sealed(invocation_id)

    def forget_invocation(self, invocation_id: str) -> None:
        self._invocations.delete(invocation_id)

    def sealed_ids(self) -> list[str]:
        return self._bundles.names()

    def seal(self, bundle: Bundle, *, alert: bool = True) -> bool:
        """Stores a bundle unless its attempt has one. The first to seal an attempt wins."""
        record = bundle.record
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as bundled:
            bundled.writestr(_RECORD, msgspec.json.encode(record))
            for name, data in bundle.files.items():
                bundled.writestr(name, data)
        # The marks are written first. A mark without a bundle just waits, but a bundle without a
        # mark would never be loaded or alerted on.
        created = not self.is_sealed(record.attempt_id)
        if created:
            self._mark(record, alert=alert)
            created = self._bundles.create(record.attempt_id, packed.getvalue())
        self.close_attempt(record.attempt_id)
        return created

    def _mark(self, record: Record, *, alert: bool) -> None:
        if alert and record.ending:
            self.to_alert.put(record.attempt_id, datetime.now(UTC))
        for marks in (self.to_fold, self.to_analyse, self.to_load):
            marks.put(record.attempt_id, datetime.now(UTC))
        if record.ending and record.ending.invocation_id and not record.envelope.ingested:
            self._invocations.put(record.ending.invocation_id, record.attempt_id)

    def close_attempt(self, attempt_id: str) -> None:
        self._envelopes.delete(attempt_id)

    def waiting(self, marks: Documents[datetime]) -> list[str]:
        """Returns the ids of the attempts that have a mark in this folder and are sealed."""
        return [attempt_id for attempt_id in marks.names() if self.is_sealed(attempt_id)]

    def bundle(self, attempt_id: str, *, files: tuple[str, ...] = ()) -> Bundle:
        """The sealed record, with those of the named files that the bundle has."""
        data = self._bundles.read(attempt_id)
        if data is None:
            raise MissingError(f"{self.location}: the archive has no attempt {attempt_id!r}.")
        try:
            with zipfile.ZipFile(io.BytesIO(data)) as bundled:
                record = without_row_values(msgspec.json.decode(bundled.read(_RECORD), type=Record))
                return Bundle(
                    record, {n: bundled.read(n) for n in bundled.namelist() if n in files}
                )
        except (*DAMAGE, KeyError, ValueError, NotImplementedError) as error:
            cause = f"Its bundle is damaged: {error}"
            with suppress(OSError):
                self.set_aside.add_bundle(attempt_id, cause)
            raise DamagedError(cause) from None

    def record(self, attempt_id: str) -> Record | None:
        """Returns the record, or None if its bundle is gone, or is damaged and so set aside."""
        try:
            return self.bundle(attempt_id).record
        except (DamagedError, MissingError):
            return None

    def delete_bundle(self, attempt_id: str) -> None:
        self.to_fold.delete(attempt_id)
        self.to_analyse.delete(attempt_id)
        self._bundles.delete(attempt_id)

    def put_manifest(self, manifest: bytes) -> str:
        manifest_id = hashlib.sha256(manifest).hexdigest()[:32]
        # The stored manifest is read, and not only looked for, so that a damaged one is written
        # again.
        if self._manifests.decoded(manifest_id, unzipped) is None:
            self._manifests.create(manifest_id, zipped(manifest))
        return manifest_id

    def manifest(self, manifest_id: str | None) -> bytes | None:
        """Returns a manifest, or None if it is lost. The next parse or attempt stores it again."""
        if manifest_id is None:
            return None
        folders = (self._manifests, self._retired)
        return next(filter(None, (f.decoded(manifest_id, unzipped) for f in folders)), None)

    def manifest_ids(self) -> list[str]:
        return self._manifests.names()

    def retire_manifest(self, manifest_id: str) -> None:
        """Marks a manifest for deletion, but keeps it readable.

        An attempt may have started to use it since it was found to be unused.
        """
        _move(manifest_id, self._manifests, self._retired)

    def settle_retired(self, in_use: Container[str]) -> None:
        """Deletes the retired manifests, except those that have come back into use."""
        for manifest_id in self._retired.names():
            if manifest_id in in_use:
                _move(manifest_id, self._retired, self._manifests)
            self._retired.delete(manifest_id)


def _move(key: str, source: Folder, destination: Folder) -> None:
    if (data := source.read(key)) is not None:
        destination.create(key, data)
        source.delete(key)
