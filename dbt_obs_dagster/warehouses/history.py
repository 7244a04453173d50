"""What a reader of a warehouse's query history implements, and what it is given."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

from msgspec import Struct

from dbt_obs_dagster.domain.errors import DeniedError
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.warehouses.facts import Adapter

if TYPE_CHECKING:
    import pyarrow as pa

# Yields the queries that ended between two times, with any of the columns of `raw_queries`.
Read = Callable[[datetime, datetime], Iterator["pa.Table"]]
Rows = list[dict[str, Any]]


class Source(Protocol):
    """The part of a store that history is read through."""

    @property
    def adapter(self) -> Adapter: ...

    @property
    def region(self) -> str | None: ...

    def stream(self, sql: str, parameters: Sequence[Any] = ()) -> Iterator["pa.RecordBatch"]: ...


class Compute(Struct, frozen=True):
    """What history does not say of one of an account's warehouses."""

    # Its credits, as a multiple of a first-generation standard warehouse's.
    multiplier: float
    auto_suspend_s: int
    is_accelerated: bool


class Notes(Struct):
    """What a reader has looked up, which is kept from one collection to the next."""

    # What SHOW WAREHOUSES gave, by name, and when.
    warehouses: dict[str, Compute] = {}
    warehouses_at: datetime | None = None
    # The kinds of `raw_query_readings` that this account has a use for.
    readings: list[str] = []
    # The location of each dataset whose profile names none.
    regions: dict[str, str] = {}


class Meter(Protocol):
    @property
    def has_metering(self) -> bool: ...

    def read(self, since: datetime, until: datetime) -> tuple[Rows, Rows]:
        """Rows of `raw_metering`, and of `raw_query_readings`."""


class Follow(Protocol):
    def __call__(
        self,
        source: str,
        scope: str,
        read: Read,
        kept: datetime | None = None,
        meters: Meter | None = None,
    ) -> DeniedError | None:
        """Collects a source, which has nothing before `kept`. Returns its refusal, if any."""


class Probe(NamedTuple):
    """A trial query of one source. `RemoteSession.identity` fills in the grant's `<names>`."""

    name: str
    sql: str
    grant: str


class QueryHistory(ABC):
    has_meter: ClassVar[bool] = False

    def __init__(self, settings: Settings, source: Source, notes: Notes) -> None:
        self._settings = settings
        self._source = source
        self._notes = notes
        # Each says what is missing from the costs, and how to fix that.
        self.warnings: list[str] = []

    @abstractmethod
    def collect(self, follow: Follow, now: datetime) -> None:
        """Follows the best sources that can be read."""

    @abstractmethod
    def probes(self) -> list[Probe]: ...

    def newest(self) -> tuple[str, Read] | None:
        """The source that has no delay, by name, if the usual one has."""
        return None
