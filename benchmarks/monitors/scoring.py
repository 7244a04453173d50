"""Plays the scenarios through the real rules, and counts their alerts."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from math import inf
from typing import TypeVar

import numpy as np

from benchmarks.monitors import site
from benchmarks.monitors.batches import DAY, HOUR, MINUTE, Array, Table, World
from benchmarks.monitors.scenarios import INCIDENTS, QUIET, TABLES, Incident, Scenario
from dbt_obs_dagster.monitors.rules.measurements import Measurements

PARTS = ("tuned on", "held out")
_SPRING = datetime(2025, 4, 7, tzinfo=UTC).timestamp()
_AGE_DAYS = 120
# Each incident is played on this many tables, which differ in their noise and their dates.
_DRAWS = 3
_Case = TypeVar("_Case", Scenario, Incident)


class Play:
    """One table, and the times at which runs look at it."""

    def __init__(self, scenario: Scenario, seed: Sequence[int], days: float) -> None:
        self.scenario, self.random = scenario, np.random.default_rng(seed)
        random, step = self.random, scenario.step
        start = (scenario.start.timestamp() if scenario.start else 0) or (
            _SPRING + DAY * int(random.integers(60))
        )
        start += HOUR * (3 if step == DAY else int(random.integers(24)))
        end = start + days * DAY
        world = World(random, start - _AGE_DAYS * DAY, end, scenario.zone)
        self.table = TABLES[scenario.table](world)
        ticks = np.arange(start, end, step)
        self.scheduled = ticks + MINUTE * random.uniform(2, 5, len(ticks))
        self._by_hand = random.uniform(self.scheduled[0], end, int(scenario.by_hand * days))

    def watch(self, table: Table, until: float = inf) -> site.Site:
        node, column = site.source("table"), self.scenario.timestamp
        shop, looks = site.Site(node), np.sort(np.append(self.scheduled, self._by_hand)).round()
        for time in looks[looks <= until + 1]:
            at, (rows, token), measured = datetime.fromtimestamp(time, UTC), table.at(time), None
            if column and rows:
                measured = Measurements(pasts={node.node_id: table.past(time, column)})
                column = None
            shop.run(at, {node: site.state(at, rows, token=token)}, measured)
        return shop

    def looks_at_loads(self, after: float) -> Array:
        """The scheduled looks that would see a new load. In a table with none, all of them do."""
        loads = self.table.loaded[(self.table.loaded >= after) & (self.table.rows > 0)]
        places = np.unique(np.searchsorted(self.scheduled, loads))
        looks = self.scheduled[places[places < len(self.scheduled)]]
        return looks if len(looks) else self.scheduled[self.scheduled > after]


def false_alerts(scenario: Scenario, seed: Sequence[int]) -> list[str]:
    play = Play(scenario, seed, scenario.days)
    return [f"{a.measured_at:%a %m-%d %H:%M} {a.words}" for a in play.watch(play.table).alerts]


def outcome(incident: Incident, seed: Sequence[int]) -> tuple[bool, bool, list[str]]:
    """Whether it is found within two loads, whether it has one alert and one recovery, and all."""
    scenario, step = incident.scenario, incident.scenario.step
    play = Play(scenario, seed, scenario.days + (60 if step == DAY else 20))
    start = play.scheduled[0] + scenario.days * DAY + 1
    # A fault of one load hits all of it. The others begin at any moment.
    if incident.loads == 1:
        start = play.scheduled[play.scheduled < play.looks_at_loads(start)[0]][-1] + 1
    else:
        start += play.random.uniform(0, step)
    looks = play.looks_at_loads(start)
    end = inf if incident.loads == inf else looks[int(incident.loads) - 1] + MINUTE
    # The table is watched for long enough to show an echo, a day or a week later.
    until = start + 12 * DAY if end == inf else max(end + min(30 * step, 9 * DAY), looks[1])
    if play.table.loaded.max() < start:
        # No load can end an incident of this table, so it takes days to count as usual.
        until += 4 * DAY * (step >= HOUR)
    elif end < inf:
        until = max(until, play.looks_at_loads(end)[:2].max())
    shop = play.watch(incident.fault(play.table, start, end), until)
    alerts = [alert for alert in shop.alerts if alert.measured_at.timestamp() >= start]
    is_found = bool(alerts) and alerts[0].measured_at.timestamp() <= looks[1] + 1
    is_told_once = len(alerts) == 1 and len(shop.recoveries) == len(shop.alerts)
    story = [f"{(a.measured_at.timestamp() - start) / HOUR:+.1f} h {a.words}" for a in shop.alerts]
    return is_found, is_told_once, story + [f"over: {words}" for words in shop.recoveries]


def _of_part(cases: Sequence[_Case], part: str, only: str) -> Iterator[tuple[list[int], _Case]]:
    for place, case in enumerate(cases):
        if PARTS[place % 3 == 2] == part and only in str(case):
            yield [PARTS.index(part), place], case


def score(part: str, only: str = "") -> bool:
    """Prints each miss and false alert, and returns whether the targets are met."""
    played = found = told_once = alerts = 0
    for seed, incident in _of_part(INCIDENTS, part, only):
        for draw in range(_DRAWS):
            is_found, is_told_once, story = outcome(incident, [*seed, draw])
            played, found = played + 1, found + is_found
            told_once += is_found and is_told_once
            if not (is_found and is_told_once):
                title = "not told once" if is_found else "missed"
                print(f"  {title}: {incident} ({draw})", *story[:6], sep="\n      ", flush=True)
    days = 0.0
    for seed, scenario in _of_part(QUIET, part, only):
        false = false_alerts(scenario, seed)
        alerts, days = alerts + len(false), days + scenario.days
        if false:
            print(f"  {len(false)} false: {scenario}", *false[:4], sep="\n      ", flush=True)
    print(
        f"Scenarios, {part}: {found} of {played} incidents found within two loads, {told_once} of "
        f"them with one alert and one recovery. {alerts} false alerts in {days:,.0f} table-days."
    )
    return found >= 0.9 * played and 200 * alerts < days
