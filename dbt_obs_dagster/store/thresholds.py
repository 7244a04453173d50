"""Stores thresholds and SLAs in a table that the marts read, so a change needs no rebuild."""

from collections import Counter
from datetime import UTC, datetime

import msgspec

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.store.copies.copies import Copies
from dbt_obs_dagster.store.store import Writer
from dbt_obs_dagster.store.tables.copied import SETTING_VERSIONS
from dbt_obs_dagster.store.tables.raw import THRESHOLDS
from dbt_obs_dagster.store.tables.table import Row, Table


def store_thresholds(settings: Settings, archive: Archive, writer: Writer) -> None:
    given = [(name, None, value) for name, value in settings.advice]
    slas = [("sla_minutes", job, minutes) for job, minutes in sorted(settings.sla_minutes.items())]
    rows = [
        {"threshold_name": name, "job_name": job, "threshold": float(value)}
        for name, job, value in [*given, *slas]
    ]
    store_version(settings, archive, writer, THRESHOLDS, rows)


def store_version(
    settings: Settings, archive: Archive, writer: Writer, table: Table, rows: list[Row]
) -> int:
    """Adds rows from the settings as a new version if they changed. Returns how many it added."""
    copies = Copies(settings, archive, SETTING_VERSIONS)
    copies.make_whole(writer)
    wanted = msgspec.json.encode(rows).decode()
    if writer.setting(table.name) == wanted:
        return 0
    version, stored = writer.last_version(table.name, list(rows[0]))
    new = [] if Counter(stored) == Counter(tuple(row.values()) for row in rows) else rows
    stamp = {"version": version + 1, "set_at": datetime.now(UTC)}
    copies.append(writer, {table.name: [stamp | row for row in new]})
    writer.set(table.name, wanted)
    return len(new)
