"""The nodes' results as a run's tries give them, in the form in which Dagster gets them."""

from collections import defaultdict
from collections.abc import Iterator

from dbt_obs_dagster.dbt_io import events
from dbt_obs_dagster.domain.project.graph import node_from_id
from dbt_obs_dagster.domain.records import NodeResult, Record
from dbt_obs_dagster.domain.row_values.errors import Origin
from dbt_obs_dagster.domain.row_values.records import masked_result
from dbt_obs_dagster.domain.statuses import TIMED_OUT


class ResultStream:
    """Dagster takes one result for each check, so a test's error waits for the end of its try."""

    def __init__(self) -> None:
        self._sent: dict[str | None, list[str]] = defaultdict(list)
        self._given: set[str] = set()

    def of(self, event: events.Event | NodeResult | Record) -> Iterator[NodeResult]:
        if isinstance(event, NodeResult):
            yield event
        elif isinstance(event, events.StatementSent):
            self._sent[event.node_id].append(event.sql)
        elif isinstance(event, events.NodeFinished):
            sql = self._sent.pop(event.result.node_id, [])
            if not _is_error_of_a_test(event.result):
                self._given.add(event.result.node_id)
                # The result goes to the asset's page, where it stays.
                yield masked_result(event.result, Origin("\n".join(sql), bool(sql)))
        elif isinstance(event, Record):
            for result in event.results:
                is_due = result.status == TIMED_OUT or _is_error_of_a_test(result)
                is_retried = result.fault is not None and result.fault.is_retried
                if is_due and not is_retried and result.node_id not in self._given:
                    yield result
            self._given.clear()


def _is_error_of_a_test(result: NodeResult) -> bool:
    return result.status == "error" and node_from_id(result.node_id).is_test
