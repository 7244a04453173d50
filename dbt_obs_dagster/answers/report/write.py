"""Writes the report."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from dbt_obs_dagster.answers.report.gather import gather
from dbt_obs_dagster.answers.report.page import render
from dbt_obs_dagster.answers.report.rows import seconds
from dbt_obs_dagster.archive.files import open_location
from dbt_obs_dagster.costs.rules.totals import NO_DOMAIN
from dbt_obs_dagster.domain.errors import EmptyStoreError
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.store.store import ReadOnlyStore, read_store


@dataclass(frozen=True)
class WrittenReport:
    location: str
    size_bytes: int


def write_report(
    settings: Settings,
    output: Path | None = None,
    attempt_ids: Sequence[str] = (),
    cost_days: int | None = None,
    store: ReadOnlyStore | None = None,
) -> WrittenReport:
    now = datetime.now(UTC)
    data: dict[str, object] = {
        "now": seconds(now),
        "noDomain": NO_DOMAIN,
        "currency": settings.costs.currency,
        "runUrl": f"{settings.ui_url.rstrip('/')}/runs/",
        "scopes": [],
    }
    with suppress(EmptyStoreError), (store or read_store(settings)).reader() as reader:
        data |= gather(settings, reader, now, attempt_ids, cost_days)
    page = render(data)
    if output and output.is_dir():
        output /= "report.html"
    location = str(output or settings.report.path or settings.state_dir / "report.html")
    path = open_location(location)
    if isinstance(path, Path):
        path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(page)
    return WrittenReport(location, len(page))
