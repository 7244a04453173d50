"""Reads the lines of dbt's JSON log, and undoes the damage of dbt's own masking.

dbt masks each `DBT_ENV_SECRET` value wherever it occurs in a finished line. A secret such as `443`
or `analytics` therefore breaks numbers, times and node ids that merely contain it.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct

from dbt_obs_dagster.domain.secrets import MASK

# dbt writes it to its target folder once it has parsed the project.
MANIFEST_FILE = "manifest.json"

_MASKED_NUMBER = re.compile(rb'(?<=": )[\d.e+-]*\*[\d.e+*-]*(?=[,}])')
_PID = re.compile(rb'"pid": ?([\d*]{1,16})')
_START = re.compile(rb'{"(data|info)":')


class Info(Struct):
    name: str
    level: str = "info"
    msg: str = ""
    thread: str = ""
    invocation_id: str = ""
    ts: str = ""


class Line(Struct):
    info: Info
    # It stays undecoded until it is needed, which for most lines is never.
    data: Raw = Raw(b"{}")

    @property
    def at(self) -> datetime:
        with suppress(ValueError):
            return datetime.fromisoformat(self.info.ts).astimezone(UTC)
        return datetime.now(UTC)

    def fields(self) -> dict[str, Any]:
        return msgspec.json.decode(self.data, type=dict[str, Any])


_DECODER = msgspec.json.Decoder(Line)


def read_line(text: bytes) -> Line | None:
    """Returns the event on a line, or None if the line is other output."""
    with suppress(ValueError, msgspec.DecodeError):
        return _DECODER.decode(text)
    # What a macro or a Python model prints without a line break comes before the next event.
    text = text[start.start() :] if (start := _START.search(text)) else b""
    with suppress(ValueError, msgspec.DecodeError):
        return _DECODER.decode(_MASKED_NUMBER.sub(b"null", text))
    return None


def pid_pattern(text: bytes) -> str:
    """A pattern for the id of the process that wrote a line, as dbt may have masked digits."""
    found = _PID.search(text)
    return found[1].decode().replace("*", r"\d*") if found else ""


class _NodeIds(Struct):
    child_map: dict[str, Raw] = {}


class Unmasker:
    """Restores a masked name by finding the one known name that dbt would have masked so."""

    def __init__(self, secrets: list[str], manifest: Path) -> None:
        self._any_secret = f"(?:{'|'.join(map(re.escape, secrets))})"
        self._manifest = manifest
        self._restored: dict[str, str] = {}

    def word(self, text: str, known: Iterable[str]) -> str:
        if MASK not in text:
            return text
        pattern = re.compile(self._any_secret.join(map(re.escape, text.split(MASK))))
        return next(filter(pattern.fullmatch, known), text)

    def node_id(self, text: str) -> str:
        if MASK in text and text not in self._restored and self._manifest.exists():
            self._restored[text] = self.word(text, self._node_ids)
        return self._restored.get(text, text)

    @cached_property
    def _node_ids(self) -> list[str]:
        with suppress(OSError, msgspec.DecodeError):
            manifest = self._manifest.read_bytes()
            return list(msgspec.json.decode(manifest, type=_NodeIds).child_map)
        return []
