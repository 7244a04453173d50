"""Builds the catalog files, which are the four dbt artifacts that OpenMetadata reads."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from dbt_obs_dagster.catalog.rules import results
from dbt_obs_dagster.catalog.rules.latest import Latest
from dbt_obs_dagster.catalog.rules.manifest import clean_manifest
from dbt_obs_dagster.domain.project.graph import Graph

MANIFEST = "manifest.json"
RUN_RESULTS = "run_results.json"
CATALOG = "catalog.json"
SOURCES = "sources.json"


def documents(
    manifest: dict[str, Any],
    graph: Graph,
    latest: Latest,
    at: datetime,
    domain_of: Callable[[str], str | None],
) -> dict[str, dict[str, Any]]:
    """Returns each file's content by name. The catalog and sources wait until dbt has made them."""
    version = manifest["metadata"].get("dbt_version") or ""
    made = {
        MANIFEST: clean_manifest(manifest, graph, latest, at, domain_of),
        RUN_RESULTS: results.run_results(results.current(latest.tests, graph.nodes), version, at),
    }
    if relations := results.current(latest.relations, graph.nodes):
        made[CATALOG] = results.catalog(relations, version)
    if checks := results.current(latest.freshness, graph.nodes):
        made[SOURCES] = results.sources(checks, version)
    return made
