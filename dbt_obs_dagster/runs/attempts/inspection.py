"""Lets a feature query the warehouse at the end of an attempt, on the connection that is open."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.domain.project.graph import Graph
from dbt_obs_dagster.domain.project.table_states import TableState
from dbt_obs_dagster.domain.records import Record
from dbt_obs_dagster.domain.secrets import Scrubber
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.warehouses.facts import Adapter
from dbt_obs_dagster.warehouses.session import Session


@dataclass(frozen=True)
class Inspection:
    """An attempt whose dbt has ended, or for a hold has yet to begin. It holds its lease."""

    settings: Settings
    archive: Archive
    record: Record
    graph: Graph
    # The tables that the attempt built, tested or read, by node id.
    states: Mapping[str, TableState]
    # The name in SQL of each of those that exists, quoted.
    paths: Mapping[str, str]
    # A connection for reading, with the attempt's own target.
    session: Session
    adapter: Adapter
    # Tells the user of something that they can fix, and that does not fail the run.
    warn: Callable[[str], None] = lambda _: None
    scrubber: Scrubber = field(default_factory=Scrubber)
    # Each node's SQL as dbt ran it. It may be run again, and is never stored.
    unmasked_sql: Mapping[str, str] = field(default_factory=dict)
    # The table in the stage for each name in that SQL whose model was not published.
    staged: Mapping[str, str] = field(default_factory=dict)

    @property
    def column_names(self) -> dict[str, tuple[str, ...]]:
        """In lower case, as lineage has them."""
        return {i: tuple(c.name.lower() for c in s.columns) for i, s in self.states.items()}


# Returns files to add to the bundle, by name, with any secret already masked. If it raises, the
# run's log gets the error and the attempt is sealed without those files.
Inspector = Callable[[Inspection], Mapping[str, bytes]]
