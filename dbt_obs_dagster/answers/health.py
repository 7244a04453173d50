"""Gathers the health of each project and target, for `status`, `why` and the report.

It comes from the archive, since the warehouse may be what failed. The marts stand in for a reader
who has the store and not the archive.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from dbt_obs_dagster.answers.rules.health import health_of
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.domain.errors import EmptyStoreError, InputError, ObsError
from dbt_obs_dagster.domain.targets import choose
from dbt_obs_dagster.monitors.stored import standing_of
from dbt_obs_dagster.runs.rules.borders import borders, built_elsewhere
from dbt_obs_dagster.runs.states import States
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.projects import project_label, several_by_dbt_name
from dbt_obs_dagster.store.marts.rows import TargetHealth

if TYPE_CHECKING:
    from dbt_obs_dagster.store.store import Reader


@dataclass(frozen=True)
class Health:
    # The settings' target comes first, then those that dbt-obs runs, then the most recently run.
    targets: list[TargetHealth]
    # None if it cannot be read.
    archive: Archive | None
    # The parts that an answer lacks, each with the reason.
    left_out: list[str] = field(default_factory=list)


def read_health(settings: Settings, project: str | None, target: str | None) -> Health:
    archive, left_out = None, []
    try:
        archive = Archive(settings)
        found, is_whole = health_in_archive(settings, archive)
    except OSError as error:
        archive, found, is_whole = None, [], False
        left_out = [f"incidents, mutes and anomalies, since the archive cannot be read: {error}"]

    def chosen(targets: list[TargetHealth]) -> Health:
        return Health(choose(arranged(settings, targets), project, target), archive, left_out)

    with suppress(EmptyStoreError, InputError):
        if is_whole:
            return chosen(found)
    # This is imported only here, since it loads the warehouse's client.
    from dbt_obs_dagster.store.marts.reading import health_in_marts
    from dbt_obs_dagster.store.store import read_store

    try:
        with read_store(settings).reader() as reader:
            stored = health_in_marts(reader)
    except ObsError:
        if not found:
            raise
        return chosen(found)
    return chosen(_joined(found, stored, is_whole=is_whole))


def health_beside(reader: "Reader", settings: Settings) -> list[TargetHealth]:
    """For what reads the store anyway, to which other deployments may have added targets."""
    from dbt_obs_dagster.store.marts.reading import health_in_marts, stored_targets

    found: list[TargetHealth] = []
    is_whole = False
    with suppress(OSError):
        found, is_whole = health_in_archive(settings, Archive(settings))
    if not (found and is_whole and stored_targets(reader) <= {own.scope for own in found}):
        found = _joined(found, health_in_marts(reader), is_whole=is_whole)
    return arranged(settings, found)


def _joined(
    archived: list[TargetHealth], stored: list[TargetHealth], *, is_whole: bool
) -> list[TargetHealth]:
    """If the archive has lost a manifest, the marts still have its nodes."""
    in_order = (*stored, *archived) if is_whole else (*archived, *stored)
    return list({own.scope: own for own in in_order}.values())


def health_in_archive(settings: Settings, archive: Archive) -> tuple[list[TargetHealth], bool]:
    """Also says whether every target's manifest was there."""
    states, now = States(archive), datetime.now(UTC)
    attempted = {state.project_name for state in states.targets.values() if state.newest_first()}
    found, is_whole = [], True
    for state in states.targets.values():
        # A manifest that came without an attempt counts only if its project has no other target.
        if state.newest_first() or (state.manifest_id and state.project_name not in attempted):
            project = states.projects.latest(state)
            is_whole &= project is not None or state.manifest_id is None
            anomalies = standing_of(archive, state.scope).anomalies
            stopped = {a.node_id: a.words for a in anomalies if a.monitor == "freshness"}
            unusual = {anomaly.node_id: anomaly.words for anomaly in reversed(anomalies)}
            own = health_of(state, project, settings.sla_minutes, now)
            found.append(replace(own, stopped=stopped, unusual=unusual))
    return found, is_whole


def arranged(settings: Settings, found: Sequence[TargetHealth]) -> list[TargetHealth]:
    """Puts the targets in the order in which they are shown, and joins the projects."""
    ours = several_by_dbt_name(settings)

    def preference(own: TargetHealth) -> tuple[bool, bool, list[datetime]]:
        last = sorted(attempt.finished_at for attempt in own.attempts.values())[-1:]
        wanted = ours.get(own.scope[0], settings).target
        return wanted is not None and own.scope[1] == wanted, own.runs_here, last

    options = {name: project_label(own) for name, own in ours.items()}
    targets = [
        replace(
            own,
            project_option=options.get(own.scope[0]),
            jobs_with_values=_jobs_with_values(ours.get(own.scope[0], settings)),
        )
        for own in found
    ]
    targets.sort(key=preference, reverse=True)
    return _linked(targets) if len({own.scope[0] for own in targets}) > 1 else targets


def _jobs_with_values(settings: Settings) -> frozenset[str]:
    return frozenset(job for job, own in settings.scheduled.items() if own.vars or own.target)


def _linked(targets: list[TargetHealth]) -> list[TargetHealth]:
    """Fills in the borders, and drops the tests that only came along with another project."""
    found = borders({own.scope: own.graph for own in targets})
    linked = {}
    for own in targets:
        theirs = set(built_elsewhere(own.graph, found[own.scope])) - own.graph.assets
        health = {node_id: row for node_id, row in own.health.items() if node_id not in theirs}
        linked[own.scope] = replace(own, health=health, borders={})
    for key, own in linked.items():
        own.borders.update({i: (linked[b.project], b.node_id) for i, b in found[key].items()})
    return list(linked.values())


def shown_together(targets: Sequence[TargetHealth]) -> list[TargetHealth]:
    """The first of the targets, or the first of each of the deployment's projects if several."""
    first = {own.project_option: own for own in reversed(targets) if own.project_option}
    return [first[name] for name in sorted(first)] or [targets[0]]
