"""Finds the nodes that have to be built because of a write that dbt's graph does not show."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import cache

from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.domain.project.session_states import ANY_TABLE, Name, may_be
from dbt_obs_dagster.runs.reuse.rules.facts import Reason
from dbt_obs_dagster.runs.reuse.rules.knowledge import Knowledge

_NEW_TABLE = Reason("input_changed", "it asks which tables exist, and this run may add one")


def may_write_anything(writer: Node) -> Reason:
    if writer.is_hook:
        text = f"the project's hook {writer.name} may write (see reuse.vouch_for_hooks)"
        return Reason("project_hook", text)
    return Reason("input_unknown", f"{writer.label} may write to any table (see reuse.vouch_for)")


def reason_of_hooks(known: Knowledge) -> Reason | None:
    """Why the project's hooks let nothing be reused, if that is so."""
    for hook in known.hooks:
        writes = known.writes(hook.node_id)
        # What it writes would follow from which nodes were left out.
        follows_reuse = known.codes[hook.node_id].sees_selection and bool(writes)
        if hook.node_id not in known.vouched and (
            follows_reuse or (hook.is_start_hook and ANY_TABLE in writes)
        ):
            return may_write_anything(hook)
    return None


class SideEffects:
    def __init__(self, known: Knowledge, planned: Collection[str]) -> None:
        self._known, self._graph = known, known.graph
        self._planned = [node_id for node_id in sorted(planned) if node_id in known.codes]
        self._above = cache(self._graph.ancestors)
        # A hook at the end runs after every node, whether that was built or reused.
        starts = [hook.node_id for hook in known.hooks if hook.is_start_hook]
        self._writes = {i: known.writes(i) for i in [*starts, *self._planned]}
        # By a table's own name: its whole name, a node that has or reads it, and whether that
        # node's judge already waits for the table's own model.
        self._users: dict[str, list[tuple[Name, str, bool]]] = defaultdict(list)
        for node_id in self._planned:
            for name, is_followed in self._tables_of(node_id):
                self._users[name[2]].append((name, node_id, is_followed))

    def _tables_of(self, node_id: str) -> Iterator[tuple[Name, bool]]:
        known = self._known
        for table in map(self._graph.node, [node_id, *known.inputs(node_id)]):
            if table.is_asset or table.is_source:
                yield table.table_key, table.is_asset
        for fact in filter(None, [known.facts.get(node_id), *known.views_read(node_id)]):
            yield from ((name, False) for name in fact.verdict.strays)

    def reasons(self, is_built: Callable[[str, str], bool]) -> Iterator[tuple[str, Reason]]:
        """`is_built` tells whether its first node is built, as its second is to take it."""
        unbounded = [self._graph.node(i) for i, own in self._writes.items() if ANY_TABLE in own]
        for node_id in self._planned:
            others = (writer for writer in unbounded if writer.node_id != node_id)
            if other := next(
                (w for w in others if w.is_hook or is_built(w.node_id, node_id)), None
            ):
                yield node_id, may_write_anything(other)
        lookers = [i for i in self._planned if self._known.codes[i].looks_up]
        twins, unordered = set(self._known.twins.values()), set()
        for writer_id, writes in self._writes.items():
            writer = self._graph.node(writer_id)
            reached = list(self._reached(writer, writes, is_twin=writer_id in twins))
            if lookers and self._known.adds_relation(writer_id, writes):
                reached += [(looker, _NEW_TABLE) for looker in lookers]
            for node_id, reason in reached:
                if node_id != writer_id and (writer.is_hook or is_built(writer_id, node_id)):
                    if reason:
                        yield node_id, reason
                    if not writer.is_hook and (reason or is_built(node_id, node_id)):
                        unordered.add((writer_id, node_id))
        yield from self._keeping_order(unordered)

    def _reached(
        self, writer: Node, writes: frozenset[Name], *, is_twin: bool
    ) -> Iterator[tuple[str, Reason | None]]:
        for written in sorted(writes):
            for name, node_id, _ in self._users.get(written[2], ()):
                if may_be(written, name):
                    yield node_id, Reason("input_changed", f"{writer.label} writes to {name[2]}")
        for name, node_id, is_followed in self._users.get(writer.table_key[2], ()):
            if writer.is_asset and may_be(writer.table_key, name) and (is_twin or not is_followed):
                built = Reason("parent_built", f"{writer.label} was built")
                yield node_id, None if is_followed else built

    def _keeping_order(self, pairs: set[tuple[str, str]]) -> Iterator[tuple[str, Reason]]:
        """dbt takes two nodes that it knows no link between by how many are above each of them.

        Leaving some of those out could let a reader run before a writer that it follows otherwise.
        """
        partners: dict[str, str] = {}
        for writer, reader in sorted(pairs):
            if writer not in self._above(reader) and reader not in self._above(writer):
                partners.setdefault(writer, reader)
                partners.setdefault(reader, writer)
        done: set[str] = set()
        for pair in partners.items():
            labels = " and ".join(self._graph.node(i).label for i in pair)
            reason = Reason("always_runs", f"dbt's order of {labels} depends on it")
            for node_id in sorted(self._above(pair[0]) - done):
                done.add(node_id)
                yield node_id, reason
                yield from ((c.node_id, reason) for c in self._graph.children(node_id) if c.is_test)
