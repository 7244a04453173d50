"""Turns the results of an audited build into those of the project's own nodes.

dbt builds such a model in the stage, and has a further node publish it after its tests.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct, structs

from dbt_obs_dagster.domain.project.graph import Graph, node_from_id
from dbt_obs_dagster.domain.records import NodeResult, Record, WholeStatement
from dbt_obs_dagster.domain.statuses import INTERRUPTED, REJECTED, SUCCEEDED
from dbt_obs_dagster.domain.text import listed
from dbt_obs_dagster.runs.rules.audit_groups import Group

_COMMIT = re.compile(r"commit\b", re.IGNORECASE)


class Staging(Struct, frozen=True):
    groups: list[Group]
    # The node that publishes each member. In a group they run in the members' order.
    publishers: dict[str, str]
    # Whether the first of a group's publishes all its tables, leaving only their grants and hooks.
    is_atomic: bool
    # The hook of ours that dbt runs at the start.
    hook: str
    # What stands in the real project for each of the stage's schemas, files and names.
    real_names: dict[str, str]

    def as_real(self, text: str) -> str:
        for ours, real in self.real_names.items():
            text = text.replace(ours, real)
        return text

    @property
    def models(self) -> dict[str, str]:
        """The member that each publishing node is for."""
        return {publisher: member for member, publisher in self.publishers.items()}


def as_real(record: Record, staging: Staging) -> Record:
    """The statements keep their text, by which one that is still running is found."""
    models = staging.models
    statements = [
        structs.replace(own, node_id=models[own.node_id], is_for_audit=True)
        if own.node_id in models
        else own
        for own in record.statements
    ]
    compiled = {
        node_id: staging.as_real(sql)
        for node_id, sql in record.compiled_sql.items()
        if node_id not in models and node_id != staging.hook
    }
    results = settled(record.results, staging)
    return structs.replace(record, results=results, statements=statements, compiled_sql=compiled)


def settled(results: Iterable[NodeResult], staging: Staging) -> list[NodeResult]:
    """A member has succeeded only if it was published."""
    found = {result.node_id: result for result in results}
    members = {
        member: _of_member(found[member], group, found, staging)
        for group in staging.groups
        for member in group.members
        if member in found
    }
    ours = {*staging.models, staging.hook}
    return [
        structs.replace(result, message=result.message and staging.as_real(result.message))
        for node_id, result in (found | members).items()
        if node_id not in ours
    ]


def _of_member(
    built: NodeResult, group: Group, found: Mapping[str, NodeResult], staging: Staging
) -> NodeResult:
    if built.outcome not in SUCCEEDED:
        return built
    own, first = (found.get(staging.publishers[i]) for i in (built.node_id, group.members[0]))
    is_out = staging.is_atomic and first is not None and first.outcome in SUCCEEDED
    if own and own.outcome != "skipped":
        seconds = round((built.duration_s or 0) + (own.duration_s or 0), 6)
        result = structs.replace(built, finished_at=own.finished_at, duration_s=seconds)
        if own.outcome in SUCCEEDED:
            return result
        when = "after it was published" if is_out else "while it was being published"
        message = own.message and f"{own.message}\nIts tests had passed. This came {when}."
        return structs.replace(result, status=own.status, message=message, rows_affected=None)
    result = structs.replace(built, message=None, rows_affected=None)
    if own and is_out:
        message = "It was published, but a failure kept its grants and hooks from running."
        return structs.replace(result, status="error", message=message)
    failed = [*_with_outcome("failure", group, found, staging)]
    is_cut_short = own is None or "fail_fast" in (own.message or "")
    if causes := failed or ([] if is_cut_short else [*_with_outcome("skipped", group, found)]):
        names = listed(dict.fromkeys(node_from_id(cause).name for cause in causes))
        verb = "failed" if failed else "did not run"
        message = f"It was built and not published, because {names} {verb}."
        return structs.replace(result, status=REJECTED, message=message, kept_by=tuple(causes))
    if own is None:
        return structs.replace(result, status=INTERRUPTED)
    return structs.replace(result, status="skipped", message=own.message)


def _with_outcome(
    outcome: str, group: Group, found: Mapping[str, NodeResult], staging: Staging | None = None
) -> Iterator[str]:
    """With `staging`, a member also has the outcome of its publication."""
    publishers = staging.publishers if staging else {}
    for node_id in (*group.members, *group.tests):
        results = (found.get(node_id), found.get(publishers.get(node_id, "")))
        if any(result and result.outcome == outcome for result in results):
            yield node_id


def without_tests_of_unpublished(record: Record, staging: Staging, graph: Graph) -> Record:
    """For reuse, since such a test has not passed on the rows that production has."""
    published = {result.node_id for result in record.results if result.outcome in SUCCEEDED}
    below = graph.descendants(*(staging.publishers.keys() - published))
    results = [
        structs.replace(result, status=INTERRUPTED)
        if result.node_id in below and result.outcome in SUCCEEDED
        else result
        for result in record.results
    ]
    return structs.replace(record, results=results)


def sent_for_reuse(sent: Sequence[WholeStatement], staging: Staging) -> list[WholeStatement]:
    """As if dbt had built each member where it now is."""
    own = (statement for statement in sent if statement.node_id not in staging.models)
    return [structs.replace(statement, sql=staging.as_real(statement.sql)) for statement in own]


def sent_for_retries(sent: Sequence[WholeStatement], staging: Staging) -> list[WholeStatement]:
    """Each try starts from a new stage, so only a publication could be a write that is repeated."""

    models = staging.models
    begun = {
        models[own.node_id]
        for own in sent
        if own.node_id in models and (_COMMIT.match(own.sql) or not staging.is_atomic)
    }
    # The first of a group's publishing nodes commits for all the members.
    written = {i for group in staging.groups if begun & {*group.members} for i in group.members}

    def sql_of(statement: WholeStatement) -> str:
        member = models.get(statement.node_id or "", statement.node_id)
        if member in written:
            return "insert into production select 1; commit"
        return "select 1" if member in staging.publishers else statement.sql

    return [structs.replace(statement, sql=sql_of(statement)) for statement in sent]
