"""What could not be read or loaded, kept with the reason so that it blocks nothing else."""

import hashlib
from datetime import UTC, datetime

from msgspec import Struct

from dbt_obs_dagster.archive.documents import Documents
from dbt_obs_dagster.archive.files import Folder


class Note(Struct, frozen=True):
    """Why something was set aside, and when."""

    error: str
    at: datetime


class Item(Struct, frozen=True):
    # The file's path within the archive.
    file: str
    error: str
    at: datetime
    # This is set only for a bundle, which stays in place so that it can be tried again.
    attempt_id: str | None = None


class SetAside:
    def __init__(self, notes: Documents[Note], copies: Folder, bundles: Documents[Note]) -> None:
        self._notes = notes
        self._copies = copies
        self._bundles = bundles

    def add_file(self, file: str, data: bytes, error: Exception) -> None:
        # Readers that meet the same damage at the same moment arrive at the same key.
        key = f"{file}.{hashlib.sha256(data).hexdigest()[:8]}"
        self._copies.create(key, data)
        cause = str(error) if data else "The file is empty"
        self._notes.create(key, Note(cause, datetime.now(UTC)))

    def add_bundle(self, attempt_id: str, error: str) -> None:
        self._bundles.create(attempt_id, Note(error, datetime.now(UTC)))

    def attempt_ids(self) -> list[str]:
        return self._bundles.names()

    def all(self) -> list[Item]:
        """Returns the files and bundles that were set aside, oldest first."""
        items = [
            Item(key.rpartition(".")[0], note.error, note.at)
            for key, note in _notes_in(self._notes)
        ]
        items += [
            Item(f"attempts/{attempt_id}.zip", note.error, note.at, attempt_id)
            for attempt_id, note in _notes_in(self._bundles)
        ]
        return sorted(items, key=lambda item: item.at)

    def forget_bundle(self, attempt_id: str) -> None:
        self._bundles.delete(attempt_id)

    def discard_files(self) -> None:
        for key in self._notes.names():
            self._copies.delete(key)
            self._notes.delete(key)


def _notes_in(folder: Documents[Note]) -> list[tuple[str, Note]]:
    lost = Note("The note that gave the reason is damaged too", datetime.now(UTC))
    notes = ((key, folder.get(key, stand_in=lost)) for key in folder.names())
    return [(key, note) for key, note in notes if note]
