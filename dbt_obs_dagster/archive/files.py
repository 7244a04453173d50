"""The few file operations that mean the same in a folder and in an object store."""

import gzip
import hashlib
import os
import threading
import time
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar
from urllib.parse import quote, unquote
from zipfile import BadZipFile

import msgspec

from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.domain.targets import ProjectTarget

if TYPE_CHECKING:
    from upath import UPath

T = TypeVar("T")

# What the decoders of JSON, gzip and zip raise for a file that is empty, cut short or garbled.
DAMAGE = (msgspec.DecodeError, UnicodeError, EOFError, gzip.BadGzipFile, BadZipFile, zlib.error)
# macOS writes one of these beside each file on a disk or in a tar that is not its own.
_MACOS_SIDECAR = "._"
_BETWEEN_CHANGES_S = 1.1
# When each object that this process has just changed may be changed again.
_next_changes: dict[str, float] = {}
_pacing = threading.Lock()


class BucketError(OSError):
    """A request to an object store failed. A later one may work."""


@contextmanager
def _request(path: "UPath") -> Iterator[None]:
    """Turns a cloud client's own errors, which callers would take for bad data, into ours."""
    try:
        yield
    except (FileNotFoundError, FileExistsError):
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise BucketError(f"{path}: {cause}") from None


def _wait_to_change(path: "UPath") -> None:
    """Google Cloud Storage refuses a second change to one object within a second."""
    if path.protocol not in ("gs", "gcs"):
        return
    with _pacing:
        now = time.monotonic()
        for name in [name for name, at in _next_changes.items() if at <= now]:
            del _next_changes[name]
        turn = _next_changes.get(path.path, now)
        _next_changes[path.path] = turn + _BETWEEN_CHANGES_S
    time.sleep(turn - now)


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


def zipped(data: bytes) -> bytes:
    return gzip.compress(data, compresslevel=3)


def unzipped(data: bytes) -> bytes:
    if not data:
        raise EOFError("gzip takes an empty file for an empty text")
    return gzip.decompress(data)


def safe_name(text: str) -> str:
    """Returns the text if it is short enough to be a file name, and otherwise its digest."""
    fits = 0 < len(quote(text, safe="")) <= 120
    return text if fits else hashlib.sha256(text.encode()).hexdigest()


def file_key(key: ProjectTarget, prefix: str = "") -> str:
    """The key of a file that is about one project and target."""
    return safe_name(f"{prefix}{key[0] or ''}.{key[1] or ''}")


class Owner(Protocol):
    """The archive that a folder belongs to."""

    def before_write(self, folder: str) -> None: ...

    def keep_damaged(self, path: "Path | UPath", data: bytes, error: Exception) -> None: ...


class Folder:
    """Files by key, in one flat folder. A reader sees a whole file or none."""

    def __init__(
        self, root: "Path | UPath", suffix: str = ".json", owner: Owner | None = None
    ) -> None:
        self._root = root
        self._suffix = suffix
        self._owner = owner

    @property
    def is_local(self) -> bool:
        return isinstance(self._root, Path)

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
        ours = (n for n in names if n.endswith(self._suffix) and not n.startswith(_MACOS_SIDECAR))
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
            # `cat_file` takes one request. Opening the file takes two, and fails if the file is
            # replaced between them.
            with _request(path):
                return bytes(path.fs.cat_file(path.path))
        except FileNotFoundError:
            return None

    def decoded(
        self,
        key: str,
        decode: Callable[[bytes], T],
        *,
        stand_in: bytes | None = None,
        rewritten_within_s: float = 0,
    ) -> T | None:
        """Reads a file, and sets it aside if it is damaged. `Documents.get` explains the rest."""
        while (data := self.read(key)) is not None:
            try:
                return decode(data)
            except DAMAGE as error:
                damage = error
            deadline = time.monotonic() + rewritten_within_s
            try:
                if self._owner:
                    self._owner.keep_damaged(self.path(key), data, damage)
                while (unchanged := self.read(key) == data) and time.monotonic() < deadline:
                    time.sleep(rewritten_within_s / 20)
                if not unchanged:
                    continue
                self.delete(key) if stand_in is None else self.put(key, stand_in)
            except OSError:
                # A reader that may not write leaves the file for the next one that may.
                pass
            return None if stand_in is None else decode(stand_in)
        return None

    def set_aside(self, key: str, error: Exception) -> None:
        if self._owner and (data := self.read(key)) is not None:
            self._owner.keep_damaged(self.path(key), data, error)
            self.delete(key)

    def put(self, key: str, value: object) -> None:
        self._write(key, value, replace=True)

    def create(self, key: str, value: object) -> bool:
        """Writes only if the key is absent. Of several racing callers, one gets True."""
        try:
            self._write(key, value, replace=False)
        except FileExistsError:
            return False
        except BucketError:
            # Object stores raise different errors for the writer that loses the race, and S3 itself
            # has two.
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
                _wait_to_change(path)
                with _request(path):
                    path.fs.rm_file(path.path)

    def _write(self, key: str, value: object, *, replace: bool) -> None:
        if self._owner:
            self._owner.before_write(self._root.name)
        data = value if isinstance(value, bytes) else msgspec.json.encode(value)
        path = self.path(key)
        if not isinstance(path, Path):
            _wait_to_change(path)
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
