"""The diff's own connection, with the time that is left and a note of what it sent."""

import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from datetime import UTC, datetime
from typing import Any

from dbt_obs_dagster.diff.rules.queries import Field
from dbt_obs_dagster.diff.tables import NotComparedError, Side
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.domain.records import Statement
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.staging.stage import copy_table, tables_of
from dbt_obs_dagster.warehouses.choose import adapter_of, stage_schemas, warehouse_of
from dbt_obs_dagster.warehouses.scans import ScanBudget
from dbt_obs_dagster.warehouses.stages import StageSchemas
from dbt_obs_dagster.warehouses.table_states import Table


class Warehouse:
    def __init__(self, settings: Settings, budget: ScanBudget) -> None:
        self._settings, self.budget = settings, budget
        self.adapter = adapter_of(Profile.of(settings))
        self._stack = ExitStack()
        self._schemas: StageSchemas | None = None
        self.statements: list[Statement] = []

    @property
    def schemas(self) -> StageSchemas:
        self._schemas = self._schemas or self._stack.enter_context(stage_schemas(self._settings))
        return self._schemas

    def close(self) -> None:
        self._schemas = None
        self._stack.close()

    def before_dbt(self) -> None:
        """DuckDB's file has one writer, and elsewhere an idle connection may be cut."""
        if not self.adapter.is_slow_to_sign_in:
            self.close()

    def run(self, sql: str) -> list[tuple[Any, ...]]:
        schemas, at, began, status = self.schemas, datetime.now(UTC), time.monotonic(), "error"
        try:
            rows, status = schemas.run(sql, self.budget)[1], "success"
            return rows
        finally:
            seconds = time.monotonic() - began
            self.statements.append(
                Statement(status=status, started_at=at, duration_s=seconds, sql="")
            )

    def without_address(self, error: str) -> str:
        remote = warehouse_of(Profile.of(self._settings), self._settings)
        return error.removeprefix(f"{remote.location}: ") if remote else error

    def copy(self, table: str, copy: str) -> None:
        copy_table(self.schemas, table, copy, self.budget)

    def look_up(self, nodes: Iterable[Node]) -> Mapping[str, Table]:
        """It reads no row."""
        return tables_of(self.schemas, nodes, ScanBudget(0, 0))

    def side(self, node: Node) -> Side:
        table = self.look_up([node]).get(node.node_id)
        if not (table and table.state.exists):
            raise NotComparedError(f"its table in {node.schema} is gone, or cannot be read")
        quote = self.schemas.session.quote
        fields = [Field(c.name, quote(c.name), c.data_type or "") for c in table.state.columns]
        return Side(table.path, fields)

    def signs_of_writes(self, nodes: Iterable[Node]) -> dict[str, object]:
        """For each table, a value that moves when its rows do, as far as that can be had.

        A table that is too large for a checksum, and a view, are only counted, and not even that
        where reading is billed.
        """
        options = self._settings.table_state
        budget = ScanBudget(options.max_scan_rows, options.max_scan_seconds)
        signs: dict[str, object] = {}
        for node_id, (path, state) in tables_of(self.schemas, nodes, budget).items():
            if state.token:
                signs[node_id] = state.token
            elif state.exists and not self.adapter.is_metered and budget.seconds_left:
                try:
                    signs[node_id] = self.schemas.count(path, budget)
                except ObsError:
                    continue
        return signs
