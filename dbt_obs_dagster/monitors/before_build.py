"""Judges sources before a build, for the hold. Nothing of that is saved.

The attempt reads the same tables again at its end, and `record` then finds what was found here.
"""

from dbt_obs_dagster.domain.project.graph import Graph
from dbt_obs_dagster.domain.records import SourceVerdict
from dbt_obs_dagster.monitors.judging import Judge, judge_with_waiting
from dbt_obs_dagster.monitors.measuring import measure
from dbt_obs_dagster.monitors.rules.measurements import relation_of
from dbt_obs_dagster.monitors.rules.options import Options
from dbt_obs_dagster.monitors.rules.results import ACCEPTED, NOW_USUAL
from dbt_obs_dagster.runs.attempts.inspection import Inspection
from dbt_obs_dagster.runs.rules.attempt_state import target_of
from dbt_obs_dagster.runs.states import Projects

# An attempt reads the tables that it built a little before it reads their sources.
_EARLY_S, _EARLY_IF_EMPTY_S = 2, 600


def judge_sources(run: Inspection) -> dict[str, SourceVerdict]:
    judge = judge_with_waiting(
        run.settings, run.archive, target_of(run.record), Projects(run.archive)
    )
    nodes = [run.graph.node(node_id) for node_id in run.states]
    histories = {n.node_id: judge.histories.get(n.node_id, {}).get(relation_of(n)) for n in nodes}
    counted_before = {i for i, history in histories.items() if history and history.counts}
    judged = judge.attempt(run.record, run.graph, run.states, measure(run))
    options, standing, verdicts = Options(run.settings.monitors), judge.standing.anomalies, {}
    for node in nodes:
        node_id, trouble, doubt = node.node_id, None, None
        results = judge.standing.results.get(node_id, ())
        if node_id in judged.errors:
            doubt = "could not be judged by the monitors"
        elif anomalies := [result for result in results if result.is_anomaly]:
            trouble = min(anomalies, key=lambda result: result.explained_by is not None).words
        elif not options.of(node).enabled:
            doubt = "has neither a freshness limit nor monitors"
        elif not any(result.monitor in ("volume", "freshness") for result in results):
            doubt = "has no freshness limit, and the monitors do not count its rows"
        elif node_id not in counted_before:
            doubt = "has no freshness limit, and is new to the monitors"
        below = {a.node_id for a in standing if a.explained_by == node_id} - {node_id}
        below |= _built_from_bad_rows(judge, run.graph, node_id)
        verdicts[node_id] = SourceVerdict(node_id, trouble, doubt, tuple(sorted(below)))
    return verdicts


def _built_from_bad_rows(judge: Judge, graph: Graph, source_id: str) -> set[str]:
    """The tables whose last build was during an anomaly of the source that has been repaired.

    A small or an aggregated table shows no anomaly of its own.
    """
    spans = [
        (ending.anomaly.since.timestamp(), ending.at.timestamp())
        for ending in judge.standing.endings
        if ending.anomaly.node_id == source_id and ending.anomaly.since
        if ending.anomaly.monitor != "freshness"
        if ending.words and not ending.words.endswith((ACCEPTED, NOW_USUAL))
    ]
    found = set()
    for node_id in graph.descendants(source_id) if spans else ():
        if history := judge.histories.get(node_id, {}).get(relation_of(graph.node(node_id))):
            early_s = _EARLY_IF_EMPTY_S if history.counts.last_value == 0 else _EARLY_S
            # A build's time is kept in whole seconds.
            if any(since - early_s <= history.built_at < int(until) for since, until in spans):
                found.add(node_id)
    return found
