"""The volume monitor of one read."""

import numpy as np

from dbt_obs_dagster.monitors.rules.detector.calendar import DAY, DAYS_COMPARED, HOUR
from dbt_obs_dagster.monitors.rules.measurements import Past
from dbt_obs_dagster.monitors.rules.results import Result
from dbt_obs_dagster.monitors.rules.tables.history import Series
from dbt_obs_dagster.monitors.rules.tables.volume import Counts, judge_rows, judge_rows_added
from dbt_obs_dagster.monitors.rules.tables.watch import Watch
from dbt_obs_dagster.monitors.rules.verdicts import Verdict

_OWED_FOR_S = 3 * DAY


def learn_past(watch: Watch, past: Past, rows: int) -> None:
    if not past.rows_by_age:
        return
    oldest = max(past.rows_by_age) + 1
    by_age = np.zeros(max(oldest, DAYS_COMPARED * 24 * past.has_older_rows) + 1)
    by_age[list(past.rows_by_age)] = list(past.rows_by_age.values())
    # The table as it stood an hour ago, two hours ago, and so on. Its first hour may be a part.
    counts = np.maximum(rows - by_age.cumsum(), 0)[: len(by_age) - 2][::-1]
    times = watch.at - HOUR * np.arange(len(counts), 0, -1, dtype=np.float64)
    watch.history.counts = Series.of(times, counts)
    watch.history.changes = Series.of(times[1:][counts[1:] != counts[:-1]], np.array([]))
    watch.history.past_until, watch.history.token = watch.at, None


def watch_volume(watch: Watch) -> list[Result]:
    read, history, at = watch.read, watch.history, watch.at
    if (rows := read.rows) is None:
        return []
    counts = Counts.of(history.counts)
    last = watch.standing.get(watch.key("volume"))
    step = rows - float(counts.values[-1]) if len(counts.values) else None
    unit = "rows added" if counts.grows else "rows"
    if step and read.excuse:
        # The history is moved to meet the new count, so that the jump is not a load.
        if counts.grows or read.node.resource_type == "seed":
            history.counts = Series.of(counts.times, counts.values + step)
        verdict, why = Verdict(step if counts.grows else rows), f"not judged: {read.excuse}"
        return [watch.judged("volume", verdict, unit=unit, detail=why)]
    if step == 0 and last and (counts.grows or last.status == "pass"):
        # Whether a table should have changed by now is for its freshness to say.
        return [] if counts.grows else [watch.settle(watch.again(last))]
    sensitivity = watch.options.sensitivity
    if not counts.grows:
        verdict = judge_rows(counts, at, rows, watch.clock, sensitivity)
        return [watch.judged("volume", verdict, unit=unit)]
    owed = history.owed if at < history.owed_until else 0
    verdict = judge_rows_added(counts, at, rows, watch.clock, sensitivity, owed)
    if step == 0:
        # It has only just been learnt, and the last load is not this attempt's to judge.
        verdict = verdict if verdict.status == "pass" else Verdict(0)
    if verdict.low is not None and verdict.usual is not None and verdict.value < verdict.low:
        history.owed = owed + verdict.usual - verdict.value
        history.owed_until = at + _OWED_FOR_S
    return [watch.judged("volume", verdict, unit=unit)]
