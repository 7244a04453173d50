"""Small facts that are written once, and wait in the archive until the store has them."""

from datetime import UTC, datetime
from typing import Generic, TypeVar

from dbt_obs_dagster.archive.documents import Documents

T = TypeVar("T")


class Journal(Generic[T]):
    def __init__(self, entries: Documents[T], to_load: Documents[datetime]) -> None:
        self._entries = entries
        self._to_load = to_load

    def add(self, key: str, entry: T) -> None:
        # The mark is written first. A mark without an entry just waits, but an entry without a mark
        # would never be loaded.
        self._to_load.put(key, datetime.now(UTC))
        self._entries.create(key, entry)

    def get(self, key: str) -> T | None:
        return self._entries.get(key)

    def set_aside(self, key: str, error: Exception) -> None:
        """For an entry that can be read, but that the store does not take."""
        self._entries.files.set_aside(key, error)
        self.loaded(key)

    def pending(self) -> list[str]:
        return [key for key in self._to_load.names() if key in self._entries]

    def loaded(self, key: str) -> None:
        self._to_load.delete(key)

    def names(self) -> list[str]:
        return self._entries.names()

    def delete_loaded(self, key: str) -> None:
        if key not in self._to_load:
            self._entries.delete(key)

    def load_again(self) -> None:
        for key in self.names():
            self._to_load.put(key, datetime.now(UTC))
