"""The steps of `record`. The attempts are loaded first, so that no later failure loses one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime

import dagster as dg

from dbt_obs_dagster.alerts.recording import tell_of_failed_steps
from dbt_obs_dagster.alerts.slowness import check_slowness
from dbt_obs_dagster.alerts.stored_state import unsent_alerts
from dbt_obs_dagster.answers.reliability.digest import queue_digests
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.costs.collect import collect_costs
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.domain.records import Record
from dbt_obs_dagster.lineage.update import update_lineage
from dbt_obs_dagster.monitors.alerting import watch_tables
from dbt_obs_dagster.orchestration.names import JOB_TAG
from dbt_obs_dagster.orchestration.observer.costs import StepContext, act_on_costs, warn
from dbt_obs_dagster.orchestration.observer.reconcile import Reconciler
from dbt_obs_dagster.orchestration.observer.resources import with_resources
from dbt_obs_dagster.orchestration.observer.retention import prune_runs
from dbt_obs_dagster.orchestration.runs import claim_run
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import scrubber_for
from dbt_obs_dagster.store.load import load_pending
from dbt_obs_dagster.store.marts.build import ensure_marts
from dbt_obs_dagster.store.marts.project_info import mart_names
from dbt_obs_dagster.store.prune import prune_daily
from dbt_obs_dagster.store.store import Store, open_store
from dbt_obs_dagster.store.tables.costs import COST_TABLES
from dbt_obs_dagster.store.tables.raw import RAW_TABLES

ATTEMPT_TABLES = [table for table in RAW_TABLES.values() if table not in COST_TABLES]
ROW_COUNT = "dagster/row_count"

Metadata = Mapping[str, int | str]
# An analysis reads the archive alone, and queues its rows there. It is given the attempts that
# were sealed since it last ran, oldest first, and each of them at least once.
Analysis = Callable[[Settings, Archive, Sequence[Record]], object]
# By the name that a warning and an alert give to a failed one.
ANALYSES: dict[str, Analysis] = {
    "Monitoring the tables": watch_tables,
    "Tracing columns": update_lineage,
}
# A long outage leaves many large records, so they are analysed this many at a time.
_MOST_RECORDS = 50


@dataclass(frozen=True)
class Recording:
    context: StepContext
    settings: Settings
    archive: Archive
    store: Store
    # The error of each part that was tried, or None if it worked.
    outcomes: dict[str, str | None] = field(default_factory=dict)

    @contextmanager
    def part(self, name: str) -> Iterator[None]:
        """Work that may fail alone. Its failure is a warning and an alert, and stops nothing."""
        try:
            yield
            self.outcomes.setdefault(name, None)
        except Exception as error:
            is_plain = isinstance(error, ObsError | OSError)
            cause = str(error) if is_plain else f"{type(error).__name__}: {error}"
            self.outcomes[name] = cause = scrubber_for(self.settings).text(cause)
            warn(self.context, f"{name} failed, and `record` went on without it: {cause}")


# A step returns the metadata of each of its tables, by the table's name.
Step = Callable[[Recording], dict[str, Metadata]]


@contextmanager
def observer_step(context: StepContext, settings: Settings, purpose: str) -> Iterator[Archive]:
    try:
        archive = Archive(settings)
        if JOB_TAG in context.run.tags:
            claim_run(context.instance, context.run, settings)
        with archive.leases.open(purpose, context.run.run_id):
            yield archive
    except ObsError as error:
        raise dg.Failure(str(error)) from None


@contextmanager
def recording_in(context: StepContext, settings: Settings) -> Iterator[Recording]:
    with (
        observer_step(context, settings, "recording") as archive,
        open_store(with_resources(settings, context.resources)).held() as store,
    ):
        recording = Recording(context, settings, archive, store)
        yield recording
        tell_of_failed_steps(settings, archive, recording.outcomes, context.run.run_id)


def record_attempts(recording: Recording) -> dict[str, Metadata]:
    """Seals what killed runs left, analyses the new attempts, and loads all that is pending."""
    context, archive = recording.context, recording.archive
    for record in Reconciler(recording.settings, archive, context.instance).reconcile():
        context.log.info(f"Sealed attempt {record.attempt_id} as {record.status}.")
    _analyse(recording)
    loaded = load_pending(archive, recording.store, context.log.info)
    # A bundle that was set aside has its own alert, and failing here would hold up the costs and
    # the marts.
    if loaded.set_aside:
        context.log.warning(loaded.complaint)
    return {
        name: {ROW_COUNT: loaded.totals[name], "rows_added": loaded.added[name]}
        for name in (table.name for table in ATTEMPT_TABLES)
    }


def _analyse(recording: Recording) -> None:
    archive = recording.archive
    with archive.leases.hold("analyses", "another analysis of attempts"):
        marked = archive.waiting(archive.to_analyse)
        if len(marked) > _MOST_RECORDS:
            times = {i: record.at for i in marked if (record := archive.record(i))}
            marked.sort(key=lambda i: times[i].timestamp() if i in times else 0)
        for start in range(0, len(marked) or 1, _MOST_RECORDS):
            some = marked[start : start + _MOST_RECORDS]
            records = sorted(filter(None, map(archive.record, some)), key=lambda r: r.at)
            # If the archive was out of reach, the same attempts are given again next time.
            if not all([_try(recording, name, records) for name in ANALYSES]):  # noqa: C419
                return
            for attempt_id in some:
                archive.to_analyse.delete(attempt_id)


def _try(recording: Recording, name: str, records: Sequence[Record]) -> bool:
    """Runs one analysis, and returns False if it is worth trying again."""
    is_over = True
    with recording.part(name):
        try:
            ANALYSES[name](recording.settings, recording.archive, records)
        except OSError:
            is_over = False
            raise
        except Exception:
            if len(records) < 2:
                raise
            # Given one at a time, the attempt that causes the error costs no other its results.
            is_over = all(_try(recording, name, [record]) for record in records)
    return is_over


def collect_history(recording: Recording) -> dict[str, Metadata]:
    """Stores the rates, and what is new in the warehouse's query history."""
    tables: dict[str, Metadata] = {table.name: {"rows_added": 0} for table in COST_TABLES}
    with recording.part("Collecting costs"):
        collected = collect_costs(recording.settings, recording.archive, recording.store)
        for warning in collected.warnings:
            warn(recording.context, warning)
        if collected.has_failed:
            recording.outcomes["Collecting costs"] = collected.warnings[-1]
        missing = {"missing": "\n".join(collected.warnings)} if collected.warnings else {}
        for name in tables:
            tables[name] = {"rows_added": collected.added[name], **missing}
    return tables


