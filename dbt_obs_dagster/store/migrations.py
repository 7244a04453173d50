"""Brings the raw tables that an earlier release made up to today's version.

To change the raw tables, edit their definitions and list each new column here, under the version
that is not released yet. A new table needs no entry, since the writer creates what is missing.
Rows that were loaded earlier have NULL in a new column until `dbt-obs rebuild`, so the marts must
allow for that.

Snowflake and BigQuery cannot undo DDL. So every step can be repeated, and a version is written only
after its steps: a migration that is killed, or started twice, is finished by whoever comes next.
"""

from collections.abc import Sequence
from typing import NamedTuple

from dbt_obs_dagster.store.tables import raw as tables
from dbt_obs_dagster.store.tables.costs import QUERIES
from dbt_obs_dagster.store.tables.table import Table
from dbt_obs_dagster.store.writer import SETTINGS, TYPES, VERSION
from dbt_obs_dagster.warehouses.session import SCHEMA, Relation, Session, Statement


class AddColumns(NamedTuple):
    """List all of a table's new columns in one step, since BigQuery limits a table's updates."""

    table: Table
    columns: Sequence[str]

    def apply(self, session: Session) -> None:
        kinds = {session.fold(name): TYPES[self.table.columns[name]] for name in self.columns}
        session.add_columns(Relation(SCHEMA, self.table.name), kinds)


class Cluster(NamedTuple):
    """Clusters or indexes a table where it stands, so that no row is copied or dropped."""

    table: Table

    def apply(self, session: Session) -> None:
        session.index(Relation(SCHEMA, self.table.name), self.table.search_columns)


# By the version that the steps lead to. The last one is `tables.SCHEMA_VERSION`.
MIGRATIONS: dict[int, Sequence[AddColumns | Cluster]] = {
    2: [
        AddColumns(
            tables.ATTEMPTS, ["retry_of", "job_target", "failed_hook_id", "git_commit", "git_dirty"]
        ),
        AddColumns(
            tables.NODE_RESULTS,
            [
                "event_time_end",
                "is_backfill",
                "reusable",
                "reuse_cause",
                "reuse_reason",
                "saved_s",
                "built_in",
            ],
        ),
        AddColumns(tables.NODES, ["timetable", "is_selected", "never_runs", "has_freshness"]),
        AddColumns(QUERIES, ["is_ours", "session_id", "multiplier", "edition", "auto_suspend_s"]),
        *map(Cluster, tables.RAW_TABLES.values()),
    ],
    # From this version on, the archive keeps query history too.
    3: [
        AddColumns(
            tables.ATTEMPTS,
            [
                "statement_s",
                "try_number",
                "first_attempt_id",
                "has_next_try",
                "run_duration_s",
                "transient_error",
            ],
        ),
        AddColumns(
            tables.NODE_RESULTS, ["statement_s", "transient_error", "is_retried", "hold_doubt"]
        ),
        AddColumns(tables.STATEMENTS, ["is_for_audit"]),
    ],
}


def migrate(session: Session, stored_version: int) -> None:
    """Applies the steps after `stored_version`. Every raw table must exist already."""
    for version in sorted(v for v in MIGRATIONS if v > stored_version):
        for step in MIGRATIONS[version]:
            step.apply(session)
        # This update changes nothing if another process has migrated further meanwhile.
        sql = f"update {session.path(SETTINGS)} set value = ? where name = ? and value = ?"
        session.commit([Statement(sql, [str(version), VERSION, str(version - 1)])])


def restore_columns(session: Session) -> None:
    """Adds again the columns that someone has dropped from a raw table."""
    for table in tables.RAW_TABLES.values():
        path = session.path(Relation(SCHEMA, table.name))
        present = {name.lower() for name in session.fetch(f"select * from {path} where 1 = 0")[0]}
        if dropped := [column for column in table.columns if column not in present]:
            AddColumns(table, dropped).apply(session)
