"""Decides what to build and compare next, so that an identical model spares those below it.

Each start of dbt takes seconds. So the edited models go first, and the others then go together
unless enough could be saved by waiting for a result.
"""

from collections.abc import Callable, Iterable, Mapping, Set
from functools import cache

from dbt_obs_dagster.diff.rules.scope import AFTER, BEFORE, SIDES, Scope
from dbt_obs_dagster.diff.rules.spelled import spelled_out
from dbt_obs_dagster.domain.records import NodeResult
from dbt_obs_dagster.domain.statuses import SUCCEEDED

# What may be built in vain, on each side, to save a start of dbt.
_WORTH_A_START_S = 10


class Waves:
    def __init__(
        self,
        scope: Scope,
        seconds: Callable[[str], float | None],
        elsewhere: Mapping[str, bool] = {},
    ) -> None:
        """`elsewhere` says whether each table differs that another project has compared."""
        self._scope, self._graph, self._seconds = scope, scope.graphs[AFTER], seconds
        self._staged = [scope.staged(side) for side in SIDES]
        own = scope.affected & self._graph.built
        needed = own & (scope.compared | self._graph.ancestors(*scope.compared))
        self._order = [node.node_id for node in self._graph.in_order if node.node_id in needed]
        self._above = cache(lambda node_id: self._graph.ancestors(node_id) & needed)
        # A table ends up in `not_compared` or in `differs`, where only False spares its readers.
        self.differs: dict[str, bool] = dict(elsewhere)
        self.not_compared: dict[str, str] = {}
        self.spared: list[str] = []
        self.results: tuple[dict[str, NodeResult], ...] = ({}, {})
        self._has_built = False
        self._spelled: dict[str, set[str]] = {}
        self._seen: set[tuple[str, str]] = set()

    def is_built(self, side: int, node_id: str) -> bool:
        result = self.results[side].get(node_id)
        return bool(result and result.outcome in SUCCEEDED)

    def to_compare(self) -> str | None:
        """The next table that is ready on each side that has it."""
        return next((i for i in self._due() if not any(self._missing(s, [i]) for s in SIDES)), None)

    def to_build(self) -> tuple[set[str], ...]:
        """The tables and tests for each side's next start of dbt. With none, all is done."""
        if due := self._due():
            wanted = self._with_cheap_ones(due)
        else:
            wanted = [test for test in sorted(self._scope.tests_of(AFTER)) if self._is_owed(test)]
        self._has_built = True
        found = [self._missing(side, wanted) for side in SIDES]
        return tuple(found[side] | self._tests(side, found[side]) for side in SIDES)

    def note(self, side: int, planned: Set[str], results: Iterable[NodeResult], error: str) -> None:
        """A node that a failed test blocked is left for the next start, which lacks that test."""
        ended = {
            result.node_id: result
            for result in results
            if result.node_id in planned and result.outcome not in ("skipped", "interrupted")
        }
        # If dbt came to nothing, another start would not either.
        for node_id in () if ended or not error else planned:
            ended[node_id] = NodeResult(node_id=node_id, status="error", message=error)
        self.results[side].update(ended)

    def note_sql(self, compiled: Mapping[str, str]) -> None:
        """Takes the SQL that dbt has run in the stage after the change."""
        for node_id in compiled.keys() & set(self._order):
            # An incremental model's second build takes another branch.
            if (seen := (node_id, compiled[node_id])) not in self._seen:
                self._seen.add(seen)
                above = map(self._graph.node, self._above(node_id))
                found = spelled_out(compiled[node_id], self._graph.adapter_type, above)
                self._spelled.setdefault(node_id, set()).update(found)

    def forget(self, node_id: str) -> None:
        """For a table that was dropped to be built again, which may have taken views along."""
        for side, graph in enumerate(self._scope.graphs):
            for own in ({node_id} | graph.descendants(node_id)) & graph.built:
                self.results[side].pop(own, None)

    def give_up(self, reason: str) -> None:
        self.not_compared |= {i: reason for i in self._order if not self._is_judged(i)}

    def _is_judged(self, node_id: str) -> bool:
        return node_id in self.differs or node_id in self.not_compared

    def _due(self) -> list[str]:
        """Judges what needs no comparing, and returns what does and waits for nothing else."""
        due = []
        for node_id in self._order:
            if self._is_judged(node_id) or not all(map(self._is_judged, self._awaited(node_id))):
                continue
            read = {*self._parents(node_id), *self._scope.by_name.get(node_id, ())}
            is_same = all(self.differs.get(i) is False for i in read)
            if is_same and read and node_id not in self._scope.edited | self._scope.out_of_reach:
                self.differs[node_id] = False
                self.spared.append(node_id)
            elif reason := self._obstacle(node_id):
                self.not_compared[node_id] = reason
            elif node_id in self._scope.compared:
                due.append(node_id)
            else:
                self.differs[node_id] = True
        return due

    def _parents(self, node_id: str) -> set[str]:
        read = self._above(node_id).intersection(self._graph.tables_read(node_id))
        return read.difference(self._scope.only_written.get(node_id, ()))

    def _awaited(self, node_id: str) -> set[str]:
        """Of two that read each other by name, the first does not wait."""
        earlier = (
            self._order[: self._order.index(node_id)] if node_id in self._scope.by_name else ()
        )
        return self._above(node_id) | set(self._scope.by_name.get(node_id, ())).intersection(
            earlier
        )

    def _obstacle(self, node_id: str) -> str | None:
        if node_id in self._scope.refused:
            return self._scope.refused[node_id]
        named = {*self._scope.by_name.get(node_id, ()), *self._spelled.get(node_id, ())}
        for read in sorted(named):
            if self.differs.get(read) is not False:
                name = self._graph.node(read).label
                return f"it reads {name} without ref, and so would read production's"
        for parent in sorted(self._parents(node_id) & self.not_compared.keys()):
            return f"it reads {self._graph.node(parent).label}, which was not compared"
        return self._failure(node_id)

    def _failure(self, node_id: str) -> str | None:
        for side, when in ((AFTER, "after"), (BEFORE, "before")):
            for own in sorted(self._needs(side, [node_id]) & self.results[side].keys()):
                if not self.is_built(side, own):
                    who = "it" if own == node_id else self._scope.graphs[side].node(own).label
                    message = " ".join((self.results[side][own].message or "").split())
                    return f"{who} fails to build {when} the change: {message}"
        return None

    def _needs(self, side: int, node_ids: Iterable[str]) -> set[str]:
        """The staged tables among these and above them, short of production's and of copies."""
        graph, staged = self._scope.graphs[side], self._staged[side]
        waiting = [i for i in node_ids if i in staged or graph.node(i).is_test]
        found = staged.intersection(waiting)
        while waiting:
            own = waiting.pop()
            new = (
                set() if own in self._scope.frozen else staged.intersection(graph.tables_read(own))
            )
            waiting += new - found
            found |= new
        return found

    def _missing(self, side: int, node_ids: Iterable[str]) -> set[str]:
        return self._needs(side, node_ids) - self.results[side].keys()

    def _with_cheap_ones(self, due: list[str]) -> list[str]:
        if not (self._has_built or set(due) <= self._scope.reshaped):
            return due
        timed = [
            r.duration_s or 0 for i, r in self.results[AFTER].items() if i in self._graph.built
        ]
        guess = sum(timed) / len(timed) if timed else _WORTH_A_START_S / 3
        wave, left = dict.fromkeys(due), float(_WORTH_A_START_S)
        for node_id in self._order:
            waits = [i for i in self._awaited(node_id) if not self._is_judged(i)]
            # An incremental model that comes out identical is built again, in another way.
            is_ready = all(
                i in wave and self._graph.node(i).materialized != "incremental" for i in waits
            )
            if waits and is_ready and not self._is_judged(node_id) and not self._obstacle(node_id):
                seconds = self._seconds(node_id)
                if (seconds := guess if seconds is None else seconds) <= left:
                    wave[node_id], left = None, left - seconds
        return list(wave)

    def _is_owed(self, test: str) -> bool:
        read = self._graph.tables_read(test)
        is_reached = test in self._scope.edited or any(map(self.differs.get, read))
        return is_reached and self._can_run(test) and not self._failure(test)

    def _can_run(self, test: str) -> bool:
        """Production's table would not show what the edit does to one that is not staged."""
        read = self._scope.affected & set(self._graph.tables_read(test))
        return all(i in self._staged[AFTER] or self.differs.get(i) is False for i in read)

    def _tests(self, side: int, tables: Set[str]) -> set[str]:
        found, graph = set(), self._scope.graphs[side]
        for test in self._scope.tests_of(side) - self.results[side].keys():
            is_ready = all(i in tables or self.is_built(side, i) for i in self._needs(side, [test]))
            node = graph.node(test)
            lacks_model = node.resource_type == "unit_test" and not any(
                i in tables or graph.node(i).is_ephemeral for i in node.parents
            )
            if is_ready and not lacks_model and self._can_run(test):
                found.add(test)
        return found
