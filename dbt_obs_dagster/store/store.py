"""Opens the store in the database that the settings choose, for reading or for writing."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

from dbt_obs_dagster.domain.errors import (
    EmptyStoreError,
    InputError,
    ObsError,
    UnavailableError,
    require_readable,
)
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.store.marts.project_info import fingerprint
from dbt_obs_dagster.store.migrations import migrate, restore_columns
from dbt_obs_dagster.store.tables.raw import SCHEMA_VERSION
from dbt_obs_dagster.store.writer import (
    SETTINGS,
    VERSION,
    create_missing_tables,
    create_settings,
    read_settings,
)
from dbt_obs_dagster.store.writer import Writer as Writer
from dbt_obs_dagster.warehouses.choose import warehouse_of
from dbt_obs_dagster.warehouses.duckdb.warehouse import DuckDb, nothing_yet
from dbt_obs_dagster.warehouses.facts import Adapter
from dbt_obs_dagster.warehouses.session import (
    SCHEMA,
    ConflictError,
    Result,
    Session,
    StatementError,
    Warehouse,
    naive_utc,
    plain,
)

if TYPE_CHECKING:
    import pyarrow as pa

AFTER_AN_EDIT = "If a table in the store was edited or dropped, `dbt-obs rebuild` restores it."
_OUTDATED = "The store is from another release of dbt-obs: `dbt-obs record` upgrades it."
# Keys in the store's settings table. They record the fingerprint of the marts' SQL, and the raw
# tables' version, at the last build of the marts.
MARTS_VERSION = "marts_version"
MARTS_BUILT_ON = "marts_schema_version"


class OutdatedStoreError(ObsError):
    """The store cannot answer until this release has brought it up to date."""


class Reader:
    def __init__(self, session: Session, adapter: Adapter, stored: Mapping[str, str]) -> None:
        self._session = session
        self._adapter = adapter
        self._stored = stored

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> Result:
        """The column names and rows of one SELECT, whose parameters are written `?`.

        On every store, names are in lower case, times are naive in UTC, and numbers are ints or
        floats.
        """
        try:
            if not self._session.is_one_select(sql):
                raise InputError("The store is read-only here: give one SELECT statement.")
            columns, rows = self._session.fetch(sql, list(map(naive_utc, parameters)))
        except StatementError as error:
            if self._is_outdated():
                raise OutdatedStoreError(f"{_OUTDATED}\nThe query failed: {error}") from None
            raise InputError(f"The query failed: {error}") from None
        # A column has one type, so its first value tells whether the others need converting.
        places = range(len(columns))
        firsts = (next((r[n] for r in rows if r[n] is not None), None) for n in places)
        if any(plain(value) is not value for value in firsts):
            rows = [tuple(map(plain, row)) for row in rows]
        return [name.lower() for name in columns], rows

    def median(self, expression: str) -> str:
        """SQL for the aggregate, which ignores NULL."""
        return self._adapter.median_sql.format(expression)

    def _is_outdated(self) -> bool:
        has_other_marts = self._stored.get(MARTS_VERSION) not in (None, fingerprint())
        return has_other_marts or int(self._stored.get(VERSION, 1)) < SCHEMA_VERSION


class ReadOnlyStore:
    """The raw tables and the marts. Methods raise `UnavailableError` if a retry may succeed.

    It creates and migrates nothing, so a newer release can read the store of an older one.
    """

    def __init__(self, warehouse: Warehouse) -> None:
        self._warehouse = warehouse
        self._known: dict[str, str] = {}

    @property
    def adapter(self) -> Adapter:
        return self._warehouse.adapter

    @property
    def location(self) -> str:
        return self._warehouse.location

    @property
    def region(self) -> str | None:
        return self._warehouse.region

    def _session(self, *, read_only: bool) -> AbstractContextManager[Session]:
        return self._warehouse.connect(read_only=True)

    def is_from_earlier_release(self) -> bool:
        """Whether its marts were built on an earlier version of its tables."""
        with suppress(EmptyStoreError), self.reader():
            has_marts = MARTS_VERSION in self._known
            return has_marts and int(self._known.get(MARTS_BUILT_ON, 1)) < SCHEMA_VERSION
        return False

    @contextmanager
    def reader(self) -> Iterator[Reader]:
        """Holds one connection for several queries."""
        with self._session(read_only=True) as session:
            if not self._known:
                if session.fold(SETTINGS.name) not in (session.relations(SCHEMA) or {}):
                    raise nothing_yet(self.location)
                self._settings(session)
            yield Reader(session, self.adapter, self._known)

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> Result:
        with self.reader() as reader:
            return reader.query(sql, parameters)

    def stream(self, sql: str, parameters: Sequence[Any] = ()) -> Iterator["pa.RecordBatch"]:
        """Streams the result of our own SQL, with the database's own column names and types.

        It may raise `DeniedError`.
        """
        with self._session(read_only=True) as session:
            yield from session.batches(sql, list(map(naive_utc, parameters)))

    def _settings(self, session: Session) -> dict[str, str]:
        settings = read_settings(session)
        version = int(settings.get(VERSION, 1))
        require_readable(f"{self.location}: the store has schema version", version, SCHEMA_VERSION)
        self._known = settings
        return settings


class Store(ReadOnlyStore):
    def __init__(self, warehouse: Warehouse) -> None:
        super().__init__(warehouse)
        self.warehouse = warehouse
        # What `held` keeps between uses: the connection, and what the first writer found.
        self._holding: ExitStack | None = None
        self._held_session: Session | None = None
        self._found: tuple[dict[str, str], dict[str, bool]] | None = None

    @contextmanager
    def held(self) -> Iterator["Store"]:
        """Within the block, the store signs in once and reads its tables and settings once.

        The connection may write, so give it only our own SQL. Use `write_in_turn` to append, since
        another process may write meanwhile.
        """
        with ExitStack() as self._holding:
            try:
                yield self
            finally:
                self._holding = self._held_session = self._found = None

    @contextmanager
    def _session(self, *, read_only: bool = False) -> Iterator[Session]:
        # A DuckDB file needs no sign-in, and every other program waits while it is open.
        if self._holding is None or isinstance(self.warehouse, DuckDb):
            with self.warehouse.connect(read_only=read_only) as session:
                yield session
            return
        if self._held_session is None:
            self._held_session = self._holding.enter_context(self.warehouse.connect())
        try:
            yield self._held_session
        except (StatementError, ConflictError):
            raise
        except UnavailableError:
            # The connection may be lost, so the next use makes another.
            self._held_session = None
            raise

    @contextmanager
    def writer(self, *, repair: bool = False) -> Iterator[Writer]:
        """Creates the raw tables that are missing, and migrates those of an earlier release."""
        with ExitStack() as stack:
            connect = cache(lambda: stack.enter_context(self._session()))
            found, self._found = self._found or self._prepare(connect()), None
            if repair:
                restore_columns(connect())
            try:
                yield Writer(connect, *found)
            except StatementError as error:
                raise type(error)(f"{error}\n{AFTER_AN_EDIT}") from None
            # After any error, such as a conflict, the next writer looks at the store again.
            self._found = found if self._holding else None

    def _prepare(self, session: Session) -> tuple[dict[str, str], dict[str, bool]]:
        relations = session.relations(SCHEMA)
        # Checking first means that a role that was given the schema needs no right to create one.
        if relations is None:
            session.create_schema(SCHEMA)
            # A connection that was made before the schema may not find tables there by name alone.
            self._held_session = None
        if session.fold(SETTINGS.name) not in (relations or {}):
            # Raw tables that have lost their settings may be of any version.
            create_settings(session, 1 if relations else SCHEMA_VERSION)
        settings = self._settings(session)
        create_missing_tables(session, relations or {})
        if (version := int(settings.get(VERSION, 1))) < SCHEMA_VERSION:
            migrate(session, version)
            settings[VERSION] = str(SCHEMA_VERSION)
        return settings, relations or {}


def read_store(settings: Settings) -> ReadOnlyStore:
    return ReadOnlyStore(store_warehouse(settings))


def open_store(settings: Settings) -> Store:
    """Its first write migrates the store, so pyproject.toml lists the files that may call this."""
    return Store(store_warehouse(settings))


def store_warehouse(settings: Settings) -> Warehouse:
    # All projects and jobs share one store, whatever their own profiles and targets.
    settings = settings.deployment
    file = settings.state_dir / "store.duckdb"
    if settings.project_dir and not settings.store.local:
        profile = Profile.of(settings)
        if settings.store.target:
            profile = replace(profile, chosen_target=settings.store.target)
        if warehouse := warehouse_of(profile, settings):
            return warehouse
        # A broken profile is no reason to start a second store. Ingesting needs no profile at all.
        is_elsewhere = settings.store.target or (profile.file.exists() and not file.exists())
        if is_elsewhere and not profile.connection("type"):
            try:
                profile.output()
            except InputError as error:
                raise InputError(
                    f"The profile says where the store is, unless store.local is true. {error}"
                ) from None
    return DuckDb(file, settings.lock_wait_seconds)
