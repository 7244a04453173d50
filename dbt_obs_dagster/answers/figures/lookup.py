"""Finds a node's figures: in the archive if they are current there, and otherwise in the store."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, TypeVar

from dbt_obs_dagster.alerts.changes import Changes, change_behind_regression
from dbt_obs_dagster.alerts.rules.problems import Change
from dbt_obs_dagster.answers.figures.kept import Cost, Timing, kept_figures
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.store.marts.rows import Advice, NodeHealth, TargetHealth

if TYPE_CHECKING:
    from dbt_obs_dagster.answers.figures.marts import MartFigures

T = TypeVar("T")


class FigureLookup:
    """It connects to the store at most once. What the store could not give is in `left_out`."""

    def __init__(
        self, settings: Settings, archive: Archive | None, target: TargetHealth, stack: ExitStack
    ) -> None:
        self._settings, self._archive, self._stack = settings, archive, stack
        self._key, self._state = target.scope, target.state
        self._kept = kept_figures(settings, archive, self._key) if archive and self._state else None
        self._marts: MartFigures | None = None
        self._error: str | None = None
        self._missing: list[str] = []
        self._unloaded: list[str] = []

    @property
    def left_out(self) -> list[str]:
        cause = f"the store cannot be read: {self._error}"
        missing = [f"{', '.join(self._missing)}, since {cause}"] if self._missing else []
        return missing + self._unloaded

    def timing(self, row: NodeHealth) -> Timing:
        if row.resource_type != "model":
            return Timing()
        kept, node_id = self._kept, row.node_id
        known = kept.timings.get(node_id) if kept else None
        if kept and self._state and kept.has_timing_of(node_id, self._state, self._settings):
            return known or Timing()
        found = self._ask("the usual duration, advice", lambda marts: marts.timings(node_id))
        return (found or {}).get(self._key, {}).get(node_id, Timing())

    def cost(self, node_id: str, attempt_id: str) -> Cost | None:
        if self._kept and self._kept.costs is None:
            return None
        known = (self._kept.costs or {}).get(node_id) if self._kept else None
        if known and known.attempt_id == attempt_id:
            return known
        if self._archive and attempt_id in self._archive.to_load:
            self._unloaded.append("the cost, since `dbt-obs record` has not loaded that build yet")
            return None
        return self._ask("the cost", lambda marts: marts.cost(node_id, attempt_id))

    def compiled_sql(self, row: NodeHealth) -> str | None:
        for attempt_id, _ in row.compiled_in if self._archive else ():
            record = self._archive.record(attempt_id) if self._archive and attempt_id else None
            if record and (sql := record.compiled_sql.get(row.node_id)):
                return sql
        return None if self._state else self._ask("the SQL", lambda marts: marts.compiled_sql(row))

    def change_behind(self, changes: Changes, slow: Advice) -> Change | None:
        return self._ask(
            "what slowed it", lambda marts: change_behind_regression(changes, marts.reader, slow)
        )

    def _ask(self, what: str, question: "Callable[[MartFigures], T]") -> T | None:
        # This is imported only here, since it loads the warehouse's client.
        from dbt_obs_dagster.answers.figures.marts import MartFigures

        try:
            if self._error is None:
                self._marts = self._marts or MartFigures.opened(self._settings, self._stack)
                return question(self._marts)
        except ObsError as error:
            self._error = str(error).partition("\n")[0]
        self._missing.append(what)
        return None
