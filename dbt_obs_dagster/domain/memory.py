"""Tunes garbage collection. Only processes that dbt-obs owns use this, never a host project."""

import gc


def collect_rarely() -> None:
    """Makes collections rare, as each would scan a manifest's millions of long-lived objects."""
    gc.set_threshold(200_000, 20, 20)
