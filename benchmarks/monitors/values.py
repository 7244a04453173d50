"""Scores the value monitors on tables that are odd in ordinary ways, and on incidents in them."""

import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import cycle
from pathlib import Path

from benchmarks.monitors import simulated
from benchmarks.monitors.simulated import DAY, HOUR
from benchmarks.monitors.valued import Kind, Orders

_NIGHTLY = Kind(rows_an_hour=60, every=DAY)
_OFTEN = Kind(rows_an_hour=40, every=4 * HOUR)
_WEEKEND = "dayofweek(loaded_at) in (0, 6)"
_NO_TIME = {"has_timestamp": False}
_FILLED_LATER = {
    "columns": {"email": "cast(null as text)", "status": "'new'"},
    "afterwards": """update orders set email = 'e' || id, status = 's' || id % 6
        where status = 'new' and loaded_at < $now - to_hours(cast(id % 48 as int) - 6)""",
}
_SPENDING = {"afterwards": "update orders set amount = amount + 40 where hash(id, $now) % 20 = 0"}
_PURGED = {"afterwards": "delete from orders where loaded_at < $now - interval 10 days"}


def _with(kind: Kind, **columns: str) -> Kind:
    return replace(kind, columns=columns)


KINDS: dict[str, Kind] = {
    "hourly": Kind(),
    "nightly": _NIGHTLY,
    "every four hours, with no timestamp": replace(_OFTEN, **_NO_TIME),
    "nightly, with no timestamp": replace(_NIGHTLY, **_NO_TIME),
    "sparse": replace(_OFTEN, rows_an_hour=2),
    "on weekdays only": replace(_NIGHTLY, shapes=(lambda at: at.weekday() < 5,)),
    "new": replace(_OFTEN, days_before=0),
    "filled in later": replace(_OFTEN, **_FILLED_LATER),
    "filled in later, nightly": replace(_NIGHTLY, **_FILLED_LATER),
    "more NULLs at weekends": _with(_NIGHTLY, email=f"if({_WEEKEND} and luck < 0.4, null, email)"),
    "heavy tails": _with(_OFTEN, amount="round(5 / pow(luck, 1.2), 2)"),
    "more NULLs at night": _with(
        _OFTEN, country="if(hour(loaded_at) < 6 and luck < 0.5, null, country)"
    ),
    "updated, with no timestamp": replace(_NIGHTLY, **_NO_TIME, **_SPENDING),
    "larger at the month's end": _with(_NIGHTLY, amount="amount * if(day(loaded_at) > 29, 2.5, 1)"),
    "purged, with no timestamp": replace(_NIGHTLY, **_NO_TIME, **_PURGED),
    "refunds": _with(
        _OFTEN, amount="if(luck < 0.05 + 0.2 * (dayofweek(loaded_at) = 1)::int, -amount, amount)"
    ),
    "sparse, with no timestamp": replace(_OFTEN, rows_an_hour=2, **_NO_TIME),
    "growing prices": _with(
        replace(_NIGHTLY, shapes=(simulated.growth,)),
        amount="amount * pow(1.03, dayofyear(loaded_at + interval 60 days))",
    ),
    "a week old": replace(_OFTEN, days_before=7),
    "filled in later, with no timestamp": replace(_NIGHTLY, **_FILLED_LATER, **_NO_TIME),
    "one country at weekends": _with(_NIGHTLY, country=f"if({_WEEKEND}, '1', country)"),
    "a busy stream": Kind(rows_an_hour=1_000, every=2 * HOUR, days_before=10),
    "lines of orders": _with(_OFTEN, id="id // 3"),
    "updated": replace(_OFTEN, **_SPENDING),
}


def _statement(sql: str) -> Callable[[Orders], None]:
    return lambda orders: orders.db.execute(sql)


def _load_again(orders: Orders) -> None:
    orders.now += orders.kind.every
    again = f"select * replace (timestamp '{orders.now:%F %T}' as loaded_at) from arrived"
    orders.db.execute(f"insert into orders {again}")


INCIDENTS: dict[str, Callable[[Orders], None]] = {
    "amounts in cents": lambda orders: orders.load(amount="amount * 100"),
    "a column gone NULL": lambda orders: orders.load(customer_id="null"),
    "a doubled load": lambda orders: orders.load(times=2),
    "a third NULL": lambda orders: orders.load(amount="if(id % 3 = 0, null, amount)"),
    "amounts in thousands": lambda orders: orders.load(amount="amount / 1000"),
    "the last load again": _load_again,
    "every amount in cents": _statement("update orders set amount = amount * 100"),
    "every customer NULL": _statement("update orders set customer_id = null"),
    "amounts gone to zero": lambda orders: orders.load(amount="0"),
    "one customer for all": lambda orders: orders.load(customer_id="7"),
    "repeated keys": lambda orders: orders.load(id="id - id % 2"),
}
_QUIET_LOOKS, _INCIDENTS_EACH = 60, 3


def score(*, is_held_out: bool) -> bool:
    """Every third kind of table is held out. Each is quiet at first, and then has incidents."""
    total, incidents = Counter[str](), cycle(INCIDENTS)
    for place, (name, kind) in enumerate(KINDS.items()):
        own = [next(incidents) for _ in range(_INCIDENTS_EACH)]
        if (place % 3 == 2) == is_held_out:
            with tempfile.TemporaryDirectory() as folder:
                total += _play(name, Orders(kind, Path(folder), seed=place), own)
    print(
        f"Values, {'held out' if is_held_out else 'tuned on'}: {total['found']} of "
        f"{total['incidents']} incidents within two loads, and {total['false']} false alerts in "
        f"{total['days']:,.0f} table-days"
    )
    return total["found"] >= 0.9 * total["incidents"] and total["false"] < total["days"] / 200


def _play(name: str, orders: Orders, incidents: list[str]) -> Counter[str]:
    started = orders.now
    for look in range(_QUIET_LOOKS):
        # Now and then a run is missed, and the next finds two loads.
        if look % 17 != 16:
            orders.look()
        orders.load()
    orders.look()
    counts = Counter(false=len(orders.alerts), days=(orders.now - started) / DAY)
    for alert in orders.alerts:
        print(f"  {name}, false on day {(alert.measured_at - started).days}: {alert.words}")
    for incident in incidents:
        orders.db.execute("create or replace table sound as from orders")
        before = len(orders.alerts)
        for _ in range(2):
            if len(orders.alerts) == before:
                INCIDENTS[incident](orders)
                orders.look()
        counts.update(incidents=1, found=len(orders.alerts) > before)
        if len(orders.alerts) == before:
            print(f"  {name}, missed: {incident}")
        orders.db.execute("create or replace table orders as from sound")
        for _ in range(6):
            orders.load()
            orders.look()
    return counts
