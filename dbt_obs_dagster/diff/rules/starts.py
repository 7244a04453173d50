"""How the two sides of a table that keeps its rows are made to start alike."""

from collections.abc import Iterable, Set
from datetime import datetime, timedelta
from enum import StrEnum

from dbt_obs_dagster.domain.project.fingerprints import NodeFingerprint
from dbt_obs_dagster.lineage.rules.impact.kept_tables import INCREMENTAL_BRANCH, adds_rows_alike
from dbt_obs_dagster.warehouses.facts import Builds

_BATCHES = 3
_DAY = timedelta(days=1)
_BATCH_SIZES = {"hour": timedelta(hours=1), "day": _DAY, "month": 31 * _DAY, "year": 366 * _DAY}
_ADDING = ("incremental_predicates", "predicates", "merge_update_columns", "merge_exclude_columns")


class Start(StrEnum):
    NOTHING = "Both sides were built from nothing."
    COPY = "Both sides began as a copy of production's table, and had one run."
    # Building from nothing never takes the branch of `is_incremental()`.
    BOTH = (
        "It is identical when built from nothing, so both sides then began as a copy of "
        "production's table, and had one run."
    )
    WINDOW = "Both sides were built from nothing, for the batches from {} to {}."


def start_of(
    was: NodeFingerprint, now: NodeFingerprint, *, has_table: bool, is_protected: bool
) -> Start | None:
    """`has_table` says whether production has the table under the name that both sides give it."""
    kinds = {own.config.get("materialized") for own in (was, now) if own.entry}
    if any(map(is_microbatch, (was, now))):
        return Start.WINDOW
    if kinds.isdisjoint(("incremental", "snapshot")):
        return None
    keeps_history = kinds == {"snapshot"} or is_protected or was.config.get("full_refresh") is False
    return Start.COPY if has_table and len(kinds) == 1 and keeps_history else Start.NOTHING


def is_microbatch(node: NodeFingerprint) -> bool:
    config = node.config
    return (config.get("materialized"), config.get("incremental_strategy")) == (
        "incremental",
        "microbatch",
    )


def window_of(
    models: Iterable[NodeFingerprint], latest: Set[datetime], now: datetime
) -> tuple[datetime, datetime]:
    """The last batches for which production has rows. dbt takes one window for all models."""
    size = min(_BATCH_SIZES.get(str(own.config.get("batch_size")), _DAY) for own in models)
    end = min({now, *latest}).replace(microsecond=0) + timedelta(seconds=1)
    return end - (_BATCHES - 1) * size, end


def adds_other_rows(was: NodeFingerprint, now: NodeFingerprint, builds: Builds) -> bool:
    """Whether the edit is to something that only acts once the sources have new rows."""

    def adding(own: NodeFingerprint) -> object:
        branches = [" ".join(text.split()) for text in INCREMENTAL_BRANCH.findall(own.code)]
        return branches, [own.config.get(key) for key in _ADDING]

    return adding(was) != adding(now) or not adds_rows_alike(was.config, now.config, builds)
