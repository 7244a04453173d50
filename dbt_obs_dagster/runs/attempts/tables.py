"""Reads the state of an attempt's tables. A failure here is noted, and never fails the run."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Set
from contextlib import ExitStack, contextmanager
from functools import cached_property

from dbt_obs_dagster.domain.project.graph import Graph, Node
from dbt_obs_dagster.domain.project.session_states import SessionState
from dbt_obs_dagster.domain.project.table_states import TableState
from dbt_obs_dagster.domain.records import Record
from dbt_obs_dagster.domain.statuses import FRESHNESS
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.warehouses.adapters import adapter_for
from dbt_obs_dagster.warehouses.choose import table_reader
from dbt_obs_dagster.warehouses.scans import ScanBudget
from dbt_obs_dagster.warehouses.table_states import Table, TableReader


class Tables:
    """Use it while the attempt's lease is held, since a reader keeps DuckDB's writer out."""

    def __init__(self, settings: Settings, graph: Graph, note: Callable[[str], None]) -> None:
        self._settings = settings
        self._graph = graph
        self._adapter = adapter_for(graph.adapter_type)
        self._note = note
        self._connection = ExitStack()
        self._read: dict[str, Table | None] = {}

    @cached_property
    def reader(self) -> TableReader | None:
        if self._settings.table_state.enabled:
            with self.noting("The state of the tables was not read"):
                return self._connection.enter_context(table_reader(self._settings))
        return None

    def close(self) -> None:
        self.__dict__.pop("reader", None)
        with self.noting("The connection for the state of the tables did not close"):
            self._connection.close()

    def before_dbt(self, unaffected: Set[str]) -> None:
        """Forgets what dbt may change. A connection is kept only where signing in is slow."""
        self._read = {i: table for i, table in self._read.items() if i in unaffected}
        if not self._adapter.is_slow_to_sign_in:
            self.close()

    def states(self, node_ids: Iterable[str]) -> dict[str, TableState]:
        """Returns the states that can be had, and reads only those that were not read before."""
        wanted = sorted(node_ids)
        schemas: dict[tuple[str | None, str], list[Node]] = defaultdict(list)
        for node in (self._graph.node(i) for i in wanted if i not in self._read):
            self._read[node.node_id] = None
            if node.schema and not node.is_file:
                schemas[node.database, node.schema].append(node)
        options = self._settings.table_state
        if schemas and (reader := self.reader):
            budget = ScanBudget(options.max_scan_rows, options.max_scan_seconds)
            for (database, schema), nodes in schemas.items():
                names = {node.node_id: node.identifier or node.name for node in nodes}
                with self.noting(f"The state of the tables in {schema} was not read"):
                    found = reader.read(database, schema, sorted(set(names.values())), budget)
                    self._read |= {node_id: found.get(name) for node_id, name in names.items()}
        return {i: table.state for i in wanted if (table := self._read[i])}

    def session_state(self) -> SessionState | None:
        with self.noting("The warehouse's settings and functions were not read"):
            environ = Profile.of(self._settings).environ
            return self.reader.session_state(environ) if self.reader else None
        return None

    def policies(self, node_ids: Iterable[str]) -> dict[str, str]:
        """The policy on each of these tables that was read, if it has one."""
        tables = {i: t for i in node_ids if (t := self._read.get(i)) and t.state.exists}
        with self.noting("The tables' policies were not read"):
            found = self.reader.policies(list(tables.values())) if tables and self.reader else {}
            return {i: found[table.path] for i, table in tables.items() if table.path in found}
        return dict.fromkeys(tables, "policies that could not be read")

    def paths(self, node_ids: Iterable[str]) -> dict[str, str]:
        """The name in SQL of each of these tables that was read, and exists."""
        return {i: table.path for i in node_ids if (table := self._read[i]) and table.state.exists}

    @contextmanager
    def noting(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._note(f"{what}: {error}")


def touched(record: Record, graph: Graph) -> set[str]:
    """The assets that an attempt ran, the tables that its nodes read, and the sources it judged."""
    if record.envelope.command == FRESHNESS:
        return {result.node_id for result in record.freshness}
    ran = {result.node_id for result in record.results if result.outcome != "skipped"}
    # A view shows the rows that its sources have now, whichever job built it.
    judged = (verdict.node_id for verdict in record.source_verdicts)
    return (ran & graph.assets).union(graph.tables_seen(*ran), judged)
