"""What a retry has left to do."""

from collections.abc import Sequence, Set

from dbt_obs_dagster.domain.records import FreshnessResult, NodeResult, Record


def left_to_do(wanted: Set[str], earlier: Sequence[Record]) -> set[str]:
    """`earlier` are the attempts of the failed run, and of the runs that it retried in turn."""
    results: list[NodeResult | FreshnessResult] = []
    for record in earlier:
        results += [*record.results, *record.freshness]
    done = {result.node_id for result in results if result.outcome in ("success", "warning")}
    return set(wanted).union(*(record.envelope.planned for record in earlier)) - done
