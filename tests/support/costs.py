"""Attempts and history, put through the real loader and collectors into the real marts."""

import json
from datetime import timedelta

from dbt_obs_dagster.archive.archive import Bundle
from dbt_obs_dagster.costs.collect import collect_costs
from dbt_obs_dagster.domain.records import Ending, Envelope, NodeResult, Record, Statement
from dbt_obs_dagster.store.load import load_pending
from tests.support.artifacts import AT, entry, metadata
from tests.support.history import at
from tests.support.kept_store import kept_store

A, B, TEST = "model.shop.a", "model.shop.b", "test.shop.t.1"
_NODES = [entry(A, tags=["finance"]), entry(B, tags=["growth"]), entry(TEST, A, attached_node=A)]


def statement(node_id, start, seconds=1.0, query_id=None, status="success"):
    return Statement(
        node_id=node_id,
        status=status,
        started_at=start,
        duration_s=seconds,
        query_id=query_id,
        sql="select 1",
    )


def record_attempt(
    workspace, name, adapter, start, seconds=3600, statements=(), results=None, **envelope
):
    """Its invocation id is `inv-` and its name."""
    settings, archive = workspace.settings, workspace.archive
    about = {"project_name": "shop", "adapter_type": adapter}
    manifest = {
        "metadata": metadata("manifest", 12, "", AT) | about,
        "nodes": {node["unique_id"]: node for node in _NODES},
    }
    ran = [
        NodeResult(node_id=node_id, status="success", started_at=start, duration_s=2.0)
        for node_id in (A, B)
    ]
    named = {"project_name": "shop", "target_name": "prod", "job_name": "hourly"} | envelope
    record = Record(
        envelope=Envelope(
            attempt_id=name, started_at=start, policy=settings.policy, command="build", **named
        ),
        ending=Ending(
            status="success",
            finished_at=start + timedelta(seconds=seconds),
            invocation_id=f"inv-{name}",
        ),
        manifest_id=archive.put_manifest(json.dumps(manifest).encode()),
        results=ran if results is None else results,
        statements=list(statements),
    )
    archive.seal(Bundle(record))
    with kept_store(settings) as store:
        assert not load_pending(archive, store).set_aside


def collect(workspace, history=None, now=None):
    settings, archive = workspace.settings, workspace.archive
    with kept_store(settings) as store:
        return collect_costs(settings, archive, store, warehouse=history, now=now or at("23:00"))


def rows(workspace, sql, *parameters):
    """With floats rounded, since a database adds them in no fixed order."""
    return [
        tuple(round(cell, 9) if isinstance(cell, float) else cell for cell in row)
        for row in workspace.query(sql, *parameters)
    ]


def queries(workspace, columns="credits, cost, cost_method"):
    return {
        row[0]: row[1:] for row in rows(workspace, f"select query_id, {columns} from fct_queries")
    }
