"""Compares a node's bad build with its last good one. For a failure it reads only the archive."""

from collections.abc import Iterator
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING

import msgspec
from msgspec import structs

from dbt_obs_dagster.alerts.rules.changes import describe, describe_failed_run
from dbt_obs_dagster.alerts.rules.problems import Change, Problem
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.contents.data_behind import data_behind_failures
from dbt_obs_dagster.dbt_io.manifests.edits import ancestors, edits_of
from dbt_obs_dagster.dbt_io.manifests.fingerprints import SETTING, Fingerprints
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.domain.project.revisions import Edit
from dbt_obs_dagster.domain.records import Record
from dbt_obs_dagster.domain.state.target import TargetState

if TYPE_CHECKING:
    from dbt_obs_dagster.store.marts.rows import Advice
    from dbt_obs_dagster.store.store import Reader

_AROUND_SLOWDOWN = """select results.attempt_id from raw_node_results as results
    inner join raw_attempts as attempts on results.attempt_id = attempts.attempt_id
    where results.node_id = ? and results.status = 'success' and results.reported_at <= ?
        and coalesce(attempts.project_name, '') = ? and coalesce(attempts.target_name, '') = ?
    order by results.reported_at desc limit 2"""


class Changes:
    """It reads nothing until it is asked, and keeps the few things that it read last."""

    def __init__(self, archive: Archive) -> None:
        def code(manifest_id: str | None) -> Fingerprints | None:
            manifest = archive.manifest(manifest_id)
            return Fingerprints.decode(manifest) if manifest else None

        self.record = lru_cache(8)(archive.record)
        self.code = lru_cache(4)(code)
        self._data = lru_cache(8)(partial(data_behind_failures, archive))
        self._edits = cache(self._find_edits)

    def since_last_good(
        self, problem: Problem, bad: Record, before: TargetState, after: TargetState
    ) -> Change | None:
        nodes = before.nodes.values() if problem.kind == "run" else [before.node(problem.subject)]
        last = max(filter(None, (node.success for node in nodes)), key=lambda r: r.at, default=None)
        good = self.record(last.attempt_id) if last else None
        if good is None:
            return None
        if problem.kind == "run":
            return describe_failed_run(good, bad)
        try:
            return self._compare(problem.subject, good, bad, after)
        except (LookupError, TypeError, AttributeError, ValueError):
            # A manifest of an unexpected shape must not cost the alert itself.
            return None

    def between(
        self, node_id: str, good_id: str, bad_id: str, state: TargetState | None = None
    ) -> Change | None:
        good, bad = self.record(good_id), self.record(bad_id)
        return self._compare(node_id, good, bad, state) if good and bad else None

    def _compare(
        self, node_id: str, good: Record, bad: Record, state: TargetState | None
    ) -> Change | None:
        """Returns None, which means unknown, if either manifest is lost or lacks the node."""
        before, after = self.code(good.manifest_id), self.code(bad.manifest_id)
        if not (before and after and node_id in before.entries and node_id in after.entries):
            return None
        variables = _changed_variables(good, bad)
        edits: list[Edit] = []
        is_rollout = False
        for current in [node_id, *ancestors(after, node_id)]:
            found = self._edits(current, good.manifest_id, bad.manifest_id)
            # A nightly model's edit is in the manifest for hours before its hourly children read
            # the new table, so comparing the two manifests does not find it.
            if not found and state and (old_id := state.node(current).old_code_built_in(good.at)):
                old = self.record(old_id)
                found = self._edits(current, old.manifest_id, bad.manifest_id) if old else ()
                # The old code may have been pruned, but its checksum has shown the edit.
                found = found or (Edit("code", current),)
                is_rollout = True
            edits += found
            if variables:
                read = set(after.of(current).names("variable", "build_variable"))
                edits += [Edit("var", name) for name in variables if {name, ""} & read]
        edits += _upgrade(before, after)
        change = describe(node_id, list(dict.fromkeys(edits)), good, bad, is_rollout=is_rollout)
        return change if edits else structs.replace(change, data=self._data_behind(node_id, bad))

    def _data_behind(self, node_id: str, bad: Record) -> tuple[str, ...]:
        try:
            return tuple(self._data(bad.attempt_id).get(node_id, ()))
        except (ObsError, msgspec.DecodeError):
            return ()

    def _find_edits(self, node_id: str, old_id: str | None, new_id: str | None) -> tuple[Edit, ...]:
        if old_id == new_id:
            return ()
        before, after = self.code(old_id), self.code(new_id)
        return tuple(edits_of(node_id, before, after)) if before and after else ()


def change_behind_regression(changes: Changes, reader: "Reader", slow: "Advice") -> Change | None:
    """Compares the first slow build with the one before it."""
    if slow.slow_since is None:
        return None
    place = [slow.project_name or "", slow.target_name or ""]
    rows = reader.query(_AROUND_SLOWDOWN, [slow.node_id, slow.slow_since, *place])[1]
    return changes.between(slow.node_id, rows[1][0], rows[0][0]) if rows[1:] else None


def _changed_variables(good: Record, bad: Record) -> list[str]:
    old, new = good.envelope.variables, bad.envelope.variables
    if old is None or new is None:
        return []
    differing = (name for name in {*old, *new} if old.get(name) != new.get(name))
    return sorted(name for name in differing if not name.startswith(SETTING))


def _upgrade(before: Fingerprints, after: Fingerprints) -> Iterator[Edit]:
    if before.dbt_version != after.dbt_version:
        yield Edit("dbt", f"from {before.dbt_version} to {after.dbt_version}")
