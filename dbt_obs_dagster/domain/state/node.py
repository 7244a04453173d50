"""The state of one node on one target, and how two such states become one.

Every field keeps the later of two values, so the order in which attempts arrive does not matter.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from operator import attrgetter
from typing import Generic, TypeVar

from msgspec import Raw, Struct

from dbt_obs_dagster.domain.project.table_states import TableState
from dbt_obs_dagster.domain.records import Fault, ReuseDecision
from dbt_obs_dagster.domain.statuses import ROLLED_BACK, Outcome, outcome_of
from dbt_obs_dagster.domain.text import counted, listed, moment

T = TypeVar("T")

RETRIES_COUNT_FOR = timedelta(days=7)
RETRIES_KEPT = 20


class Seen(Struct, frozen=True, order=True, array_like=True, gc=False):
    at: datetime
    attempt_id: str


class Stated(Struct, Generic[T], frozen=True, array_like=True):
    """A value, and the attempt that gave it."""

    by: Seen
    value: T


class Result(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """What dbt reported of a node, or of a source's freshness."""

    attempt_id: str
    at: datetime
    status: str
    message: str | None = None
    failures: int | None = None
    duration_s: float | None = None
    # For a skipped node, the failure that it was waiting on.
    blocked_by: str | None = None
    # The start of the checksum of the node's file.
    checksum: str | None = None
    is_backfill: bool = False
    # For a source, how long a passed check speaks for it.
    limit_s: int | None = None
    reuse: ReuseDecision | None = None
    fault: Fault | None = None
    kept_by: tuple[str, ...] = ()
    hold_doubt: str | None = None

    @property
    def outcome(self) -> Outcome:
        return outcome_of(self.status)


class Description(Struct, frozen=True, array_like=True, gc=False):
    """What is told of a model, seed or snapshot without its manifest, or after it has left that."""

    name: str
    version: str | None
    path: str | None
    materialized: str | None
    domain: str | None
    owners: tuple[str, ...]
    # Its database, schema and identifier.
    relation: tuple[str | None, str | None, str | None]
    # None if another file has the same text, so that it cannot tell a renamed model.
    checksum: str | None


class NodeState(Struct, frozen=True, kw_only=True, omit_defaults=True):
    # Those results that still say something, newest first.
    results: tuple[Result, ...] = ()
    # The last attempt whose project had the node, and the last whose own vars enabled it.
    listed: Seen | None = None
    enabled: Seen | None = None
    description: Description | None = None
    # The first manifest that no longer had it.
    removed_at: datetime | None = None
    # The last attempt that was to build or load it, and ended before it got there.
    unreached: Seen | None = None
    # For an ephemeral model, the last attempt that ran a node into which it was compiled.
    inlined: Seen | None = None
    # The last attempts that have its compiled SQL: one that built it, and any.
    built_sql: Seen | None = None
    compiled_sql: Seen | None = None
    # The last attempt whose catalog.json has it.
    catalogued: Seen | None = None
    table: Stated[TableState] | None = None
    # What reuse needs to know of its last run. Only reuse decodes it.
    reuse_fact: Stated[Raw] | None = None
    # The transient errors after which it was last tried again, newest first. There is one for each
    # run, under the id of the run's first attempt.
    retries: tuple[Stated[str], ...] = ()

    @property
    def last(self) -> Result | None:
        """A backfill says nothing of today's data, so it counts only while it is failing."""
        return next(self._counted(), None)

    @property
    def verdict(self) -> Result | None:
        """The last result in which the node ran to its end."""
        ends = ("success", "warning", "failure")
        return next((result for result in self._counted() if result.outcome in ends), None)

    @property
    def failure(self) -> Result | None:
        """The open failure. Being skipped does not end it."""
        found = self.verdict
        if found is None or found.outcome != "failure":
            return None
        return None if self.inlined and self.inlined.at >= found.at else found

    @property
    def success(self) -> Result | None:
        return next(self._successes(is_backfill=False), None)

    @property
    def backfill(self) -> Result | None:
        return next(self._successes(is_backfill=True), None)

    def rows_in_words(self, *, is_view: bool) -> str:
        """What the readers of a node that was not published have, as a clause."""
        if is_view:
            return "its readers still have its earlier SQL"
        if rollback := next((r for r in self.results if r.status == ROLLED_BACK), None):
            return f"its readers still have the rows that were restored at {moment(rollback.at)}"
        if self.success:
            return f"its readers still have the last good rows, from {moment(self.success.at)}"
        return "its readers have what they had before, of which no build is recorded"

    def recent_retries(self, now: datetime) -> list[Stated[str]]:
        return [retry for retry in self.retries if now - retry.by.at < RETRIES_COUNT_FOR]

    def old_code_built_in(self, since: datetime) -> str | None:
        """If an edit of its file was first built after `since`, the last attempt before that."""
        first, old = _edit_in([r for r in self.results if _is_build(r)])
        return old.attempt_id if first and old and first.at > since else None

    def attempt_ids(self) -> set[str]:
        """The attempts whose bundles have its present results, SQL and columns."""
        results = filter(None, (self.last, self.verdict, self.success, self.backfill))
        seen = [self.unreached, self.inlined, self.built_sql, self.compiled_sql, self.catalogued]
        seen += [stated.by for stated in (self.table, self.reuse_fact) if stated]
        found = {item.attempt_id for item in seen if item}
        for result in results:
            found |= {result.attempt_id, (result.reuse and result.reuse.built_in) or ""}
        return found - {""}

    def _successes(self, *, is_backfill: bool) -> Iterator[Result]:
        return (r for r in self.results if r.is_backfill == is_backfill and r.outcome == "success")

    def _counted(self) -> Iterator[Result]:
        was_backfilled = False
        for result in self.results:
            if not result.is_backfill or (result.outcome == "failure" and not was_backfilled):
                yield result
            was_backfilled |= result.is_backfill and result.outcome == "success"


