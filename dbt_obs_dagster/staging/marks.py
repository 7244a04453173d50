"""Marks each schema of a stage as ours, and drops those that nobody is using any more."""

import re
import secrets
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import msgspec
from msgspec import Struct

from dbt_obs_dagster.archive.documents import Format
from dbt_obs_dagster.archive.processes import Process
from dbt_obs_dagster.domain.errors import DeniedError, ObsError
from dbt_obs_dagster.domain.project.session_states import STAGE_PREFIX
from dbt_obs_dagster.warehouses.scans import ScanBudget
from dbt_obs_dagster.warehouses.stages import StageSchemas

_TABLE, _KEPT = "dbt_obs_mark", "dbt_obs_kept"
# The first eight digits are the time at which it was made.
_NAME = re.compile(rf"{STAGE_PREFIX}([0-9a-f]{{8}})[0-9a-f]{{4}}_\w+", re.IGNORECASE)
_TIME_TO_MARK_S = 3600
_TIME_TO_TIDY_S = 120


class Mark(Struct, frozen=True):
    until: datetime
    # The process that will drop the schema, or None if it is to be kept until then.
    owner: Process | None = None

    @property
    def is_over(self) -> bool:
        is_alive = self.owner and self.owner.is_alive()
        return is_alive is False or (not is_alive and self.until < datetime.now(UTC))


_MARK = Format(Mark)


def new_name() -> str:
    """The start of the names of one stage's schemas."""
    return f"{STAGE_PREFIX}{int(time.time()):08x}{secrets.token_hex(2)}"


def tidying() -> ScanBudget:
    """The time for making and dropping schemas, which holds even when the work's own is up."""
    return ScanBudget(0, _TIME_TO_TIDY_S)


def create(schemas: StageSchemas, name: str, at_most: timedelta) -> None:
    """From another machine it cannot be seen whether this process lives, so it has a limit."""
    try:
        schemas.create(name, _TABLE, _select(at_most, Process.of()), tidying())
    except DeniedError as error:
        cause = str(error).splitlines()[0]
        raise DeniedError(f"{cause}\nThe profile's role must be able to create a schema.") from None


def keep(schemas: StageSchemas, name: str, span: timedelta) -> None:
    """It is a second mark, so that no kill can leave the schema without one."""
    schemas.run(f"create table {schemas.path(name, _KEPT)} as {_select(span, None)}", tidying())


def _select(span: timedelta, owner: Process | None) -> str:
    return f"select '{_MARK.encode(Mark(datetime.now(UTC) + span, owner)).hex()}' as mark"


def sweep(schemas: StageSchemas) -> list[str]:
    """Returns the schemas that it dropped. It leaves those that it may not read or drop."""
    dropped = []
    for name in sorted(filter(_NAME.fullmatch, schemas.names())):
        with suppress(ObsError, msgspec.DecodeError, ValueError, TypeError):
            if _is_abandoned(schemas, name):
                schemas.drop(name, tidying())
                dropped.append(name)
    return dropped


def _is_abandoned(schemas: StageSchemas, name: str) -> bool:
    if not (tables := schemas.session.relations(name)):
        # On Snowflake and BigQuery a kill can come between a schema and its mark.
        made = int(name[len(STAGE_PREFIX) :][:8], 16)
        return time.time() - made > _TIME_TO_MARK_S
    table = _KEPT if schemas.session.fold(_KEPT) in tables else _TABLE
    [(text,)] = schemas.run(f"select mark from {schemas.path(name, table)}", tidying())[1]
    return _MARK.decode(name, bytes.fromhex(text)).is_over
