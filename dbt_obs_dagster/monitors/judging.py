"""Judges the tables of new attempts from the archive alone, and queues the results' rows."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from msgspec import structs

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.contents.table_states import TABLE_STATES
from dbt_obs_dagster.archive.index import oldest_first
from dbt_obs_dagster.domain.errors import DamagedError
from dbt_obs_dagster.domain.project.graph import Graph, Node
from dbt_obs_dagster.domain.project.table_states import TableState
from dbt_obs_dagster.domain.records import Record
from dbt_obs_dagster.domain.targets import ProjectTarget
from dbt_obs_dagster.monitors import stored
from dbt_obs_dagster.monitors.earlier import Archived
from dbt_obs_dagster.monitors.rules.measurements import Measurements
from dbt_obs_dagster.monitors.rules.options import Options
from dbt_obs_dagster.monitors.rules.results import Result, Standing
from dbt_obs_dagster.runs.rules.attempt_state import target_of
from dbt_obs_dagster.runs.states import Projects
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.projects import several_by_dbt_name
from dbt_obs_dagster.store.queued_rows import queue_rows
from dbt_obs_dagster.store.tables.queued import FAILING_ROWS, MONITOR_RESULTS
from dbt_obs_dagster.store.tables.table import Row

if TYPE_CHECKING:
    from dbt_obs_dagster.monitors.rules.tables.attempt import AttemptJudge, Histories

# Each attempt that waits for `record` is slow to open, and slower to judge.
_MOST_OPENED, _MOST_WAITING = 50, 10


class Judged(NamedTuple):
    """Where a project and target stand after their newest attempt."""

    standing: Standing
    record: Record
    graph: Graph


class Unjudged(NamedTuple):
    """A result that an error cost: one table's, or with no node, those of the whole attempt."""

    record: Record
    node: Node | None
    error: Exception


class Judge:
    """Judges one project and target's attempts, in memory."""

    def __init__(
        self, settings: Settings, archive: Archive, scope: ProjectTarget, views: Projects
    ) -> None:
        self._settings, self._archive, self._scope, self._views = settings, archive, scope, views
        self._options = Options(settings.monitors)
        self.earlier = Archived(archive, scope)

    @staticmethod
    def takes(record: Record) -> ProjectTarget | None:
        """The project and target of an attempt that may have read tables."""
        return target_of(record) if record.ending and not record.envelope.ingested else None

    @cached_property
    def standing(self) -> Standing:
        return stored.standing_of(self._archive, self._scope)

    @cached_property
    def histories(self) -> "Histories":
        return stored.histories_of(self._archive, self._scope)

    def sealed(self, record: Record) -> "AttemptJudge | None":
        files = (TABLE_STATES.name, stored.MEASUREMENTS.name)
        bundle = self._archive.bundle(record.attempt_id, files=files)
        states, measured = TABLE_STATES.of(bundle), stored.MEASUREMENTS.of(bundle)
        if not states or not (view := self._views.of(record)):
            return None
        return self.attempt(record, view.graph, states, measured)

    def attempt(
        self,
        record: Record,
        graph: Graph,
        states: Mapping[str, TableState],
        measured: Measurements | None,
    ) -> "AttemptJudge":
        from dbt_obs_dagster.monitors.rules.tables.attempt import AttemptJudge

        remembered = self.standing, self.histories
        judge = AttemptJudge(record, graph, states, measured, *remembered, self.earlier)
        judge.judgements(self._options, self._settings.timezone)
        return judge


def judge_with_waiting(
    settings: Settings, archive: Archive, scope: ProjectTarget, views: Projects
) -> Judge:
    """Returns a judge that has also seen the last attempts that still wait for `record`."""
    judge = Judge(settings, archive, scope, views)
    waiting = oldest_first(archive, archive.waiting(archive.to_analyse))
    records = filter(None, map(archive.record, waiting[-_MOST_OPENED:]))
    for record in [record for record in records if Judge.takes(record) == scope][-_MOST_WAITING:]:
        judge.sealed(record)
    return judge


def judge_attempts(
    settings: Settings,
    archive: Archive,
    records: Sequence[Record],
    on_error: Callable[[Unjudged], None],
) -> list[Judged]:
    """The records come oldest first. Giving one again changes nothing."""
    by_scope: dict[ProjectTarget, list[Record]] = defaultdict(list)
    for record in records:
        if scope := Judge.takes(record):
            by_scope[scope].append(record)
    if not by_scope:
        return []
    views, projects, found = Projects(archive), several_by_dbt_name(settings), []
    with archive.leases.hold(stored.LEASE, "another use of the monitors"):
        for scope, own in by_scope.items():
            judge = Judge(projects.get(scope[0], settings), archive, scope, views)
            found.append(_judge(judge, archive, own, on_error))
    return [judged for judged in found if judged]


def _judge(
    judge: Judge, archive: Archive, records: Sequence[Record], on_error: Callable[[Unjudged], None]
) -> Judged | None:
    judged = None
    for record in records:
        try:
            if not (done := judge.sealed(record)):
                continue
            for node_id, error in done.errors.items():
                on_error(Unjudged(record, done.graph.node(node_id), error))
            queue_rows(
                archive,
                f"monitors-{record.attempt_id}",
                record.at,
                (MONITOR_RESULTS, _result_rows(record, done.results)),
                (FAILING_ROWS, list(_sample_rows(record, done.measured))),
            )
            judged = Judged(judge.standing, record, done.graph)
        except DamagedError:
            # The bundle was set aside, which has an alert of its own.
            continue
        except OSError:
            raise
        except Exception as error:
            on_error(Unjudged(record, None, error))
    if judged:
        stored.save(archive, judge.standing, judge.histories)
    return judged


def _place(record: Record) -> Row:
    return {
        "attempt_id": record.attempt_id,
        "project_name": record.envelope.project_name,
        "target_name": record.envelope.deployment_target,
    }


def _result_rows(record: Record, results: Sequence[Result]) -> list[Row]:
    place = _place(record)
    return [structs.asdict(result) | place for result in results]


def _sample_rows(record: Record, measured: Measurements | None) -> Iterator[Row]:
    for node_id, sample in measured.samples.items() if measured else ():
        for place, row in enumerate(sample.rows, 1):
            text = json.dumps(dict(zip(sample.columns, row, strict=True)), ensure_ascii=False)
            about = {"node_id": node_id, "sampled_at": record.at, "place": place}
            yield _place(record) | about | {"row_json": text}