def build_marts(recording: Recording) -> dict[str, Metadata]:
    """The marts are views: `record` builds them only when their SQL has changed.

    It then checks budgets, SLAs and regressions, puts each model's cost on its asset, and once a
    day applies the retention. Materializing them by hand rebuilds them and runs their dbt tests.
    """
    context, settings = recording.context, recording.settings
    archive, store = recording.archive, recording.store
    by_hand = JOB_TAG not in context.run.tags
    rebuilt = ensure_marts(settings, archive, store, test=by_hand)
    now = datetime.now(UTC)
    with recording.part("Reading costs"):
        act_on_costs(context, settings, archive, store)
    with recording.part("Checking SLAs and regressions"):
        check_slowness(settings, archive, store, now)
    with recording.part("Composing the weekly digests"):
        queue_digests(settings, archive, store, now)
    if not by_hand:
        with recording.part("Applying the retention"):
            if pruned := prune_daily(settings, archive, store, now, unsent_alerts):
                context.log.info(pruned.summary("Pruned"))
        with recording.part("Pruning Dagster's runs"):
            if count := prune_runs(settings, context.instance, now):
                context.log.info(f"Deleted {count} of our old runs from Dagster.")
    return {name: {"rebuilt": rebuilt} for name in sorted(mart_names())}
