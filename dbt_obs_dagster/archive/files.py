"""The few file operations that mean the same in a folder and in an object store."""

import hashlib
import os
import uuid
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import quote, unquote

import msgspec

from dbt_obs_dagster.domain.errors import InputError

if TYPE_CHECKING:
    from upath import UPath

T = TypeVar("T")


def open_location(location: str) -> "Path | UPath":
    if "://" not in location:
        return Path(location)
    from upath import UPath

    try:
        # Other processes write here too, so a cached listing would be stale.
        path = UPath(location, use_listings_cache=False)
        _ = path.fs
    except (ImportError, ValueError) as error:
        raise InputError(f"{location}: {error}") from None
    return Path(path.path) if path.protocol == "file" else path


def safe_name(text: str) -> str:
    """Any text as a key that is short enough to be a file name."""
    fits = 0 < len(quote(text, safe="")) <= 120
    return text if fits else hashlib.sha256(text.encode()).hexdigest()


class Folder:
    """Files by key, in one flat folder. A reader sees a whole file or none."""

    def __init__(self, root: "Path | UPath", suffix: str = ".json") -> None:
        self._root = root
        self._suffix = suffix

    def path(self, key: str) -> "Path | UPath":
        return self._root / (quote(key, safe="") + self._suffix)

    def names(self) -> list[str]:
        try:
            names = [path.name for path in self._root.iterdir()]
        except (FileNotFoundError, NotADirectoryError):
            return []
        ours = (name for name in names if name.endswith(self._suffix))
        return sorted(unquote(name.removesuffix(self._suffix)) for name in ours)

    def __contains__(self, key: str) -> bool:
        return self.path(key).exists()

    def read(self, key: str) -> bytes | None:
        try:
            return self.path(key).read_bytes()
        except FileNotFoundError:
            return None

    def get(self, key: str, kind: type[T]) -> T | None:
        data = self.read(key)
        return None if data is None else msgspec.json.decode(data, type=kind)

    def put(self, key: str, value: object) -> None:
        self._write(key, value, replace=True)

    def create(self, key: str, value: object) -> bool:
        """Writes only if the key is absent. Of several racing callers, one gets True."""
        try:
            self._write(key, value, replace=False)
        except FileExistsError:
            return False
        return True

    def delete(self, key: str) -> None:
        with suppress(FileNotFoundError):
            self.path(key).unlink()

    def _write(self, key: str, value: object, *, replace: bool) -> None:
        data = value if isinstance(value, bytes) else msgspec.json.encode(value)
        path = self.path(key)
        if not isinstance(path, Path):
            path.fs.pipe_file(path.path, data, mode="overwrite" if replace else "create")
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f"{uuid.uuid4().hex}.draft")
        try:
            with draft.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            (os.replace if replace else os.link)(draft, path)
        finally:
            draft.unlink(missing_ok=True)
