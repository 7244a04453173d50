"""A table of orders in DuckDB on a simulated clock, measured and judged by the real monitors."""

import json
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
from msgspec import structs

from benchmarks.monitors import simulated
from benchmarks.monitors.simulated import DAY, HOUR, START
from benchmarks.monitors.site import Site, record
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.dbt_io.manifests.manifest import decode_graph
from dbt_obs_dagster.monitors import stored
from dbt_obs_dagster.monitors.measuring import measure_tables
from dbt_obs_dagster.monitors.rules.results import Result
from dbt_obs_dagster.runs.attempts.inspection import Inspection
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.warehouses.duckdb.facts import DUCKDB
from dbt_obs_dagster.warehouses.duckdb.table_states import Tables
from dbt_obs_dagster.warehouses.duckdb.warehouse import DuckDbSession
from dbt_obs_dagster.warehouses.scans import ScanBudget

ORDERS = "source.shop.app.orders"
COLUMNS = ("id", "customer_id", "amount", "discount", "email", "coupon", "status", "country")


@dataclass(frozen=True)
class Kind:
    """How a table is loaded, and what is odd about it when all is well."""

    rows_an_hour: float = 150
    every: timedelta = HOUR
    has_timestamp: bool = True
    days_before: int = 30
    shapes: tuple[simulated.Shape, ...] = (simulated.daily, simulated.weekly)
    # SQL for a new row's columns, which may use `loaded_at`, and `luck`, a number from 0 to 1.
    columns: dict[str, str] = field(default_factory=dict)
    # A statement after each load, in which `$now` is the time.
    afterwards: str | None = None


class Orders:
    def __init__(self, kind: Kind, folder: Path, seed: int = 0, **monitors: object) -> None:
        self.kind, self.db = kind, duckdb.connect(config={"threads": 1})
        self.db.execute("set timezone = 'UTC'")
        self._random, self._last_id = np.random.default_rng(seed), 0
        self.settings = Settings(state_dir=folder, monitors=monitors)
        self._archive = Archive(self.settings)
        orders = {"name": "orders", "source_name": "app", "schema": "main"}
        orders["loaded_at_field"] = "loaded_at" if kind.has_timestamp else None
        manifest = {
            "metadata": {"adapter_type": "duckdb"},
            "nodes": {},
            "sources": {ORDERS: orders},
        }
        self._manifest_id = self._archive.put_manifest(document := json.dumps(manifest).encode())
        self.site = Site(*decode_graph(document).nodes.values(), **monitors)
        self.now = START + timedelta(days=seed % 7, hours=3)
        loads = range(int(kind.days_before * DAY / kind.every), -1, -1)
        self._arrive([self.now - n * kind.every for n in loads], {})
        self.db.execute("create table orders as from arrived")
        self._finish()

    def load(self, times: int = 1, **columns: str) -> None:
        """The next load, with other SQL for some columns. Its rows are also in `arrived`."""
        self.now += self.kind.every
        self._arrive([self.now], columns)
        for _ in range(times):
            self.db.execute("insert into orders from arrived")
        self._finish()

    def look(self) -> list[Result]:
        self.now += timedelta(microseconds=1)
        session, site = DuckDbSession(self.db), self.site
        [table] = (
            Tables(session, {}).read("memory", "main", ["orders"], ScanBudget(10**7, 60)).values()
        )
        at = self.now + timedelta(minutes=3)
        state = structs.replace(table.state, read_at=at)
        stored.save(self._archive, site.standing, {})
        attempt = record(at, [], self._manifest_id)
        run = Inspection(
            self.settings,
            self._archive,
            attempt,
            site.graph,
            {ORDERS: state},
            {ORDERS: table.path},
            session,
            DUCKDB,
        )
        [data] = measure_tables(run).values()
        self.measured = stored.MEASUREMENTS.form.decode("measurements", data)
        return site.run(at, {site.graph.node(ORDERS): state}, self.measured)

    @property
    def alerts(self) -> list[Result]:
        return [alert for alert in self.site.alerts if alert.is_of_values]

    def _arrive(self, loads: list[datetime], columns: dict[str, str]) -> None:
        kind, random = self.kind, self._random
        size = kind.rows_an_hour * (kind.every / HOUR)
        shapes = [s for s in kind.shapes if kind.every < DAY or s is not simulated.daily]
        counts = random.poisson([size * np.prod([shape(at) for shape in shapes]) for at in loads])
        rows = int(counts.sum())

        def missing(share: float) -> np.ndarray:
            return random.random(rows) < share

        seconds = np.repeat([int(at.timestamp()) for at in loads], counts)
        drawn = pa.table(
            {
                "loaded_at": pa.array(seconds, pa.int64()).cast(pa.timestamp("s")),
                "luck": random.random(rows),
                "id": self._last_id + np.arange(rows),
                "customer_id": (50_000 * random.random(rows) ** 3).astype(int),
                "amount": random.lognormal(3.5, 0.9, rows).round(2),
                "discount": random.choice([0, 0, 0, 0, 5, 10, 20], rows),
                "email": pa.array(random.integers(0, 10**6, rows).astype(str), mask=missing(0.03)),
                "coupon": pa.array(random.integers(0, 9, rows).astype(str), mask=missing(0.93)),
                "status": random.choice(
                    ["paid"] * 6 + ["open", "open", "sent", "void", "late"], rows
                ),
                "country": (60 * random.random(rows) ** 4).astype(int).astype(str),
            }
        )
        self._last_id += rows
        self.db.register("drawn", drawn)
        usual = ", ".join(f"{kind.columns.get(name, name)} as {name}" for name in COLUMNS)
        now = ", ".join(f"{columns.get(name, name)} as {name}" for name in COLUMNS)
        self.db.execute(
            f"""create or replace table arrived as select loaded_at, {now}
            from (select loaded_at, luck, {usual} from drawn)"""
        )

    def _finish(self) -> None:
        if self.kind.afterwards:
            self.db.execute(self.kind.afterwards.replace("$now", f"timestamp '{self.now:%F %T}'"))
