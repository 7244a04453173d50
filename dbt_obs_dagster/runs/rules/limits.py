"""A run's further tries and time limits, and when it counts as unusually long."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.domain.text import span
from dbt_obs_dagster.settings import Settings

# A node has only one limit, so its `meta` takes either name.
_META_KEYS = ("model_timeout_minutes", "timeout_minutes")
IDEMPOTENT = "idempotent"
_WAIT_GROWS_BY, _LONGEST_WAIT_S = 3, 300
_RUNS_COMPARED, _FEWEST_RUNS = 20, 3
# A run that reused or skipped more of its nodes says nothing of how long this one should take.
_LEAST_SHARE_OF_NODES = 0.8


@dataclass(frozen=True)
class Limits:
    retries: int = 0
    first_wait_s: float = 0
    run_s: float | None = None
    node_s: float | None = None
    # Why dbt must not be started again, whatever happens, as a clause.
    only_once: str | None = None

    @classmethod
    def of(cls, settings: Settings, job: str, only_once: str | None = None) -> "Limits":
        """The job's schedule comes before the project's settings."""
        own = settings.scheduled.get(job) or settings
        run = own.timeout_minutes or settings.timeout_minutes
        node = own.model_timeout_minutes or settings.model_timeout_minutes
        retries = settings.retries if own.retries is None else own.retries
        return cls(
            retries, settings.retry_wait_seconds, run and 60 * run, node and 60 * node, only_once
        )

    def of_node(self, node: Node) -> float | None:
        given = (minutes for key in _META_KEYS if (minutes := _minutes(node.own_setting(key))))
        return next((60 * minutes for minutes in given), self.node_s)

    def wait_s(self, retries_used: int) -> float:
        grown = self.first_wait_s * _WAIT_GROWS_BY**retries_used
        return float(min(grown, max(_LONGEST_WAIT_S, self.first_wait_s)))


def _minutes(given: object) -> float | None:
    if isinstance(given, bool) or not isinstance(given, int | float | str):
        return None
    # `env_var` gives a number as text.
    try:
        minutes = float(given)
    except ValueError:
        return None
    return minutes if 0 < minutes < math.inf else None


def mistakes_in_meta(node: Node) -> Iterator[str]:
    for key in _META_KEYS:
        if (given := node.own_setting(key)) is not None and not _minutes(given):
            yield f"{node.label}: meta.dbt_obs.{key} is ignored: it must be a number above 0."
    if not isinstance(node.own_setting(IDEMPOTENT), bool | None):
        yield f"{node.label}: meta.dbt_obs.{IDEMPOTENT} is ignored: it must be true or false."


def usually(usual_s: float | None) -> str:
    if usual_s is None:
        return "No earlier build says how long it usually takes"
    return f"It usually takes {span(usual_s)}"


def usual_run_s(earlier: Sequence[tuple[int, float]], node_count: int) -> float | None:
    """`earlier` has how many nodes each good run of the job ran, and its seconds, oldest first."""
    alike = [seconds for count, seconds in earlier if count >= _LEAST_SHARE_OF_NODES * node_count]
    return median(alike[-_RUNS_COMPARED:]) if len(alike) >= _FEWEST_RUNS else None


def long_after_s(usual_s: float, settings: Settings) -> float:
    alerts = settings.alerts
    return max(alerts.long_run_factor * usual_s, usual_s + 60 * alerts.long_run_minutes)
