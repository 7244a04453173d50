"""The protocol through which each warehouse tells the state of its tables."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from msgspec import structs

from dbt_obs_dagster.domain.project.session_states import SessionState
from dbt_obs_dagster.domain.project.table_states import TableState
from dbt_obs_dagster.domain.text import digest
from dbt_obs_dagster.warehouses.scans import ScanBudget
from dbt_obs_dagster.warehouses.session import Session


class Table(NamedTuple):
    # The quoted name in SQL.
    path: str
    state: TableState


class TableReader(Protocol):
    @property
    def session(self) -> Session: ...

    def read(
        self, database: str | None, schema: str, names: Sequence[str], budget: ScanBudget
    ) -> dict[str, Table]:
        """Looks up relations by the names that dbt has for them, in one batch.

        One that is not there has a state that says so. One of which nothing is known is left out.
        """

    def session_state(self, environ: Mapping[str, str]) -> SessionState:
        """Returns what dbt's sessions will find, if dbt starts with these variables."""

    def policies(self, tables: Sequence[Table]) -> dict[str, str]:
        """Names what may hide rows or values in a way that the state does not show, by path."""


def with_collations(table: Table, collations: Sequence[str]) -> Table:
    """The same rows compare and sort in another way under another collation."""
    if not (collations and table.state.token):
        return table
    token = digest(table.state.token, list(collations))
    return table._replace(state=structs.replace(table.state, token=token))
