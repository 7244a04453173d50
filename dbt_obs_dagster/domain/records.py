"""The records of attempts and of manual launches, and small helpers for them.

The types are stored in the archive, so only add fields to them, each with a default.
"""

from collections import Counter
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Literal

from msgspec import Struct, field, structs

from dbt_obs_dagster.domain.project.domains import DomainFallback, Domains
from dbt_obs_dagster.domain.project.graph import Graph, Node
from dbt_obs_dagster.domain.project.revisions import Revision
from dbt_obs_dagster.domain.statuses import (
    KEPT_BACK,
    REUSED,
    TIMED_OUT,
    AttemptStatus,
    Outcome,
    outcome_of,
)
from dbt_obs_dagster.domain.text import counted
from dbt_obs_dagster.domain.timetables import Timetable

REJECTED_KEPT_FOR = timedelta(days=7)


class Translated(Struct, frozen=True, omit_defaults=True):
    """What a Dagster translator says of a node, where that differs from what dbt says."""

    owners: tuple[str, ...] | None = None
    group: str | None = None
    has_condition: bool | None = None


class KeptNode(Struct, frozen=True):
    """A node that is disabled in an attempt's manifest, but that another job's vars enable."""

    node: Node
    # The job whose schedule builds it.
    job: str | None


class Policy(Struct, frozen=True):
    """The settings in force for an attempt, kept so that its rows can always be made again."""

    domains: tuple[str, ...] = ()
    timetables: dict[str, Timetable] = {}
    # The assets that each lane's selection matched.
    lanes: dict[str, tuple[str, ...]] = {}
    # The nodes that the deployment's selector restricts it to, or None if it has no selector.
    only: tuple[str, ...] | None = None
    # The nodes that the project's default selector keeps out of a plain `dbt build`.
    left_out: tuple[str, ...] = ()
    # The team's own cadences, and any cadence with a selection, each with the assets it selected.
    cadences: dict[str, tuple[str, ...]] = {}
    default_cadence: str | None = None
    domain_fallback: DomainFallback = field(default_factory=DomainFallback)
    # The nodes in the manifest that another project of the deployment builds or tests.
    built_elsewhere: tuple[str, ...] = ()
    # The assets that have an automation condition.
    automated: tuple[str, ...] = ()
    translated: dict[str, Translated] = {}
    # The jobs whose schedule nobody has switched on, so that nothing of theirs is ever late.
    unscheduled: tuple[str, ...] = ()
    kept: tuple[KeptNode, ...] = ()

    def applied_to(self, graph: Graph) -> Graph:
        """Adds the kept nodes, and gives the nodes the translator's owners and groups."""
        changed = {own.node.node_id: own.node for own in self.kept if graph.nodes} | {
            node_id: structs.replace(
                node,
                owners=theirs.owners or node.owners,
                group=theirs.group or node.group,
            )
            for node_id, theirs in self.translated.items()
            if (node := graph.nodes.get(node_id))
        }
        return replace(graph, nodes={**graph.nodes, **changed}) if changed else graph

    def domains_in(self, graph: Graph) -> Domains:
        return Domains(self.applied_to(graph), self.domains, self.domain_fallback)


class Partitions(Struct, frozen=True):
    """The Dagster partitions that a run is for."""

    # The partitioned nodes of the run.
    nodes: tuple[str, ...]
    keys: tuple[str, ...]
    # The time that they cover, if they are partitions of time. It does not include its end.
    start: datetime | None = None
    end: datetime | None = None
    # Whether there was a later partition of time, so that the run says nothing of today's data.
    are_past: bool = False


class GivenValues(Struct, frozen=True):
    """What the settings gave a job's attempt, so that a retry can use the same."""

    scheduled_time: datetime
    # The vars as YAML, or None if they hold a secret.
    vars: str | None = None
    # The job's own threads and target, if it has them, and the deployment's target in that case.
    threads: int | None = None
    target: str | None = None
    deployment_target: str | None = None
    partitions: Partitions | None = None


class FurtherTry(Struct, frozen=True):
    """An attempt that takes up what an earlier one of the same run has left."""

    # From 2.
    number: int
    first_attempt_id: str
    # How the run ends at best, if something failed for good in an earlier try.
    status: AttemptStatus | None = None
    error_message: str | None = None
    first_started_at: datetime | None = None


