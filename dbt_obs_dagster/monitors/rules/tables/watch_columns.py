"""The monitors of the measures that are asked for by name."""

from collections.abc import Iterator

from msgspec import structs

from dbt_obs_dagster.monitors.rules.detector.judge import judge
from dbt_obs_dagster.monitors.rules.results import Result
from dbt_obs_dagster.monitors.rules.tables.history import Series
from dbt_obs_dagster.monitors.rules.tables.watch import Watch

_NULL_RATE_TOLERANCE = 0.01


def watch_columns(watch: Watch) -> Iterator[Result]:
    if (measures := watch.read.measures) is None:
        return
    asked = {watch.key(m, column): v for column, own in measures.items() for m, v in own.items()}
    for key in [k for k, r in watch.standing.items() if r.is_by_name and k not in asked]:
        watch.drop(*key[1:])
    for (_, monitor, column), value in asked.items():
        if value is None:
            continue
        series = watch.history.measures.get(name := f"{monitor} {column}") or Series()
        verdict = judge(
            watch.clock.local(series.times),
            series.values,
            watch.clock.local_at(watch.at),
            value,
            watch.options.sensitivity,
            is_count=False,
            tolerance=_NULL_RATE_TOLERANCE if monitor == "null_rate" else 0,
        )
        if monitor == "null_rate" and verdict.high is not None:
            verdict = structs.replace(verdict, high=min(verdict.high, 1))
        watch.history.measures[name] = series.plus(watch.at, value)
        yield watch.judged(monitor, verdict, column)
