"""The volume monitor of one read: which rule judges it, and when an incident is over."""

from math import ceil, floor

from msgspec import structs

from dbt_obs_dagster.domain.text import counted
from dbt_obs_dagster.monitors.rules.detector.calendar import DAY
from dbt_obs_dagster.monitors.rules.detector.pattern import (
    DAYS_TO_ADOPT_A_DROP,
    DAYS_TO_ADOPT_A_RISE,
)
from dbt_obs_dagster.monitors.rules.results import NOW_USUAL, Result
from dbt_obs_dagster.monitors.rules.tables.counts import Counts
from dbt_obs_dagster.monitors.rules.tables.gains import Gain, judge_gain
from dbt_obs_dagster.monitors.rules.tables.history import Series
from dbt_obs_dagster.monitors.rules.tables.plain import (
    emptied,
    is_purge,
    is_restless,
    plain_anomaly,
    rolls,
    still_short,
)
from dbt_obs_dagster.monitors.rules.tables.volume import judge_rows
from dbt_obs_dagster.monitors.rules.tables.watch import BACK_TO_NORMAL, Watch
from dbt_obs_dagster.monitors.rules.tables.watch_freshness import SILENCE_SETTLES_S
from dbt_obs_dagster.monitors.rules.verdicts import Verdict

_WITH_THE_EXTRA = "is growing as usual again, but still has the extra rows"
_NEARLY_EVERY = 0.98
_OWED_FOR_S = 3 * DAY
# What is owed is an estimate, so a repair may be this much larger.
_DOUBT = 1.3
# The least share of it that a repair settles. Missing rows may come in several loads.
_LEAST_BROUGHT, _LEAST_TAKEN = 0.2, 0.6


def watch_volume(watch: Watch) -> list[Result]:
    if (rows := watch.read.rows) is None:
        return []
    history, counts = watch.history, Counts.of(watch.history)
    last = watch.standing.get(watch.key("volume"))
    told = last if last and last.is_anomaly else None
    if not len(counts.values):
        return [watch.judged("volume", Verdict(rows), unit="rows")]
    step = rows - counts.values.item(-1)
    if not told and watch.at > history.owed_until:
        history.owed = 0
    if watch.read.needs_rows and not rows and (step or (told and told.is_plain)):
        return [_without_its_rows(watch, counts, told)]
    if (
        any(anomaly.monitor == "repeated_rows" for anomaly, _ in watch.ended)
        and rows >= -0.9 * step
    ):
        return [_after_repeats(watch, counts, rows)]
    if not step and last and not (told and told.is_plain):
        # Whether a table should have changed by now is for its freshness to say.
        if counts.grows and (told or not _changed_without_a_gain(watch, counts)):
            return []
        if last.status == "pass" and not counts.grows:
            return [watch.settle(watch.again(last))]
    if told and told.is_plain:
        return [_after_a_plain_one(watch, counts, rows, told)]
    if step < 0 and counts.times[0] < history.past_until and rolls(counts):
        return [_forget_the_past(watch, counts, rows)]
    owed = history.owed
    result, is_new_level = _judged(watch, counts, rows, told)
    if not told or result.is_anomaly:
        return [watch.settle(result)]
    if owed and not history.owed:
        return [_recover(watch, result, _repaired(owed))]
    if result.status == "learning":
        return [result]
    if is_new_level and _has_lasted(watch, told):
        return [_recover(watch, result, f"{result.found}. {NOW_USUAL}")]
    if not _is_back(result, told):
        return [result]
    if told.value < 0 and result.value < -told.value:
        return [_recover(watch, result, _without(-told.value))]
    return [_recover(watch, result, BACK_TO_NORMAL + result.words)]


def _without_its_rows(watch: Watch, counts: Counts, told: Result | None) -> Result:
    """However often that happens and however long it lasts, it would empty the held models."""
    before = counts.values.item(-1)
    had = (told.usual if told and told.is_plain else None) or before
    watch.history.owed += before
    watch.history.owed_until = watch.at + _OWED_FOR_S
    return watch.judged("volume", Verdict(0, had, had, had), unit="rows", detail=emptied(had))


