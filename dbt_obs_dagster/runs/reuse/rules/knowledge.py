"""What is known of a project and its warehouse at one moment."""

from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

from msgspec import structs

from dbt_obs_dagster.domain.project.graph import Graph, Node
from dbt_obs_dagster.domain.project.session_states import (
    ANY_TABLE,
    AUDIT_PREFIX,
    STAGE_PREFIX,
    Name,
    SessionState,
    may_be,
)
from dbt_obs_dagster.domain.text import digest
from dbt_obs_dagster.runs.reuse.rules.facts import Code, Fact, Input, Mark, Reason, is_scratch

_ERRATIC = Reason("volatile", "it has given another result from the same code and inputs")


@dataclass(frozen=True)
class Knowledge:
    graph: Graph
    codes: Mapping[str, Code]
    facts: Mapping[str, Fact]
    # A relation that is missing has None, and one of which nothing is known has no entry.
    marks: Mapping[str, Mark | None]
    # The nodes and hooks that the user vouches for.
    vouched: Set[str] = frozenset()
    session: SessionState | None = None
    # The policy on each table that has one.
    policies: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def twins(self) -> dict[str, str]:
        """The seed, snapshot or model whose table each source names, by the source's id."""
        assets = {_place(self.graph.node(i)): i for i in self.graph.assets}
        return {s.node_id: assets[_place(s)] for s in self.graph.sources if _place(s) in assets}

    @cached_property
    def flow(self) -> Graph:
        """The graph with each twin in its source's place, except where that would make a cycle."""
        nodes = dict(self.graph.nodes)
        flow = replace(self.graph, nodes=nodes)
        for source, twin in self.twins.items():
            above = {twin, *flow.ancestors(twin)}
            for reader in (c.node_id for c in self.graph.children(source)):
                if reader not in above:
                    parents = tuple(twin if i == source else i for i in nodes[reader].parents)
                    nodes[reader] = structs.replace(nodes[reader], parents=parents)
        return flow if self.twins else self.graph

    @cached_property
    def hooks(self) -> list[Node]:
        return [n for n in self.graph.nodes.values() if n.is_hook and n.node_id in self.codes]

    @cached_property
    def inputs(self) -> Callable[[str], list[str]]:
        return cache(self.flow.tables_seen)

    def standing(self, node_id: str) -> Fact | None:
        """The node's fact, if its relation is still as that build left it."""
        fact = self.facts.get(node_id)
        is_same = (
            fact and fact.table and fact.table.content and fact.table == self.marks.get(node_id)
        )
        return fact if is_same else None

    def input(self, node_id: str) -> Input | None:
        mark, fact = self.marks.get(node_id), self.standing(node_id)
        return Input(mark, fact.version if fact else "", node_id in self.policies) if mark else None

    def doubts(self, node_id: str) -> list[Reason]:
        fact = self.facts.get(node_id) or Fact()
        code = self.codes[node_id]
        doubts = list(code.doubts)
        if fact.code == code.digest:
            doubts += [*fact.verdict.doubts, *[_ERRATIC] * fact.is_erratic]
        return [d for d in doubts if d.cause != "unseen_input" or node_id not in self.vouched]

    def views_read(self, node_id: str) -> list[Fact]:
        """A view is run by its readers, so they use whatever it does."""
        views = (i for i in self.inputs(node_id) if is_view(self.graph.node(i)))
        return [self.facts[i] for i in views if i in self.facts]

    def context(self, node_id: str, names: Iterable[str]) -> str:
        """A digest of what the node needs of the session, if its own SQL uses these names."""
        if self.session is None:
            return ""
        code = self.codes[node_id]
        used = {*names, *code.type_words}.union(
            *(f.verdict.names for f in self.views_read(node_id))
        )
        return digest(self.session.digest_of(used), self._set_up, code.looks_up and self._listed)

    def has_same_context(self, node_id: str) -> bool:
        verdict = self.facts[node_id].verdict
        return bool(verdict.context) and verdict.context == self.context(node_id, verdict.names)

    @cached_property
    def _set_up(self) -> list[str]:
        """A hook at the start can change a setting, or define a function."""
        starts = {hook.node_id for hook in self.hooks if hook.is_start_hook} - {*self.vouched}
        return [self.codes[i].digest for i in sorted(starts) if self.codes[i].has_scripts]

    @cached_property
    def _listed(self) -> str:
        relations = (self.session and self.session.relations) or {}
        lasting = (
            own
            for own in relations.items()
            if not own[0][1].startswith((STAGE_PREFIX, AUDIT_PREFIX))
        )
        return digest(sorted(own for own in lasting if not is_scratch(own[0])))

    def writes(self, node_id: str) -> frozenset[Name]:
        """The tables, other than its own, that the next run of a node or a hook may write."""
        code, fact = self.codes[node_id], self.facts.get(node_id) or Fact()
        writes = set(code.writes)
        if fact.scripts and fact.scripts == code.scripts:
            writes = (writes - {ANY_TABLE} if code.repeats_writes else writes) | {*fact.writes}
        return self.with_spread(node_id, writes)

    def with_spread(self, node_id: str, writes: Set[Name]) -> frozenset[Name]:
        if node_id in self.vouched:
            return frozenset(writes) - {ANY_TABLE}
        spreads = self.session and any(name[2] in self.session.spreading for name in writes)
        return frozenset({*writes, ANY_TABLE} if spreads else writes)

    def adds_relation(self, node_id: str, writes: Iterable[Name]) -> bool:
        """Whether a run of the node may change the answer of `adapter.get_relation`."""
        relations, node = (self.session and self.session.relations) or {}, self.graph.node(node_id)
        if node.is_asset and relations.get(node.table_key) != is_view(node):
            return True
        return not all(any(may_be(name, own) for own in relations) for name in writes)


def is_view(node: Node) -> bool:
    return node.materialized == "view"


def _place(node: Node) -> tuple[str, str | None, str]:
    """Names in another case may be of another table, so those are only taken to be written."""
    return node.table_key[0], node.schema, node.identifier or node.name
