"""The results of the reused nodes, in the attempt's folder beside what dbt writes.

Whoever seals the attempt finds them there, even after its worker has died.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from dbt_obs_dagster.domain.records import NodeResult

_NAME = "reused.jsonl"


def note_reused(folder: Path, results: Iterable[NodeResult]) -> list[NodeResult]:
    if new := list(results):
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / _NAME).open("ab", buffering=0) as file:
            file.write(msgspec.json.Encoder().encode_lines(new))
    return new


def reused_in(folder: Path) -> list[NodeResult]:
    found = []
    # A kill can cut the last line short.
    with suppress(FileNotFoundError, msgspec.DecodeError):
        for line in (folder / _NAME).read_bytes().splitlines():
            found.append(msgspec.json.decode(line, type=NodeResult))
    return found
