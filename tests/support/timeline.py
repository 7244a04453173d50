"""A shop's attempts, sealed as real bundles and loaded by the real loader."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

from dbt_obs_dagster.archive.archive import Bundle
from dbt_obs_dagster.costs.collect import collect_costs
from dbt_obs_dagster.domain.records import (
    Ending,
    Envelope,
    FreshnessResult,
    NodeResult,
    Record,
    Statement,
    failure_summary,
)
from dbt_obs_dagster.runs.attempts.other_vars import with_nodes_of_other_vars
from dbt_obs_dagster.store.load import load_pending
from dbt_obs_dagster.store.marts.build import ensure_marts
from dbt_obs_dagster.store.store import open_store
from tests.support.artifacts import AT, entry, metadata
from tests.support.kept_store import kept_store

SOURCE, TEST = "source.shop.app.carts", "test.shop.unique_stg_id.1"
STG, SHIM, ORDERS, REVENUE, VISITS = (
    f"model.shop.{name}" for name in ("stg", "shim", "orders", "revenue", "visits")
)
# carts > stg > shim (ephemeral) > orders, all hourly, > revenue, which is nightly.
SHOP = [
    entry(SOURCE, name="carts", source_name="app"),
    entry(STG, SOURCE, tags=["hourly", "finance"]),
    entry(SHIM, STG, tags=["hourly", "finance"], materialized="ephemeral"),
    entry(ORDERS, SHIM, tags=["hourly", "finance"], meta={"owner": "finance-data"}),
    entry(REVENUE, ORDERS, tags=["nightly", "growth"]),
    entry(VISITS, tags=["hourly", "growth"]),
    entry(TEST, STG, attached_node=STG),
]
HOURLY = {STG: "success", TEST: "pass", ORDERS: "success", VISITS: "success"}
EVERYTHING = HOURLY | {REVENUE: "success"}


def changed(entries, node_id, **fields):
    return [item | fields if item["unique_id"] == node_id else item for item in entries]


class Timeline:
    def __init__(self, workspace, now=None):
        self.workspace = workspace
        self.now = now or datetime.now(UTC).replace(microsecond=0)
        self.count = 0
        self._loaded = None

    def run(
        self,
        minutes_ago,
        results=(),
        job="hourly",
        *,
        entries=SHOP,
        seconds=None,
        took=30,
        status=None,
        error=None,
        sources=(),
        adapter="duckdb",
        disabled=(),
        alert=True,
        **envelope,
    ):
        """`results` gives statuses by node, which then run one by one, or is a list of results."""
        self.count += 1
        start = self.now - timedelta(minutes=minutes_ago)
        if isinstance(results, dict):
            results = list(self._one_by_one(start, results, seconds or {}, error))
        checks = [
            FreshnessResult(node_id=node_id, status=word, age_s=9000.0, error_after_s=7200)
            for node_id, word in dict(sources).items()
        ]
        error = error or failure_summary(results, checks)
        settings, archive = self.workspace.settings, self.workspace.archive
        about = {"project_name": "shop", "adapter_type": adapter}
        manifest = {
            "metadata": metadata("manifest", 12, "", AT) | about,
            "nodes": {item["unique_id"]: item for item in entries or ()},
            "disabled": {item["unique_id"]: [item] for item in disabled},
        }
        attempt_id = f"attempt-{self.count:03}"
        defaults = {
            "policy": settings.policy,
            "project_name": "shop",
            "target_name": "prod",
            "command": "source freshness" if sources else "build",
            "dagster_run_id": f"{self.count:08}-run",
        }
        ran = [result for result in results if result.started_at]
        record = Record(
            hides_row_values=True,
            envelope=Envelope(
                attempt_id=attempt_id,
                started_at=start,
                job_name=job,
                **defaults | envelope,
            ),
            ending=Ending(
                status=status or ("failed" if error else "success"),
                error_message=error,
                finished_at=start + timedelta(seconds=took),
                invocation_id=f"inv-{attempt_id}",
                threads=2,
            ),
            manifest_id=archive.put_manifest(json.dumps(manifest).encode()) if entries else None,
            results=list(results),
            freshness=checks,
            statements=[
                Statement(
                    node_id=result.node_id,
                    status="success",
                    started_at=result.started_at,
                    duration_s=result.duration_s,
                    query_id=f"{attempt_id} {result.node_id}" if adapter != "duckdb" else None,
                    sql="select 1",
                )
                for result in ran
            ],
            compiled_sql={r.node_id: f"select {self.count} -- <b>{r.node_id}</b>" for r in ran},
        )
        archive.seal(Bundle(with_nodes_of_other_vars(archive, record)), alert=alert)
        return attempt_id

    @staticmethod
    def _one_by_one(start, statuses, seconds, error):
        for node_id, status in statuses.items():
            if status == "skipped":
                yield NodeResult(node_id=node_id, status=status)
                continue
            length = seconds.get(node_id, 2.0)
            start, began = start + timedelta(seconds=length), start
            yield NodeResult(
                node_id=node_id,
                status=status,
                message=(error or "Database Error") if status in ("error", "fail") else None,
                failures=3 if status == "fail" else None,
                thread="Thread-1 (worker)",
                started_at=began,
                finished_at=start,
                duration_s=length,
            )

    def load(self, history=None):
        settings, archive = self.workspace.settings, self.workspace.archive
        if history is None and self._loaded and self._loaded == self._inputs(settings):
            return
        with kept_store(settings) as store:
            assert not load_pending(archive, store).set_aside
            collect_costs(settings, archive, store, warehouse=history)
        ensure_marts(settings, archive, open_store(settings))
        self._loaded = self._inputs(settings)

    @staticmethod
    def _inputs(settings):
        """All that a load reads, or None if some of it is not in the state folder."""
        store, archive = settings.state_dir / "store.duckdb", settings.state_dir / "archive"
        if not (store.exists() and archive.exists()):
            return None
        files = filter(Path.is_file, [store, *archive.rglob("*")])
        return settings, {file: (file.stat().st_mtime_ns, file.stat().st_size) for file in files}

    def ask(self, *arguments):
        self.load()
        outcome = self.workspace.cli(*arguments, "--json")
        assert outcome.code == 0, outcome.err
        return outcome.json()
