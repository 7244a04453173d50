"""The steps of `doctor --deep`: all that `record` does, on a sample attempt in a scratch store."""

import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
import pyarrow as pa

from dbt_obs_dagster.archive.archive import Archive, Bundle
from dbt_obs_dagster.costs.collect import collect_costs, collect_newest, rate_setting
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.domain.records import Ending, Envelope, NodeResult, Record, Statement
from dbt_obs_dagster.domain.text import amount, counted
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.store.load import load_pending
from dbt_obs_dagster.store.marts.build import ensure_marts
from dbt_obs_dagster.store.marts.project_info import marts
from dbt_obs_dagster.store.store import Store, store_warehouse
from dbt_obs_dagster.store.tables.costs import METERING, QUERIES
from dbt_obs_dagster.store.tables.raw import EDGES
from dbt_obs_dagster.warehouses.duckdb.warehouse import DuckDb
from dbt_obs_dagster.warehouses.remote import RemoteWarehouse
from dbt_obs_dagster.warehouses.session import Relation

_NODE = "model.trial.sample"
_AWKWARD = 'it\'s "quoted"; \\ ? Café 日本\n'
# Enough to be too large for a parameter, so that the load goes through a stage.
_BULK_ROWS, _BULK_CHARS = 5_000, 1_000
# Long enough to have a metered hour, and short enough to be cheap on a busy account.
_HISTORY_HOURS = 6
_CLOCK_SKEW = timedelta(minutes=2)


class ShortfallError(ObsError):
    """The step worked, but with less than it could have."""


