"""Lists the anomalies for `monitor`, `status` and the report."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any

from msgspec import Struct, structs

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.domain.errors import InputError, did_you_mean
from dbt_obs_dagster.domain.project.graph import Node, node_from_id
from dbt_obs_dagster.domain.project.names import find_node
from dbt_obs_dagster.domain.targets import ProjectTarget
from dbt_obs_dagster.monitors.rules.results import Result, Standing
from dbt_obs_dagster.monitors.stored import standing_of

TODAY = timedelta(hours=24)


class Listed(Struct, frozen=True):
    standing: Standing
    result: Result
    # When the anomaly ended, if it has.
    ended_at: datetime | None = None

    @property
    def cause(self) -> str | None:
        return self.result.explained_by and self.standing.name_of(self.result.explained_by)

    @property
    def follows_its_table(self) -> bool:
        return self.result.explained_by == self.result.node_id

    def as_json(self) -> dict[str, Any]:
        return self.standing.place | structs.asdict(self.result) | {"ended_at": self.ended_at}


def open_anomalies(standings: Iterable[Standing]) -> list[Listed]:
    return [Listed(own, anomaly) for own in standings for anomaly in own.anomalies]


def todays_anomalies(standings: Sequence[Standing], now: datetime) -> list[Listed]:
    """Those that are open, and then those that ended in the last 24 hours."""
    ended = [
        Listed(own, ending.anomaly, ending.at)
        for own in standings
        for ending in own.endings
        if now - ending.at < TODAY
    ]
    return open_anomalies(standings) + ended


def find_table(standings: Sequence[Standing], typed: str) -> list[tuple[Standing, Node]]:
    """Each project and target in which a table of this name is known to the monitors."""
    found, labels = [], set()
    for standing in standings:
        nodes = [_named(node_id) for node_id in standing.results | standing.gaps]
        labels |= {node.label for node in nodes}
        found += [(standing, node) for node in find_node(nodes, typed)[:1]]
    if not found:
        hint = did_you_mean(typed.strip().lower(), labels, limit=3)
        raise InputError(f"No table {typed!r} is monitored.{hint}")
    return found


def _named(node_id: str) -> Node:
    node, last = node_from_id(node_id), node_id.rpartition(".")[2]
    is_versioned = node.is_asset and node_id.count(".") > 2
    return structs.replace(node, version=last.removeprefix("v")) if is_versioned else node


def anomalies_in(archive: Archive, targets: Iterable[ProjectTarget]) -> list[Listed]:
    return open_anomalies(standing_of(archive, key) for key in targets)
