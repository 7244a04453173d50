"""The steps of `impact --diff`, after the edit has been assessed."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing

from dbt_obs_dagster.diff.costs import record_cost
from dbt_obs_dagster.diff.masking import masked, masking_of
from dbt_obs_dagster.diff.plan import Plan, plan_of
from dbt_obs_dagster.diff.project import ProjectDiff, Wishes, diff_project
from dbt_obs_dagster.diff.rules.answer import Estimate, ImpactOnData, ModelDiff
from dbt_obs_dagster.diff.rules.estimate import estimate_of, in_words, refusal_of, total_of
from dbt_obs_dagster.diff.rules.scope import AFTER, BEFORE, SIDES
from dbt_obs_dagster.diff.rules.starts import Start
from dbt_obs_dagster.diff.rules.verdict import Outcome, with_outcome
from dbt_obs_dagster.diff.warehouse import Warehouse
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.domain.records import Record
from dbt_obs_dagster.domain.text import listed
from dbt_obs_dagster.lineage.impact.assess import Assessment, holding
from dbt_obs_dagster.lineage.impact.files import OnDisk
from dbt_obs_dagster.lineage.rules.impact.rebuild import Figures
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import scrubber_for
from dbt_obs_dagster.warehouses.scans import ScanBudget

_SAMPLES = 5


def impact_on_data(
    settings: Settings,
    assessment: Assessment,
    *,
    select: str | None = None,
    keep: bool = False,
    with_rows: bool = False,
    say: Callable[[str], None] = lambda _: None,
) -> ImpactOnData:
    outcome, history = Outcome(), assessment.history
    pairs = [(p, p.files.compiler) for p in assessment.pairs if isinstance(p.files, OnDisk)]
    with ExitStack() as stack:
        stack.enter_context(holding([compiler.settings for _, compiler in pairs]))
        planned: list[tuple[Plan, Warehouse, Estimate]] = []
        for pair, compiler in pairs:
            if compiler.error:
                outcome.reasons |= dict.fromkeys(pair.after.graph.built, "it does not compile")
                continue
            budget = ScanBudget(0, 60 * compiler.settings.diff.max_minutes)
            warehouse = stack.enter_context(closing(Warehouse(compiler.settings, budget)))
            if plan := plan_of(assessment, pair, warehouse, select):
                planned.append((plan, warehouse, _estimate(plan, assessment)))
                outcome.unselected |= pair.after.graph.built - plan.scope.compared
        outcome.estimate = total_of(estimate for _, _, estimate in planned)
        refusals = (refusal_of(own, plan.draft.settings.diff) for plan, _, own in planned)
        outcome.stopped = next(filter(None, refusals), None)
        if outcome.stopped or not planned:
            return with_outcome(
                assessment.impact, assessment.comparison, assessment.domain_of, outcome
            )
        say(in_words(outcome.estimate))
        differs: dict[str, bool] = {}
        wishes = Wishes(
            keep,
            _SAMPLES * with_rows,
            say,
            lambda i: history.usual.get(i, Figures()).seconds,
            differs,
        )
        for plan, warehouse, _ in planned:
            found = _recorded(plan, warehouse, wishes, outcome)
            differs |= found.waves.differs
            _add(outcome, found)
        outcome.diffs = _masked(
            settings, assessment, [plan for plan, _, _ in planned], outcome.diffs
        )
    return with_outcome(assessment.impact, assessment.comparison, assessment.domain_of, outcome)


def _estimate(plan: Plan, assessment: Assessment) -> Estimate:
    draft, tables = plan.draft, set[str]().union(*map(plan.scope.staged, SIDES))
    threads = draft.settings.threads or draft.profile.connection("threads")
    from_nothing = {i for i in tables if plan.start_of(i) is Start.NOTHING}
    return estimate_of(
        plan.scope, assessment.history, plan.current, from_nothing, max(int(threads or 1), 1)
    )


def _recorded(plan: Plan, warehouse: Warehouse, wishes: Wishes, outcome: Outcome) -> ProjectDiff:
    runs: list[Record] = []
    # The time limit is for the builds and the comparisons.
    warehouse.budget = ScanBudget(0, warehouse.budget.max_seconds)
    try:
        return diff_project(plan, warehouse, wishes, runs)
    finally:
        warehouse.close()
        try:
            problem = record_cost(plan.draft.settings, runs, warehouse.statements)
        except (ObsError, OSError) as error:
            problem = str(error).splitlines()[0]
        if problem:
            wishes.say(f"Its cost was not recorded: {problem.rstrip('.')}.")


def _add(outcome: Outcome, found: ProjectDiff) -> None:
    scope, waves = found.plan.scope, found.waves
    outcome.diffs += found.diffs.values()
    outcome.reasons |= waves.not_compared
    outcome.below_identical += (i for i in waves.spared if i in scope.compared)
    outcome.tests |= found.tests_run()
    outcome.test_changes += found.test_changes()
    outcome.tests_not_run |= {
        i: scope.refused[i] for i in sorted(scope.tests & scope.refused.keys())
    }
    outcome.failures |= {
        node_id: result.message or result.status
        for node_id, result in waves.results[AFTER].items()
        if node_id in scope.graphs[AFTER].built and result.outcome == "failure"
        if waves.is_built(BEFORE, node_id) or node_id not in scope.graphs[BEFORE].built
    }
    outcome.kept |= found.kept()
    outcome.stopped = outcome.stopped or found.stopped
    if current := {
        scope.graphs[BEFORE].node(i).label for i in found.plan.current & found.diffs.keys()
    }:
        note = "The base was not built where production's table is proved to be up to date"
        outcome.notes.append(f"{note}: {listed(current)}.")
    safety, graph = found.plan.safety, scope.graphs[AFTER]
    starts = (node for node in graph.nodes.values() if node.is_start_hook)
    if unrun := [n.name for n in starts if any(h.harm for h in safety.hooks(n.node_id).values())]:
        outcome.notes.append(f"Not run, as it may write production: the hook {listed(unrun)}.")


def _masked(
    settings: Settings, assessment: Assessment, plans: list[Plan], diffs: list[ModelDiff]
) -> list[ModelDiff]:
    comparison, scrubber = assessment.comparison, scrubber_for(settings)
    masking = masking_of(comparison, plans, (diff.node_id for diff in diffs))
    sql: Mapping[str, str] = comparison.after.sql
    return [masked(diff, masking, sql.get(diff.node_id, ""), scrubber) for diff in diffs]
