"""What an hour of a Snowflake warehouse costs."""

import re
from collections.abc import Mapping

from dbt_obs_dagster.warehouses.history import Compute

# The size, and the type, of a warehouse that is billed by the query.
ADAPTIVE = "ADAPTIVE"
SNOWPARK = 1.5
# The rate on AWS and Google Cloud. On Azure it is 1.25.
_GEN2 = 1.35
_NEVER_S = 86_400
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


def shown(row: Mapping[str, object]) -> Compute:
    """Reads a row of SHOW WAREHOUSES."""
    kind = str(row.get("type")).upper()
    is_gen2 = row.get("resource_constraint") == "STANDARD_GEN_2" or row.get("generation") == "2"
    standard = _GEN2 if is_gen2 else 1.0
    # An adaptive warehouse is billed by the query, and so never for being idle.
    suspends = 0 if kind == ADAPTIVE else int(str(row.get("auto_suspend") or 0)) or _NEVER_S
    return Compute(
        multiplier=SNOWPARK if "SNOWPARK" in kind else standard,
        auto_suspend_s=suspends,
        is_accelerated=str(row.get("enable_query_acceleration")).lower() == "true",
    )
