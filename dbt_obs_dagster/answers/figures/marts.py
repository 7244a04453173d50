"""Reads the figures from the marts, and brings those in the archive up to date."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache

from msgspec import structs

from dbt_obs_dagster.answers.figures.kept import (
    READ_AGAIN_AFTER,
    Cost,
    Figures,
    Timing,
    figures_file,
    kept_figures,
    settings_digest,
)
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.domain.targets import ProjectTarget
from dbt_obs_dagster.runs.states import States
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.store.marts.reading import read_rows
from dbt_obs_dagster.store.marts.rows import (
    Advice,
    NodeHealth,
    TargetHealth,
    UsualDuration,
    scope_of,
)
from dbt_obs_dagster.store.store import Reader, ReadOnlyStore, read_store

_COLUMNS = ", ".join(
    f"{table}.{name} as {table}_{name}"
    for table, row in (("usual", UsualDuration), ("advised", Advice))
    for name in row.__struct_fields__
)
# It is one statement, since each keeps a warehouse awake for longer.
_TIMINGS = f"""select {_COLUMNS}
    from (select * from model_durations {{where}}) as usual
    full outer join (select * from model_advice {{where}}) as advised
        on usual.node_id = advised.node_id
            and coalesce(usual.project_name, '') = coalesce(advised.project_name, '')
            and coalesce(usual.target_name, '') = coalesce(advised.target_name, '')
    order by advised_advice"""
_SQL = """select compiled_sql from fct_node_executions
    where node_id = ? and attempt_id = ? and reported_at = ? and compiled_sql is not null"""


@dataclass(frozen=True)
class MartFigures:
    reader: Reader

    @classmethod
    def opened(cls, settings: Settings, stack: ExitStack) -> "MartFigures":
        return cls(stack.enter_context(read_store(settings).reader()))

    def timings(self, node_id: str | None = None) -> Mapping[ProjectTarget, dict[str, Timing]]:
        where, values = ("where node_id = ?", [node_id] * 2) if node_id else ("", [])
        found: dict[ProjectTarget, dict[str, Timing]] = defaultdict(dict)
        split = len(UsualDuration.__struct_fields__)
        for row in self.reader.query(_TIMINGS.format(where=where), values)[1]:
            usual, item = UsualDuration(*row[:split]), Advice(*row[split:])
            own = usual if usual.node_id else item
            advice = found[scope_of(own)].get(own.node_id, Timing()).advice
            found[scope_of(own)][own.node_id] = Timing(
                usual if usual.node_id else None, (*advice, item) if item.node_id else advice
            )
        return found

    def cost(self, node_id: str, attempt_id: str) -> Cost | None:
        source = "fct_node_costs where node_id = ? and attempt_id = ?"
        return next(iter(read_rows(self.reader, Cost, source, [node_id, attempt_id])), None)

    def compiled_sql(self, row: NodeHealth) -> str | None:
        for attempt_id, at in row.compiled_in:
            if attempt_id and (rows := self.reader.query(_SQL, [row.node_id, attempt_id, at])[1]):
                return str(rows[0][0])
        return None


def all_timings(
    settings: Settings, reader: Reader, targets: Iterable[TargetHealth]
) -> Iterator[tuple[ProjectTarget, str, Timing]]:
    """Each model's timing as `why` finds it: in the archive if it is current there."""
    stored = cache(MartFigures(reader).timings)
    for target in targets:
        kept, state = None, target.state
        with suppress(OSError):
            kept = state and kept_figures(settings, Archive(settings), target.scope)
        for node_id in (i for i, row in target.health.items() if row.resource_type == "model"):
            is_current = kept and state and kept.has_timing_of(node_id, state, settings)
            timings = kept.timings if kept and is_current else stored()[target.scope]
            yield target.scope, node_id, timings.get(node_id, Timing())


def keep_figures(
    settings: Settings,
    archive: Archive,
    store: ReadOnlyStore,
    changed_costs: Mapping[str, Cost] | None,
    now: datetime,
) -> None:
    """The costs are None if nothing gives any. Timings are read only if some may have changed."""
    states = States(archive).targets.values()
    # The marks are listed second, so an attempt in the state that has none is in the store.
    unloaded, timings = set(archive.to_load.names()), None
    for state in states:
        kept = figures = kept_figures(settings, archive, state.scope)
        models = (node_id for node_id in state.in_project() if node_id.startswith("model."))
        if not (
            figures
            and now - figures.read_at < READ_AGAIN_AFTER
            and all(figures.has_timing_of(node_id, state, settings) for node_id in models)
        ):
            if timings is None:
                with store.reader() as reader:
                    timings = MartFigures(reader).timings()
            through = None
            for attempt in reversed(state.newest_first()):
                if attempt.attempt_id in unloaded:
                    break
                through = attempt.finished_at
            figures = Figures(settings_digest(settings), now, through, timings[state.scope])
        costs = changed_costs and {
            i: cost for i, cost in changed_costs.items() if cost.attempt_id in state.attempts
        }
        costs = None if costs is None else {**((kept and kept.costs) or {}), **costs}
        if (figures := structs.replace(figures, costs=costs)) != kept:
            figures_file(archive, state.scope).put(figures)
