"""Builds the marts. They are views, so dbt is needed only when their SQL has changed."""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.dbt_io.command import Command, ProjectPaths
from dbt_obs_dagster.dbt_io.process import DbtProcess
from dbt_obs_dagster.dbt_io.project_files import PROFILES_FILE
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.domain.secret_values import SECRET_PREFIX
from dbt_obs_dagster.domain.secrets import Scrubber
from dbt_obs_dagster.runs.attempts.work_folders import leased_folder
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import scrubber_for
from dbt_obs_dagster.store.load import STORE
from dbt_obs_dagster.store.marts.project_info import (
    PROFILE,
    PROJECT_DIR,
    fingerprint,
    mart_names,
    vars_for,
)
from dbt_obs_dagster.store.store import MARTS_BUILT_ON, MARTS_VERSION, Store
from dbt_obs_dagster.store.tables.raw import SCHEMA_VERSION
from dbt_obs_dagster.store.thresholds import store_thresholds
from dbt_obs_dagster.warehouses.session import SCHEMA, Relation, StatementError

# These options win over the DBT_* variables that are meant for the user's own project.
_OUR_OWN = (f"--profile={PROFILE}", "--no-defer", "--no-partial-parse")
# Views in a store of version 1 that no model makes.
_RETIRED = frozenset({"int_latest_costs", "int_query_credits", "int_query_owners"})


def ensure_marts(
    settings: Settings, archive: Archive, store: Store, *, force: bool = False, test: bool = False
) -> bool:
    """Builds the marts if they are out of date, and returns whether dbt ran.

    `test` implies `force`, and runs the marts' own tests too.
    """
    built = {MARTS_BUILT_ON: str(SCHEMA_VERSION), MARTS_VERSION: fingerprint()}
    with leased_folder(settings, archive, "building the marts") as (lease, folder):
        lease.acquire([STORE])
        with store.writer() as writer:
            store_thresholds(settings, archive, writer)
            current = (
                all(writer.setting(name) == value for name, value in built.items())
                and mart_names() <= writer.views()
            )
            retired = _RETIRED & writer.views()
        if current and not (force or test):
            return False
        scrubber = scrubber_for(settings)
        output, variables = by_variables(store.warehouse.dbt_connection(), scrubber)
        profile = {PROFILE: {"target": "store", "outputs": {"store": output}}}
        (folder / PROFILES_FILE).write_text(yaml.safe_dump(profile), encoding="utf-8")
        command = Command("build" if test else "run", flags=_OUR_OWN, vars=vars_for(store.adapter))
        paths = ProjectPaths(PROJECT_DIR if test else _without_tests(folder), folder, "store")
        dbt = DbtProcess(command, paths, folder, scrubber, variables=variables)
        lease.cover(dbt)
        if error := dbt.run():
            raise ObsError(f"The marts could not be built in {store.location}:\n{error}")
        if retired:
            _drop_views(store, retired)
        with store.writer() as writer:
            for name, value in built.items():
                writer.set(name, value)
        return True


def by_variables(
    output: dict[str, Any], scrubber: Scrubber
) -> tuple[dict[str, Any], dict[str, str]]:
    """Returns the target with each string replaced by an `env_var` call, and the variables.

    That way no file of ours holds a secret.
    """
    variables: dict[str, str] = {}

    def hidden(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: hidden(item) for key, item in value.items()}
        if isinstance(value, list):
            return [hidden(item) for item in value]
        if not isinstance(value, str):
            return value
        # dbt would mask a short password inside other words too, and so tear its own log.
        is_secret = any(secret in value for secret in scrubber.secrets)
        prefix = SECRET_PREFIX if is_secret else "DBT_OBS"
        name = f"{prefix}_STORE_{len(variables)}"
        variables[name] = value
        return f"{{{{ env_var('{name}') }}}}"

    return hidden(output), variables


def _drop_views(store: Store, names: frozenset[str]) -> None:
    with store.warehouse.connect() as session:
        for name in names:
            # Postgres refuses if a view of the user's reads it, and then it may stay.
            with suppress(StatementError):
                session.define(f"drop view if exists {session.path(Relation(SCHEMA, name))}")


def _without_tests(folder: Path) -> Path:
    """Copies the project without its tests and descriptions, which are slow to parse."""
    left_out = shutil.ignore_patterns("tests", *(f"{name}.yml" for name in mart_names()))
    return shutil.copytree(PROJECT_DIR, folder / "project", ignore=left_out)
