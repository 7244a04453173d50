"""What one query finds of a table's values. None of it is a row's value.

The types are stored in the archive, so only add fields to them, each with a default.
"""

from msgspec import Struct

# Fewer new rows say little, so they are measured again with the next ones.
ENOUGH_ROWS = 20
# The level of fewer values would give one of them away.
LEAST_FOR_A_LEVEL = 5


class Figures(Struct, frozen=True, array_like=True, gc=False):
    """Of one column. All but `distinct` can be added up, and so subtracted."""

    filled: int
    distinct: int | None = None
    positive: int | None = None
    # Of the finite numbers other than 0: their count, and the sums of ln |x| and of its square.
    sized: int | None = None
    logs: float | None = None
    squares: float | None = None


class Slice(Struct, frozen=True, omit_defaults=True):
    """The rows whose timestamp is past `after` and up to `newest`, or else the whole table."""

    rows: int
    columns: dict[str, Figures]
    # The rows that are like an earlier one in all but their timestamp.
    repeats: int | None = None
    # In whole seconds since 1970.
    after: int | None = None
    newest: int | None = None
    checksum: str = ""
    # The figures are of one row in this many.
    step: int = 1


class Values(Struct, frozen=True):
    timestamp: str | None
    # Oldest first. The last is the one to judge.
    slices: list[Slice]
    # The time of the look before, if there was one.
    looked_at: float | None = None
