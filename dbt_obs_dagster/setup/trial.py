"""Tries dbt and the store by doing the least of what a run does."""

import uuid
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import dataclass

import pyarrow as pa

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.dbt_io import events
from dbt_obs_dagster.dbt_io.command import Command
from dbt_obs_dagster.dbt_io.process import DbtProcess, version_of
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.runs.attempts.work_folders import leased_folder
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.installation import Installation
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.store.tables.raw import RAW_TABLES
from dbt_obs_dagster.store.writer import SETTINGS
from dbt_obs_dagster.warehouses.session import (
    SCHEMA,
    Load,
    Relation,
    Session,
    Statement,
    Warehouse,
)


@dataclass(frozen=True)
class DbtTrial:
    description: str
    lacks_adapter: bool = False


def try_dbt(settings: Settings) -> DbtTrial:
    """Starts dbt, and stops it once it has loaded its adapter. Raises if it cannot be used.

    What is wrong with the profile or the project is left to the checks that are about them.
    """
    dbt = Installation.of(settings)
    profile = Profile.of(settings) if settings.project_dir else None
    if not (profile and profile.working_dir.is_dir()):
        return DbtTrial(f"dbt {version_of(dbt)} ({dbt.label})")
    with leased_folder(settings, Archive(settings), "doctor") as (_, folder):
        command = Command("parse", vars=settings.vars)
        process = DbtProcess.of(command, profile, folder)
        error = process.run(until=events.AdapterLoaded) or ""
    if process.refusal or "This version of dbt is not supported" in error:
        raise ObsError(error)
    found = f"dbt {process.version or version_of(dbt, profile.working_dir)} ({dbt.label})"
    if adapter := process.adapter:
        return DbtTrial(f"{found} with adapter {adapter.name} {adapter.version}")
    return DbtTrial(found, "Could not find adapter type" in error)


def write_and_read(warehouse: Warehouse) -> None:
    """Tests the store's permissions by doing what recording does, on a temporary table."""
    token = uuid.uuid4().hex
    table, view = Relation(SCHEMA, f"trial_{token}"), Relation(SCHEMA, f"trial_view_{token}")
    with warehouse.connect() as session, ExitStack() as cleanup:
        relations = session.relations(SCHEMA)
        if relations is None:
            session.create_schema(SCHEMA)
        columns = {session.fold("token"): "VARCHAR"}
        session.create_table(table, columns)
        cleanup.callback(session.define, f"drop table {session.path(table)}")
        session.commit([Load(table, columns, pa.table([[token]], names=list(columns)))])
        session.define(f"create view {session.path(view)} as select * from {session.path(table)}")
        cleanup.callback(session.define, f"drop view {session.path(view)}")
        if session.fetch(f"select token from {session.path(view)}")[1] != [(token,)]:
            raise ObsError(f"{warehouse.location}: a row that was loaded could not be read back.")
        if relations and session.fold(SETTINGS.name) in relations:
            _try_raw_tables(session, relations)


def _try_raw_tables(session: Session, relations: Collection[str]) -> None:
    """They may belong to another role. No row is changed, as they may be another release's too."""
    settings = session.path(SETTINGS)
    changes = (
        f"insert into {settings} select * from {settings}",
        f"update {settings} set value = value",
        f"delete from {settings}",
    )
    session.commit([Statement(f"{change} where 1 = 0") for change in changes])
    present = [Relation(SCHEMA, name) for name in RAW_TABLES if session.fold(name) in relations]
    paths = [settings, *map(session.path, present)]
    session.fetch(" union all ".join(f"select 1 as one from {path} where 1 = 0" for path in paths))
