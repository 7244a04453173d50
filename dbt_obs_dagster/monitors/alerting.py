"""Alerts on the monitors' anomalies. One that an anomaly upstream explains has no alert."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cached_property

from dbt_obs_dagster.alerts.rules.findings import origin_of, owners_of
from dbt_obs_dagster.alerts.rules.problems import Findings, Problem, problem_key
from dbt_obs_dagster.alerts.sweep import queue_once, raise_findings
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.contents.column_lineage import column_lineage
from dbt_obs_dagster.archive.contents.dagster_facts import shown_assets
from dbt_obs_dagster.dbt_io.project_files import short_digest
from dbt_obs_dagster.domain.alerts import Origin
from dbt_obs_dagster.domain.project.column_lineage import ColumnLineage
from dbt_obs_dagster.domain.records import Record
from dbt_obs_dagster.domain.secrets import Scrubber
from dbt_obs_dagster.domain.text import listed
from dbt_obs_dagster.monitors.judging import Judged, Unjudged, judge_attempts
from dbt_obs_dagster.monitors.rules.results import Result, Standing
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import scrubber_for
from dbt_obs_dagster.settings.projects import several_by_dbt_name

_MOST_NAMES = 12
_MOST_CHARACTERS = 1000


def watch_tables(settings: Settings, archive: Archive, records: Sequence[Record]) -> None:
    """Judges the tables of new attempts, and brings the incidents in line with what was found."""
    findings = []
    unjudged: list[Unjudged] = []
    for judged in judge_attempts(settings, archive, records, unjudged.append):
        standing = judged.standing
        own = several_by_dbt_name(settings).get(standing.project_name, settings)
        found = Findings(origin_of(judged.record), cleared=recoveries(standing))
        if own.monitors.alert:
            describer = _Describer(own, archive, judged)
            for anomaly in (a for a in standing.anomalies if not a.explained_by):
                try:
                    found.problems.append(describer.problem(anomaly))
                except OSError:
                    raise
                except Exception as error:
                    node = judged.graph.node(anomaly.node_id)
                    unjudged.append(Unjudged(judged.record, node, error))
        else:
            found.cleared |= dict.fromkeys(map(_key, standing.anomalies))
        findings += [found] if found.problems or found.cleared else []
    if findings:
        raise_findings(settings, archive, *findings)
    if unjudged:
        scrubber = scrubber_for(settings)
        problems = [_unjudged_problem(lost, scrubber) for lost in unjudged]
        queue_once(settings, archive, Findings(Origin(at=datetime.now(UTC)), problems))


def _unjudged_problem(lost: Unjudged, scrubber: Scrubber) -> Problem:
    """An error that comes back with each attempt has the same subject, and so is told once."""
    attempt = f"attempt {lost.record.attempt_id[:8]}"
    error = scrubber.text(f"{type(lost.error).__name__}: {lost.error}")[:_MOST_CHARACTERS]
    return Problem(
        kind="unmonitored",
        subject=lost.node.node_id if lost.node else short_digest(error),
        part=origin_of(lost.record).scope,
        name=lost.node.label if lost.node else attempt,
        verdict=f"could not be monitored in {attempt}. The other tables were"
        if lost.node
        else "could not be monitored. It is still recorded",
        error=error,
    )


def recoveries(standing: Standing) -> dict[str, str | None]:
    still = {anomaly.key for anomaly in standing.anomalies}
    return {_key(e.anomaly): e.words for e in standing.endings if e.anomaly.key not in still}


def _part(anomaly: Result) -> str:
    return anomaly.title if anomaly.kind == "column" else anomaly.column_name or ""


def _key(anomaly: Result) -> str:
    return problem_key(anomaly.kind, anomaly.node_id, _part(anomaly))


class _Describer:
    def __init__(self, settings: Settings, archive: Archive, judged: Judged) -> None:
        self._settings = settings
        self._archive = archive
        self._standing = judged.standing
        self._policy = judged.record.envelope.policy
        self._graph = self._policy.applied_to(judged.graph)
        self._domains = self._policy.domains_in(judged.graph)

    def problem(self, anomaly: Result) -> Problem:
        graph, node = self._graph, self._graph.node(anomaly.node_id)
        reached = graph.descendants(node.node_id)
        below = [other for other in graph.in_order if other.node_id in reached]
        models = tuple(other.label for other in below if other.is_asset)
        facts = [
            *(f"It also {other.words}" for other in self._explained(anomaly, is_own=True)[:3]),
            self._readers(anomaly),
            f"Models below: {listed(models, _MOST_NAMES)}" if models else "No model reads it",
            self._also(anomaly),
            f"If this is right: dbt-obs monitor --accept {node.label}",
        ]
        shown = self._shown.get(node.node_id)
        return Problem(
            kind=anomaly.kind,
            subject=node.node_id,
            part=_part(anomaly),
            name=node.label,
            verdict=anomaly.words,
            domains=self._domains.all_of(node.node_id),
            owners=owners_of(graph, node),
            asset_key=shown,
            exposures=tuple(other.name for other in below if other.resource_type == "exposure"),
            facts=tuple(filter(None, facts)),
        )

    def _readers(self, anomaly: Result) -> str | None:
        if not anomaly.column_name:
            return None
        consumers = self._graph.consumers(anomaly.node_id)
        if not consumers:
            return None
        if not consumers <= self._lineage.nodes.keys():
            return f"Models that may read the column: {self._labels(sorted(consumers))}"
        readers = self._lineage.readers(anomaly.node_id, anomaly.column_name)
        return f"Models that read the column: {self._labels(readers) or 'none'}"

    def _also(self, anomaly: Result) -> str | None:
        explained = [other.node_id for other in self._explained(anomaly, is_own=False)]
        return f"Unusual as a result: {self._labels(explained)}" if explained else None

    def _explained(self, anomaly: Result, *, is_own: bool) -> list[Result]:
        return [
            other
            for other in self._anomalies
            if other.explained_by == anomaly.node_id
            and (other.node_id == anomaly.node_id) == is_own
            and (other.kind == "schema") == (anomaly.kind == "schema")
        ]

    def _labels(self, node_ids: Sequence[str]) -> str:
        labels = dict.fromkeys(self._graph.node(node_id).label for node_id in node_ids)
        return listed(tuple(labels), _MOST_NAMES)

    @cached_property
    def _anomalies(self) -> list[Result]:
        return self._standing.anomalies

    @cached_property
    def _lineage(self) -> ColumnLineage:
        return column_lineage(self._archive, *self._standing.scope)

    @cached_property
    def _shown(self) -> dict[str, tuple[str, ...]]:
        shown = shown_assets(self._archive, self._settings.project_name).read()
        return {node_id: asset.key for node_id, asset in shown.items()}
