"""The few file operations that mean the same in a folder and in an object store."""

import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote, unquote

import msgspec

from dbt_obs_dagster.domain.errors import InputError

if TYPE_CHECKING:
    from upath import UPath

T = TypeVar("T")


class BucketError(OSError):
    """A request to an object store failed. A later one may work."""


@contextmanager
def _request(path: "UPath") -> Iterator[None]:
    """The clouds' clients raise types of their own, which callers would take for bad data."""
    try:
        yield
    except (FileNotFoundError, FileExistsError):
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise BucketError(f"{path}: {cause}") from None


def open_location(location: str) -> "Path | UPath":
    if "://" not in location:
        return Path(location)
    from upath import UPath

    # Otherwise s3fs asks for a file's size first, and reads a large one in parts that can differ.
    options: dict[str, Any] = {"max_concurrency": 1} if location.startswith("s3") else {}
    try:
        # Other processes write here too, so a cached listing would be stale.
        path = UPath(location, use_listings_cache=False, **options)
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
        root = self._root
        try:
            if isinstance(root, Path):
                names = [path.name for path in root.iterdir()]
            else:
                with _request(root):
                    names = [name.rpartition("/")[2] for name in root.fs.ls(root.path, False)]
        except (FileNotFoundError, NotADirectoryError):
            return []
        ours = (name for name in names if name.endswith(self._suffix))
        return sorted(unquote(name.removesuffix(self._suffix)) for name in ours)

    def __contains__(self, key: str) -> bool:
        path = self.path(key)
        if isinstance(path, Path):
            return path.exists()
        with _request(path):
            return path.exists()

    def read(self, key: str) -> bytes | None:
        path = self.path(key)
        try:
            if isinstance(path, Path):
                return path.read_bytes()
            # One request. Opening it takes two, and fails if it is replaced between them.
            with _request(path):
                return bytes(path.fs.cat_file(path.path))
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
        except BucketError:
            # Stores differ in how they refuse the loser, and S3 itself has two ways.
            if key in self:
                return False
            raise
        return True

    def delete(self, key: str) -> None:
        path = self.path(key)
        with suppress(FileNotFoundError):
            if isinstance(path, Path):
                path.unlink()
            else:
                with _request(path):
                    path.fs.rm_file(path.path)

    def _write(self, key: str, value: object, *, replace: bool) -> None:
        data = value if isinstance(value, bytes) else msgspec.json.encode(value)
        path = self.path(key)
        if not isinstance(path, Path):
            with _request(path):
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
