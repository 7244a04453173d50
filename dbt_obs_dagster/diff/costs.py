"""Records what a diff sent, so that it is priced under its own name. A diff is no attempt."""

import uuid
from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec import structs

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.domain.records import Record, Statement
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.store.queued_rows import queue_rows
from dbt_obs_dagster.store.tables.queued import DIFF_STATEMENTS
from dbt_obs_dagster.store.tables.table import Row
from dbt_obs_dagster.warehouses.choose import adapter_of


def record_cost(
    settings: Settings, runs: Sequence[Record], ours: Sequence[Statement]
) -> str | None:
    """Returns why it was not recorded, if so."""
    archive, profile = Archive(settings.deployment), Profile.of(settings)
    if not (runs or ours):
        return None
    # A pull request's job may have a newer release, whose first write would lock production's out.
    if not archive.is_of_this_release:
        return "there is no archive of this release"
    rows: list[Row] = [
        structs.asdict(statement)
        for statement in (*(own for run in runs for own in run.statements), *ours)
    ]
    rows += [{"invocation_id": run.ending.invocation_id} for run in runs if run.ending]
    shared = {
        "project_name": profile.project_name,
        "target_name": profile.target_name,
        "adapter_type": adapter_of(profile).name,
    }
    numbered = [row | shared | {"statement_index": place} for place, row in enumerate(rows)]
    queue_rows(archive, f"diff-{uuid.uuid4()}", datetime.now(UTC), (DIFF_STATEMENTS, numbered))
    return None
