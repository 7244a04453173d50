"""The statements that put a tested table in the place of production's, and take that back.

They are data, because dbt sends them during a build, and dbt-obs itself for a rollback.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal, NamedTuple

from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.warehouses.scans import ScanBudget
from dbt_obs_dagster.warehouses.session import Relation
from dbt_obs_dagster.warehouses.stages import StageSchemas
from dbt_obs_dagster.warehouses.table_states import Table


class Step(NamedTuple):
    kind: Literal[
        "run",
        # A query, each of whose rows is a statement to run.
        "run_rows",
        # A query that must still give `value`, or nothing more is done.
        "expect",
        # Has BigQuery overwrite the table `value` with the table `sql`.
        "copy_job",
    ]
    sql: str
    value: str = ""


@dataclass(frozen=True)
class Publication:
    """All names are exact, and have their database."""

    tested: Relation
    production: Relation
    # Where the rows that it replaces go. Some warehouses put them there even if they are not kept.
    replaced: Relation
    keeps_replaced: bool = True
    is_view: bool = False
    # For a view, the schema in production for each of the stage's that it may read.
    schemas: Mapping[str, str] = field(default_factory=dict)
    # The views that dbt is about to make again, and which may read the replaced rows until then.
    rebuilt_views: Sequence[Relation] = ()
    # The `signature` that production's table had when it was copied, if the build began from that.
    signature: str | None = None


class Publisher(ABC):
    # Whether one transaction can publish several tables.
    is_atomic_for_several: ClassVar[bool] = False
    publishes_views: ClassVar[bool] = False
    # Whether we have only a stand-in to test it on, so that it must be tried on each account.
    needs_rehearsal: ClassVar[bool] = False

    def __init__(self, schemas: StageSchemas, budget: ScanBudget) -> None:
        self.schemas, self.budget = schemas, budget

    @abstractmethod
    def obstacle(self, production: Relation, table: Table, *, is_copied: bool) -> str | None:
        """What a publication would damage in a table that exists, as a clause after "because"."""

    @abstractmethod
    def copying(self, table: Relation, copy: Relation) -> list[Step]:
        """Makes a copy on which dbt's incremental build does what it would do on the table."""

    def beginning(self, publications: Sequence[Publication]) -> list[Step]:
        """What comes first in a transaction that has these."""
        return []

    def publish(self, publication: Publication, table: Table | None, *then: Step) -> None:
        self.perform([*self.beginning([publication]), *self.publishing(publication, table), *then])

    @abstractmethod
    def publishing(self, publication: Publication, table: Table | None) -> list[Step]:
        """`table` is production's as it was before the run, if it was there."""

    @abstractmethod
    def signature_sql(self, table: Relation) -> str:
        """A query for one text, which changes when the table is written."""

    def path(self, relation: Relation) -> str:
        parts = filter(None, (relation.database, relation.schema, relation.name))
        return ".".join(map(self.schemas.session.quote, parts))

    def ask(self, sql: str) -> list[str]:
        return [str(row[0]) for row in self.schemas.run(sql, self.budget)[1]]

    def perform(self, steps: Sequence[Step]) -> None:
        """Runs them on our own connection, as one transaction where the warehouse can."""
        for step in steps:
            if step.kind == "expect":
                self._expect(step)
                continue
            for sql in self.ask(step.sql) if step.kind == "run_rows" else [step.sql]:
                self.schemas.run(sql, self.budget)

    def _expect(self, step: Step) -> None:
        if self.ask(step.sql) != [step.value]:
            raise ObsError("The table counts as written since it was copied, though it was not.")

    def database(self) -> str:
        """The exact name of the profile's own."""
        return self.ask("select current_database()")[0]

    def make_schema(self, beside: Relation) -> None:
        self.schemas.session.create_schema(beside.schema, beside.database)

    def dropping(self, relation: Relation, *, is_view: bool, with_views: bool = False) -> Step:
        """Without `with_views` it fails, where it would take a view along."""
        return Step("run", f"drop {'view' if is_view else 'table'} if exists {self.path(relation)}")

    def keeping_rows(self, relation: Relation, copy: Relation, *, is_view: bool) -> Step:
        return Step("run", f"create table {self.path(copy)} as select * from {self.path(relation)}")

    def _unwritten(self, publication: Publication) -> list[Step]:
        if publication.signature is None:
            return []
        return [Step("expect", self.signature_sql(publication.production), publication.signature)]


def text(value: str) -> str:
    """A literal in standard SQL."""
    return "'" + value.replace("'", "''") + "'"