def _after_repeats(watch: Watch, counts: Counts, rows: int) -> Result:
    """The copies may have been deleted, with or without a new load, so this gain says nothing."""
    history, step = watch.history, rows - counts.values.item(-1)
    history.owed *= step > 0
    verdict, unit = Verdict(rows), "rows"
    if counts.grows:
        history.counts = Series.of(counts.times, counts.values + step)
        verdict, unit = Verdict(step), "rows added"
    result = watch.result("volume", verdict, unit=unit, detail="not judged: a repair")
    return _recover(watch, result, BACK_TO_NORMAL + "repeats no more rows")


def _changed_without_a_gain(watch: Watch, counts: Counts) -> bool:
    """Its freshness passes then, though nearly every other look has found new rows."""
    changes = watch.history.changes
    has_changed = len(changes) > 0 and changes.time(-1) == watch.at
    return has_changed and len(counts.changes) >= _NEARLY_EVERY * len(counts.values)


def _judged(watch: Watch, counts: Counts, rows: int, told: Result | None) -> tuple[Result, bool]:
    """The result by itself, and whether it passes only at a new level."""
    read, history, at = watch.read, watch.history, watch.at
    had = counts.values.item(-1)
    step, unit = rows - had, "rows added" if counts.grows else "rows"
    is_repair = _DOUBT * history.owed <= step < 0 and rows > 0
    # Nothing that is done above a table explains why it has no rows at all.
    excuse = read.excuse if step and (rows or read.node.resource_type == "seed") else None
    if excuse and (counts.grows or read.node.resource_type == "seed"):
        # The history is moved to meet the new count, so that the jump is not a load.
        history.counts = Series.of(counts.times, counts.values + step)
    if not (excuse or is_repair) and step < 0 and is_purge(counts, at, rows):
        excuse, history.settled_at = "a purge", at
    if excuse:
        verdict = Verdict(step if counts.grows else rows)
        return watch.result("volume", verdict, unit=unit, detail=f"not judged: {excuse}"), False
    if not is_repair and (words := plain_anomaly(counts, at, rows)):
        history.owed, history.owed_until = history.owed - step, at + _OWED_FOR_S
        verdict = Verdict(rows, had, had, had)
        return watch.result("volume", verdict, unit="rows", detail=words), False
    if counts.grows:
        verdict = _with_repairs(watch, judge_gain(watch, counts, rows, bool(told)), bool(told))
        if not step and verdict.status != "pass" and watch.key("volume") not in watch.standing:
            # It has only just been learnt, and the last load is not this attempt's to judge.
            verdict = Verdict(0)
    else:
        verdict = judge_rows(counts, at, rows, watch.clock, watch.options.sensitivity)
        if verdict.status == "anomaly" and rows > (verdict.usual or rows):
            history.owed, history.owed_until = (verdict.usual or 0) - rows, at + _OWED_FOR_S
    return watch.result("volume", verdict, unit=unit), verdict.is_new_level


def _with_repairs(watch: Watch, gain: Gain, is_told: bool) -> Verdict:
    """Lets a gain make up for earlier ones, and keeps the account of what is owed."""
    history, verdict = watch.history, gain.verdict
    if verdict.low is None or verdict.high is None or verdict.usual is None:
        return verdict
    owed, value, excess = history.owed, verdict.value, verdict.value - verdict.usual
    if 0 < _LEAST_BROUGHT * owed < excess:
        verdict = structs.replace(verdict, high=ceil(verdict.high + _DOUBT * owed))
    elif owed < 0 and excess < _LEAST_TAKEN * owed:
        # The copies may be deleted between two loads.
        low = floor(_DOUBT * owed + (verdict.low or 0) * (value >= 0))
        verdict = structs.replace(verdict, low=low)
    elif not (is_told or gain.due or verdict.status == "anomaly"):
        return verdict
    left = max(owed + gain.due - value, 0) if gain.due else owed - excess * gain.share
    is_settled = owed and verdict.status == "pass" and left / owed < 1 - _LEAST_TAKEN
    history.owed, history.owed_until = 0 if is_settled else left, watch.at + _OWED_FOR_S
    if verdict is not gain.verdict:
        history.settled_at = watch.at
    return verdict


