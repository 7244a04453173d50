"""The tag policy: one deployment tag and one domain tag on every model."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from dbt_obs_dagster.domain.domains import domain_tags
from dbt_obs_dagster.domain.graph import Graph, Node
from dbt_obs_dagster.domain.jobs import CADENCES, EXTERNAL
from dbt_obs_dagster.runs.rules.cadences import Cadences, cadence_tags


class Breach(Struct, frozen=True):
    file: str | None
    node_id: str | None
    rule: str
    message: str


def tag_breaches(
    graph: Graph, domains: Sequence[str], cadences: Cadences | None = None
) -> list[Breach]:
    """`cadences` says which job builds each node, when the tags alone do not."""
    jobs = cadences or Cadences(graph)
    sources = [source.node_id for source in graph.sources]
    below_a_source = graph.descendants(*sources)
    found = [
        Breach(node.path, node.node_id, rule, f"{node.resource_type} {node.label} {problem}")
        for node in graph.nodes.values()
        # A model with no file belongs to another project, which is where its tags are set.
        if (node.is_asset or node.is_ephemeral) and node.path != ""
        for rule, problem in _problems(
            node, jobs.of(node.node_id), domains, node.node_id in below_a_source
        )
    ]
    return sorted(found, key=lambda breach: (breach.file or "", breach.message))


def _problems(
    node: Node, job: str | None, domains: Sequence[str], has_source: bool
) -> Iterator[tuple[str, str]]:
    # Seeds and snapshots need no tags, but must not have conflicting ones.
    must_be_tagged = node.resource_type == "model"

    cadences = cadence_tags(node)
    in_lane = job is not None and job not in CADENCES
    effect = f"it runs in the lane {job}" if in_lane else f"it runs {job}"
    if job is None or node.never_runs:
        effect = "no schedule builds it"
    if len(cadences) > 1:
        yield "cadence", _several("deployment", cadences, effect)
    elif not cadences and must_be_tagged and not in_lane:
        choices = ", ".join(CADENCES)
        yield "cadence", f"has no deployment tag, so {effect}. Add one of: {choices}."
    elif cadences == [EXTERNAL] and not in_lane and node.is_asset and not has_source:
        yield "cadence", "is external but descends from no source, so no arrival triggers it."

    tagged = domain_tags(node, domains)
    if len(tagged) > 1:
        yield "domain", _several("domain", tagged, f"it counts as {tagged[0]}")
    elif not tagged and domains and must_be_tagged:
        yield "domain", f"has no domain tag. Add one of: {', '.join(domains)}."


def _several(kind: str, tags: list[str], effect: str) -> str:
    return f"has {len(tags)} {kind} tags ({', '.join(tags)}), so {effect}. Keep one."
