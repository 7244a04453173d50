"""Reads which batches of a microbatch model an attempt built."""

import msgspec
from msgspec import Struct

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.dbt_io.artifacts import RUN_RESULTS, file_name
from dbt_obs_dagster.runs.rules.backfills import Window


class Batches(Struct):
    successful: list[Window] = []
    failed: list[Window] = []


class _Result(Struct):
    unique_id: str
    batch_results: Batches | None = None


class _RunResults(Struct):
    results: list[_Result] = []


def batch_results(archive: Archive, attempt_id: str) -> dict[str, Batches]:
    """Returns the batches of each microbatch model in a sealed attempt."""
    name = file_name(RUN_RESULTS)
    stored = archive.bundle(attempt_id, files=(name,)).files.get(name, b"{}")
    results = msgspec.json.decode(stored, type=_RunResults).results
    return {result.unique_id: result.batch_results for result in results if result.batch_results}
