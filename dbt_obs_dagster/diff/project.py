"""Builds and compares one project's affected tables, in waves."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from msgspec import structs

from dbt_obs_dagster.diff import tables
from dbt_obs_dagster.diff.plan import Plan, with_refusals, with_signs
from dbt_obs_dagster.diff.rules.answer import ModelDiff, TestChange
from dbt_obs_dagster.diff.rules.findings import (
    asked_of,
    below,
    effect_of,
    with_doubts,
    with_earlier,
)
from dbt_obs_dagster.diff.rules.keys import declared_keys
from dbt_obs_dagster.diff.rules.scope import AFTER, BEFORE, SIDES
from dbt_obs_dagster.diff.rules.starts import Start, adds_other_rows
from dbt_obs_dagster.diff.rules.unsteady import Steadiness, reached_columns
from dbt_obs_dagster.diff.rules.waves import Waves
from dbt_obs_dagster.diff.stages import ABSENT, Stages
from dbt_obs_dagster.diff.tables import NotComparedError
from dbt_obs_dagster.diff.warehouse import Warehouse
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.domain.project.fingerprints import differences
from dbt_obs_dagster.domain.records import NodeResult, Record
from dbt_obs_dagster.domain.row_values.errors import Origin, without_logs
from dbt_obs_dagster.domain.text import counted, listed, moment
from dbt_obs_dagster.lineage.rules.impact.effects import Effect
from dbt_obs_dagster.lineage.rules.impact.hooks import HOOKS
from dbt_obs_dagster.sql.statements import words_in
from dbt_obs_dagster.staging import marks
from dbt_obs_dagster.warehouses.scans import OverBudgetError

_MOST_TRIES = 2


@dataclass(frozen=True)
class Wishes:
    keep: bool = False
    samples: int = 0
    say: Callable[[str], None] = lambda _: None
    # What a table usually takes to build, and whether each of other projects' differs.
    seconds: Callable[[str], float | None] = lambda _: None
    elsewhere: Mapping[str, bool] = field(default_factory=dict)


def diff_project(
    plan: Plan, warehouse: Warehouse, wishes: Wishes, records: list[Record]
) -> "ProjectDiff":
    """Adds each start of dbt to `records`, however this ends."""
    if dropped := marks.sweep(warehouse.schemas):
        wishes.say(f"Dropped {listed(dropped)}, which an earlier diff left.")
    tries = 0
    while True:
        stages, tries = Stages(plan, warehouse, wishes.say), tries + 1
        diff, plan = ProjectDiff(stages, warehouse, wishes), stages.plan
        try:
            with stages.made():
                written = diff.run()
                if not written or tries == _MOST_TRIES or diff.stopped:
                    diff.doubt_inputs(written)
                    if wishes.keep:
                        stages.keep()
                    return diff
        finally:
            records += stages.records
        names = listed({g.node(i).label for g in plan.scope.graphs for i in written})
        wishes.say(f"{names} changed meanwhile. Both sides are built again, from one copy.")
        scope = replace(plan.scope, frozen=written - plan.current)
        plan = with_refusals(replace(plan, scope=scope, current=frozenset()))
        plan = with_signs(plan, warehouse)


class ProjectDiff:
    def __init__(self, stages: Stages, warehouse: Warehouse, wishes: Wishes) -> None:
        self.plan, self._stages, self._warehouse = stages.plan, stages, warehouse
        self._wishes, self._graph = wishes, stages.plan.scope.graphs[AFTER]
        self.waves = Waves(self.plan.scope, wishes.seconds, wishes.elsewhere)
        self.steadiness = [
            Steadiness(version, version.graph, stages.name, stage.real_names() if stage else {})
            for version, stage in zip(self.plan.versions, stages.sides, strict=True)
        ]
        self.diffs: dict[str, ModelDiff] = {}
        self._measured: dict[str, Effect] = {}
        # What was found from nothing, for each table that then began again from a copy.
        self._restarted: dict[str, ModelDiff] = {}
        # The tables that the stage does not hold with all that the edit would do to them.
        self._partial: set[str] = set()
        self.stopped: str | None = None

    def run(self) -> set[str]:
        """Returns the inputs that were written meanwhile, if that may be why something differs."""
        warehouse, signs = self._warehouse, self.plan.signs
        try:
            self._in_waves()
            for node_id in sorted(self.plan.scope.removed):
                self._guarded(node_id, self._count_removed)
        except OverBudgetError:
            minutes = warehouse.budget.max_seconds / 60
            self.stopped = f"It was stopped after diff.max_minutes, {minutes:g}."
            self.waves.give_up("the time was up")
            return set()
        has_changes = any(
            diff.status == "differs" and diff.rows_touched for diff in self.diffs.values()
        )
        if not (has_changes or any(change.before for change in self.test_changes())):
            return set()
        current = map(self.plan.scope.graphs[BEFORE].node, self.plan.current & signs.keys())
        now = warehouse.signs_of_writes([*self.plan.scope.inputs, *current])
        return {i for i in signs.keys() & now.keys() if signs[i] != now[i]}

    def _in_waves(self) -> None:
        waves = self.waves
        while True:
            while node_id := waves.to_compare():
                self._guarded(node_id, self._compare)
            if not any(nodes := waves.to_build()):
                return waves.give_up("dbt did not come to build it")
            everything = nodes[BEFORE] | nodes[AFTER]
            tests = {i for i in everything if i.startswith(("test.", "unit_test."))}
            counts = {"model": len(everything - tests), "test": len(tests)}
            what = (counted(count, noun) for noun, count in counts.items() if count)
            self._wishes.say(f"Running {' and '.join(what)}.")
            for side, (results, error) in enumerate(self._stages.build(nodes)):
                waves.note(side, nodes[side], results, error)
                self.steadiness[side].add(self._stages.compiled[side])
            waves.note_sql(self._stages.compiled[AFTER])

    def _guarded(self, node_id: str, step: Callable[[str], None]) -> None:
        try:
            step(node_id)
        except OverBudgetError:
            raise
        except ObsError as error:
            message = " ".join(self._without_values(error).split())
            self.waves.not_compared[node_id] = f"it could not be compared: {message}"
            self._warehouse.before_dbt()

    def _without_values(self, error: ObsError) -> str:
        """The warehouse's error in a view may quote a row's value, and our own words do not."""
        if isinstance(error, NotComparedError):
            return str(error)
        sql = "\n".join(text for side in self._stages.compiled for text in side.values())
        cause = self._warehouse.without_address(str(error))
        return without_logs(Origin(sql, True, b"").masked(cause))

    def _side(self, side: int, node_id: str) -> tables.Side:
        if side == BEFORE and node_id in self.plan.current:
            return self._warehouse.side(self.plan.scope.graphs[BEFORE].node(node_id))
        stage = self._stages.sides[side]
        assert stage
        table = self._warehouse.side(stage.graph.node(node_id))
        self._warehouse.schemas.allow_whole_reads(table.path, self._warehouse.budget)
        return table

    def _count_removed(self, node_id: str) -> None:
        node, warehouse = self.plan.scope.graphs[BEFORE].node(node_id), self._warehouse
        diff = ModelDiff(node_id=node_id, name=node.label, status="removed")
        table = self.plan.production.get(node_id)
        if self.waves.is_built(BEFORE, node_id):
            path = self._stages.relation(BEFORE, node_id)
        elif table and table.state.exists:
            path = table.path
        else:
            self.diffs[node_id] = diff
            return
        self.diffs[node_id] = tables.alone(
            warehouse.run, warehouse.adapter, diff, tables.Side(path, ())
        )

    def _compare(self, node_id: str) -> None:
        plan, warehouse, node = self.plan, self._warehouse, self._graph.node(node_id)
        self._wishes.say(f"Comparing {node.label}.")
        start = Start.BOTH if node_id in self._restarted else plan.start_of(node_id)
        diff = ModelDiff(node_id=node_id, name=node.label, status="new", start=self._words(start))
        after = self._side(AFTER, node_id)
        if node_id not in plan.scope.graphs[BEFORE].built:
            return self._settle(tables.alone(warehouse.run, warehouse.adapter, diff, after))
        unsteady = [side.of(node_id) for side in self.steadiness]
        left_out, unordered = asked_of(unsteady)
        keys = declared_keys(node_id, *reversed(plan.versions))
        asked = tables.Asked(keys, left_out, unordered, self._wishes.samples)
        before = self._side(BEFORE, node_id)
        diff = tables.compared(warehouse.run, warehouse.adapter, diff, before, after, asked)
        is_incremental = all(
            g.node(node_id).materialized == "incremental" for g in plan.scope.graphs
        )
        reached = (
            reached_columns(node_id, self._graph, self.steadiness, self._measured)
            if left_out
            else set()
        )
        is_half_done = start is Start.NOTHING and is_incremental and plan.keeps_table(node_id)
        if is_half_done and diff.status == "identical":
            self._restarted[node_id] = with_doubts(diff, unsteady, reached, ())
            self.waves.forget(node_id)
            return self._stages.start_from_copy(node_id)
        doubts = list(self._doubts(diff, start, is_incremental))
        if first := self._restarted.get(node_id):
            diff, doubts = with_earlier(diff, first), [*doubts, *first.doubts]
        if doubts or (first and first.inexact):
            self._partial.add(node_id)
        if moves := self._moves(node_id):
            diff = structs.replace(diff, status="differs", moves=moves)
        return self._settle(with_doubts(diff, unsteady, reached, doubts))

    def _moves(self, node_id: str) -> tuple[str, str] | None:
        was, now = (version.relation(node_id) for version in self.plan.versions)
        keys = {graph.node(node_id).table_key for graph in self.plan.scope.graphs}
        return (was, now) if was and now and was != now and len(keys) > 1 else None

    def _settle(self, diff: ModelDiff) -> None:
        node_id, scope = diff.node_id, self.plan.scope
        above = {
            i: graph.node(i).label
            for side, graph in enumerate(scope.graphs)
            for i in graph.ancestors(node_id) & scope.staged(side)
        }
        windowed = {name for i, name in above.items() if self.plan.start_of(i) is Start.WINDOW}
        partial = {name for i, name in above.items() if i in self._partial} - windowed
        diff = below(diff, windowed, partial)
        self.diffs[node_id], self._measured[node_id] = diff, effect_of(diff)
        # A column's collation is not in its type, and decides how its readers compare its values.
        sql = (side.get(i, "") for side in self._stages.compiled for i in (node_id, *above))
        is_collated = any("collate" in words_in(text) for text in sql)
        self.waves.differs[node_id] = (
            diff.status != "identical" or bool(diff.inexact) or is_collated
        )

    def _words(self, start: Start | None) -> str | None:
        if start is Start.WINDOW:
            return start.value.format(*map(moment, self._stages.window))
        return start.value if start else None

    def _doubts(self, diff: ModelDiff, start: Start | None, is_incremental: bool) -> Iterator[str]:
        """What building both sides cannot show."""
        was, now = (version.of(diff.node_id) for version in self.plan.versions)
        if start is Start.COPY and is_incremental:
            yield "It may not be rebuilt, so only what its next run writes is compared."
        elif start is Start.WINDOW:
            has_rows = diff.rows_before or diff.rows_after
            yield "Only its last batches are compared" + (
                "." if has_rows else ", and have no rows."
            )
        elif is_incremental and adds_other_rows(was, now, self._warehouse.adapter.builds):
            yield "How it adds rows is edited, which shows in full only once new rows arrive."
        safeties = [safety for safety in self.plan.safeties if safety]
        is_unrun = any(hook.harm for own in safeties for hook in own.hooks(diff.node_id).values())
        is_edited = any(p.kind == "build_macro" or p.name in HOOKS for p in differences(was, now))
        if is_unrun and is_edited:
            yield "Its hooks are edited, and one of them was not run."

    def doubt_inputs(self, written: set[str]) -> None:
        for node_id, diff in self.diffs.items():
            graphs = self.plan.scope.graphs
            names = {g.node(i).label for g in graphs for i in g.ancestors(node_id) & written}
            if names and diff.rows_touched:
                doubt = f"{listed(names)} changed meanwhile, which may be why rows differ."
                self.diffs[node_id] = structs.replace(diff, doubts=[*diff.doubts, doubt])

    def tests_run(self) -> dict[str, NodeResult]:
        results = self.waves.results[AFTER]
        return {i: results[i] for i in sorted(self.plan.scope.tests & results.keys())}

    def test_changes(self) -> list[TestChange]:
        changes = []
        for node_id, now in self.tests_run().items():
            was = self.waves.results[BEFORE].get(node_id)
            was = None if was and was.status == ABSENT else was
            if now.outcome != (was.outcome if was else "success"):
                changes.append(
                    TestChange(
                        node_id=node_id,
                        name=self._graph.node(node_id).label,
                        before=was.status if was else None,
                        after=now.status,
                        failures_before=was.failures if was else None,
                        failures_after=now.failures,
                    )
                )
        return changes

    def kept(self) -> dict[str, tuple[str | None, str | None]]:
        def name(side: int, node_id: str) -> str | None:
            is_there = self.waves.is_built(side, node_id)
            return self._stages.relation(side, node_id) if is_there else None

        staged = sorted(set[str]().union(*map(self.plan.scope.staged, SIDES)))
        names = {i: (name(BEFORE, i), name(AFTER, i)) for i in staged if self._stages.is_kept}
        return {node_id: pair for node_id, pair in names.items() if any(pair)}
