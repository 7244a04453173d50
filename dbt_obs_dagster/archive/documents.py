"""A stored document: a typed value with a version, its upgrades, and a safe update.

A struct is written with `version` among its fields, and any other value as `{"version": N,
"content": ...}`. A file with no `version` has version 1. A damaged file is set aside by the folder
that holds it.
"""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

import msgspec
from msgspec import Raw, Struct, structs

from dbt_obs_dagster.archive.files import Folder, unzipped, zipped
from dbt_obs_dagster.domain.errors import require_readable

T = TypeVar("T")


class Codec(Protocol):
    """`msgspec.json` or `msgspec.msgpack`."""

    def encode(self, obj: Any, /) -> bytes: ...

    def decode(self, buf: Any, /, *, type: Any = ...) -> Any: ...


@dataclass(frozen=True)
class Packing:
    suffix: str
    pack: Callable[[bytes], bytes] = bytes
    unpack: Callable[[bytes], bytes] = bytes
    codec: Codec = msgspec.json


JSON = Packing(".json")
GZIP = Packing(".json.gz", zipped, unzipped)


class _Stamped(Struct):
    version: int = 1
    content: Raw = Raw()


@dataclass(frozen=True)
class Format(Generic[T]):
    """A new field with a default needs no new version, unless an older release would misread it."""

    kind: type[T]
    version: int = 1
    # By the version that each leads to. Each takes and returns plain dicts and lists.
    upgrades: Mapping[int, Callable[[Any], Any]] = field(default_factory=dict)
    packing: Packing = JSON

    def encode(self, value: T) -> bytes:
        fields = structs.asdict(value) if isinstance(value, Struct) else {"content": value}
        return self.packing.pack(self.packing.codec.encode({"version": self.version} | fields))

    def decode(self, name: str, data: bytes) -> T:
        """`name` is for the message that refuses what a newer release wrote."""
        codec, data = self.packing.codec, self.packing.unpack(data)
        try:
            stamped = codec.decode(data, type=_Stamped)
        except msgspec.ValidationError:
            stamped = _Stamped()
        require_readable(f"{name} has version", stamped.version, self.version)
        content = stamped.content or data
        for version in sorted(v for v in self.upgrades if v > stamped.version):
            try:
                content = codec.encode(self.upgrades[version](codec.decode(content)))
            except (LookupError, TypeError, AttributeError) as error:
                raise msgspec.ValidationError(f"It is not of its version: {error!r}") from None
        value: T = codec.decode(content, type=self.kind)
        return value


# Gives the turn to change one document.
Lock = Callable[[str], AbstractContextManager[object]]


class Documents(Generic[T]):
    """Documents of one format, by key, in one folder."""

    def __init__(self, files: Folder, form: Format[T], lock: Lock) -> None:
        self.files = files
        self._format = form
        self._lock = lock

    def __getitem__(self, key: str) -> "Document[T]":
        return Document(self, key)

    def __contains__(self, key: str) -> bool:
        return key in self.files

    def names(self) -> list[str]:
        return self.files.names()

    def get(
        self, key: str, *, stand_in: T | None = None, rewritten_within_s: float = 0
    ) -> T | None:
        """A damaged document is set aside, and from then on counts as missing.

        Where a missing one would mislead, `stand_in` takes its place. Where its writer may still be
        at work, that gets `rewritten_within_s` to write it again.
        """
        return self.files.decoded(
            key,
            partial(self._format.decode, str(self.files.path(key))),
            stand_in=None if stand_in is None else self._format.encode(stand_in),
            rewritten_within_s=rewritten_within_s,
        )

    def put(self, key: str, value: T) -> None:
        self.files.put(key, self._format.encode(value))

    def create(self, key: str, value: T) -> bool:
        """Writes only if the key is absent. Of several racing callers, one gets True."""
        return self.files.create(key, self._format.encode(value))

    def update(self, key: str, change: Callable[[T | None], T]) -> None:
        """Loses no other process's update. `change` must return a new value, and may run twice."""
        # Most updates change nothing, and those need no lease.
        if change(before := self.get(key)) != before:
            with self._lock(key):
                self.put(key, change(self.get(key)))

    def delete(self, key: str) -> None:
        self.files.delete(key)


@dataclass(frozen=True)
class Document(Generic[T]):
    folder: Documents[T]
    key: str

    def exists(self) -> bool:
        return self.key in self.folder

    def get(self, *, stand_in: T | None = None) -> T | None:
        return self.folder.get(self.key, stand_in=stand_in)

    def put(self, value: T) -> None:
        self.folder.put(self.key, value)

    def update(self, change: Callable[[T | None], T]) -> None:
        self.folder.update(self.key, change)

    def delete(self) -> None:
        self.folder.delete(self.key)