class Rehearsal:
    """Each step returns what it proved, or raises. `folder` takes its archive and its files."""

    def __init__(self, settings: Settings, folder: Path) -> None:
        real = store_warehouse(settings)
        self._scratch = real.scratch() if isinstance(real, RemoteWarehouse) else None
        self._store = Store(self._scratch or DuckDb(folder / "store.duckdb", 0))
        costs = settings.costs.model_copy(update={"backfill_days": _HISTORY_HOURS / 24})
        elsewhere = {"archive": None, "state_dir": folder, "costs": costs}
        self._settings = settings.with_changes(elsewhere)
        self._archive = Archive(self._settings)
        self._started = datetime.now(UTC)

    def create(self) -> str:
        if self._scratch:
            with self._scratch.connect() as session:
                session.create_schema(self._scratch.schema)
        return f"{self._store.location} was made"

    def drop(self) -> str:
        if self._scratch:
            try:
                with self._scratch.connect() as session:
                    schema = session.path(Relation(self._scratch.schema, "any")).rpartition(".")[0]
                    session.define(f"drop schema {schema} cascade")
            except ObsError as error:
                raise ObsError(f"{error}\nDrop schema {self._scratch.schema} by hand.") from None
        return f"{self._store.location} was dropped"

    def load(self) -> str:
        with self._store.held() as store:
            with store.writer() as writer:
                began, clock = datetime.now(UTC), time.perf_counter()
                writer.row_counts()
                seconds = time.perf_counter() - clock
            self._seal(began, seconds)
            if (loaded := load_pending(self._archive, store)).set_aside:
                raise ObsError(loaded.complaint)
            found = store.query("select message, started_at, duration_s from raw_node_results")[1]
        if found != [(_AWKWARD, began.replace(tzinfo=None), seconds)]:
            raise ObsError(f"a result was loaded, but came back changed: {found}")
        return f"a sample attempt went into {counted(len(+loaded.added), 'table')} and came back"

    def bulk_load(self) -> str:
        rows = dict.fromkeys(EDGES.columns, ["x" * _BULK_CHARS] * _BULK_ROWS)
        with self._store.writer() as writer:
            writer.append({EDGES.name: pa.table(rows)})
            if (count := writer.row_count(EDGES.name)) != _BULK_ROWS:
                raise ObsError(f"{count:,} of {_BULK_ROWS:,} rows arrived.")
        return f"{_BULK_ROWS:,} rows went in by the path that a backlog takes"

    def history(self) -> str:
        with self._store.held() as store:
            now = datetime.now(UTC) + _CLOCK_SKEW
            collected = collect_costs(self._settings, self._archive, store, now=now)
        if not (reader := store.adapter.history):
            return f"{store.adapter.name} keeps no query history, so costs come from dbt's log"
        found = f"{counted(collected.added[QUERIES.name], 'statement')}"
        if reader().has_meter:
            found += f" and {counted(collected.added[METERING.name], 'metered hour')}"
        found += f" of the last {_HISTORY_HOURS} hours were collected"
        if collected.warnings:
            kind = ObsError if collected.has_failed else ShortfallError
            raise kind("\n".join([found, *collected.warnings]))
        return found

    def marts(self) -> str:
        faults, names = [], [mart.name for mart in marts()]
        try:
            ensure_marts(self._settings, self._archive, self._store)
        except ObsError as error:
            faults.append(str(error))
        working = 0
        with self._store.held() as store:
            for name in names:
                try:
                    store.query(f"select * from {name} limit 5")
                    working += 1
                except ObsError as error:
                    faults.append(f"{name}: {error}")
        if faults:
            raise ObsError("\n".join([f"{working} of {len(names)} can be read", *faults]))
        return f"all {len(names)} were built and read"

    def priced_statement(self) -> str:
        since = self._started - _CLOCK_SKEW
        sql = """select query_id, cost, credits, cost_method from fct_queries
            where used_by = ? and query_count = 1 and started_at >= ?
                and coalesce(cost_method, '') != 'no_warehouse'
            order by coalesce(cost, credits, -1) desc limit 1"""
        with self._store.held() as store:
            collect_newest(self._settings, self._archive, store, since)
            found = store.query(sql, ["dbt_obs" if store.adapter.history else "dbt", since])[1]
        if not found:
            raise ShortfallError("none of this trial's own statements is in the history yet")
        [(query_id, cost, credits, method)] = found
        used = [] if credits is None else [f"{amount(credits)} credits"]
        if cost is not None:
            figures = ", ".join([f"{amount(cost)} {self._settings.costs.currency}", *used])
            return f"{query_id} cost {figures} ({method})"
        rate, setting = rate_setting(store.adapter)
        is_set = self._settings.costs.prices[rate] is not None
        advice = "Its cost is not known until it is metered." if is_set else f"Set `{setting}`."
        but = f"used {used[0]} but " if used else ""
        raise ShortfallError(f"{query_id} {but}has no cost. {advice}")

    def _seal(self, began: datetime, seconds: float) -> None:
        """Archives an attempt of one model, whose one statement is one that was really sent."""
        version = "https://schemas.getdbt.com/dbt/manifest/v12.json"
        about = {"dbt_schema_version": version, "project_name": "trial"}
        node = {"unique_id": _NODE, "name": "sample", "resource_type": "model"}
        node |= {"package_name": "trial", "original_file_path": "models/sample.sql"}
        manifest = {
            "metadata": about | {"adapter_type": self._store.adapter.name},
            "nodes": {_NODE: node},
        }
        record = Record(
            envelope=Envelope(
                attempt_id="trial",
                started_at=began,
                policy=self._settings.policy,
                project_name="trial",
                target_name="trial",
                command="build",
            ),
            ending=Ending(status="success", finished_at=began + timedelta(seconds=seconds)),
            manifest_id=self._archive.put_manifest(msgspec.json.encode(manifest)),
            results=[
                NodeResult(
                    node_id=_NODE,
                    status="success",
                    message=_AWKWARD,
                    started_at=began,
                    duration_s=seconds,
                )
            ],
            statements=[
                Statement(
                    node_id=_NODE,
                    status="success",
                    started_at=began,
                    duration_s=seconds,
                    sql="select",
                )
            ],
        )
        self._archive.seal(Bundle(record))
