"""Compiled SQL with line numbers, which agree with the error that quotes one of its lines."""

import re

from msgspec import Struct

# DuckDB, Postgres and Redshift quote the line, and put dots where they cut it short.
_QUOTED_LINE = re.compile(r"^\s*LINE (\d+): (?:\.\.\.)?(.*?)(?:\.\.\.)?$", re.MULTILINE)


class Listing(Struct, frozen=True, omit_defaults=True, rename="camel"):
    text: str
    # The number of the first line of `text`.
    first_line: int
    error_line: int | None = None
    # How many lines dbt sent before the compiled SQL, such as its `create table`.
    lines_added: int = 0
    lines_left_out: int = 0


def listing(sql: str, room: int, error: str | None = None) -> Listing:
    """Keeps about `room` characters, in whole lines, from the top or from around the error."""
    lines = [line.rstrip() for line in sql.rstrip().split("\n")]
    place, error_line = _find_quoted(lines, error or "") or (0, None)
    added = error_line - place - 1 if error_line else 0
    start, end, used = place, place + 1, len(lines[place])
    while start > 0 and used + len(lines[start - 1]) < room // 2:
        start -= 1
        used += len(lines[start]) + 1
    while end < len(lines) and used + len(lines[end]) < room:
        used += len(lines[end]) + 1
        end += 1
    while start > 0 and used + len(lines[start - 1]) < room:
        start -= 1
        used += len(lines[start]) + 1
    text = "\n".join(lines[start:end])
    return Listing(
        text=text if len(text) <= room else f"{text[:room]} … (shortened)",
        first_line=added + start + 1,
        error_line=error_line,
        lines_added=added,
        lines_left_out=len(lines) - (end - start),
    )


def _find_quoted(lines: list[str], error: str) -> tuple[int, int] | None:
    """Returns the quoted line's index and its number in the error, if exactly one line matches.

    The database counts lines in the whole statement, so its number alone does not find the line.
    """
    quoted = _QUOTED_LINE.search(error)
    if not quoted or not (words := quoted[2].strip()):
        return None
    number = int(quoted[1])
    partly = [place for place, line in enumerate(lines[:number]) if words in line]
    fitting = [place for place in partly if lines[place].strip() == words] or partly
    return (fitting[0], number) if len(fitting) == 1 else None
