"""The wording that `status` and `why` share."""

import shutil
import sys
import textwrap
from datetime import UTC, datetime

from msgspec import Struct, structs

from dbt_obs_dagster.cli.output import say
from dbt_obs_dagster.domain.text import span

_SHOWN = 6
_STATE_WORDS = {
    "not_run": "not run yet",
    "check_failed": "could not be checked",
    "old": "not checked lately",
    "not_checked": "not checked yet",
}


def print_wrapped(text: str, indent: str = "") -> None:
    """Wraps at spaces on a terminal, which would otherwise split words. A pipe gets one line."""
    if sys.stdout.isatty():
        width = shutil.get_terminal_size().columns
        text = textwrap.fill(
            text, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
        )
    say(text)


def ago(at: datetime) -> str:
    seconds = (datetime.now(UTC) - at.replace(tzinfo=UTC)).total_seconds()
    return f"{span(round(seconds))} ago" if seconds >= 0 else f"in {span(round(-seconds))}"


def tally(counts: Struct) -> str:
    states = structs.asdict(counts).items()
    return ", ".join(
        f"{count:,} {_STATE_WORDS.get(state, state)}" for state, count in states if count
    )


def capped(lines: list[str]) -> list[str]:
    rest = len(lines) - _SHOWN
    return [*lines[:_SHOWN], f"and {rest:,} more: see --json"] if rest > 1 else lines
