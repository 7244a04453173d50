"""Decides, for each planned node, whether building it could change anything."""

from collections.abc import Collection, Iterator, Mapping, Set
from dataclasses import dataclass, field
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from dbt_obs_dagster.domain.project.graph import Graph, Node
from dbt_obs_dagster.domain.records import NodeResult
from dbt_obs_dagster.domain.statuses import SUCCEEDED
from dbt_obs_dagster.runs.reuse.rules.facts import Fact, Reason, unseen
from dbt_obs_dagster.runs.reuse.rules.knowledge import Knowledge, is_view
from dbt_obs_dagster.runs.reuse.rules.side_effects import SideEffects, reason_of_hooks
from dbt_obs_dagster.runs.rules.root_causes import blocked_by
from dbt_obs_dagster.settings.sections.reuse import Mode
from dbt_obs_dagster.warehouses.adapters import adapter_for

NO_BUILD = Reason("no_good_build", "no good run of it is on record")
_OTHER_CONTEXT = "a setting of the session, a function or a type changed"
_OTHER_TABLES = "the list of tables, a setting of the session or a function changed"


@dataclass
class Decisions:
    # Why each judged node has to be built, or None if it need not be.
    reasons: dict[str, Reason | None] = field(default_factory=dict)
    reused: set[str] = field(default_factory=set)
    # The nodes whose columns may differ once they are built.
    reshaped: set[str] = field(default_factory=set)


