"""What `why` says of a node's data: its monitors, anomalies above it, and stored failures."""

from msgspec import Struct

from dbt_obs_dagster.answers.health import Health
from dbt_obs_dagster.answers.why import Answer
from dbt_obs_dagster.dbt_io.manifests.node_details import Details
from dbt_obs_dagster.domain.project.graph import node_from_id
from dbt_obs_dagster.monitors.rules.results import Gap, Result
from dbt_obs_dagster.monitors.stored import standing_of
from dbt_obs_dagster.store.marts.rows import scope_of


class DataAnswer(Struct, frozen=True):
    """What `why` says of a node's data. `--json` adds these fields unchanged."""

    # None if the archive could not be read.
    monitors: list[Result] | None = []
    upstream_anomalies: list[Result] = []
    # The table in which dbt stored each failing test's rows, by the test's name.
    stored_failures: dict[str, str] = {}
    not_watched: list[Gap] = []


def data_answer(health: Health, answer: Answer) -> DataAnswer:
    if (archive := health.archive) is None:
        return DataAnswer(monitors=None)
    standing = standing_of(archive, scope_of(answer))
    graph = next(own.graph for own in health.targets if own.scope == scope_of(answer))
    above = graph.ancestors(answer.node_id)
    upstream = [a for a in standing.anomalies if a.node_id in above and not a.explained_by]
    stored, details = {}, {}
    for test_id, attempt_id in answer.failing_tests.items():
        if record := archive.record(attempt_id):
            if record.manifest_id not in details:
                details[record.manifest_id] = Details(archive.manifest(record.manifest_id))
            test = details[record.manifest_id].of(test_id)
            if table := test.failures_table(record.envelope.arguments):
                stored[node_from_id(test_id).name] = table
    gaps = standing.gaps.get(answer.node_id, [])
    return DataAnswer(standing.results.get(answer.node_id, []), upstream, stored, gaps)
