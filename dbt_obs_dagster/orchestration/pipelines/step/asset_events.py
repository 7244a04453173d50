"""dbt's results as Dagster's materializations and check results."""

from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from typing import Any

import dagster as dg

from dbt_obs_dagster.domain.records import NodeResult
from dbt_obs_dagster.domain.statuses import Outcome
from dbt_obs_dagster.orchestration.pipelines.step.dbt_step import DbtStep
from dbt_obs_dagster.runs.attempt import Plan
from dbt_obs_dagster.runs.project import Project


@dataclass(frozen=True)
class Keys:
    """Dagster's names for dbt's nodes, as of the location's last load."""

    # `assets` has the keys of the sources too.
    assets: Mapping[str, dg.AssetKey] = field(default_factory=dict)
    checks: Mapping[str, dg.AssetCheckKey] = field(default_factory=dict)
    freshness: Mapping[str, dg.AssetCheckKey] = field(default_factory=dict)

    def checks_with(
        self, project: Project, assets: Set[str], job: str = ""
    ) -> set[dg.AssetCheckKey]:
        tests_and_functions = project.cadences.tests_and_functions(assets, job)
        return {self.checks[test] for test in tests_and_functions if test in self.checks}


class Reporter:
    """Turns dbt's results into Dagster's.

    The step's `selected` assets and checks get results, and any others get plain events.
    """

    def __init__(
        self, step: DbtStep, keys: Keys, selected: Set[dg.AssetKey | dg.AssetCheckKey] = frozenset()
    ) -> None:
        self._step = step
        self._keys = keys
        self._selected = selected

    def nodes(self, results: Iterable[NodeResult]) -> Iterator[Any]:
        for result in results:
            # The keys are the ones that dagster-dbt uses, where it has one.
            metadata = {
                "unique_id": result.node_id,
                "attempt_id": self._step.attempt and self._step.attempt.attempt_id,
                "status": result.status,
                "message": result.message,
                "Execution Duration": result.duration_s,
                "rows_affected": result.rows_affected,
                "dagster_dbt/failed_row_count": result.failures,
            }
            key = self._keys.assets.get(result.node_id)
            if key and result.outcome == "success":
                kind = dg.MaterializeResult if key in self._selected else dg.AssetMaterialization
                yield kind(asset_key=key, metadata=_known(metadata))
            elif check := self._keys.checks.get(result.node_id):
                yield from self._check(check, result.outcome, metadata)

    def freshness(self, plan: Plan) -> Iterator[Any]:
        """Runs the plan and then yields the checks, because the ages are only in sources.json."""
        failure = None
        try:
            list(self._step.run(plan))
        except dg.Failure as error:
            failure = error
        record = self._step.attempt and self._step.attempt.record
        for result in record.freshness if record else ():
            loaded = result.max_loaded_at
            metadata = {
                "status": result.status,
                "message": result.message,
                "age_s": result.age_s,
                "max_loaded_at": loaded and dg.MetadataValue.timestamp(loaded),
            }
            if check := self._keys.freshness.get(result.node_id):
                yield from self._check(check, result.outcome, metadata)
        if failure:
            raise failure

    def _check(
        self, key: dg.AssetCheckKey, outcome: Outcome, metadata: dict[str, Any]
    ) -> Iterator[Any]:
        if outcome in ("success", "warning", "failure"):
            warns = outcome == "warning"
            yield (dg.AssetCheckResult if key in self._selected else dg.AssetCheckEvaluation)(
                asset_key=key.asset_key,
                check_name=key.name,
                passed=outcome == "success",
                severity=dg.AssetCheckSeverity.WARN if warns else dg.AssetCheckSeverity.ERROR,
                metadata=_known(metadata),
            )


def _known(metadata: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in metadata.items() if value is not None}
