"""The ids of a Dagster run's attempts."""

import itertools
import uuid
from collections.abc import Iterator

# How many of a run's attempts are looked through, where only an attempt's id is known.
MOST_ATTEMPTS = 20


def attempt_ids(dagster_run_id: str) -> Iterator[str]:
    """Yields the ids of a Dagster run's attempts, in order.

    The ids are derived from the run's id. So another process can record a run that died before it
    wrote anything, and cannot record it twice.
    """
    for number in itertools.count(1):
        yield str(uuid.uuid5(uuid.NAMESPACE_URL, f"dbt-obs:{dagster_run_id}:{number}"))
