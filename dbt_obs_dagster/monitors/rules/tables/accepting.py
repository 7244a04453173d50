"""Changes a table's history so that an anomaly's value is the expected one."""

import numpy as np

from dbt_obs_dagster.monitors.rules.results import Result
from dbt_obs_dagster.monitors.rules.tables.counts import Counts
from dbt_obs_dagster.monitors.rules.tables.history import Series, TableHistory
from dbt_obs_dagster.monitors.rules.tables.watch_schema import expecting


def accept(history: TableHistory, anomaly: Result) -> None:
    if anomaly.monitor == "schema":
        history.columns = expecting(history.columns, anomaly.column_name, history.seen_columns)
    elif anomaly.monitor == "freshness":
        history.changes = Series()
    elif anomaly.monitor == "volume":
        history.owed, history.settled_at = 0, history.read_at // 1
        # A table that grows is judged by its gains, and they are as before.
        if not (anomaly.is_plain and Counts.of(history).grows):
            history.counts = _at_the_new_level(history.counts, anomaly)
    elif anomaly.is_of_values:
        if history.values:
            history.values.forget(anomaly.reading_name)
    elif (name := anomaly.reading_name) in history.measures:
        history.measures[name] = _at_the_new_level(history.measures[name], anomaly)


def _at_the_new_level(series: Series, anomaly: Result) -> Series:
    """Scales what came before the anomaly, so that its daily and weekly patterns are kept."""
    times, values = series.times, series.values.copy()
    since = int(times.searchsorted(int((anomaly.since or anomaly.measured_at).timestamp())))
    usual, before = anomaly.usual or 0, values[:since]
    if anomaly.unit == "rows added":
        # Rows that were removed once set no level.
        if since and usual > 0 and anomaly.value > 0:
            before[:] = before[-1] - np.rint((before[-1] - before) * anomaly.value / usual)
    elif usual > 0 and anomaly.value >= 0:
        before *= anomaly.value / usual
    else:
        before += anomaly.value - usual
    return Series.of(times, values)
