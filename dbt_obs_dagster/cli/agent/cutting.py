"""Cuts a command's JSON down to what an agent can take in, and says what was cut."""

import json
from collections.abc import Iterator
from typing import Any

MOST_CHARACTERS = 40_000
_LEAST_ITEMS, _LEAST_CHARACTERS = 1, 80
_MOST_NOTES = 12
# A log's end says how the run ended.
_KEEP_THE_END = ("lines",)


def bounded(value: Any, most: int = MOST_CHARACTERS) -> tuple[str, str | None]:
    """Returns valid JSON of the same shape, and a sentence if anything was cut.

    All lists get one limit and all texts another, so that what is short stays whole.
    """
    text, items, characters = _compact(value), most // 4, most
    notes: list[str] = []
    while len(text) > most and (items > _LEAST_ITEMS or characters > _LEAST_CHARACTERS):
        items = max(items * 3 // 4, _LEAST_ITEMS)
        characters = max(min(characters * 3 // 4, 200 * items), _LEAST_CHARACTERS)
        notes.clear()
        text = _compact(_cut(value, "$", items, characters, notes))
    if len(text) > most:
        return (
            "null",
            f"The answer could not be cut to {most:,} characters. Ask for less.",
        )
    return text, " ".join(_sentences(notes, most)) if notes else None


def _compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _cut(value: Any, path: str, items: int, characters: int, notes: list[str]) -> Any:
    if isinstance(value, str) and len(value) > characters:
        notes.append(f"{path} has the first {characters:,} of its {len(value):,} characters.")
        return value[:characters]
    if isinstance(value, list):
        which = "last" if path.rpartition(".")[2] in _KEEP_THE_END else "first"
        if len(value) > items:
            notes.append(f"{path} has the {which} {items:,} of its {len(value):,} items.")
        kept = value[-items:] if which == "last" else value[:items]
        return [_cut(own, f"{path}[{n}]", items, characters, notes) for n, own in enumerate(kept)]
    if isinstance(value, dict):
        # A mapping that is long is a list by name. A short one is a record, and keeps its fields.
        if len(value) > (limit := max(items, 100)):
            notes.append(f"{path} has the first {limit:,} of its {len(value):,} keys.")
        pairs = list(value.items())[:limit]
        return {key: _cut(own, f"{path}.{key}", items, characters, notes) for key, own in pairs}
    return value


def _sentences(notes: list[str], most: int) -> Iterator[str]:
    yield f"The answer was cut to {most:,} characters. Ask for less to see the rest."
    yield from sorted(notes, key=len)[:_MOST_NOTES]
    if more := len(notes[_MOST_NOTES:]):
        yield f"{more:,} further lists or texts were cut."
