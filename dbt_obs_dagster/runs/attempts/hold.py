"""The hold in one attempt: the sources are judged before dbt builds anything from them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from msgspec import structs

from dbt_obs_dagster.dbt_io.command import Command
from dbt_obs_dagster.dbt_io.events import ListResult
from dbt_obs_dagster.domain.project.graph import Graph
from dbt_obs_dagster.domain.records import FreshnessResult, NodeResult, Record, SourceVerdict
from dbt_obs_dagster.domain.statuses import FRESHNESS, HELD
from dbt_obs_dagster.domain.text import counted, listed
from dbt_obs_dagster.runs.attempts.inspection import Inspection
from dbt_obs_dagster.runs.rules.holds import (
    HOLD,
    covered_by,
    doubts_by_node,
    held_results,
    left_between,
    verdict_on,
    with_spoiled,
)
from dbt_obs_dagster.runs.rules.launch import BUILDING
from dbt_obs_dagster.warehouses.adapters import adapter_for

# Gives the monitors' verdict on each of the inspection's tables, and saves nothing.
SourceJudge = Callable[[Inspection], Mapping[str, SourceVerdict]]

_UNREAD = "could not be read by the monitors"


@dataclass(frozen=True)
class HoldRequest:
    # What `hold.select` matches, or None if nothing is to be held.
    selection: ListResult | None = None


class Hold:
    def __init__(self, graph: Graph, request: HoldRequest, command: Command) -> None:
        self._graph, self._command, self._selection = graph, command, request.selection
        self._planned = command.planned or frozenset()
        selected = self._selection.node_ids if self._selection and command.name in BUILDING else ()
        self._selected = set(selected)
        self._covered = covered_by(graph, self._selected, self._planned)
        self.verdicts: list[SourceVerdict] = []
        self.results: list[NodeResult] = []

    @property
    def sources(self) -> list[str]:
        return sorted(self._covered)

    @property
    def held(self) -> set[str]:
        return {result.node_id for result in self.results}

    def freshness_command(self) -> Command | None:
        limited = frozenset(i for i in self._covered if self._graph.node(i).has_freshness)
        own = Command(FRESHNESS, limited, vars=self._command.vars, threads=self._command.threads)
        return own if limited else None

    def decide(
        self, checks: list[FreshnessResult], by_monitors: Mapping[str, SourceVerdict]
    ) -> None:
        graph, found = self._graph, {check.node_id: check for check in checks}
        for node_id in self.sources:
            unchecked = FreshnessResult(node_id=node_id, status="runtime error")
            check = found.get(node_id, unchecked) if graph.node(node_id).has_freshness else None
            watched = by_monitors.get(node_id) or SourceVerdict(node_id, doubt=_UNREAD)
            spoiled = set(watched.spoiled)
            if spoiled:
                spoiled &= left_between(
                    graph, self._selected, self._covered[node_id], self._planned
                )
            self.verdicts.append(with_spoiled(graph, verdict_on(watched, check), spoiled))
        drops_views = adapter_for(graph.adapter_type).drops_views
        now = datetime.now(UTC)
        self.results = held_results(
            graph, self._covered, self.verdicts, self._planned, now, drops_views=drops_views
        )

    def warnings(self) -> Iterator[str]:
        if self._selection and self._command.name in BUILDING and self._selection.problem:
            yield f"{HOLD} is wrong, and holds only what it matches: {self._selection.problem}"
        graph = self._graph
        for verdict in self.verdicts:
            name = graph.node(verdict.node_id).label
            held = [graph.node(r.node_id) for r in self.results if verdict.node_id in r.kept_by]
            if models := [node.label for node in held if node.is_asset]:
                count = counted(len(models), "model")
                yield f"Holding {count}, because {name} {verdict.trouble}: {listed(models, 8)}."
            elif verdict.doubt:
                yield f"The source {name} {verdict.doubt}, so nothing is held for it."

    def with_doubts(self, record: Record) -> Record:
        if not self.verdicts:
            return record
        doubts = doubts_by_node(self._graph, self._covered, self.verdicts)
        results = [
            r if r.status == HELD else structs.replace(r, hold_doubt=doubts.get(r.node_id))
            for r in record.results
        ]
        return structs.replace(record, results=results)
