"""What an attempt is to run."""

from collections.abc import Iterable, Mapping, Set
from itertools import takewhile
from typing import Any

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.dbt_io.command import Command
from dbt_obs_dagster.domain.graph import Node
from dbt_obs_dagster.domain.launch import keeps_state
from dbt_obs_dagster.domain.records import Record
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.workflows.attempt import Plan, attempt_ids
from dbt_obs_dagster.workflows.project import PROTECTED, Project
from dbt_obs_dagster.workflows.recover import seal_dead_attempts


def plan(
    project: Project,
    job: str,
    command: str,
    nodes: Set[str] | None,
    *,
    writes: Set[str] = frozenset(),
    flags: tuple[str, ...] = (),
    extra_vars: Mapping[str, Any] | None = None,
    threads: int | None = None,
) -> Plan:
    settings = project.settings
    return Plan(
        Command(
            command,
            None if nodes is None else frozenset(nodes),
            flags,
            vars=settings.vars | dict(extra_vars or {}),
            threads=threads or settings.threads_for(job),
        ),
        project.policy,
        project.manifest_id,
        frozenset(writes),
        project.parse_error,
    )


def endangered(project: Project, nodes: Iterable[str]) -> list[Node]:
    """Protected nodes whose own config would rebuild them, with no flag given."""
    protected = map(project.graph.node, sorted(project.selected(PROTECTED).intersection(nodes)))
    return [node for node in protected if node.full_refresh and keeps_state(node)]


def earlier_attempts(
    settings: Settings, archive: Archive, run_id: str | None, command: str
) -> list[Record]:
    """The attempts of a run with this command, and of the runs that it retried in turn."""
    found: list[Record] = []
    while run_id:
        ids = list(takewhile(archive.holds, attempt_ids(run_id)))
        if not all(map(archive.is_sealed, ids)):
            seal_dead_attempts(settings, archive)
        records = list(filter(None, map(archive.record, ids)))
        found += [record for record in records if record.envelope.command == command]
        run_id = next(filter(None, (record.envelope.retry_of for record in records)), None)
    return found
