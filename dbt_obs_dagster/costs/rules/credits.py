"""What an hour of a Snowflake warehouse costs."""

import re

_NAMED = {"xsmall": 1.0, "small": 2.0, "medium": 4.0, "large": 8.0}
# The history writes 2X-Large where DDL writes XXLARGE or X2LARGE.
_EXTRA_LARGE = re.compile(r"(?:(x{1,3})|([2-6])x|x([2-6]))large")


def credits_per_hour(size: str) -> float | None:
    """Returns the hourly credits of a first-generation standard cluster, or None if unknown."""
    name = re.sub(r"[-_ ]", "", size.lower())
    if match := _EXTRA_LARGE.fullmatch(name):
        doublings = len(match[1]) if match[1] else int(match[2] or match[3])
        return _NAMED["large"] * (1 << doublings)
    return _NAMED.get(name)
