"""The freshness monitor of one read."""

from zlib import crc32

from msgspec import structs

from dbt_obs_dagster.monitors.rules.detector.calendar import DAY, WEEK
from dbt_obs_dagster.monitors.rules.results import Result
from dbt_obs_dagster.monitors.rules.tables.freshness import longest_wait
from dbt_obs_dagster.monitors.rules.tables.history import Series
from dbt_obs_dagster.monitors.rules.tables.watch import NOW_USUAL, Watch
from dbt_obs_dagster.monitors.rules.verdicts import Verdict

# After this long, a table that has stopped is taken as the way things are.
_SILENCE_SETTLES_S = 14 * DAY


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
    limit = longest_wait(
        watch.clock.local(changes),
        history.counts.times,
        watch.clock.local_at(history.past_until),
        watch.options.sensitivity,
    )
    age = at - float(
        changes[-1] if len(changes) else history.counts.time(0) if history.counts else at
    )
    verdict = Verdict(age) if limit is None else Verdict(age, 0, limit)
    result = watch.result("freshness", verdict, unit="seconds unchanged")
    if limit is not None and age > max(_SILENCE_SETTLES_S, 3 * limit) and watch.is_told(result):
        history.changes = Series()
        result = watch.result("freshness", Verdict(age), unit="seconds unchanged")
        return [watch.settle(result, f"{result.found}. {NOW_USUAL}")]
    return [watch.settle(result, "is changing again" if has_changed else None)]
