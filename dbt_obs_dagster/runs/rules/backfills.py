"""Recognizes backfills, whose results cover a past range and say nothing about today's data."""

import re
from datetime import UTC, datetime

from dbt_obs_dagster.domain.graph import Graph
from dbt_obs_dagster.domain.records import Envelope, Record

_RANGE_END = re.compile(r"--event-time-end[= ]+[\"']?(\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d:\d\d)?)")


def event_time_end(envelope: Envelope) -> datetime | None:
    """Returns the end of the event-time range that dbt was given, if any. dbt reads it as UTC."""
    given = _RANGE_END.search(" ".join(envelope.arguments))
    return datetime.fromisoformat(given[1]).replace(tzinfo=UTC) if given else None


def backfilled(record: Record, graph: Graph) -> set[str]:
    """The microbatch models of an attempt whose range ended before the attempt began."""
    end = event_time_end(record.envelope)
    if end is None or end >= record.envelope.started_at:
        return set()
    return {r.node_id for r in record.results if graph.node(r.node_id).is_microbatch}