class Fault(Struct, frozen=True, omit_defaults=True):
    """A transient error, and what was done about it."""

    # A phrase such as "a deadlock".
    name: str
    # Why no further try followed, as a clause, or None if one did.
    obstacle: str | None = None
    # Whether the statement may have gone on in the warehouse.
    may_run_on: bool = False

    @property
    def is_retried(self) -> bool:
        return self.obstacle is None

    @property
    def sentence(self) -> str:
        if self.is_retried:
            return f"It was tried again after {self.name}"
        return f"It was not tried again after {self.name}, because {self.obstacle}"


class Envelope(Struct, frozen=True, kw_only=True):
    """What is known about an attempt before dbt starts."""

    attempt_id: str
    started_at: datetime
    policy: Policy
    project_name: str | None = None
    target_name: str | None = None
    job_name: str | None = None
    dagster_run_id: str | None = None
    command: str | None = None
    arguments: tuple[str, ...] = ()
    full_refresh: bool = False
    planned: tuple[str, ...] = ()
    manifest_id: str | None = None
    ingested: bool = False
    # The Dagster run that this one retries.
    retry_of: str | None = None
    # A short digest of each var and environment variable that the project reads, by its name, so
    # that a retry can tell which have changed. None in version 1 of the archive.
    variables: dict[str, str] | None = None
    given: GivenValues | None = None
    revision: Revision | None = None
    further_try: FurtherTry | None = None

    @property
    def try_number(self) -> int:
        return self.further_try.number if self.further_try else 1

    @property
    def first_attempt_id(self) -> str:
        return self.further_try.first_attempt_id if self.further_try else self.attempt_id

    @property
    def run_started_at(self) -> datetime:
        return (self.further_try and self.further_try.first_started_at) or self.started_at

    @property
    def deployment_target(self) -> str | None:
        """The target whose health the attempt counts towards, even if its job has its own."""
        return (self.given and self.given.deployment_target) or self.target_name


class Ending(Struct, frozen=True, kw_only=True):
    status: AttemptStatus
    finished_at: datetime
    error_message: str | None = None
    invocation_id: str | None = None
    dbt_version: str | None = None
    threads: int | None = None
    # Whether the run went on with a further try, whose ending is then the run's.
    has_next_try: bool = False
    # The transient error that ended the whole command, if one did.
    fault: Fault | None = None


class ReuseDecision(Struct, frozen=True, omit_defaults=True):
    """Whether a node could be reused. Its result's status says whether it was."""

    reusable: bool
    cause: str
    # A clause that can follow "because".
    reason: str
    saved_s: float | None = None
    # For a reused node, the attempt that last ran it.
    built_in: str | None = None


class NodeResult(Struct, frozen=True, kw_only=True, omit_defaults=True):
    node_id: str
    status: str
    message: str | None = None
    thread: str | None = None
    started_at: datetime | None = None
    finished_at: datetime | None = None
    duration_s: float | None = None
    failures: int | None = None
    rows_affected: int | None = None
    batch_size: int | None = None
    bytes_processed: int | None = None
    bytes_billed: int | None = None
    slot_ms: int | None = None
    query_id: str | None = None
    reuse: ReuseDecision | None = None
    fault: Fault | None = None
    # For a status in `KEPT_BACK`, the nodes that are the cause.
    kept_by: tuple[str, ...] = ()
    # For a node that a hold covers, why one of its sources could not be judged.
    hold_doubt: str | None = None

    @property
    def outcome(self) -> Outcome:
        return outcome_of(self.status)


class FreshnessResult(Struct, frozen=True, kw_only=True, omit_defaults=True):
    node_id: str
    status: str
    message: str | None = None
    max_loaded_at: datetime | None = None
    checked_at: datetime | None = None
    age_s: float | None = None
    warn_after_s: int | None = None
    error_after_s: int | None = None
    fault: Fault | None = None
    # Whether it was checked before a build, whose ending it does not decide.
    is_for_hold: bool = False

    @property
    def outcome(self) -> Outcome:
        return outcome_of(self.status)


