"""Finds the tables that production holds as the base would build them now, by reuse's proof."""

from collections.abc import Set
from contextlib import closing
from datetime import UTC, datetime

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.dbt_io.command import Command
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.domain.records import Envelope, Policy
from dbt_obs_dagster.runs.attempts.tables import Tables
from dbt_obs_dagster.runs.reuse.attempt import Reuse
from dbt_obs_dagster.runs.reuse.request import ReuseRequest
from dbt_obs_dagster.staging.drafts import Draft

# An incremental model's table has history, which the other side would lack.
_MADE_WHOLE = ("table", "view", "seed")


def current_in_production(base: Draft, nodes: Set[str]) -> set[str]:
    """Those of the tables that need no build, and of the tests that are known to pass on them."""
    settings, profile, project = base.settings, base.profile, base.parsed.project
    graph = base.parsed.graph
    settings = settings.model_copy(
        update={"reuse": settings.reuse.model_copy(update={"mode": "measure"})}
    )
    envelope = Envelope(
        attempt_id="",
        started_at=datetime.now(UTC),
        policy=Policy(),
        project_name=profile.project_name,
        target_name=profile.target_name,
    )
    try:
        archive = Archive(settings.deployment)
        if not archive.is_of_this_release:
            return set()
        with closing(Tables(settings, graph, lambda _: None)) as tables:
            request = ReuseRequest(project.manifest, project.fingerprint)
            reuse = Reuse(settings, archive, graph, request, tables, cache=base.archive)
            reuse.decide(envelope, Command("build", frozenset(nodes), vars=settings.vars))
    except (ObsError, OSError):
        return set()
    found: set[str] = set()
    for node in graph.in_order:
        is_whole = node.is_test or node.materialized in _MADE_WHOLE
        is_whole &= not (node.is_asset and _needs_filter(base, node.node_id))
        read = nodes & set(graph.tables_read(node.node_id))
        if node.node_id in reuse.reusable and is_whole and read <= found:
            found.add(node.node_id)
    return found


def _needs_filter(base: Draft, node_id: str) -> bool:
    """A staged table can be made to allow a query of all its rows, and production's may not."""
    return bool(base.parsed.fingerprints.of(node_id).config.get("require_partition_filter"))
