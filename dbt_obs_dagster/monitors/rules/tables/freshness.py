"""Judges how long a table has gone without a change, by its own rhythm."""

import numpy as np

from dbt_obs_dagster.monitors.rules.detector.arrays import Floats, median, quantile
from dbt_obs_dagster.monitors.rules.detector.calendar import DAY, HOUR, WEEK
from dbt_obs_dagster.monitors.rules.detector.clocks import clock_changes
from dbt_obs_dagster.monitors.rules.verdicts import WIDTH
from dbt_obs_dagster.settings.sections.monitors import Sensitivity

_LEAST_CHANGES = 6
# A run may end this share of its interval sooner than the one before.
_EARLY = 0.06
_WEEKS = np.arange(1, 7) * float(WEEK)
# Timestamps may say when things happened, and not when a daily load brought them.
_UNTIL_SEEN_TO_CHANGE = 26 * HOUR


def longest_wait(
    changes: Floats, reads: Floats, past_until: float, sensitivity: Sensitivity, is_trickle: bool
) -> float | None:
    """How long after its last change the next is overdue, or None while that is unknown.

    `changes` are the times at which a change was found, and `reads` those at which one could have
    been. Changes up to `past_until` were not seen, but worked out from the times of events. A
    trickle of rows may miss a look by chance.
    """
    recent = reads[-25:]
    read_gaps = recent[1:] - recent[:-1]
    events = int(changes.searchsorted(past_until, "right"))
    if events and len(loads := changes[events:]):
        # Events may go on all day, and be loaded at once.
        load_gap = quantile(np.diff(changes[events - 1 :][:9]), 0.25)
        past = _as_looks_find_them(changes[: events + 1], load_gap)
        changes = np.append(past[:-1], loads)
    changes = _as_looks_find_them(_one_for_each_load(changes), median(read_gaps[-3:]))
    if len(changes) < _LEAST_CHANGES or changes[-1] - changes[0] < WEEK + DAY:
        return None
    gaps = changes[1:] - changes[:-1]
    typical = median(gaps[-200:])
    if typical > 4 * DAY:
        usual, excess = quantile(gaps, 0.75), gaps - typical
    else:
        usual = _usual_wait(changes, typical)
        first = int(changes.searchsorted(changes[0] + WEEK))
        excess = gaps[first:] - _waits(changes, changes[first:-1] - WEEK, typical).clip(typical)
    # A rhythm that has become slower counts after a few changes.
    seen = gaps[changes[:-1].searchsorted(past_until, "right") :][-5:]
    unseen = _UNTIL_SEEN_TO_CHANGE + usual * (usual > _UNTIL_SEEN_TO_CHANGE)
    usual = max(usual, median(seen) if len(seen) else unseen, HOUR)

    read_gap = max(quantile(read_gaps, 0.25), median(read_gaps[-3:]))
    is_regular = len(excess) >= 4 and quantile(np.abs(excess), 0.8) <= typical / 4
    misses = np.count_nonzero(excess > max(typical / 4, HOUR / 2))
    is_clockwork = is_regular and len(excess) >= 12 and misses <= min(len(excess) // 30, 2)
    if is_clockwork and sensitivity != "low":
        if read_gap < 0.75 * typical:
            # It is read often enough to tell when it is due. The hour allows for the clocks.
            return round(usual + max(1.5 * HOUR, 2 * quantile(excess, 0.97)))
        # Every run has found a change, so the first that finds none is news. One run by hand
        # would put the last change at another time than its peers.
        if typical > DAY / 2:
            return round(usual - HOUR)
        is_on_time = not (misses or is_trickle) and gaps[-1] > 0.75 * typical
        return round(usual + typical * (-_EARLY if is_on_time else 0.5))
    grace = max(typical / 4, min(1.5 * typical, 3 * HOUR), 4 * quantile(excess, 0.9))
    if len(excess) >= 100:
        grace = max(grace, 2 * quantile(excess, 0.985))
    if not is_regular:
        # Chance makes some gaps much longer than any so far. The longest may have been an outage.
        grace = max(grace, (2 if len(gaps) >= 30 else 4) * float(np.partition(gaps, -2)[-2]))
    return round(usual + WIDTH[sensitivity] * grace)


def _usual_wait(changes: Floats, typical: float) -> float:
    """That from the same time in earlier weeks, so a table may rest at night and at weekends."""
    last = changes.item(-1)
    peers = (last - _WEEKS)[last - _WEEKS >= changes[0]]
    # For some weeks after clocks have changed, a night may begin and end an hour off its peers.
    has_moved = typical < 2 * HOUR and bool(clock_changes(last - 5 * WEEK, last + 3 * DAY))
    usual = max(
        float(np.sort(_waits(changes, peers + shift, typical))[len(peers) // 2])
        for shift in ((-HOUR, 0, HOUR) if has_moved else (0,))
    )
    return usual + HOUR * (has_moved and usual > 2.5 * HOUR)


def _one_for_each_load(changes: Floats) -> Floats:
    """A slow load is found by several looks in a row, and by more on some days than on others."""
    gaps = changes[1:] - changes[:-1]
    if not len(gaps) or not median(gaps) < 1.5 * HOUR < 5 * HOUR < gaps.mean():
        return changes
    starts: Floats = changes[np.append(True, gaps > 3.5 * HOUR)]
    return starts


def _as_looks_find_them(changes: Floats, read_gap: float) -> Floats:
    """A past is known by the hour, but a nightly look or load makes only one change of each day."""
    recent = changes[-200:]
    if read_gap < 3 * HOUR or read_gap < 3 * median(recent[1:] - recent[:-1]) or len(recent) < 2:
        return changes
    step = round(read_gap / HOUR) * HOUR
    looks: Floats = changes[-1] - step * np.unique((changes[-1] + HOUR / 2 - changes) // step)[::-1]
    return looks


def _waits(changes: Floats, starts: Floats, typical: float) -> Floats:
    """The time from each start to the next change, passing over one that only came a bit late."""
    following = changes.take(changes.searchsorted(starts + typical / 2), mode="clip")
    return following - starts
