"""Stores thresholds and SLAs in a table that the marts read, so a change needs no rebuild."""

from datetime import UTC, datetime

import msgspec

from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.store.store import Writer
from dbt_obs_dagster.store.tables.raw import THRESHOLDS, Row, Table


def store_thresholds(settings: Settings, writer: Writer) -> None:
    given = [(name, None, value) for name, value in settings.advice]
    slas = [("sla_minutes", job, minutes) for job, minutes in sorted(settings.sla_minutes.items())]
    rows = [
        {"threshold_name": name, "job_name": job, "threshold": float(value)}
        for name, job, value in [*given, *slas]
    ]
    store_version(writer, THRESHOLDS, rows)


def store_version(writer: Writer, table: Table, rows: list[Row]) -> int:
    """Adds rows from the settings as a new version if they changed. Returns how many it added."""
    wanted = msgspec.json.encode(rows).decode()
    if writer.setting(table.name) == wanted:
        return 0
    # The table only grows, so its length orders the versions whatever the clocks say.
    stamp = {"version": writer.row_count(table.name), "set_at": datetime.now(UTC)}
    writer.append({table.name: [stamp | row for row in rows]})
    writer.set(table.name, wanted)
    return len(rows)
