"""dbt's results as Dagster's materializations and check results."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from functools import cached_property
from typing import Any

import dagster as dg

from dbt_obs_dagster.alerts.changes import Changes
from dbt_obs_dagster.archive.contents.dagster_facts import last_costs
from dbt_obs_dagster.dbt_io.manifests.edits import ancestors
from dbt_obs_dagster.domain.records import NodeResult
from dbt_obs_dagster.domain.statuses import KEPT_BACK, Outcome
from dbt_obs_dagster.orchestration.pipelines.specs.column_lineage import (
    recorded_columns,
)
from dbt_obs_dagster.orchestration.pipelines.specs.partitions import keys_of
from dbt_obs_dagster.orchestration.pipelines.specs.project_specs import (
    COLUMN_SCHEMA,
    Keys,
    table_schema,
)
from dbt_obs_dagster.orchestration.pipelines.step.dbt_step import DbtStep
from dbt_obs_dagster.runs.attempts.attempt import Plan
from dbt_obs_dagster.runs.attempts.batches import batch_results
from dbt_obs_dagster.runs.rules.backfills import Window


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
        # Dagster takes one result for each check, and a further try tests an audited model again.
        self._checked: set[dg.AssetCheckKey] = set()
        self._costs = last_costs(step.archive).read()
        self._columns = recorded_columns(step.settings, step.archive)
        self._code = Changes(step.archive).code
        # The nodes that were edited since each earlier manifest.
        self._edited: dict[str | None, set[str]] = {}

    def nodes(self, results: Iterable[NodeResult]) -> Iterator[Any]:
        last: dict[str, NodeResult] = {}
        failure = None
        try:
            for result in results:
                last[result.node_id] = result
                key = self._keys.assets.get(result.node_id)
                if key and result.outcome == "success":
                    if key in self._selected:
                        yield dg.MaterializeResult(asset_key=key, metadata=self._of_asset(result))
                    elif result.node_id not in self._keys.partitions:
                        yield dg.AssetMaterialization(key, metadata=self._of_asset(result))
                elif key and (result.outcome == "failure" or result.status in KEPT_BACK):
                    # If the worker is lost with its disk, this is all that is left of the failure.
                    yield dg.AssetObservation(key, metadata=_known(self._metadata(result)))
                elif check := self._keys.checks.get(result.node_id):
                    yield from self._check(check, result.outcome, self._metadata(result))
        except dg.Failure as error:
            failure = error
        yield from self._batches(last)
        if failure:
            raise failure

    def _metadata(self, result: NodeResult) -> dict[str, Any]:
        # The keys are the ones that dagster-dbt uses, where it has one.
        return {
            "unique_id": result.node_id,
            "attempt_id": self._step.attempts[-1].attempt_id,
            "status": result.status,
            "message": result.message,
            "Execution Duration": result.duration_s,
            "rows_affected": result.rows_affected,
            "try": number if (number := self._step.attempts[-1].try_number) > 1 else None,
            "dagster_dbt/failed_row_count": result.failures,
        }

    def _of_asset(self, result: NodeResult) -> dict[str, Any]:
        """An asset's overview shows its last materialization, so that repeats what is known."""
        metadata = self._metadata(result) | {"last_cost": self._costs.get(result.node_id)}
        read = self._columns.get(result.node_id)
        if read and read.columns and self._is_as_built(result.node_id, read.manifest_id):
            metadata[COLUMN_SCHEMA] = table_schema(read.columns)
            metadata |= self._keys.column_lineage.get(result.node_id, {})
        return _known(metadata)

    def _is_as_built(self, node_id: str, manifest_id: str | None) -> bool:
        """Whether the code of a node, and of all above it, is as it was in that manifest."""
        if manifest_id == self._step.manifest_id:
            return True
        # What an asset's page shows must never fail the run that builds it.
        with suppress(Exception):
            if not (now := self._code(self._step.manifest_id)):
                return False
            if manifest_id not in self._edited:
                self._edited[manifest_id] = set(now.entries)
                if before := self._code(manifest_id):
                    self._edited[manifest_id] = now.changed_since(before)
            return self._edited[manifest_id].isdisjoint([node_id, *ancestors(now, node_id)])
        return False

    def _batches(self, last: Mapping[str, NodeResult]) -> Iterator[dg.AssetMaterialization]:
        """Reports each batch that was built, unless the step's result has covered them all."""
        for node_id in sorted(last.keys() & self._keys.partitions.keys()):
            key, partitions = self._keys.assets[node_id], self._keys.partitions[node_id]
            succeeded = last[node_id].outcome == "success"
            if succeeded and key in self._selected:
                continue
            built: Sequence[str | None] = []
            if isinstance(partitions, dg.TimeWindowPartitionsDefinition):
                built = keys_of(self._built_batches[node_id], partitions)
            for partition in built or [None] * succeeded:
                metadata = self._of_asset(last[node_id]) | {"status": "success", "message": None}
                yield dg.AssetMaterialization(key, partition=partition, metadata=_known(metadata))

    @cached_property
    def _built_batches(self) -> dict[str, list[Window]]:
        built: dict[str, list[Window]] = defaultdict(list)
        archive = self._step.archive
        for attempt_id in filter(archive.is_sealed, (a.attempt_id for a in self._step.attempts)):
            for node_id, batches in batch_results(archive, attempt_id).items():
                built[node_id] += batches.successful
        return built

    def freshness(self, plan: Plan) -> Iterator[Any]:
        """Runs the plan and then yields the checks, because the ages are only in sources.json."""
        failure = None
        try:
            list(self._step.run(plan))
        except dg.Failure as error:
            failure = error
        records = filter(None, (attempt.record for attempt in self._step.attempts))
        for result in {r.node_id: r for record in records for r in record.freshness}.values():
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
            is_result = key in self._selected and key not in self._checked
            self._checked.add(key)
            yield (dg.AssetCheckResult if is_result else dg.AssetCheckEvaluation)(
                asset_key=key.asset_key,
                check_name=key.name,
                passed=outcome == "success",
                severity=dg.AssetCheckSeverity.WARN if warns else dg.AssetCheckSeverity.ERROR,
                metadata=_known(metadata),
            )


def _known(metadata: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in metadata.items() if value is not None}
