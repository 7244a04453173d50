"""A store for the helpers that fill one, which opens its DuckDB file once for all of its work.

Opening the file takes longer than most writes. Commands and `open_store` are left as they are.
"""

from contextlib import ExitStack, contextmanager

from dbt_obs_dagster.store.store import Store, store_warehouse
from dbt_obs_dagster.warehouses.duckdb.warehouse import DuckDb
from dbt_obs_dagster.warehouses.session import SCHEMA


class _KeptStore(Store):
    """Each session still has a connection of its own, but DuckDB finds the database loaded."""

    def __init__(self, warehouse, stack):
        super().__init__(warehouse)
        self._stack, self._kept = stack, None

    @contextmanager
    def _session(self, *, read_only=False):
        if not (self._kept or read_only) and isinstance(self.warehouse, DuckDb):
            self._kept = self._stack.enter_context(self.warehouse.connect())
        # A process cannot have the file open in both ways at once.
        with super()._session(read_only=read_only and not self._kept) as session:
            if read_only and self._kept:
                session.define(f"use {SCHEMA}")
            yield session


@contextmanager
def kept_store(settings):
    """Nothing else can read the file meanwhile, so build the marts afterwards."""
    with ExitStack() as stack:
        yield _KeptStore(store_warehouse(settings), stack)
