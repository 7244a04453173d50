"""What is remembered of one table's values.

The type is stored in the archive, so only add fields to it, each with a default.
"""

from msgspec import Struct, structs

from dbt_obs_dagster.monitors.rules.values.figures import Slice, Values
from dbt_obs_dagster.monitors.rules.values.usual import Usual

# Ends the name of a measure of the rows that a table with no timestamp has gained.
ADDED = "\n"


class ValueHistory(Struct, kw_only=True, omit_defaults=True):
    timestamp: str | None = None
    # The slice that was judged last. With no timestamp, the one to count new rows from.
    last: Slice | None = None
    checksum: str = ""
    # These two are by a reading's name.
    usual: dict[str, Usual] = {}
    # The place of each open anomaly on its scale.
    told: dict[str, float] = {}
    # How often each column was lately found changed in earlier rows, from 0 to 1.
    rewritten: dict[str, float] = {}
    # The day on which the monitors that pass last had a row in the store.
    stored_day: int = 0

    def copy(self) -> "ValueHistory":
        parts = ("usual", "told", "rewritten")
        return structs.replace(self, **{part: dict(getattr(self, part)) for part in parts})

    def has_seen(self, values: Values) -> bool | None:
        """Whether the rows that were measured are as they were, or None if that is not known."""
        now, last = values.slices[-1], self.last
        if not last or (values.timestamp, now.step) != (self.timestamp, last.step):
            return None
        return now.checksum == self.checksum if now.columns.keys() == last.columns.keys() else None

    def forget(self, name: str) -> None:
        """The next reading is then the usual one."""
        self.usual.pop(name, None)
        self.usual.pop(name + ADDED, None)
        self.told.pop(name, None)