class Judge:
    def __init__(
        self, known: Knowledge, modes: Mapping[str, Mode], now: datetime | None = None
    ) -> None:
        """`modes` has each planned node."""
        self._known, self._graph = known, known.graph
        self._modes = modes
        self._now = now or datetime.now(UTC)
        self._decided = Decisions()

    def decide(self) -> Decisions:
        """A write that the graph does not show can reach back, so it judges until none is new."""
        if reason := reason_of_hooks(self._known):
            return self._round(dict.fromkeys(self._modes, reason))
        effects, forced = SideEffects(self._known, self._modes), dict[str, Reason]()
        while True:
            decided, count = self._round(forced), len(forced)
            for node_id, reason in effects.reasons(
                lambda a, b: self._is_built(a, self._graph.node(b))
            ):
                if node_id in self._modes:
                    forced.setdefault(node_id, reason)
            if len(forced) == count:
                return decided

    def _round(self, forced: Mapping[str, Reason]) -> Decisions:
        self._decided = decided = Decisions()
        for node in self._known.flow.in_order:
            node_id = node.node_id
            if node_id not in self._modes:
                continue
            if self._modes[node_id] == "never" or node_id not in self._known.codes:
                decided.reshaped.add(node_id)
                continue
            if node.resource_type == "unit_test":
                reason = forced.get(node_id) or next(self._unit_test_reasons(node), None)
            elif reason := forced.get(node_id) or next(self._reasons_of_shape(node), None):
                decided.reshaped.add(node_id)
            else:
                reason = next(self._reasons_of_rows(node), None)
            decided.reasons[node_id] = reason
            if reason is None and self._modes[node_id] == "skip":
                decided.reused.add(node_id)
        return decided

    def _is_built(self, other: str, node: Node) -> bool:
        """Whether `other` is built in this attempt or, for a node that is measured, would be."""
        if other not in self._modes:
            return False
        if self._modes[node.node_id] == "skip":
            return other not in self._decided.reused
        return self._decided.reasons.get(other, NO_BUILD) is not None

    def _own_reasons(self, node_id: str) -> Iterator[Reason]:
        known, fact = self._known, self._known.facts.get(node_id)
        yield from known.doubts(node_id)
        if fact is None or fact.fault:
            yield (fact and fact.fault) or NO_BUILD
        elif fact.code != known.codes[node_id].digest:
            yield Reason("code_changed", "its SQL, its config, or a macro or variable changed")
        elif known.session is None:
            yield Reason("input_unknown", "the warehouse's settings could not be read")
        elif not known.has_same_context(node_id):
            looks_up = known.codes[node_id].looks_up
            yield Reason("code_changed", _OTHER_TABLES if looks_up else _OTHER_CONTEXT)

    def _unit_test_reasons(self, test: Node) -> Iterator[Reason]:
        yield from self._own_reasons(test.node_id)
        for model in test.parents[:1]:
            if model not in self._modes or self._is_built(model, test):
                yield Reason("parent_built", f"{self._graph.node(model).label} was built")

    def _reasons_of_shape(self, node: Node) -> Iterator[Reason]:
        """The reasons after which even the node's columns may differ."""
        yield from self._own_reasons(node.node_id)
        known, fact = self._known, self._known.facts[node.node_id]
        for test in self._graph.children(node.node_id):
            # dbt runs a unit test only together with its model.
            if test.resource_type == "unit_test" and test.node_id in self._modes:
                is_judged = self._modes[test.node_id] in ("skip", self._modes[node.node_id])
                if not is_judged or next(self._own_reasons(test.node_id), None):
                    yield Reason("always_runs", f"its unit test {test.name} had to run")
        for other in map(self._graph.node, known.inputs(node.node_id)):
            mark, before = known.marks.get(other.node_id), fact.inputs.get(other.node_id)
            if other.node_id in self._decided.reshaped:
                yield Reason("parent_built", f"{other.label} was built")
            elif other.node_id not in known.marks:
                yield Reason("input_unknown", f"the state of {other.label} could not be read")
            elif mark is None:
                yield Reason("input_changed", f"{other.label} is missing")
            elif before is None:
                yield Reason("input_changed", f"{other.label} may have changed during its last run")
            elif mark.columns != before.mark.columns:
                yield Reason("input_changed", f"the columns of {other.label} changed")
        own = known.marks.get(node.node_id)
        if own and fact.table and own.columns != fact.table.columns:
            yield Reason("table_changed", "something else changed its columns")
        if fact.verdict.asks_rows:
            yield from self._changes_of_inputs(node, fact)

    def _changes_of_inputs(self, node: Node, fact: Fact) -> Iterator[Reason]:
        for other in map(self._graph.node, self._known.inputs(node.node_id)):
            yield from self._changes_of(other, node, fact)
        if fact.verdict.reads_date and not self._ran_today(fact):
            yield Reason("new_day", "it uses current_date, and the date changed")

    def _reasons_of_rows(self, node: Node) -> Iterator[Reason]:
        known, fact = self._known, self._known.facts[node.node_id]
        inputs = [self._graph.node(i) for i in known.inputs(node.node_id)]
        if not is_view(node):
            yield from self._changes_of_inputs(node, fact)
        elif adapter_for(self._graph.adapter_type).drops_views:
            for other in inputs:
                if self._is_built(other.node_id, node):
                    yield Reason("parent_built", f"{other.label} was built, which drops its views")
        if node.is_asset:
            yield from self._changes_of_own_table(node, fact)

    def _changes_of(self, other: Node, node: Node, fact: Fact) -> Iterator[Reason]:
        known, name = self._known, other.label
        now, before = known.input(other.node_id), fact.inputs[other.node_id]
        assert now
        if is_view(other):
            yield from self._doubts_about_view(other, fact)
        if self._is_built(other.node_id, node):
            yield Reason("parent_built", f"{name} was built")
        elif now.has_policy and node.node_id not in known.vouched:
            yield unseen(f"{name} has {known.policies[other.node_id]}")
        elif before.has_policy and not now.has_policy:
            yield Reason("input_changed", f"a policy was taken off {name}")
        elif now.mark.expires and not now.mark.is_view:
            yield Reason("input_unknown", f"the rows of {name} expire")
        elif now.mark.is_view and not is_view(other):
            yield Reason("input_unknown", f"{name} is a view, whose changes cannot be seen")
        elif now.mark.content is None:
            yield Reason(
                "input_unknown", f"{name} is too large to scan, or shows no sign of change"
            )
        elif other.is_source:
            if now.mark.content != before.mark.content:
                yield Reason("input_changed", f"{name} changed")
        elif now.version != before.version or (
            now.mark != before.mark and (self._modes[node.node_id] == "skip" or not now.version)
        ):
            yield Reason("input_changed", f"{name} was built or written by something else")

    def _doubts_about_view(self, view: Node, reader: Fact) -> Iterator[Reason]:
        """A view is run by its readers, so what is doubtful in it is doubtful in them."""
        known = self._known
        for doubt in known.doubts(view.node_id) if view.node_id in known.codes else ():
            yield Reason(doubt.cause, f"it reads the view {view.label}, and there {doubt.text}")
        if self._decided.reasons.get(view.node_id):
            return
        fact, code = known.standing(view.node_id), known.codes.get(view.node_id)
        if not (
            fact and code and fact.code == code.digest and known.has_same_context(view.node_id)
        ):
            yield Reason("input_unknown", f"the view {view.label} may not be as the project has it")
        elif fact.verdict.reads_date and not self._ran_today(reader):
            yield Reason(
                "new_day", f"the view {view.label} uses current_date, and the date changed"
            )

    def _ran_today(self, fact: Fact) -> bool:
        try:
            zone = ZoneInfo((self._known.session and self._known.session.time_zone) or "")
        except (ValueError, LookupError, OSError):
            return False
        then = fact.started_at
        return (
            then is not None and then.astimezone(zone).date() == self._now.astimezone(zone).date()
        )

    def _changes_of_own_table(self, node: Node, fact: Fact) -> Iterator[Reason]:
        marks, noun = self._known.marks, "view" if is_view(node) else "table"
        mark = marks.get(node.node_id)
        if node.node_id not in marks:
            yield Reason("table_unknown", f"the state of its {noun} could not be read")
        elif mark is None:
            yield Reason("table_changed", f"its {noun} was missing")
        elif mark.expires:
            yield Reason("always_runs", f"its {noun} expires unless it is built again")
        elif mark.content is None or mark.is_view != is_view(node):
            yield Reason(
                "table_unknown", f"its {noun} is too large to scan, or shows no sign of change"
            )
        elif mark != fact.table:
            yield Reason("table_changed", f"something else wrote to its {noun}")
        elif not fact.is_settled:
            yield Reason(
                "not_settled", "its last build changed its rows, so it may have more to add"
            )


def held_back(graph: Graph, given: Set[str], results: Collection[NodeResult]) -> set[str]:
    """The nodes that plain dbt would have skipped, given the results of those that it ran."""
    passed = {r.node_id for r in results if r.outcome in SUCCEEDED}
    skipped_tests = {
        r.node_id for r in results if r.outcome == "skipped" and graph.node(r.node_id).is_test
    }
    held: set[str] = set()
    failed = (graph.node(r.node_id) for r in results if r.outcome == "failure")
    stopped = given - passed - skipped_tests - {n.node_id for n in failed if n.continues_on_error}
    for node in graph.in_order:
        if node.node_id in stopped and node.node_id not in held:
            held |= blocked_by(graph, node.node_id)
    return held


def carrier(graph: Graph, reused: Set[str], seconds: dict[str, float]) -> str:
    """Chooses the quickest node that can be built without any other having to be."""

    def stands_alone(node_id: str) -> bool:
        is_unit_test = graph.node(node_id).resource_type == "unit_test"
        return not is_unit_test and reused.isdisjoint(graph.descendants(node_id) - units)

    units = {i for i in reused if graph.node(i).resource_type == "unit_test"}
    return next(filter(stands_alone, sorted(reused, key=lambda i: (seconds.get(i, 0), i))))
