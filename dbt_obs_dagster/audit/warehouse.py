"""The audit's own connection: to ready the stage before dbt starts, and to empty it afterwards."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.documents import Document, Format
from dbt_obs_dagster.audit.models import Member
from dbt_obs_dagster.audit.rules.names import Kind, after_all, kept_name, outdated
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.domain.records import Statement
from dbt_obs_dagster.domain.text import digest
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.staging.stage import check_copy, tables_of
from dbt_obs_dagster.warehouses.choose import adapter_of, stage_schemas, warehouse_of
from dbt_obs_dagster.warehouses.publishing import Publisher, Step
from dbt_obs_dagster.warehouses.scans import ScanBudget
from dbt_obs_dagster.warehouses.session import Relation
from dbt_obs_dagster.warehouses.table_states import Table

_A_DAY_S = 86400


def rehearsal_of(settings: Settings, archive: Archive) -> Document[datetime]:
    """When `doctor --deep` last published and rolled back a table on this target."""
    profile = Profile.of(settings)
    warehouse = warehouse_of(profile, settings)
    key = digest(profile.name, profile.target_name, warehouse and warehouse.location)
    return archive.documents("rehearsals", Format(datetime))[key]


def refusal_of_target(settings: Settings, archive: Archive) -> str | None:
    """Why nothing can be audited on it, as a clause that can follow "because"."""
    profile = Profile.of(settings)
    adapter = adapter_of(profile)
    if not adapter.publisher:
        return f"dbt-obs cannot publish a table on {adapter.name}"
    publisher, key = adapter.publisher(), adapter.faults.autocommit_key
    if publisher.is_atomic_for_several and key and profile.output().get(key):
        return f"the profile's {key} would let readers see a half-written table"
    if publisher.needs_rehearsal and not rehearsal_of(settings, archive).exists():
        return (
            f"no publication has been rehearsed on the target {profile.target_name}. "
            f"Run `DBT_TARGET={profile.target_name} dbt-obs doctor --deep`"
        )
    return None


@contextmanager
def connected(settings: Settings, seconds: float | None = None) -> Iterator["Stage"]:
    adapter = adapter_of(Profile.of(settings))
    assert adapter.publisher
    with stage_schemas(settings) as schemas:
        yield Stage(adapter.publisher()(schemas, ScanBudget(0, seconds or _A_DAY_S)))


class Stage:
    def __init__(self, publisher: Publisher) -> None:
        self.publisher, self._session = publisher, publisher.schemas.session
        self.statements: list[Statement] = []

    def tables(self, members: Iterable[Member]) -> dict[str, Table]:
        """Production's, as far as they can be looked up. It reads no row."""
        nodes = (member.node for member in members)
        return dict(tables_of(self.publisher.schemas, nodes, ScanBudget(0, 0)))

    def listing(self, member: Member) -> dict[str, bool]:
        """Whether each relation in the member's stage is a view."""
        return self._session.relations(member.staged.schema, member.staged.database) or {}

    def new_name(self, member: Member, kind: Kind, listing: Iterable[str]) -> Relation:
        table = member.staged.name
        at = after_all(listing, table, datetime.now(UTC))
        return member.staged._replace(name=kept_name(table, kind, at, self._session.fold))

    def perform(self, member: Member, what: str, steps: Sequence[Step]) -> None:
        """`what` stands for the steps among the attempt's statements."""
        at, began, status = datetime.now(UTC), time.monotonic(), "error"
        try:
            self.publisher.perform(steps)
            status = "success"
        finally:
            self.statements.append(
                Statement(
                    node_id=member.node.node_id,
                    status=status,
                    started_at=at,
                    duration_s=round(time.monotonic() - began, 6),
                    sql=f"-- dbt-obs {what}",
                    is_for_audit=True,
                )
            )

    def clear(self, member: Member, listing: dict[str, bool]) -> None:
        if (is_view := listing.get(member.staged.name)) is not None:
            step = self.publisher.dropping(member.staged, is_view=is_view, with_views=True)
            self.perform(member, "drops the table in the stage", [step])

    def copy(self, member: Member) -> str:
        """Returns the signature of production's table from just before."""
        publisher = self.publisher
        [signature] = publisher.ask(publisher.signature_sql(member.production))
        steps = publisher.copying(member.production, member.staged)
        paths = map(publisher.path, (member.production, member.staged))
        with check_copy(publisher.schemas, *paths, budget=publisher.budget):
            self.perform(member, "copies the table to the stage", steps)
        return signature

    def prune(self, members: Sequence[Member], keep: int) -> None:
        """The members share one schema."""
        first, listing = members[0], self.listing(members[0])
        tables = (member.staged.name for member in members)
        for name in outdated(listing, tables, keep, datetime.now(UTC)):
            step = self.publisher.dropping(first.staged._replace(name=name), is_view=listing[name])
            # A view may still read it, until dbt has made that again.
            with suppress(ObsError):
                self.publisher.perform([step])
