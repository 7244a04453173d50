"""What Snowflake reports hours later: warehouses' credits, and readings of single queries."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from dbt_obs_dagster.domain.errors import DeniedError
from dbt_obs_dagster.warehouses import history_columns as columns
from dbt_obs_dagster.warehouses.history import Notes, Rows

if TYPE_CHECKING:
    from dbt_obs_dagster.warehouses.snowflake.history import SnowflakeHistory

METERING_GRANT = "grant database role snowflake.usage_viewer to role <role>;"
_NO_TEXT = "cast(null as varchar)"


class _View(NamedTuple):
    name: str
    # SQL for what a reading is of, its time, its credits and its table.
    subject: str
    time: str
    credits: str
    # What is lost without this view.
    without: str
    relation: str = _NO_TEXT
    condition: str = "true"


_VIEWS = {
    "warehouse": _View(
        "warehouse_metering_history",
        "warehouse_name",
        "start_time",
        "credits_used_compute",
        "credits stay estimates and idle time is missing",
    ),
    "adaptive": _View(
        "query_metering_history",
        "query_id",
        "query_metering_hour",
        "credits_used_compute",
        "an adaptive warehouse's credits are shared out by execution time",
    ),
    "acceleration": _View(
        "query_attribution_history",
        "query_id",
        "start_time",
        "credits_used_query_acceleration",
        "the credits of query acceleration are missing",
        condition="credits_used_query_acceleration > 0",
    ),
    "refresh": _View(
        "dynamic_table_refresh_history",
        "query_id",
        "refresh_start_time",
        "null",
        "dynamic tables' refreshes are not counted for their models",
        relation="upper(database_name || '.' || schema_name || '.' || name)",
    ),
}


class Meters:
    def __init__(self, history: "SnowflakeHistory", notes: Notes, now: datetime) -> None:
        self._history = history
        self._notes = notes
        self._now = now
        self._denied: list[str] = []

    @property
    def has_metering(self) -> bool:
        return "warehouse" not in self._denied

    @property
    def warnings(self) -> list[str]:
        return [
            f"{view.name.upper()} cannot be read, so {view.without}. To get them: {METERING_GRANT}"
            for view in map(_VIEWS.__getitem__, self._denied)
        ]

    def read(self, since: datetime, until: datetime) -> tuple[Rows, Rows]:
        """Rows of `raw_metering` and `raw_query_readings`, from the views that the account uses."""
        kinds = [k for k in ("warehouse", *self._notes.readings) if k not in self._denied]
        hours: dict[tuple[str, str, int], dict[str, Any]] = {}
        for reading in {tuple(r.values()): r for r in self._readings(kinds, since, until)}.values():
            key = (reading["kind"], reading["subject"], reading["hour_number"])
            # A warehouse that was dropped and made again has two rows in that hour.
            if key in hours and reading["credits"] is not None:
                reading["credits"] += hours[key]["credits"]
            hours[key] = reading | {"collected_at": self._now}
        metering, readings = Rows(), Rows()
        for (kind, subject, _), row in hours.items():
            rows = metering if kind == "warehouse" else readings
            rows.append(row | {"warehouse_name": subject, "query_id": subject})
        return metering, readings

    def _readings(self, kinds: Sequence[str], since: datetime, until: datetime) -> Rows:
        """Reads the views in one statement, and one by one if that is refused."""
        if not kinds:
            return []
        selects, parameters = zip(
            *(self._select(kind, since, until) for kind in kinds), strict=True
        )
        try:
            batches = self._history.stream(" union all ".join(selects), sum(parameters, ()))
            return [row for batch in batches for row in _rows(batch)]
        except DeniedError:
            if len(kinds) > 1:
                return [row for kind in kinds for row in self._readings([kind], since, until)]
            self._denied += kinds
            return []

    def _select(self, kind: str, since: datetime, until: datetime) -> tuple[str, tuple[str, ...]]:
        view, end = _VIEWS[kind], until
        if kind == "warehouse":
            # An hour is read only an hour after its end, or its late queries would look idle.
            end = min(end, self._now - timedelta(hours=2))
        scope, names = ("true", ()) if kind == "refresh" else self._history.in_scope()
        known = "true" if kind == "refresh" else f"{view.credits} is not null"
        sql = f"""select '{kind}' as kind, {view.subject} as subject, {view.time} as started_at,
                cast({view.credits} as double) as credits, {view.relation} as relation_name
            from {self._history.schema}.{view.name}
            where {view.time} >= {moment(since)} and {view.time} < {moment(end)}
                and {view.subject} is not null and {known} and {view.condition} and {scope}"""
        return sql, names


def _rows(batch: pa.RecordBatch) -> Rows:
    hour_number = pc.divide(columns.epoch_ms(batch["started_at"]), columns.HOUR_MS)
    read = {name: batch[name] for name in ("kind", "subject", "credits", "relation_name")}
    timed = {"started_at": columns.times(batch["started_at"]), "hour_number": hour_number}
    rows: Rows = pa.table(read | timed).to_pylist()
    return rows


def moment(at: datetime) -> str:
    return f"cast({columns.literal(at)} as timestamp_ltz)"
