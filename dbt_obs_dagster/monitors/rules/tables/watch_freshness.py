"""The freshness monitor of one read."""

from zlib import crc32

import numpy as np
from msgspec import structs

from dbt_obs_dagster.monitors.rules.detector.calendar import DAY, HOUR, WEEK
from dbt_obs_dagster.monitors.rules.results import NOW_USUAL, Result
from dbt_obs_dagster.monitors.rules.tables.freshness import longest_wait
from dbt_obs_dagster.monitors.rules.tables.gains import SHORTEST_SPAN_S
from dbt_obs_dagster.monitors.rules.tables.history import Series, TableHistory
from dbt_obs_dagster.monitors.rules.tables.watch import Watch
from dbt_obs_dagster.monitors.rules.verdicts import Verdict

# After this long, a table that has stopped is taken as the way things are.
SILENCE_SETTLES_S = 14 * DAY
# With this many rows an hour, chance does not leave minutes without any.
_BUSY_ROWS = 100
# With fewer than this in the last two looks, it may leave an hour without any.
_TRICKLE_ROWS = 30


def watch_freshness(watch: Watch) -> list[Result]:
    read, history, at = watch.read, watch.history, watch.at
    token = read.state.token
    if read.rows is None:
        return []
    has_changed = history.counts.last_value not in (None, read.rows)
    if not has_changed and history.token:
        if token is None:
            return []
        has_changed = token != history.token
    history.token = token
    if has_changed:
        history.changes = history.changes.plus(at)
    # A model that was not built is failing or overdue, which has an alert of its own.
    elif not (read.is_built or read.node.is_source):
        return []
    last = watch.standing.get(watch.key("freshness"))
    if has_changed and last and last.status == "pass" and at < history.wait_good_until:
        # A change passes whatever the limit is, so the last limit will do.
        return [watch.settle(structs.replace(watch.again(last), value=0.0))]
    # The tables take turns, so that no one `record` works out every limit again.
    history.wait_good_until = at + WEEK + crc32(read.node.node_id.encode()) % WEEK
    changes = history.changes.times
    # Rows that reached right up to the first look cannot have waited for a daily load.
    is_of_loads = history.past_is_of_loads or history.flows or history.is_loaded_often
    limit = longest_wait(
        watch.clock.local(changes),
        history.counts.times,
        0 if is_of_loads else watch.clock.local_at(history.past_until),
        watch.options.sensitivity,
        is_trickle=0 < np.abs(np.diff(history.counts.values[-3:])).sum() < _TRICKLE_ROWS,
    )
    age = at - float(
        changes[-1] if len(changes) else history.counts.time(0) if history.counts else at
    )
    if age >= SHORTEST_SPAN_S and history.flows:
        # Either it has stopped, or it is loaded in batches after all.
        history.load_gap = None
        if limit and history.past_is_of_loads and _is_always_busy(history):
            limit = SHORTEST_SPAN_S - 1
    if last and last.is_anomaly and not has_changed:
        # Only a change ends a stop, whatever has been learnt since.
        limit = last.expected_high
    verdict = Verdict(age) if limit is None else Verdict(age, 0, limit)
    result = watch.result("freshness", verdict, unit="seconds unchanged")
    if limit is not None and age > max(SILENCE_SETTLES_S, 3 * limit) and watch.is_told(result):
        history.changes = Series()
        result = watch.result("freshness", Verdict(age), unit="seconds unchanged")
        return [watch.settle(result, f"{result.found}. {NOW_USUAL}")]
    return [watch.settle(result, "is changing again" if has_changed else None)]


def _is_always_busy(history: TableHistory) -> bool:
    """Whether it has gained rows in each hour of the last week, and many in the last one."""
    times, values = history.counts.times, history.counts.values
    ends = history.changes.time(-1) - HOUR * np.arange(WEEK // HOUR + 1)[::-1]
    gains = np.diff(np.interp(ends, times, values))
    return bool(gains.min() > 0 and gains[-1] >= _BUSY_ROWS)
