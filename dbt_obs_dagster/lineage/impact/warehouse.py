"""Asks the warehouse each question once, and keeps its refusals as answers."""

from dataclasses import dataclass
from functools import cache

from dbt_obs_dagster.lineage.rules.impact.versions import Table
from dbt_obs_dagster.warehouses.binding import Binder, NotBoundError, RefusedError


@dataclass(frozen=True)
class Answer:
    """Exactly one of these is set."""

    columns: Table | None = None
    refusal: str | None = None
    not_bound: str | None = None


class Warehouse:
    def __init__(self, binder: Binder | None) -> None:
        self.binder = binder
        self._answers: dict[str, Answer] = {}
        self.late_errors = cache(binder.late_errors if binder else lambda _: set())

    def ask(self, sql: str) -> Answer:
        if sql not in self._answers:
            self._answers[sql] = self._ask(sql)
        return self._answers[sql]

    def _ask(self, sql: str) -> Answer:
        if self.binder is None:
            return Answer(not_bound="dbt-obs cannot connect to this kind of warehouse")
        try:
            return Answer(self.binder.columns(sql))
        except RefusedError as error:
            return Answer(refusal=str(error))
        except NotBoundError as error:
            return Answer(not_bound=f"the warehouse could not be asked: {error}")

    def table(self, name: str | None) -> Table | None:
        """None if it is missing or cannot be read."""
        return self.ask(f"select * from {name}").columns if name else None

    def empty(self, table: Table) -> str:
        assert self.binder
        return self.binder.empty_table(table)

    def quote(self, name: str) -> str:
        return self.binder.quote(name) if self.binder else name
