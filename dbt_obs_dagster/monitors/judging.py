"""Judges the tables of new attempts from the archive alone, and queues the results' rows."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from msgspec import structs

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.contents.table_states import TABLE_STATES
from dbt_obs_dagster.domain.errors import DamagedError
from dbt_obs_dagster.domain.project.graph import Graph, Node
from dbt_obs_dagster.domain.records import Record
from dbt_obs_dagster.domain.targets import ProjectTarget
from dbt_obs_dagster.monitors import stored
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
    from dbt_obs_dagster.monitors.rules.tables.attempt import Histories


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


def judge_attempts(
    settings: Settings,
    archive: Archive,
    records: Sequence[Record],
    on_error: Callable[[Unjudged], None],
) -> list[Judged]:
    """The records come oldest first. Giving one again changes nothing."""
    by_scope: dict[ProjectTarget, list[Record]] = defaultdict(list)
    for record in (r for r in records if r.ending and not r.envelope.ingested):
        by_scope[target_of(record)].append(record)
    if not by_scope:
        return []
    views = Projects(archive)
    projects = several_by_dbt_name(settings)
    with archive.leases.hold(stored.LEASE, "another use of the monitors"):
        found = [
            _judge(projects.get(scope[0], settings), archive, scope, own, views, on_error)
            for scope, own in by_scope.items()
        ]
    return [judged for judged in found if judged]


def _judge(
    settings: Settings,
    archive: Archive,
    scope: ProjectTarget,
    records: Sequence[Record],
    views: Projects,
    on_error: Callable[[Unjudged], None],
) -> Judged | None:
    options = Options(settings.monitors)

    @cache
    def remembered() -> tuple[Standing, "Histories"]:
        return stored.standing_of(archive, scope), stored.histories_of(archive, scope)

    def judge_one(record: Record) -> Judged | None:
        files = (TABLE_STATES.name, stored.MEASUREMENTS.name)
        bundle = archive.bundle(record.attempt_id, files=files)
        states, measured = TABLE_STATES.of(bundle), stored.MEASUREMENTS.of(bundle)
        if not states or not (view := views.of(record)):
            return None
        graph = view.graph
        from dbt_obs_dagster.monitors.rules.tables.attempt import AttemptJudge

        judge = AttemptJudge(record, graph, states, measured, *remembered())
        results = judge.judgements(options, settings.timezone)
        for node_id, error in judge.errors.items():
            on_error(Unjudged(record, graph.node(node_id), error))
        queue_rows(
            archive,
            f"monitors-{record.attempt_id}",
            record.at,
            (MONITOR_RESULTS, _result_rows(record, results)),
            (FAILING_ROWS, list(_sample_rows(record, measured))),
        )
        return Judged(judge.standing, record, graph)

    judged = None
    for record in records:
        try:
            judged = judge_one(record) or judged
        except DamagedError:
            # The bundle was set aside, which has an alert of its own.
            continue
        except OSError:
            raise
        except Exception as error:
            on_error(Unjudged(record, None, error))
    if judged:
        stored.save(archive, *remembered())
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