def _after_a_plain_one(watch: Watch, counts: Counts, rows: int, told: Result) -> Result:
    """It is over once the count is about what it was, or the table is loaded as usual again."""
    history, had, before = watch.history, told.usual or 0, counts.values.item(-1)
    watch.history.owed_until = watch.at + _OWED_FOR_S
    if (rows - told.value) / (had - told.value) > _LEAST_TAKEN:
        # The loads of the meantime may follow.
        missed = 2 * counts.gain_a_day * _age(watch, told) / DAY * counts.grows
        history.owed = max(had + missed - rows, 0)
        return _recover(
            watch, _as_it_is(watch, rows), BACK_TO_NORMAL + f"has {counted(rows, 'row')}"
        )
    if _has_lasted(watch, told):
        result = _as_it_is(watch, rows)
        return _recover(watch, result, f"{result.found}. {NOW_USUAL}")
    # A few new rows would make it grow as usual, and cost the held models all the others.
    if watch.read.needs_rows and (words := still_short(had, rows)):
        return watch.judged("volume", Verdict(rows, had, had, had), unit="rows", detail=words)
    if rows != before:
        result, _ = _judged(watch, counts, rows, told)
        if result.is_plain and not rows:
            return watch.settle(structs.replace(result, usual=had))
        # The count of a table that is replaced may rise a little without a repair.
        is_loaded = rows > before and (counts.grows or not is_restless(counts))
        if is_loaded and not result.is_anomaly:
            words = _without(had - told.value) if told.value < had else _WITH_THE_EXTRA
            return _recover(watch, result, words)
    return watch.settle(watch.again(told))


def _forget_the_past(watch: Watch, counts: Counts, rows: int) -> Result:
    """The times of its rows made it look as if it grew."""
    seen = counts.times >= watch.history.past_until
    watch.history.counts = Series.of(counts.times[seen], counts.values[seen])
    watch.history.owed = 0
    result = watch.result("volume", Verdict(rows), unit="rows")
    return _recover(watch, result, "deletes old rows as it gains new ones, which is now expected")


def _as_it_is(watch: Watch, rows: int) -> Result:
    return watch.result("volume", Verdict(rows, rows, rows, rows), unit="rows")


def _recover(watch: Watch, result: Result, words: str) -> Result:
    watch.history.settled_at = watch.at
    return watch.settle(result, words)


def _without(lost: float) -> str:
    return f"is growing again, but without the {counted(int(lost), 'row')} it lost"


def _repaired(owed: float) -> str:
    return BACK_TO_NORMAL + (
        "has the rows that were missing" if owed > 0 else "has lost the extra rows"
    )


def _has_lasted(watch: Watch, told: Result) -> bool:
    """Whether an anomaly is old enough to count as a new level."""
    days = DAYS_TO_ADOPT_A_RISE if told.value > (told.usual or 0) else DAYS_TO_ADOPT_A_DROP
    needed = SILENCE_SETTLES_S if told.is_plain and not told.value else (days - 0.5) * DAY
    return _age(watch, told) > needed


def _age(watch: Watch, told: Result) -> float:
    return watch.at - (told.since or told.measured_at).timestamp()


def _is_back(result: Result, told: Result) -> bool:
    """Whether the value is nearer to the usual than to a continuing anomaly.

    A quiet hour's range is wide, so it may pass while the incident goes on. That would give a
    recovery each night and an alert each morning.
    """
    if not (told.usual and result.usual):
        return True
    then, now = min(max(told.value / told.usual, 0), 3), result.value / result.usual
    could_pass = (result.expected_low or 0) <= then * result.usual <= (result.expected_high or 0)
    return (now - then) / (1 - then) >= (0.85 if could_pass else 0.5) if then != 1 else True
