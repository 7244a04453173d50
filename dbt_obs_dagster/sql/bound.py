"""Limits the work on one node's SQL. It counts steps and not time, so the answer never varies."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

MOST_CHARACTERS = 2_000_000
MOST_TOKENS = 200_000
MOST_DEPTH = 100
# A step is about the work of tracing one column through one query.
MOST_STEPS = 250_000

_steps_left: ContextVar[list[int]] = ContextVar("steps_left")


class UnreadableError(Exception):
    """The SQL cannot be read. The text is a clause about the node, such as "its SQL is ..."."""


@contextmanager
def bounded() -> Iterator[None]:
    """Lets the code inside it `spend` up to `MOST_STEPS`."""
    token = _steps_left.set([MOST_STEPS])
    try:
        yield
    except RecursionError:
        raise UnreadableError("its SQL is nested too deeply") from None
    finally:
        _steps_left.reset(token)


def spend(steps: int = 1) -> None:
    left = _steps_left.get()
    left[0] -= steps
    if left[0] < 0:
        raise UnreadableError(f"following its SQL takes over {MOST_STEPS:,} steps")
