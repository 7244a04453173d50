"""The latest of everything in the catalog files, gathered from attempts in any order."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, Generic, TypeVar

from msgspec import Struct, structs

from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.domain.project.graph import node_from_id
from dbt_obs_dagster.domain.records import FreshnessResult, NodeResult, Record
from dbt_obs_dagster.domain.state.target import TargetState
from dbt_obs_dagster.domain.statuses import TIMED_OUT
from dbt_obs_dagster.domain.targets import ProjectTarget

T = TypeVar("T")

# The statuses of a test that really ran. One that was only compiled has `success`, and `skipped`
# and `reused` say nothing about the data either.
_TEST_RAN = frozenset({"pass", "warn", "fail", "error"})
_SOURCE_CHECKED = frozenset({"pass", "warn", "error", "runtime error"})


class Dated(Struct, Generic[T], array_like=True):
    at: datetime
    value: T


class Latest(Struct, kw_only=True):
    """The latest facts about one project and target. The mappings are keyed by node id."""

    project: str | None
    target: str | None
    compiled_sql: dict[str, Dated[str]] = {}
    tests: dict[str, Dated[NodeResult]] = {}
    freshness: dict[str, Dated[FreshnessResult]] = {}
    # Entries of catalog.json, merged over attempts, since `docs generate` may cover a selection.
    relations: dict[str, Dated[dict[str, Any]]] = {}
    # The status and its reason, for each node whose table was last kept as it was.
    kept_back: dict[str, dict[str, str]] = {}

    @property
    def label(self) -> str:
        return label_of((self.project, self.target))

    def add(self, record: Record, catalog: Mapping[str, Any]) -> None:
        at = record.at
        for node_id, sql in record.compiled_sql.items():
            _keep(self.compiled_sql, node_id, Dated(at, sql))
        for result in record.results:
            # dbt's schema has no status of ours.
            result = (
                structs.replace(result, status="error") if result.status == TIMED_OUT else result
            )
            if result.status in _TEST_RAN and node_from_id(result.node_id).is_test:
                _keep(self.tests, result.node_id, Dated(result.finished_at or at, result))
        for check in record.freshness:
            check = (
                structs.replace(check, status="runtime error")
                if check.status == TIMED_OUT
                else check
            )
            if check.status in _SOURCE_CHECKED:
                _keep(self.freshness, check.node_id, Dated(check.checked_at or at, check))
        for section in ("nodes", "sources"):
            for node_id, relation in (catalog.get(section) or {}).items():
                _keep(self.relations, node_id, Dated(at, relation))


def _keep(current: dict[str, Dated[T]], key: str, new: Dated[T]) -> None:
    if key not in current or new.at >= current[key].at:
        current[key] = new


def choose_state(
    states: Iterable[TargetState], project: str | None, target: str | None
) -> TargetState:
    """Returns the newest matching project and target that has a manifest.

    An ingested attempt may not know its target, and then matches any.
    """
    known = [(state, seen) for state in states if (seen := state.manifest_seen)]
    fitting = [
        (state, seen)
        for state, seen in known
        if project in (None, state.project_name)
        and (not target or state.target_name in (None, target))
    ]
    if fitting:
        return max(fitting, key=lambda f: (bool(target and f[0].target_name), f[1]))[0]
    wanted = f" of {label_of((project, target))}" if project or target else ""
    others = ", ".join(sorted(label_of(state.scope) for state, _ in known))
    raise NothingToPublishError(
        f"Nothing to publish: the archive has no manifest{wanted}. "
        "Run `dbt-obs run all`, or `dbt-obs ingest` a target folder."
        + (f" It has these, for --project and --target: {others}." if others else "")
    )


def label_of(key: ProjectTarget) -> str:
    return (key[0] or "an unnamed project") + (f" (target {key[1]})" if key[1] else "")


class NothingToPublishError(ObsError):
    pass
