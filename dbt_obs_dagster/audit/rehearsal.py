"""Publishes a small table and rolls it back, in a schema of its own, for `doctor --deep`."""

from datetime import UTC, datetime, timedelta

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.audit.models import Member
from dbt_obs_dagster.audit.rollback import restore
from dbt_obs_dagster.audit.rules.names import kept_among
from dbt_obs_dagster.audit.warehouse import Stage, connected, rehearsal_of
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.staging import marks
from dbt_obs_dagster.warehouses.publishing import Publication
from dbt_obs_dagster.warehouses.session import Relation, Statement

_AT_MOST = timedelta(minutes=10)


def rehearse(settings: Settings, archive: Archive) -> str:
    """Where it is needed, audits are refused unless the last rehearsal has passed."""
    passed = rehearsal_of(settings, archive)
    with connected(settings, _AT_MOST.total_seconds()) as stage:
        schemas = stage.publisher.schemas
        name = schemas.session.fold(f"{marks.new_name()}_audit")
        marks.create(schemas, name, _AT_MOST)
        try:
            _publish_and_roll_back(stage, name)
        except ObsError:
            passed.folder.delete(passed.key)
            raise
        finally:
            schemas.drop(name, marks.tidying())
    passed.put(datetime.now(UTC))
    return "a table was copied, added to, published and rolled back, and had the right rows"


def _publish_and_roll_back(stage: Stage, schema: str) -> None:
    publisher, fold = stage.publisher, stage.publisher.schemas.session.fold
    database = publisher.database()
    production, staged = (Relation(schema, fold(name), database) for name in ("live", "tested"))
    node = Node(
        node_id="live", name="live", resource_type="model", schema=schema, database=database
    )
    member, path = Member(node, "", production, staged, is_copied=True), publisher.path

    def expect(*rows: str, after: str) -> None:
        if (found := publisher.ask(f"select n from {path(production)} order by n")) != list(rows):
            raise ObsError(f"After {after}, the table had the rows {found} and not {list(rows)}.")

    publisher.schemas.run(f"create table {path(production)} as select 1 as n", publisher.budget)
    if not (table := stage.tables([member]).get(node.node_id)):
        raise ObsError("A table that was just made could not be looked up.")
    signature = stage.copy(member)
    publisher.schemas.session.commit([Statement(f"insert into {path(staged)} (n) values (2)")])
    expect("1", after="a write to its copy")
    replaced = stage.new_name(member, "until", ())
    publication = Publication(staged, production, replaced, signature=signature)
    publisher.publish(publication, table)
    expect("1", "2", after="a publication")
    if not (versions := kept_among(stage.listing(member), staged.name, "until")):
        raise ObsError("The rows that a publication replaced were not kept.")
    restore(stage, member, versions[0])
    expect("1", after="a rollback")
