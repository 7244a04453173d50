"""Tries each connection and permission, and names the fix for what fails."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from dbt_obs_dagster.alerts.stored_state import StoredAlerts
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.contents.node_states import stored_states
from dbt_obs_dagster.archive.documents import Format
from dbt_obs_dagster.archive.health import ArchiveHealth
from dbt_obs_dagster.archive.index import stored_index
from dbt_obs_dagster.audit.rehearsal import rehearse
from dbt_obs_dagster.channels.base import BadChannelError
from dbt_obs_dagster.channels.directory import Channels
from dbt_obs_dagster.costs.latest import latest_costs
from dbt_obs_dagster.dbt_io.command import Command
from dbt_obs_dagster.dbt_io.process import DbtProcess
from dbt_obs_dagster.domain.alerts import Message
from dbt_obs_dagster.domain.errors import DeniedError, InputError, ObsError
from dbt_obs_dagster.runs.attempts.work_folders import leased_folder
from dbt_obs_dagster.runs.packages import install_missing_packages
from dbt_obs_dagster.runs.resources import database_resource, table_resources
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile, scrubber_for
from dbt_obs_dagster.setup.rehearsal import Rehearsal, ShortfallError
from dbt_obs_dagster.setup.trial import DbtTrial, try_dbt, write_and_read
from dbt_obs_dagster.store.load import STORE
from dbt_obs_dagster.store.store import OutdatedStoreError, ReadOnlyStore, store_warehouse
from dbt_obs_dagster.warehouses.choose import adapter_of, warehouse_of
from dbt_obs_dagster.warehouses.history import Notes, Probe
from dbt_obs_dagster.warehouses.remote import SEE_DOCTOR, RemoteWarehouse
from dbt_obs_dagster.warehouses.session import SCHEMA, Warehouse

Status = Literal["ok", "warning", "failed", "skipped"]

_TEST_MESSAGE = Message("dbt-obs can send alerts here", "Sent by `dbt-obs doctor --send`", ())


@dataclass(frozen=True)
class Finding:
    name: str
    status: Status
    detail: str
    # The statements that an administrator can run to grant what is missing.
    grants: list[str] = field(default_factory=list)


class _SkippedError(Exception):
    """A check cannot be made until an earlier one passes."""


class Doctor:
    def __init__(self, settings: Settings, on_wait: Callable[[str], None] | None = None) -> None:
        self._settings = settings
        self._on_wait = on_wait
        self._scrub = scrubber_for(settings).text
        self._dbt: DbtTrial | None = None

    def examine(self, *, send: bool, deep: bool = False) -> Iterator[Finding]:
        """Yields a finding for each check.

        With `send`, each channel gets a test message. With `deep`, a recording and a publication
        are rehearsed.
        """
        yield self._archive()
        for project in self._settings.projects:
            yield from Doctor(project, self._on_wait)._project()
        yield (store := self._try("store", self._store, self._store_grants))
        with suppress(ObsError):
            yield from self._history(reachable=store.status == "ok" or bool(store.grants))
        if deep and (store.status == "ok" or store.grants):
            with TemporaryDirectory() as folder:
                yield from self._rehearse(Rehearsal(self._settings, Path(folder)))
        elif deep:
            yield Finding("scratch store", "skipped", "the store's connection comes first")
        for project in self._settings.projects if deep else ():
            yield from self._publications(project)
        channels = Channels(self._settings)
        for name in channels.names:
            yield self._try(f"alerts to {name}", partial(_channel, channels, name, send))

    def _project(self) -> Iterator[Finding]:
        """Tries one project's dbt, its target, and any other target that a job of its has."""
        settings = self._settings
        of = f" of {settings.project_name}" if settings.project_name else ""
        yield self._try(f"dbt{of}", self._executable)
        yield self._try(f"profile{of}", self._profile, self._profile_grants)
        for target in sorted({job.target for job in settings.scheduled.values() if job.target}):
            other = Doctor(settings.with_changes({"target": target}), self._on_wait)
            other._dbt = self._dbt
            yield self._try(f"target {target}{of}", other._profile, other._profile_grants)

    def _publications(self, project: Settings) -> Iterator[Finding]:
        """A warehouse that needs it is tried even with no `audit`, which can then be turned on."""
        targets = {job.target or project.target for job in project.scheduled.values()}
        for target in sorted(targets | {project.target}, key=str) if project.project_dir else ():
            own = project.with_changes({"target": target})
            with suppress(InputError):
                publisher = adapter_of(Profile.of(own)).publisher
                if publisher and (own.audit.select or publisher().needs_rehearsal):
                    name = ["publication", own.project_name and f"of {own.project_name}"]
                    name.append(f"on {target}" if target != project.target else None)
                    found = self._try(" ".join(filter(None, name)), partial(self._publish, own))
                    is_needless = found.status == "failed" and not own.audit.select
                    yield replace(found, status="warning") if is_needless else found

    def _publish(self, settings: Settings) -> str:
        archive = Archive(settings)
        with archive.leases.open("doctor") as lease:
            lease.acquire(table_resources(settings, settings, ()), self._on_wait)
            return rehearse(settings, archive)

    def _rehearse(self, rehearsal: Rehearsal) -> Iterator[Finding]:
        made = self._try(
            "scratch store", rehearsal.create, partial(self._store_grants, for_scratch=True)
        )
        if made.status != "ok":
            yield made
            return
        later = {
            "bulk load": rehearsal.bulk_load,
            "marts": rehearsal.marts,
            "history": rehearsal.history,
            "priced statement": rehearsal.priced_statement,
        }
        try:
            yield made
            yield (loaded := self._try("load", rehearsal.load))
            for name, step in later.items():
                if loaded.status == "ok":
                    yield self._try(name, step)
                else:
                    yield Finding(name, "skipped", "the load comes first")
        finally:
            dropped = self._try("clean-up", rehearsal.drop)
        yield dropped

    def _try(
        self,
        name: str,
        trial: Callable[[], str],
        grants: Callable[[], list[str]] = list,
        if_denied: Status = "failed",
    ) -> Finding:
        try:
            return Finding(name, "ok", self._scrub(trial()))
        except _SkippedError as reason:
            return Finding(name, "skipped", str(reason))
        except (ShortfallError, OutdatedStoreError) as error:
            return Finding(name, "warning", self._scrub(str(error)))
        except DeniedError as error:
            cause = self._scrub(str(error)).removesuffix(SEE_DOCTOR)
            return Finding(name, if_denied, cause, list(map(self._scrub, grants())))
        except (ObsError, OSError) as error:
            return Finding(name, "failed", self._scrub(str(error)))

    def _archive(self) -> Finding:
        warnings: list[str] = []

        def examine() -> str:
            archive = Archive(self._settings)
            with archive.leases.open("doctor"):
                read_everything(archive)
            warnings.extend(ArchiveHealth.of(archive).warnings())
            return "\n".join([f"{archive.location} can be written", *warnings])

        found = self._try("archive", examine)
        return replace(found, status="warning") if warnings else found

    def _executable(self) -> str:
        self._dbt = try_dbt(self._settings)
        return self._dbt.description

    def _profile(self) -> str:
        profile = Profile.of(self._settings)
        warehouse = warehouse_of(profile, self._settings)
        # A wrapper can set variables that only dbt sees.
        if warehouse or not self._settings.dbt_executable:
            profile.output()
        profile.require()
        adapter = profile.connection("type")
        if warehouse:
            with warehouse.connect() as session:
                session.fetch("select 1")
        if self._dbt and self._dbt.lacks_adapter:
            where = self._settings.dbt_executable
            fix = f"In the environment of {where}, run" if where else "Run"
            raise ObsError(f"dbt has no adapter {adapter!r}. {fix}: pip install dbt-{adapter}")
        if not warehouse:
            if not self._dbt:
                raise _SkippedError("it is tried through dbt, which comes first")
            self._query_through_dbt(profile)
        return f"target {profile.target_name} of {profile.name} connects to {adapter}"

    def _query_through_dbt(self, profile: Profile) -> None:
        install_missing_packages(self._settings, Archive(self._settings), self._on_wait)
        command = Command("show", flags=("--inline=select 1 as one",), vars=self._settings.vars)
        with leased_folder(self._settings, Archive(self._settings), "doctor") as (lease, folder):
            if adapter_of(profile).files:
                lease.acquire([database_resource(self._settings)], self._on_wait)
            error = DbtProcess.of(command, profile, folder).run()
        if error:
            raise ObsError(f"dbt could not run a query: {error}")

    def _store(self) -> str:
        warehouse = store_warehouse(self._settings)
        with Archive(self._settings).leases.hold(STORE, "doctor", self._on_wait):
            write_and_read(warehouse)
        # This fails if the marts' adapter is missing.
        warehouse.dbt_connection()
        _read_costs(warehouse)
        return f"{warehouse.location} can be written and read"

    def _profile_grants(self) -> list[str]:
        """Returns only the warehouse's first grant, which lets a role run any query at all."""
        warehouse = warehouse_of(Profile.of(self._settings), self._settings)
        return _filled(warehouse, warehouse.grants[:1]) if warehouse else []

    def _store_grants(self, *, for_scratch: bool = False) -> list[str]:
        warehouse = store_warehouse(self._settings)
        if not isinstance(warehouse, RemoteWarehouse):
            return []
        return _filled(warehouse, [warehouse.schema_grant] if for_scratch else warehouse.grants)

    def _history(self, *, reachable: bool) -> Iterator[Finding]:
        warehouse = store_warehouse(self._settings)
        if not (isinstance(warehouse, RemoteWarehouse) and (reader := warehouse.adapter.history)):
            return
        store = ReadOnlyStore(warehouse)
        for probe in reader()(self._settings, store, Notes()).probes():
            if reachable:
                grants = partial(_filled, warehouse, [probe.grant])
                # Collection carries on without a source, and warns of what is missing.
                yield self._try(probe.name, partial(_probe, store, probe), grants, "warning")
            else:
                yield Finding(probe.name, "skipped", "the store's connection comes first")


