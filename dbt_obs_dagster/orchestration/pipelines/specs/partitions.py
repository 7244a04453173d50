"""A microbatch model's batches as Dagster's partitions."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

import dagster as dg

from dbt_obs_dagster.orchestration.names import PARTITION_TAGS
from dbt_obs_dagster.runs.rules.backfills import Window

# For each batch size: the partitions' cron schedule and key, and the parts of `begin` that count.
_SIZES = {
    "hour": ("0 * * * *", "%Y-%m-%d-%H:%M", "%Y-%m-%dT%H:00"),
    "day": ("0 0 * * *", "%Y-%m-%d", "%Y-%m-%d"),
    "month": ("0 0 1 * *", "%Y-%m-%d", "%Y-%m-01"),
    "year": ("0 0 1 1 *", "%Y-%m-%d", "%Y-01-01"),
}


def batch_partitions(config: Mapping[str, Any]) -> dg.TimeWindowPartitionsDefinition:
    """dbt cuts batches in UTC, and also builds the one that has not ended yet."""
    cron, key_format, start_format = _SIZES[config["batch_size"]]
    start = datetime.fromisoformat(f"{datetime.fromisoformat(config['begin']):{start_format}}")
    return dg.TimeWindowPartitionsDefinition(
        cron_schedule=cron, fmt=key_format, start=start, timezone="UTC", end_offset=1
    )


def window_of(run: dg.DagsterRun, partitions: dg.TimeWindowPartitionsDefinition) -> Window | None:
    """Returns the time that a run's partitions cover, or None if it has none."""
    one, first, last = map(run.tags.get, PARTITION_TAGS)
    if not (first := first or one) or not (last := last or one):
        return None
    return Window(
        partitions.time_window_for_partition_key(first).start.astimezone(UTC),
        partitions.time_window_for_partition_key(last).end.astimezone(UTC),
    )


def keys_of(batches: Iterable[Window], partitions: dg.TimeWindowPartitionsDefinition) -> list[str]:
    keys = {partitions.get_partition_key_for_timestamp(b.start.timestamp()) for b in batches}
    return sorted(filter(partitions.has_partition_key, keys))
