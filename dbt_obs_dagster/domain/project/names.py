"""Finds the node that a user means by the name, id or file that they typed."""

from collections.abc import Iterable
from pathlib import PurePath

from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.domain.project.graph import Node

_PREFIXES = ("source", "exposure")


def find_node(nodes: Iterable[Node], typed: str) -> list[Node]:
    """The node that is meant, by name, id or file, followed by others that share its name.

    A model is preferred to a source or an exposure, and those to a test.
    """
    wanted = typed.strip().lower()
    kind, _, rest = wanted.partition(":")
    if kind in _PREFIXES:
        wanted, nodes = rest, [node for node in nodes if node.resource_type == kind]
    file = PurePath(wanted).name
    ranks = {node: rank for node in nodes if (rank := _rank(node, wanted, file))}
    found = sorted(ranks, key=ranks.__getitem__)
    best = [node for node in found if ranks[node] == ranks[found[0]]]
    if len(best) > 1:
        labels = [node.label for node in best]
        choices = labels if len(set(labels)) == len(best) else [node.node_id for node in best]
        raise InputError(f"{typed!r} could mean any of: {', '.join(choices)}. Give one of them.")
    return found[:1] + [node for node in found[1:] if node.name.lower() == wanted]


def _rank(node: Node, wanted: str, file: str) -> tuple[int, int] | None:
    """Ranks a match by the kind of node and then by exactness.

    Lower is better; None is no match.
    """
    kind = 0 if node.is_asset or node.is_ephemeral else 2 if node.is_test else 1
    if wanted in (node.node_id.lower(), node.label.lower()):
        return kind, 0
    is_its_file = node.path and node.path.lower().rpartition("/")[2] == file
    return (kind, 1) if wanted == node.name.lower() or is_its_file else None
