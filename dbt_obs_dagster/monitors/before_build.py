"""Judges sources before a build, for the hold. Nothing of that is saved.

The attempt reads the same tables again at its end, and `record` then finds what was found here.
"""

from dbt_obs_dagster.domain.records import SourceVerdict
from dbt_obs_dagster.monitors.judging import judge_with_waiting
from dbt_obs_dagster.monitors.measuring import measure
from dbt_obs_dagster.monitors.rules.measurements import relation_of
from dbt_obs_dagster.monitors.rules.options import Options
from dbt_obs_dagster.runs.attempts.inspection import Inspection
from dbt_obs_dagster.runs.rules.attempt_state import target_of
from dbt_obs_dagster.runs.states import Projects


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
        verdicts[node_id] = SourceVerdict(node_id, trouble, doubt, tuple(sorted(below)))
    return verdicts
