"""Finds the figures of a table's new rows with no timestamp, as those of now less those of before.

That holds only if the earlier rows stayed as they were. An update mostly leaves figures that no
rows could have, such as a negative variance, and so gives itself away.
"""

from math import isclose

from dbt_obs_dagster.monitors.rules.values.figures import Figures

_ROUNDING = 1e-4
_LEAST_FOR_A_KEY = 50


def is_same(before: Figures, now: Figures) -> bool:
    counts = [(f.filled, f.distinct, f.positive, f.sized) for f in (before, now)]
    return counts[0] == counts[1] and isclose(before.logs or 0, now.logs or 0, abs_tol=_ROUNDING)


def added(before: Figures, now: Figures, rows: int) -> Figures | None:
    """The figures of the `rows` that were added, or None if earlier rows must have changed."""
    filled = now.filled - before.filled
    if not 0 <= filled <= rows:
        return None
    # Only of a key is it known that an earlier value is not to come again.
    is_key = before.distinct == before.filled >= _LEAST_FOR_A_KEY
    distinct = now.distinct - before.filled if is_key and now.distinct is not None else None
    if not 0 <= (distinct or 0) <= filled:
        return None
    if None in (before.logs, now.logs):
        return Figures(filled, distinct)
    positive, sized, logs, squares = (
        getattr(now, name) - getattr(before, name)
        for name in ("positive", "sized", "logs", "squares")
    )
    if not (0 <= positive <= filled and 0 <= sized <= filled):
        return None
    variance = squares / sized - (logs / sized) ** 2 if sized else -abs(logs)
    if variance < -_ROUNDING:
        return None
    return Figures(filled, distinct, positive, sized, logs, squares)
