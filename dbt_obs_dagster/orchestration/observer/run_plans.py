"""Tells from a run's plan whether it was to run dbt for this deployment.

A Materialize click, an automation condition and a team's own job give a run none of our tags until
one of our steps begins. But Dagster stores the plan when it creates the run, with each step's tags.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import dagster as dg

from dbt_obs_dagster.orchestration.names import DEPLOYMENT_TAG, JOB_TAG, NO_ATTEMPT_TAG
from dbt_obs_dagster.orchestration.runs import deployment_tags
from dbt_obs_dagster.settings import Settings

Steps = Mapping[str, Mapping[str, str]]

# A plan of thousands of assets is slow to read, and its id is a digest of its content.
_read: dict[str, Steps] = {}
_MOST_KEPT = 1000


@dataclass(frozen=True)
class OurPart:
    """What a run has to do with this deployment."""

    # The run's tags once it is claimed.
    tags: Mapping[str, str]
    # Whether every step is ours, and if not, the keys of those that are.
    is_whole: bool = True
    steps: frozenset[str] = frozenset()

    def has_step(self, key: str | None) -> bool:
        return self.is_whole or key in self.steps


def our_part(
    instance: dg.DagsterInstance, settings: Settings, run: dg.DagsterRun
) -> OurPart | None:
    """Returns None for a run that is none of our business."""
    deployment = deployment_tags(settings)[DEPLOYMENT_TAG]
    if run.tags.get(DEPLOYMENT_TAG, deployment) != deployment:
        return None
    if JOB_TAG in run.tags:
        return OurPart(run.tags) if DEPLOYMENT_TAG in run.tags else None
    steps = _steps(instance, run.execution_plan_snapshot_id)
    ours = {key: tags for key, tags in steps.items() if tags.get(DEPLOYMENT_TAG) == deployment}
    building = next((tags for tags in ours.values() if NO_ATTEMPT_TAG not in tags), None)
    # A re-execution inherits the claim, even if it repeats only the team's steps.
    is_claimed = DEPLOYMENT_TAG in run.tags and not run.parent_run_id
    if not (building or is_claimed):
        return None
    is_whole = bool(ours) and len(ours) == len(steps)
    return OurPart({**(building or {}), **run.tags}, is_whole, frozenset(ours))


def _steps(instance: dg.DagsterInstance, plan_id: str | None) -> Steps:
    """Returns our tags on each step that the plan executes, by the step's key."""
    if plan_id is None:
        return {}
    if (steps := _read.get(plan_id)) is None:
        try:
            plan = instance.get_execution_plan_snapshot(plan_id)
        except Exception as error:
            # One plan that this Dagster cannot read must not hold up the search of all the others.
            # Dagster does not export the error's class.
            if type(error).__name__ == "DeserializationError":
                return {}
            raise
        if plan is None:
            return {}
        chosen = set(plan.step_keys_to_execute)
        steps = {
            step.key: {k: v for k, v in (step.tags or {}).items() if k.startswith("dbt_obs/")}
            for step in plan.steps
            if step.key in chosen
        }
        if len(_read) >= _MOST_KEPT:
            _read.clear()
        _read[plan_id] = steps
    return steps