class SourceVerdict(Struct, frozen=True, omit_defaults=True):
    """What was found of a source before a build. With neither text, it is sound."""

    node_id: str
    # Each can follow the source's name.
    trouble: str | None = None
    doubt: str | None = None
    # The models that are still anomalous because of an earlier trouble of the source.
    spoiled: tuple[str, ...] = ()


class Statement(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One SQL statement. `sql` is only its beginning."""

    node_id: str | None = None
    status: str
    started_at: datetime
    duration_s: float | None = None
    query_id: str | None = None
    sql: str
    # Whether it copies, publishes or drops an audited table, which plain dbt would not have to.
    is_for_audit: bool = False


class WholeStatement(Struct, frozen=True, array_like=True):
    """All that dbt logged of a statement. It is not stored."""

    node_id: str | None
    # False while the node's SQL is being compiled.
    is_building: bool
    sql: str


class Record(Struct, frozen=True, kw_only=True):
    """The main file of a bundle: an attempt's envelope, ending and results.

    A record with no ending is not an attempt. It only notes an ingested manifest or catalog.json.
    """

    envelope: Envelope
    ending: Ending | None
    manifest_id: str | None = None
    manifest_seen_at: datetime | None = None
    results: list[NodeResult] = []
    freshness: list[FreshnessResult] = []
    statements: list[Statement] = []
    compiled_sql: dict[str, str] = {}
    # Whether the values of rows are masked in its errors. If not, that is done when it is read.
    hides_row_values: bool = False
    source_verdicts: list[SourceVerdict] = []
    # Where the rows of each rejected model were kept, by the model's name in the compiled SQL.
    rejected_tables: dict[str, str] = {}

    @property
    def attempt_id(self) -> str:
        return self.envelope.attempt_id

    @property
    def at(self) -> datetime:
        """When the attempt ended, or the manifest or catalog was made."""
        return self.ending.finished_at if self.ending else self.envelope.started_at

    @property
    def status(self) -> AttemptStatus | None:
        return self.ending.status if self.ending else None

    @property
    def reuse_in_words(self) -> str | None:
        count = sum(result.status == REUSED for result in self.results)
        return f"Left out {counted(count, 'node')} that nothing has changed for." if count else None

    @property
    def error_message(self) -> str | None:
        return self.ending.error_message if self.ending else None

    @property
    def verdicts(self) -> list[NodeResult | FreshnessResult]:
        """The results of what the attempt was asked to run."""
        return [*self.results, *(check for check in self.freshness if not check.is_for_hold)]

    @property
    def has_next_try(self) -> bool:
        return self.ending is not None and self.ending.has_next_try

    @property
    def outcome_counts(self) -> dict[str, int]:
        """How many nodes had each outcome. Those that dbt was not given are counted apart."""
        apart = (REUSED, *KEPT_BACK)
        return dict(Counter(r.status if r.status in apart else r.outcome for r in self.verdicts))


class Launch(Struct, frozen=True, kw_only=True):
    """A launch of the manual job, as `fct_launches` shows it."""

    launch_id: str
    attempt_id: str | None = None
    dagster_run_id: str
    project_name: str | None
    target_name: str | None
    launched_at: datetime
    launched_by: str | None
    command: str
    selection: str | None
    exclusion: str | None
    macro_name: str | None
    vars: str | None
    full_refresh: bool
    reason: str | None
    status: Literal["started", "dry_run", "needs_confirmation", "refused"]
    refusal: str | None = None
    node_count: int | None = None


def failure_summary(results: list[NodeResult], freshness: list[FreshnessResult]) -> str | None:
    """Returns the first failure in full and a count of the rest, or None if nothing failed."""
    checks = (check for check in freshness if not check.is_for_hold)
    everything: list[NodeResult | FreshnessResult] = [*results, *checks]
    failed = [result for result in everything if result.outcome == "failure"]
    if not failed:
        return None
    # A node that timed out gives the attempt its status, and so its error too.
    failed.sort(key=lambda result: result.status != TIMED_OUT)
    first = f"{failed[0].node_id}: {failed[0].message or failed[0].status}"
    return first if len(failed) == 1 else f"{first}\n(and {len(failed) - 1} more failed)"
