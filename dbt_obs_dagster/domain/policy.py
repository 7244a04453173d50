"""The tag policy: one deployment tag and one domain tag on every model."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from dbt_obs_dagster.domain.cadences import CADENCES, EXTERNAL, NIGHTLY, cadence_tags
from dbt_obs_dagster.domain.domains import domain_tags
from dbt_obs_dagster.domain.graph import Graph, Node


class Breach(Struct, frozen=True):
    file: str | None
    node_id: str | None
    rule: str
    message: str


def tag_breaches(graph: Graph, domains: Sequence[str]) -> list[Breach]:
    sources = [source.node_id for source in graph.sources]
    below_a_source = graph.descendants(*sources)
    found = [
        Breach(node.path, node.node_id, rule, f"{node.resource_type} {node.label} {problem}")
        for node in graph.nodes.values()
        if node.is_asset or node.is_ephemeral
        for rule, problem in _problems(node, domains, node.node_id in below_a_source)
    ]
    return sorted(found, key=lambda breach: (breach.file or "", breach.message))


def _problems(node: Node, domains: Sequence[str], has_source: bool) -> Iterator[tuple[str, str]]:
    # Seeds and snapshots may go untagged, but not contradict themselves.
    must_be_tagged = node.resource_type == "model"

    cadences = cadence_tags(node)
    if len(cadences) > 1:
        yield "cadence", _several("deployment", cadences, f"it runs {cadences[0]}")
    elif not cadences and must_be_tagged:
        choices = ", ".join(CADENCES)
        yield "cadence", f"has no deployment tag, so it runs {NIGHTLY}. Add one of: {choices}."
    elif cadences == [EXTERNAL] and node.is_asset and not has_source:
        yield "cadence", "is external but descends from no source, so no arrival triggers it."

    tagged = domain_tags(node, domains)
    if len(tagged) > 1:
        yield "domain", _several("domain", tagged, f"it counts as {tagged[0]}")
    elif not tagged and domains and must_be_tagged:
        yield "domain", f"has no domain tag. Add one of: {', '.join(domains)}."


def _several(kind: str, tags: list[str], effect: str) -> str:
    return f"has {len(tags)} {kind} tags ({', '.join(tags)}), so {effect}. Keep one."
