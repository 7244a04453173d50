"""Garbage collection, for the processes that are ours alone."""

import gc


def collect_rarely() -> None:
    """A manifest is millions of lasting objects, which the default would go through many times."""
    gc.set_threshold(200_000, 20, 20)
