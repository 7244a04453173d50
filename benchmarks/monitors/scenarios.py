"""Tables with an incident, and quiet ones. They are model-written, and so are their labels.

Every third of each list is held out from tuning, so add new ones only at the end.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from math import inf

from benchmarks.monitors.batches import (
    DAY,
    HOUR,
    Fault,
    Table,
    World,
    batched,
    copied,
    loads_of,
    loses,
    purged,
    stopped,
)
from benchmarks.monitors.simulated import Shape, daily, month_end, office_hours, weekly


def at_hour(hour: int, *more: Shape) -> Shape:
    return lambda at: at.hour == hour and all(shape(at) for shape in more)


def always(_: datetime) -> bool:
    return True


def weekday(at: datetime) -> bool:
    return at.weekday() < 5


def sunday(at: datetime) -> bool:
    return at.weekday() == 6


def first(at: datetime) -> bool:
    return at.day == 1


def growing(world: World, a_day: float) -> Shape:
    return lambda at: float((1 + a_day) ** ((at.timestamp() - world.end) / DAY))


def shop(world: World, an_hour: float = 2_000, noise: float = 0.05, tails: float = inf) -> Table:
    return world.stream(an_hour, daily, weekly, noise=noise, tails=tails)


def _backfilled(world: World) -> Table:
    """The table began with one load of all its earlier rows, two weeks before it is watched."""
    table = shop(world)
    begun = world.start + 106 * DAY
    return Table(table.rows, table.happened, table.loaded.clip(begun), table.deleted)


TABLES: dict[str, Callable[[World], Table]] = {
    "stream": shop,
    "small stream": lambda w: shop(w, 150),
    "noisy stream": lambda w: shop(w, 500, noise=0.15),
    "growing stream": lambda w: w.stream(5_000, daily, weekly, growing(w, 0.01)),
    "heavy tails": lambda w: shop(w, 20_000, noise=0.1, tails=3),
    "bursts": lambda w: w.stream(600, daily, noise=0.25, tails=2.5),
    "sensors": lambda w: w.stream(50_000, noise=0.01),
    "office hours": lambda w: w.stream(400, office_hours, noise=0.1),
    "trickle": lambda w: w.stream(1, daily),
    "rare events": lambda w: w.stream(0.04),
    "late rows": lambda w: w.delayed(shop(w), share=0.2, hours=6),
    "backfilled": _backfilled,
    "hourly batch": lambda w: batched(shop(w), w.when(always, 20, 15)),
    "hourly batch near the look": lambda w: batched(shop(w), w.when(always, 0, 6)),
    "six-hourly batch": lambda w: batched(shop(w), w.when(lambda at: at.hour % 6 == 0, 10, 20)),
    "nightly batch": lambda w: batched(shop(w, 400), w.when(at_hour(1), 15, 30)),
    "unpunctual batch": lambda w: batched(shop(w, 400), w.when(at_hour(4), 0, 150)),
    "three loads a day": lambda w: batched(
        shop(w), w.when(lambda at: at.hour in (8, 12, 16), 10, 20)
    ),
    "slow nightly load": lambda w: w.delayed(
        batched(shop(w, 400), w.when(at_hour(1), 15, 30)), share=1, hours=0.4
    ),
    "weekday batch": lambda w: batched(
        w.stream(900, office_hours), w.when(at_hour(19, weekday), 30)
    ),
    "weekly batch": lambda w: batched(shop(w, 100), w.when(at_hour(22, sunday), 10, 30)),
    "monthly batch": lambda w: batched(shop(w, 20), w.when(at_hour(6, first), 10, 30)),
    "month-end batch": lambda w: batched(w.stream(300, month_end), w.when(at_hour(23), 40, 10)),
    "month to date": lambda w: purged(shop(w), w.when(at_hour(0, first)), 0),
    "month to date batch": lambda w: purged(
        batched(shop(w, 400), w.when(at_hour(1), 15, 30)), w.when(at_hour(1, first)), 0
    ),
    "daily purge": lambda w: purged(shop(w), w.when(at_hour(2), 30), 30),
    "weekly purge": lambda w: purged(shop(w), w.when(at_hour(4, sunday), 30), 28),
    "monthly purge": lambda w: purged(shop(w), w.when(at_hour(4, first), 30), 90),
    "rolling window": lambda w: purged(shop(w), w.when(always, 45), 14),
    "rebuilt": lambda w: w.rebuilt(
        80_000, w.when(at_hour(1), 20, 30), growing(w, 0.002), noise=0.001
    ),
    "rebuilt hourly": lambda w: w.rebuilt(12_000, w.when(always, 30, 10), noise=0.01),
    "yesterday's extract": lambda w: w.rebuilt(9_000, w.when(at_hour(1), 20), weekly, noise=0.06),
    "queue": lambda w: purged(w.stream(30, daily), w.when(always, 0, 50), 0),
    "staging": lambda w: purged(
        batched(shop(w, 400), w.when(at_hour(1), 15, 90)), w.when(at_hour(3), 0, 20), 0
    ),
    "lookup": lambda w: w.fixed(250),
    "tiny": lambda w: w.rebuilt(3, w.when(at_hour(1), 20), noise=0.7),
    "dimension": lambda w: w.fixed(12_000) + w.stream(0.3, office_hours),
}


@dataclass(frozen=True)
class Scenario:
    table: str
    # The seconds between scheduled looks. Runs by hand come on top, this many a day.
    step: int
    # The column that its past is learnt from, if any: `loaded` or `happened`.
    timestamp: str | None
    # How long it is watched, or for an incident how long it has been watched by then.
    days: float
    by_hand: float = 0
    # The business's zone. The settings say UTC.
    zone: str = "UTC"
    # The first look. By default it is drawn from the spring.
    start: datetime | None = None

    def __str__(self) -> str:
        looks = {HOUR: "hourly", DAY: "nightly"}.get(self.step, f"every {self.step // 60} min")
        more = [self.timestamp, self.by_hand and "by hand", self.zone != "UTC" and self.zone]
        return ", ".join([self.table, looks, f"{self.days:g} d", *map(str, filter(None, more))])


@dataclass(frozen=True)
class Incident:
    name: str
    fault: Fault
    # How many loads it lasts, of those that a look can tell apart.
    loads: float
    scenario: Scenario

    def __str__(self) -> str:
        return f"{self.name}: {self.scenario}"


_MARCH, _OCTOBER = datetime(2025, 2, 20, tzinfo=UTC), datetime(2025, 9, 25, tzinfo=UTC)
_BERLIN, _NEW_YORK, _LOS_ANGELES = "Europe/Berlin", "America/New_York", "America/Los_Angeles"

QUIET = [
    Scenario("stream", HOUR, "loaded", 40, by_hand=2),
    Scenario("stream", DAY, None, 120, by_hand=0.3),
    Scenario("small stream", HOUR, None, 40, by_hand=1),
    Scenario("noisy stream", HOUR, "happened", 40),
    Scenario("growing stream", DAY, "loaded", 120),
    Scenario("growing stream", HOUR, "loaded", 40),
    Scenario("heavy tails", HOUR, "loaded", 40),
    Scenario("bursts", HOUR, None, 40),
    Scenario("heavy tails", HOUR, None, 40, by_hand=1),
    Scenario("heavy tails", DAY, None, 120),
    Scenario("sensors", HOUR, "loaded", 30, by_hand=3),
    Scenario("bursts", HOUR, "happened", 40),
    Scenario("office hours", HOUR, "loaded", 40, by_hand=1),
    Scenario("trickle", HOUR, "loaded", 40),
    Scenario("rare events", DAY, "happened", 120),
    Scenario("rare events", HOUR, None, 40),
    Scenario("late rows", HOUR, "happened", 30),
    Scenario("late rows", DAY, "happened", 90),
    Scenario("backfilled", HOUR, "loaded", 30),
    Scenario("hourly batch", HOUR, "happened", 30, by_hand=2),
    Scenario("hourly batch", HOUR, "loaded", 30, by_hand=2),
    Scenario("hourly batch near the look", HOUR, "loaded", 30),
    Scenario("six-hourly batch", HOUR, "happened", 30),
    Scenario("backfilled", DAY, "loaded", 90),
    Scenario("nightly batch", HOUR, "happened", 40),
    Scenario("unpunctual batch", HOUR, "loaded", 40),
    Scenario("unpunctual batch", HOUR, None, 40, by_hand=1),
    Scenario("weekday batch", DAY, None, 120, by_hand=0.3),
    Scenario("weekly batch", DAY, "loaded", 120),
    Scenario("weekday batch", HOUR, "happened", 40),
    Scenario("monthly batch", DAY, None, 150),
    Scenario("month-end batch", DAY, "loaded", 120),
    Scenario("month-end batch", DAY, None, 120),
    Scenario("month to date", HOUR, "loaded", 65),
    Scenario("month to date batch", DAY, None, 120),
    Scenario("month to date", DAY, None, 120, zone=_NEW_YORK),
    Scenario("daily purge", HOUR, "loaded", 30),
    Scenario("weekly purge", DAY, None, 120),
    Scenario("weekly purge", HOUR, "happened", 40),
    Scenario("monthly purge", DAY, "loaded", 120),
    Scenario("rolling window", HOUR, "loaded", 30),
    Scenario("monthly purge", HOUR, None, 65),
    Scenario("daily purge", DAY, "happened", 90),
    Scenario("rebuilt", HOUR, None, 40),
    Scenario("daily purge", HOUR, None, 30, by_hand=1),
    Scenario("yesterday's extract", DAY, None, 120),
    Scenario("rebuilt hourly", HOUR, "loaded", 30),
    Scenario("rebuilt", DAY, "loaded", 120, by_hand=0.3),
    Scenario("queue", HOUR, None, 30),
    Scenario("staging", HOUR, None, 40),
    Scenario("staging", DAY, "loaded", 90, by_hand=0.3),
    Scenario("lookup", DAY, None, 60),
    Scenario("tiny", DAY, None, 90),
    Scenario("dimension", HOUR, "happened", 40),
    Scenario("office hours", HOUR, "loaded", 50, zone=_BERLIN, start=_MARCH),
    Scenario("nightly batch", HOUR, None, 50, zone=_NEW_YORK, start=_OCTOBER),
    Scenario("office hours", HOUR, None, 50, zone=_NEW_YORK, start=_OCTOBER),
    Scenario("stream", HOUR, "loaded", 50, zone=_BERLIN, start=_OCTOBER),
    Scenario("six-hourly batch", HOUR, "loaded", 35, zone=_LOS_ANGELES, start=_MARCH),
    Scenario("weekday batch", HOUR, "loaded", 50, zone=_BERLIN, start=_OCTOBER),
    Scenario("stream", HOUR, None, 35, zone=_NEW_YORK, start=_MARCH),
    Scenario("month to date batch", HOUR, "happened", 45, zone=_BERLIN),
    Scenario("stream", HOUR, "happened", 50, zone=_BERLIN, start=_MARCH),
    Scenario("three loads a day", HOUR, "loaded", 40),
    Scenario("slow nightly load", HOUR, None, 40),
    Scenario("slow nightly load", HOUR, "loaded", 40),
]

_EMPTY_THEN_RESTORED = loses(1, is_restored=True, keeps_loading=False)
_EMPTY_THEN_LOADED = loses(1, keeps_loading=False)
_MINUTES = 300

INCIDENTS = [
    Incident(name, fault, loads, scenario)
    for name, fault, loads, scenarios in [
        ("emptied, then restored", _EMPTY_THEN_RESTORED, 3, [
            Scenario("stream", HOUR, None, 0),
            Scenario("lookup", DAY, None, 2),
            Scenario("nightly batch", DAY, "loaded", 30),
            Scenario("stream", _MINUTES, "loaded", 0),
            Scenario("rebuilt", HOUR, None, 10),
            Scenario("dimension", HOUR, "happened", 1),
        ]),
        ("emptied, then loaded as usual", _EMPTY_THEN_LOADED, 3, [
            Scenario("hourly batch", HOUR, "loaded", 0.3),
            Scenario("weekday batch", DAY, None, 40),
            Scenario("stream", HOUR, None, 10, by_hand=2),
        ]),
        ("truncated between loads", loses(1), 1, [
            Scenario("weekly purge", DAY, None, 50),
            Scenario("stream", HOUR, "happened", 2),
            Scenario("late rows", DAY, None, 5),
        ]),
        ("lost 80%", loses(0.8, is_restored=True), 2, [
            Scenario("dimension", DAY, None, 1),
            Scenario("daily purge", HOUR, "loaded", 9),
            Scenario("office hours", HOUR, None, 3),
        ]),
        ("lost 25%", loses(0.25), 1, [
            Scenario("nightly batch", DAY, None, 60),
            Scenario("stream", HOUR, "loaded", 2),
            Scenario("dimension", DAY, "happened", 45),
        ]),
        ("loaded all over again", copied(), 1, [
            Scenario("lookup", HOUR, None, 0.2),
            Scenario("stream", HOUR, "loaded", 1),
            Scenario("lookup", DAY, None, 30),
        ]),
        ("loaded all over again, then cleaned", copied(is_repaired=True), 2, [
            Scenario("dimension", DAY, None, 4),
            Scenario("lookup", _MINUTES, None, 0.01),
            Scenario("nightly batch", DAY, None, 35),
        ]),
        ("stopped", stopped(), 4, [
            Scenario("stream", HOUR, "loaded", 0),
            Scenario("nightly batch", DAY, None, 35),
            Scenario("hourly batch", HOUR, None, 16),
            Scenario("office hours", HOUR, "loaded", 3),
            Scenario("rebuilt", DAY, None, 30),
            Scenario("weekday batch", DAY, "loaded", 2),
            Scenario("heavy tails", HOUR, "happened", 9),
            Scenario("weekly batch", DAY, "loaded", 10),
            Scenario("rebuilt hourly", HOUR, None, 10),
        ]),
        ("stopped, then caught up", stopped(catches_up=True), 4, [
            Scenario("stream", _MINUTES, "loaded", 0),
            Scenario("unpunctual batch", HOUR, "loaded", 2),
            Scenario("six-hourly batch", HOUR, "loaded", 0.5),
            Scenario("late rows", HOUR, None, 15, by_hand=2),
            Scenario("nightly batch", DAY, "happened", 5),
            Scenario("small stream", HOUR, "happened", 4),
        ]),
        ("half a load", loads_of(0.5), 1, [
            Scenario("stream", HOUR, "loaded", 0),
            Scenario("nightly batch", DAY, None, 45, by_hand=0.3),
            Scenario("hourly batch", HOUR, "loaded", 5),
            Scenario("nightly batch", HOUR, "loaded", 1),
            Scenario("rebuilt", DAY, None, 30),
            Scenario("weekday batch", DAY, "loaded", 10),
        ]),
        ("half loads, then caught up", loads_of(0.5, is_repaired=True), 3, [
            Scenario("sensors", _MINUTES, "loaded", 0),
            Scenario("month-end batch", DAY, "loaded", 20),
            Scenario("growing stream", HOUR, None, 22, by_hand=1),
        ]),
        ("a doubled load", loads_of(2), 1, [
            Scenario("hourly batch", HOUR, "loaded", 0.2),
            Scenario("yesterday's extract", DAY, None, 45),
            Scenario("nightly batch", DAY, "loaded", 3),
        ]),
        ("a doubled load, then cleaned", loads_of(2, is_repaired=True), 1, [
            Scenario("nightly batch", HOUR, None, 24),
            Scenario("backfilled", DAY, "loaded", 3),
            Scenario("stream", HOUR, "loaded", 0.2),
        ]),
        ("a lasting drop of 40%", loads_of(0.6), inf, [
            Scenario("stream", HOUR, "loaded", 3),
            Scenario("weekday batch", DAY, None, 45),
            Scenario("late rows", DAY, "happened", 25),
        ]),
        ("a drop of 80%", loads_of(0.2), 6, [
            Scenario("noisy stream", HOUR, "loaded", 2),
            Scenario("daily purge", HOUR, None, 15),
            Scenario("heavy tails", HOUR, "loaded", 4),
        ]),
        ("loads of five times the size", loads_of(5), 4, [
            Scenario("heavy tails", HOUR, None, 15),
            Scenario("month to date batch", DAY, None, 70),
            Scenario("office hours", HOUR, "loaded", 6),
        ]),
    ]
    for scenario in scenarios
]  # fmt: skip
