"""The two stages of one project's diff: their schemas, what is copied into them, and dbt's runs."""

from collections.abc import Callable, Iterator, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import cached_property

from msgspec import structs

from dbt_obs_dagster.diff.plan import Plan, copied, moved, with_refusals
from dbt_obs_dagster.diff.rules.scope import AFTER, BEFORE, SIDES
from dbt_obs_dagster.diff.rules.starts import Start, is_microbatch, window_of
from dbt_obs_dagster.diff.warehouse import Warehouse
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.domain.records import NodeResult, Record
from dbt_obs_dagster.domain.row_values.errors import without_logs
from dbt_obs_dagster.domain.text import listed
from dbt_obs_dagster.staging import marks
from dbt_obs_dagster.staging.overlay import Overlay
from dbt_obs_dagster.staging.stage import Stage
from dbt_obs_dagster.warehouses.scans import OverBudgetError
from dbt_obs_dagster.warehouses.session import StatementError

SIDE_NAMES = ("before", "after")
# The status of a test that one side does not have.
ABSENT = "absent"
KEPT_FOR = timedelta(days=7)
# After the time limit, for a diff on another machine, of which it is unknown whether it lives.
_MARGIN = timedelta(hours=1)


class Stages:
    def __init__(self, plan: Plan, warehouse: Warehouse, say: Callable[[str], None]) -> None:
        """Proves both from their manifests. `plan` then lacks what dbt would not move."""
        self._warehouse, self._say = warehouse, say
        self.name, self._fold = marks.new_name(), warehouse.adapter.grammar.fold or str
        nodes = (graph.node(i) for graph in plan.scope.graphs for i in sorted(plan.scope.frozen))
        sources = {node.node_id: node for node in nodes if node.is_source and node.schema}
        inputs = self._fold(f"{self.name}_inputs")
        self._sources = {i: (inputs, self._fold(f"source_{n}")) for n, i in enumerate(sources)}
        extras = Overlay(
            {},
            sources={sources[i].label: place for i, place in self._sources.items()},
            snapshot_time=datetime.now(UTC),
        )
        warehouse.before_dbt()
        while True:
            self.plan = plan
            with ThreadPoolExecutor(len(SIDES)) as threads:
                self.sides = list(threads.map(lambda side: self._stage(side, extras), SIDES))
            refused = {i: why for stage in self.sides if stage for i, why in stage.refused.items()}
            if not refused:
                break
            plan = with_refusals(plan, refused)
        self._made: list[str] = []
        self._filled: set[str] = set()
        self.records: list[Record] = []
        # The SQL that dbt has run on each side, by node id.
        self.compiled: tuple[dict[str, str], ...] = ({}, {})
        self.compiled[BEFORE].update(
            (i, sql)
            for node_id in plan.current
            for i in plan.versions[BEFORE].with_inlined(node_id)
            if (sql := plan.versions[BEFORE].sql.get(i))
        )
        self.is_kept = False

    def _stage(self, side: int, extras: Overlay) -> Stage | None:
        plan = self.plan
        draft, safety, chosen = plan.drafts[side], plan.safeties[side], moved(plan, side)
        if not (draft and safety and chosen):
            return None
        schema = self._fold(f"{self.name}_{SIDE_NAMES[side]}")
        return Stage(draft, safety, schema, chosen, extras, copied(plan, side))

    def relation(self, side: int, node_id: str) -> str:
        if side == BEFORE and node_id in self.plan.current:
            return self.plan.production[node_id].path
        stage = self.sides[side]
        assert stage
        assert node_id in stage.schemas
        return stage.relation(node_id) or ""

    @contextmanager
    def made(self) -> Iterator[None]:
        warehouse = self._warehouse
        names = {name for stage in self.sides if stage for name in stage.schemas.values()}
        names |= {schema for schema, _ in self._sources.values()}
        at_most = timedelta(seconds=warehouse.budget.seconds_left) + _MARGIN
        try:
            for name in sorted(names):
                marks.create(warehouse.schemas, name, at_most)
                self._made.append(name)
            for node_id, place in self._sources.items():
                warehouse.copy(self.plan.production[node_id].path, warehouse.schemas.path(*place))
            yield
        finally:
            self._drop([] if self.is_kept else self._made)

    def keep(self) -> None:
        for name in self._made:
            marks.keep(self._warehouse.schemas, name, KEPT_FOR)
        self.is_kept = True

    def _drop(self, names: list[str]) -> None:
        left = list(names)
        try:
            # The connection may have been in the middle of a statement.
            self._warehouse.before_dbt()
            for name in names:
                try:
                    self._warehouse.schemas.drop(name, marks.tidying())
                except ObsError as error:
                    self._say(f"{name} was not dropped, and is left to a later diff: {error}")
                left.remove(name)
        finally:
            if left:
                self._say(f"It was interrupted, and the next diff will drop {listed(left)}.")

    def start_from_copy(self, node_id: str) -> None:
        """The second side is copied from the first, as production's may be written in between."""
        warehouse, source = self._warehouse, self.plan.table_of(node_id)
        assert source
        for side in SIDES:
            is_seed = node_id in self.plan.copied_seeds and side == AFTER
            if node_id in moved(self.plan, side) and not is_seed:
                copy = self.relation(side, node_id)
                warehouse.schemas.drop_table(copy, warehouse.budget)
                warehouse.copy(source, copy)
                source = copy
        self._filled.add(node_id)

    @cached_property
    def window(self) -> tuple[datetime, datetime]:
        """The batches that microbatch models build."""
        plan, latest = self.plan, set()
        models = {
            node_id: own
            for side in SIDES
            for node_id in plan.scope.staged(side)
            if is_microbatch(own := plan.versions[side].of(node_id))
        }
        for node_id in models:
            was = plan.versions[BEFORE].of(node_id)
            if (table := plan.table_of(node_id)) and is_microbatch(was):
                moment = self._warehouse.adapter.epoch_sql.format(
                    f"max({was.config['event_time']})"
                )
                # Production's table may lack the column, or refuse a query with no filter.
                with suppress(StatementError):
                    [(seconds,)] = self._warehouse.run(f"select {moment} as latest from {table}")
                    latest |= {datetime.fromtimestamp(float(seconds), UTC)} if seconds else set()
        return window_of(models.values(), latest, datetime.now(UTC))

    def build(self, nodes: tuple[Set[str], ...]) -> list[tuple[list[NodeResult], str]]:
        """Returns each side's results, and dbt's error."""
        flags, everything = tuple[str, ...](), nodes[BEFORE] | nodes[AFTER]
        if Start.WINDOW in map(self.plan.start_of, everything):
            first, last = (f"{at:%Y-%m-%dT%H:%M:%S}" for at in self.window)
            flags = (f"--event-time-start={first}", f"--event-time-end={last}")
        # What lacks its copy must not be built from nothing, so the rest waits for the next start.
        if failed := list(self._copy_for(everything)):
            return [(failed, "") for _ in SIDES]
        self._warehouse.before_dbt()
        with ThreadPoolExecutor(1 if self._warehouse.adapter.files else len(SIDES)) as threads:
            try:
                return list(threads.map(lambda s: self._build(s, nodes[s], flags), SIDES))
            except BaseException:
                threads.shutdown(wait=False, cancel_futures=True)
                for stage in filter(None, self.sides):
                    stage.interrupt()
                raise

    def _copy_for(self, nodes: Set[str]) -> Iterator[NodeResult]:
        """Yields an error for each table that could not be copied."""
        for node_id in sorted(nodes - self._filled):
            is_copied = any(node_id in copied(self.plan, side) for side in SIDES)
            try:
                if is_copied or self.plan.start_of(node_id) is Start.COPY:
                    self.start_from_copy(node_id)
            except OverBudgetError:
                raise
            except ObsError as error:
                message = f"production's table could not be copied: {error}"
                yield NodeResult(node_id=node_id, status="error", message=message)

    def _build(
        self, side: int, nodes: Set[str], flags: tuple[str, ...]
    ) -> tuple[list[NodeResult], str]:
        stage, graph = self.sides[side], self.plan.scope.graphs[side]
        done = {*copied(self.plan, side), *(self.plan.current if side == BEFORE else ())}
        # A test that the base cannot run counts as one that it does not have.
        statuses = dict.fromkeys(nodes - moved(self.plan, side), ABSENT)
        statuses |= {i: "pass" if graph.node(i).is_test else "success" for i in nodes & done}
        results = [NodeResult(node_id=i, status=status) for i, status in statuses.items()]
        if not (stage and (left := set(nodes) - {result.node_id for result in results})):
            return results, ""

        def show(result: NodeResult) -> None:
            if result.node_id in graph.built:
                name = graph.node(result.node_id).label
                self._say(f"  {SIDE_NAMES[side]}: {name}, {result.status}")

        record = stage.build(left, self._warehouse.budget, flags, show)
        self.records.append(record)
        self.compiled[side].update(record.compiled_sql)
        error = without_logs(record.error_message or "")
        if record.status == "killed":
            self._warehouse.budget.time_limit()
            raise ObsError(error)
        if not any(
            result.node_id in left and result.outcome != "skipped" for result in record.results
        ):
            return results, error or "dbt did not run it"
        results += (
            structs.replace(result, message=result.message and without_logs(result.message))
            for result in record.results
        )
        return results, ""
