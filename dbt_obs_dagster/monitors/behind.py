"""Works out the data behind an attempt's failures, before it is sealed.

A failure's alert does not wait for `record`, so the tables are judged here too, and nothing of
that is saved.
"""

from datetime import datetime
from functools import cache

from dbt_obs_dagster.archive.contents.data_behind import DATA_BEHIND
from dbt_obs_dagster.archive.contents.table_states import table_states
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.lineage.rules.project import Analyser, CompiledProject
from dbt_obs_dagster.monitors.judging import judge_with_waiting
from dbt_obs_dagster.monitors.rules.behind import inputs_of, lines_on
from dbt_obs_dagster.monitors.rules.measurements import Measurements, relation_of
from dbt_obs_dagster.runs.attempts.inspection import Inspection
from dbt_obs_dagster.runs.rules.attempt_state import target_of
from dbt_obs_dagster.runs.states import BRIEFLY_S, States

# No alert is read for more failures than this.
_MOST_FAILURES = 100


def data_behind(run: Inspection, measured: Measurements) -> dict[str, bytes]:
    try:
        lines = _lines(run, measured)
    except Exception as error:
        run.warn(run.scrubber.text(f"The data behind the failures was not looked at: {error}"))
        return {}
    return DATA_BEHIND.holding(lines) if lines else {}


def _lines(run: Inspection, measured: Measurements) -> dict[str, list[str]]:
    graph, archive, scope = run.graph, run.archive, target_of(run.record)
    failed = [graph.node(r.node_id) for r in run.record.results if r.outcome == "failure"]
    # A unit test has rows of its own.
    failed = [node for node in failed if node.parents and node.resource_type != "unit_test"]
    if not failed or not (states := States(archive, BRIEFLY_S)).is_whole:
        return {}
    state = states.of(scope)
    successes = [(node, last) for node in failed if (last := state.node(node.node_id).success)]
    if not successes:
        return {}

    judge = judge_with_waiting(run.settings, archive, scope, states.projects)
    above = graph.ancestors(*(node.node_id for node, _ in successes))
    judge.attempt(run.record, graph, {i: s for i, s in run.states.items() if i in above}, measured)

    @cache
    def last_read_in(attempt_id: str) -> list[datetime]:
        """What was found right after a success had not kept it from succeeding."""
        try:
            return [found.read_at for found in table_states(archive, attempt_id).values()]
        except ObsError:
            return []

    histories = {i: judge.histories.get(i, {}).get(relation_of(graph.node(i))) for i in above}
    changed_at = {i: h.changed_at for i, h in histories.items() if h and h.counts}
    tests = {n.node_id: run.record.compiled_sql.get(n.node_id, "") for n in failed if n.is_test}
    analyser = Analyser(CompiledProject(graph, tests, run.column_names))
    return {
        node.node_id: lines_on(
            node,
            inputs_of(node, analyser, judge.earlier.lineage()),
            max([last.at, *last_read_in(last.attempt_id)]),
            graph,
            judge.standing,
            changed_at,
        )
        for node, last in successes[:_MOST_FAILURES]
    }
