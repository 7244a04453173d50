"""What the warehouses that are reached with the user's dbt profile have in common."""

import copy
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property
from importlib.util import find_spec
from typing import Any, ClassVar, Self

from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.warehouses.facts import Adapter
from dbt_obs_dagster.warehouses.running import Unfinished
from dbt_obs_dagster.warehouses.session import SCHEMA, Relation, Session
from dbt_obs_dagster.warehouses.table_states import TableReader

SEE_DOCTOR = "\n`dbt-obs doctor` prints the grant that is missing."
# The query tag or label by which query history shows a statement to be ours.
OUR_TAG = "dbt-obs"
_MART_THREADS = 4


class RemoteSession(Session):
    def __init__(self, warehouse: "RemoteWarehouse") -> None:
        self._warehouse = warehouse

    def column_type(self, kind: str) -> str:
        return self._warehouse.adapter.column_type(kind)

    def is_one_select(self, sql: str) -> bool:
        from dbt_obs_dagster.warehouses.sql_text import is_one_select

        return is_one_select(sql, self._warehouse.adapter.name)

    def identity(self) -> dict[str, str]:
        """Returns the values for the `<names>` in the warehouse's grants."""
        return {}

    @abstractmethod
    def declared_types(self, relation: Relation) -> dict[str, str]:
        """Each column's type, in the database's own words."""


class RemoteWarehouse(ABC):
    """A warehouse reached with the dbt profile. Its client library is imported on connecting."""

    adapter: ClassVar[Adapter]

    def __init__(self, profile: Profile, timeout_s: int, resource: Any = None) -> None:
        """With a Dagster `resource`, it signs in as that does and not with the profile."""
        self.resource = resource
        self._profile = profile
        self.timeout_s = timeout_s
        # Where a session looks for a table that is named alone, and where the marts are built.
        self.schema = SCHEMA

    def scratch(self) -> Self:
        """The same warehouse with its store in a schema of its own, which has no real record."""
        other = copy.copy(self)
        other.schema = f"{SCHEMA}_trial_{uuid.uuid4().hex[:8]}"
        return other

    def real_schema(self, name: str) -> str:
        """Sessions pass each schema's name through this, so that the store's can be another."""
        return self.schema if name == SCHEMA else name

    @cached_property
    def output(self) -> dict[str, Any]:
        return self._profile.output()

    @property
    def location(self) -> str:
        return self.scrub(f"{self.adapter.title} ({self._address}, schema {self.schema})")

    @property
    def region(self) -> str | None:
        return None

    @contextmanager
    def connect(self, *, read_only: bool = False) -> Iterator[RemoteSession]:
        with ExitStack() as stack:
            try:
                session = stack.enter_context(self._connect(read_only))
            except ModuleNotFoundError as error:
                raise self._needs_extra(error.name) from None
            yield session

    def dbt_connection(self) -> dict[str, Any]:
        """The marts are built by the bundled dbt, whose adapters may not be the project's own."""
        if not find_spec(f"dbt.adapters.{self.adapter.name}"):
            raise self._needs_extra(f"dbt-{self.adapter.name}")
        return self.output | {"schema": self.schema, "threads": _MART_THREADS}

    def _needs_extra(self, package: str | None) -> InputError:
        extra = self.adapter.name
        return InputError(
            f"This needs the {extra} extra, since {package} is not installed beside dbt-obs. "
            f'Run: pip install "/path/to/dbt-obs[{extra}]"'
        )

    def credentials(self, dbts_class: Any) -> Any:
        """Has dbt's adapter read the profile, so that whatever works for dbt works here."""
        given = {key: v for key, v in self.output.items() if key not in ("type", "threads")}
        return dbts_class.from_dict(dbts_class.translate_aliases(given))

    def default_resource(self, shown: Mapping[str, str]) -> Any:  # noqa: B027
        """The adapter's Dagster resource, if it has one, which shows only these profile values."""

    @abstractmethod
    def end_queries(self, unfinished: Unfinished) -> None:
        """Stops those of the statements that are running, and can be proved to be the attempt's."""

    def scrub(self, text: str) -> str:
        return self._profile.scrubber().text(text)

    def explain(self, cause: object) -> str:
        return f"{self.location}: {self.scrub(str(cause)).strip()}"

    def denied(self, cause: object) -> str:
        return f"{self.explain(cause)}{SEE_DOCTOR}"

    def bad_profile(self, cause: object) -> InputError:
        where = f"{self._profile.file}: target {self._profile.target_name!r}"
        return InputError(f"{where} cannot be used: {self.scrub(str(cause)).strip()}")

    @property
    @abstractmethod
    def _address(self) -> str: ...

    @abstractmethod
    def _connect(self, read_only: bool) -> AbstractContextManager[RemoteSession]: ...

    @property
    @abstractmethod
    def grants(self) -> list[str]:
        """The grants that the store needs. `RemoteSession.identity` fills in their `<names>`."""

    @property
    @abstractmethod
    def schema_grant(self) -> str:
        """The grant that lets a role make a schema, which the store itself can do without."""

    @abstractmethod
    def tables(self, session: RemoteSession) -> TableReader: ...
