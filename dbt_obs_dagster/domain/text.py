"""Turns values into text: figures, times and SQL for people, and digests for comparing."""

import hashlib
import re
from collections.abc import Iterable, Set
from datetime import datetime
from math import floor, log10

_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
# All control characters but the tab and the line feed.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def without_colour(text: str) -> str:
    return _COLOURS.sub("", text)


def printable(text: str) -> str:
    """Removes dbt's colours, and replaces other control characters that could steer a terminal."""
    return _CONTROLS.sub("\ufffd", without_colour(text.replace("\r\n", "\n")))


def span(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.3g} s"


def moment(at: datetime) -> str:
    return f"{at:%Y-%m-%d %H:%M} UTC"


def counted(count: int, noun: str, suffix: str = "s") -> str:
    return f"{count:,} {noun}{'' if count == 1 else suffix}"


def listed(given: Iterable[str], most: int = 4) -> str:
    names = sorted(given) if isinstance(given, Set) else list(given)
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def shortened(text: str, limit: int) -> str:
    """Cuts out a long text's middle, with a mark, since an error's cause may be at either end."""
    gap = "\n… (shortened) …\n" if "\n" in text or limit > 200 else " … "
    if len(text) <= limit:
        return text
    tail = (limit - len(gap)) // 4
    return text[: limit - len(gap) - tail] + gap + text[len(text) - tail :]


def tidy_sql(sql: str) -> str:
    """Removes the empty lines that Jinja leaves, which would use up a message's room."""
    return "\n".join(line.rstrip() for line in sql.splitlines() if line.strip())


def code_block(code: str, language: str) -> str:
    """In Markdown, with a fence that no run of backticks in the code can close."""
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", code))])
    return f"{fence}{language}\n{code}\n{fence}"


def amount(value: float) -> str:
    """Formats a cost to the cent, or to three figures below 1, as most models cost under a cent."""
    places = 2 if value == 0 or abs(value) >= 1 else 2 - floor(log10(abs(value)))
    whole, _, fraction = f"{value:,.{places}f}".partition(".")
    return f"{whole}.{fraction.rstrip('0'):0<2}"


def amount_or_dash(value: float | None) -> str:
    return "-" if value is None else amount(value)


def digest(*parts: object) -> str:
    """A short stand-in for values that only have to be compared."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]