def _read_costs(warehouse: Warehouse) -> None:
    """Reads the cost marts as `record` does, since a limit on bytes billed may refuse only that."""
    with warehouse.connect() as session:
        has_marts = session.fold("int_statement_costs") in (session.relations(SCHEMA) or {})
    if has_marts:
        latest_costs(ReadOnlyStore(warehouse), datetime.now(UTC))


def _probe(store: ReadOnlyStore, probe: Probe) -> str:
    list(store.stream(probe.sql))
    return "can be read"


def _filled(warehouse: RemoteWarehouse, grants: Sequence[str]) -> list[str]:
    filled = list(grants)
    with suppress(ObsError), warehouse.connect() as session:
        for name, value in session.identity().items():
            filled = [grant.replace(f"<{name}>", value) for grant in filled]
    return filled


def _channel(channels: Channels, name: str, send: bool) -> str:
    confirmed = channels[name].check()
    if not send:
        return confirmed
    try:
        channels[name].send(_TEST_MESSAGE, None)
    except BadChannelError as error:
        if channels[name].service == "slack":
            raise ObsError(f"{error}. Check the name, and /invite the app there") from None
        raise
    return "took a test message"


def read_everything(archive: Archive) -> None:
    """Reads the archive's files, so that damage is found before a run meets it.

    Of the bundles, only those that wait to be loaded are read.
    """
    archive.leases.all()
    StoredAlerts(archive)
    stored_states(archive).get()
    stored_index(archive)
    for attempt_id in archive.open_ids():
        archive.envelope(attempt_id)
    for attempt_id in archive.waiting(archive.to_load):
        archive.record(attempt_id)
    for manifest_id in archive.manifest_ids():
        archive.manifest(manifest_id)
    for journal in (archive.deliveries, archive.launches):
        for key in journal.names():
            journal.get(key)
    for name in ("alerts", "cursors", "parses", "last_parses", "phrases", "publishing"):
        documents = archive.documents(name, Format(object, sys.maxsize))
        for key in documents.names():
            documents.get(key)
