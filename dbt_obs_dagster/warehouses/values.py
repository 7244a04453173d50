"""Converts values, so that every store takes and returns the same Python types."""

from datetime import UTC, datetime
from decimal import Decimal
from typing import Any


def naive_utc(value: Any) -> Any:
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC).replace(tzinfo=None)
    return value


def plain(value: Any) -> Any:
    """A decimal with no places is an int, as where Postgres sums integers. Others are floats."""
    if isinstance(value, Decimal):
        return int(value) if value.is_finite() and value.as_tuple().exponent == 0 else float(value)
    return naive_utc(value)
