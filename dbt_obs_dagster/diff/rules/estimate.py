"""What a diff will take, from the nodes' earlier builds, and whether that is allowed."""

from collections.abc import Callable, Iterable, Set

from dbt_obs_dagster.diff.rules.answer import Estimate
from dbt_obs_dagster.diff.rules.scope import BEFORE, SIDES, Scope
from dbt_obs_dagster.domain.text import amount, counted, span
from dbt_obs_dagster.lineage.rules.impact.rebuild import Figures, PastBuilds
from dbt_obs_dagster.runs.rules.bottlenecks import critical_path
from dbt_obs_dagster.settings.sections.diff import Diff


def estimate_of(
    scope: Scope, history: PastBuilds, current: Set[str], from_nothing: Set[str], threads: int
) -> Estimate:
    """An incremental model that is built `from_nothing` takes as long as its full refresh.

    The `current` nodes are not built for the base.
    """
    seconds, costs, is_partial = [], [], False
    for side in SIDES:
        done = current if side == BEFORE else set()
        tables, tests = scope.staged(side) - done, scope.tests_of(side) - done
        figures = {i: history.usual.get(i, Figures()) for i in tables | tests}
        figures |= {
            i: history.full_refresh[i] for i in tables & from_nothing & {*history.full_refresh}
        }
        is_partial |= any(figures[i].seconds is None for i in tables)
        is_partial |= bool((tables & from_nothing) - history.full_refresh.keys())
        times = {i: own.seconds for i, own in figures.items() if own.seconds is not None}
        if times:
            chain = sum(times.get(i, 0) for i in critical_path(scope.graphs[side], times))
            seconds.append(max(chain, sum(times.values()) / threads))
        costs += [own.cost for own in figures.values() if own.cost is not None]
    return Estimate(
        models=len(set[str]().union(*map(scope.staged, SIDES))),
        tests=len(scope.tests - scope.refused.keys()),
        seconds=sum(seconds) if seconds else None,
        cost=sum(costs) if costs else None,
        currency=history.currency if costs else None,
        is_partial=is_partial,
    )


def total_of(parts: Iterable[Estimate]) -> Estimate:
    parts = list(parts)

    def known(of: Callable[[Estimate], float | None]) -> float | None:
        values = [value for part in parts if (value := of(part)) is not None]
        return sum(values) if values else None

    return Estimate(
        models=sum(part.models for part in parts),
        tests=sum(part.tests for part in parts),
        seconds=known(lambda part: part.seconds),
        cost=known(lambda part: part.cost),
        currency=next((part.currency for part in parts if part.currency), None),
        is_partial=any(part.is_partial for part in parts),
    )


def in_words(estimate: Estimate) -> str:
    what = f"Building {counted(estimate.models, 'model')} for the diff"
    what += f", with {counted(estimate.tests, 'test')}," if estimate.tests else ""
    if estimate.seconds is None:
        return f"{what} has no history to estimate from."
    about = "at least" if estimate.is_partial else "about"
    text = f"{what} takes {about} {span(estimate.seconds)}"
    if estimate.cost is None:
        return f"{text}. Its cost is unknown."
    return f"{text} and costs {about} {amount(estimate.cost)} {estimate.currency}."


def refusal_of(estimate: Estimate, limits: Diff) -> str | None:
    if (estimate.cost or 0) > limits.max_cost:
        limit = f"diff.max_cost, {limits.max_cost:g}"
    elif (estimate.seconds or 0) > 60 * limits.max_minutes:
        limit = f"diff.max_minutes, {limits.max_minutes:g}"
    else:
        return None
    return (
        f"{in_words(estimate)} That is more than {limit}, so nothing was built. Narrow it with "
        "--select, or raise the limit."
    )
