"""A simulated warehouse whose tables are read and judged as after real runs, without dbt."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta

import numpy as np
from msgspec import structs

from benchmarks.monitors import simulated
from benchmarks.monitors.simulated import DAY, HOUR, START
from dbt_obs_dagster.domain.project.graph import Column, Graph, Node
from dbt_obs_dagster.domain.project.table_states import TableState
from dbt_obs_dagster.domain.records import (
    Ending,
    Envelope,
    NodeResult,
    Policy,
    Record,
    SourceVerdict,
)
from dbt_obs_dagster.monitors.rules.measurements import Measurements
from dbt_obs_dagster.monitors.rules.options import Options
from dbt_obs_dagster.monitors.rules.results import Result, Standing
from dbt_obs_dagster.monitors.rules.tables.attempt import AttemptJudge
from dbt_obs_dagster.settings.sections.monitors import Monitors

COLUMNS = (Column("id", "BIGINT"), Column("email", "VARCHAR"))
# A table's rows at any moment.
Rows = Callable[[datetime], int]


def source(name: str) -> Node:
    return Node(
        node_id=f"source.shop.app.{name}", name=name, resource_type="source", source_name="app"
    )


def state(at: datetime, rows: int, **more: object) -> TableState:
    return TableState(
        **{"read_at": at, "row_count": rows, "token": str(rows), "columns": COLUMNS} | more
    )


def record(at: datetime, built: Iterable[str], manifest_id: str = "1", **more: object) -> Record:
    envelope = Envelope(
        attempt_id=f"{at:%Y%m%dT%H%M%S}",
        started_at=at,
        project_name="shop",
        target_name="prod",
        job_name="hourly",
        command="build",
        manifest_id=manifest_id,
        **{"policy": Policy()} | more,
    )
    return Record(
        envelope=envelope,
        ending=Ending(status="success", finished_at=at),
        manifest_id=manifest_id,
        results=[NodeResult(node_id=node_id, status="success") for node_id in built],
    )


class Site:
    def __init__(self, *nodes: Node, zone: str = "UTC", **settings: object) -> None:
        self.graph, self.zone = Graph.of(nodes), zone
        self.options = Options(Monitors.model_validate(settings))
        self.standing = Standing(project_name="shop", target_name="prod")
        self.histories: dict = {}
        # The anomalies that would have opened an incident, and the words of each recovery.
        self.alerts: list[Result] = []
        self.recoveries: list[str | None] = []
        self._open: set = set()

    def run(
        self,
        at: datetime,
        states: Mapping[Node, TableState | int],
        measured: Measurements | None = None,
        *,
        for_hold: bool = False,
        **more: object,
    ) -> list[Result]:
        read = {n.node_id: state(at, s) if isinstance(s, int) else s for n, s in states.items()}
        attempt = record(at, (node.node_id for node in states if node.is_asset), **more)
        if for_hold:
            attempt = structs.replace(attempt, source_verdicts=list(map(SourceVerdict, read)))
        judge = AttemptJudge(attempt, self.graph, read, measured, self.standing, self.histories)
        results = judge.judgements(self.options, self.zone)
        anomalies = self.standing.anomalies
        over = self._open - {anomaly.key for anomaly in anomalies}
        self.recoveries += [e.words for e in self.standing.endings if e.anomaly.key in over]
        new = [a for a in anomalies if not a.explained_by and a.key not in self._open]
        self.alerts += new
        self._open = self._open - over | {anomaly.key for anomaly in new}
        return results


def loaded(points: list[simulated.Point], late_minutes: float = 0, seed: int = 0) -> Rows:
    """A table to which each point's rows are added at its time, or up to some minutes later."""
    delays = np.random.default_rng(seed).uniform(0, 60 * late_minutes, len(points))
    times = np.array([point.at.timestamp() for point in points]) + delays
    totals = np.cumsum([50_000, *(point.value for point in points)])
    return lambda at: int(totals[np.searchsorted(times, at.timestamp(), "right")])


def streaming(points: list[simulated.Point]) -> Rows:
    """A table to which each point's rows are added evenly, over the time up to it."""
    times, totals = [p.at.timestamp() for p in points], np.cumsum([p.value for p in points])
    return lambda at: int(np.interp(at.timestamp(), times, totals))


def replaced(points: list[simulated.Point]) -> Rows:
    times = [point.at.timestamp() for point in points]
    return lambda at: int(points[np.searchsorted(times, at.timestamp(), "right") - 1].value)


def runs(seed: int, days: int, step: timedelta = HOUR, by_hand: float = 0) -> list[datetime]:
    """The ends of scheduled runs, a few minutes after their ticks, and of `by_hand` more a day."""
    random = np.random.default_rng(seed)
    first = START + 3 * HOUR * (step == DAY)
    ticks = [first + n * step for n in range(int(days * DAY / step))]
    times = [tick + timedelta(minutes=random.uniform(2, 5)) for tick in ticks]
    times += [START + days * DAY * random.random() for _ in range(int(by_hand * days))]
    return sorted(times)


def quiet_tables(seed: int, days: int) -> dict[str, Rows]:
    def hourly(size: float, *shapes: simulated.Shape) -> list[simulated.Point]:
        return simulated.series(seed, HOUR, days + 1, size, *shapes)

    def daily(size: float, *shapes: simulated.Shape) -> list[simulated.Point]:
        return simulated.series(seed, DAY, days + 1, size, *shapes)

    return {
        "streams": streaming(hourly(2_000, simulated.daily, simulated.weekly)),
        "steady": lambda at: int((at - START) / timedelta(seconds=30)),
        "loaded_hourly": loaded(hourly(2_000, simulated.daily, simulated.weekly)),
        "office_hours": loaded(hourly(400, simulated.office_hours)),
        "trickles": loaded(hourly(1, simulated.daily)),
        "rare_events": loaded(hourly(0.05)),
        "loaded_daily": loaded(daily(10_000, simulated.weekly, simulated.growth), 150, seed),
        "working_days": loaded(daily(10_000, lambda at: at.weekday() < 5)),
        "replaced_daily": replaced(daily(10_000, simulated.weekly)),
        "a_row_a_day": lambda at: (at - START).days,
        "never_changes": lambda _: 250,
    }