def retries_in_words(recent: Sequence[Stated[str]]) -> str:
    """The rest of a sentence that starts with the node's name. They come newest first."""
    runs = counted(len(recent), "run") + " or more" * (len(recent) == RETRIES_KEPT)
    causes = listed(dict.fromkeys(retry.value for retry in recent))
    return (
        f"needed a retry in {runs} in the last {RETRIES_COUNT_FOR.days} days, after {causes}, "
        f"last at {moment(recent[0].by.at)}"
    )


def merged(old: NodeState, new: NodeState) -> NodeState:
    listed = _later(old.listed, new.listed)
    removals = (at for at in (old.removed_at, new.removed_at) if at and listed and at > listed.at)
    return NodeState(
        results=still_telling([*old.results, *new.results]) if new.results else old.results,
        listed=listed,
        enabled=_later(old.enabled, new.enabled),
        description=new.description if listed == new.listed else old.description,
        removed_at=min(removals, default=None),
        unreached=_later(old.unreached, new.unreached),
        inlined=_later(old.inlined, new.inlined),
        built_sql=_later(old.built_sql, new.built_sql),
        compiled_sql=_later(old.compiled_sql, new.compiled_sql),
        catalogued=_later(old.catalogued, new.catalogued),
        table=_later_stated(old.table, new.table),
        reuse_fact=_later_stated(old.reuse_fact, new.reuse_fact),
        retries=_last_retries([*old.retries, *new.retries]) if new.retries else old.retries,
    )


def still_telling(results: Iterable[Result]) -> tuple[Result, ...]:
    """Keeps the last result of each status, but no trouble that a success has ended.

    It also keeps the builds on both sides of the last edit. Where an edit was taken back, a build
    that arrives late can make that seem more recent than it was.
    """
    distinct = sorted({(r.attempt_id, r.at, r.status): r for r in results}.items())
    newest_first = sorted((r for _, r in distinct), key=attrgetter("at"), reverse=True)
    around_edit = _edit_in(list(filter(_is_build, newest_first)))
    kept, kinds, has_succeeded = [], set(), False
    for result in newest_first:
        kind, is_success = (result.status, result.is_backfill), result.outcome == "success"
        if (kind not in kinds and (is_success or not has_succeeded)) or result in around_edit:
            kept.append(result)
        kinds.add(kind)
        has_succeeded |= is_success and not result.is_backfill
    return tuple(kept)


def _last_retries(retries: list[Stated[str]]) -> tuple[Stated[str], ...]:
    by_run = {retry.by.attempt_id: retry for retry in sorted(retries, key=attrgetter("by"))}
    return tuple(sorted(by_run.values(), key=attrgetter("by"), reverse=True)[:RETRIES_KEPT])


def _is_build(result: Result) -> bool:
    return result.status == "success" and result.checksum is not None and not result.is_backfill


def _edit_in(builds: list[Result]) -> tuple[Result | None, Result | None]:
    """The first build of the present code, and the last of other code. They come newest first."""
    for newer, older in pairwise(builds):
        if newer.checksum != older.checksum:
            return newer, older
    return builds[-1] if builds else None, None


def _later(old: Seen | None, new: Seen | None) -> Seen | None:
    return max(old, new) if old and new else old or new


def _later_stated(old: Stated[T] | None, new: Stated[T] | None) -> Stated[T] | None:
    return old if old and (new is None or old.by > new.by) else new
