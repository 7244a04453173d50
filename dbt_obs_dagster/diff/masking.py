"""Hides the sums, ranges and samples of sensitive columns, by the rule for failing rows."""

from collections.abc import Iterable, Mapping
from functools import cache

import msgspec
from msgspec import structs

from dbt_obs_dagster.diff.plan import Plan
from dbt_obs_dagster.diff.rules.answer import ColumnDiff, Figures, ModelDiff, SampleRow
from dbt_obs_dagster.diff.rules.scope import AFTER
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.domain.secrets import MASK, Scrubber
from dbt_obs_dagster.lineage.impact.compiler import Compiler
from dbt_obs_dagster.lineage.impact.rewrites import Told
from dbt_obs_dagster.lineage.rules.impact.comparison import Comparison
from dbt_obs_dagster.lineage.rules.project import WITH_SQL, CompiledProject
from dbt_obs_dagster.monitors.failing_rows import shown_value
from dbt_obs_dagster.monitors.rules.masking import Masking
from dbt_obs_dagster.monitors.sensitivity import declared_in


def masking_of(comparison: Comparison, plans: Iterable[Plan], compared: Iterable[str]) -> Masking:
    """A mark on either side counts, so that a pull request cannot show a column by unmarking it."""
    plans, compared = list(plans), list(compared)
    manifests = (
        msgspec.json.encode({"nodes": {i: own.entry for i, own in version.fingerprints.items()}})
        for version in (comparison.before, comparison.after)
    )

    @cache
    def versions() -> list[CompiledProject]:
        above = {i: sql for plan in plans for i, sql in _sql_above(plan, compared).items()}
        return [
            CompiledProject(
                own.graph,
                above | dict(own.sql),
                own.columns,
                own.homes,
                comparison.reach.stands_for,
            )
            for own in (comparison.before, comparison.after)
        ]

    return Masking(declared_in(plans[0].draft.settings.deployment, manifests), versions)


def _sql_above(plan: Plan, compared: list[str]) -> Mapping[str, str]:
    """`impact` compiles only what an edit reaches, and a mark may be far above that."""
    version, compiler = plan.versions[AFTER], plan.draft
    assert isinstance(compiler, Compiler)
    wanted = {
        i: Told()
        for i in version.graph.ancestors(*compared) - version.sql.keys()
        if version.graph.node(i).resource_type in WITH_SQL
        and not version.reads(i) & {"query", "unknown"}
    }
    try:
        compiled = compiler.compile(wanted, compiler.parsed) if wanted else {}
    except ObsError:
        # A column whose origin is unknown is masked.
        return {}
    return {node_id: own.masked for node_id, own in compiled.items() if own.masked}


def _shows_secret(column: ColumnDiff, scrubber: Scrubber) -> bool:
    """Its sum goes with its range, as it may be the secret times the number of rows."""
    values = (
        v for own in (column.before, column.after) if own for v in (own.sum, own.min, own.max)
    )
    return any(scrubber.found_in(str(value)) for value in values if value is not None)


def masked(diff: ModelDiff, masking: Masking, sql: str, scrubber: Scrubber) -> ModelDiff:
    names = [column.name for column in diff.columns]
    hidden = set(masking.masked(diff.node_id, names))
    made = masking.may_be_values(diff.node_id, sorted(hidden), sql) if hidden else []
    shown = {name: name for name in names} | {n: f"{MASK}{p}" for p, n in enumerate(made, start=1)}

    def without_values(figures: Figures | None) -> Figures | None:
        return figures and Figures(type=figures.type, null_rate=figures.null_rate)

    def column(own: ColumnDiff) -> ColumnDiff:
        if own.name not in hidden and not _shows_secret(own, scrubber):
            return own
        before, after = without_values(own.before), without_values(own.after)
        return structs.replace(
            own, name=shown[own.name], before=before, after=after, is_masked=True
        )

    def sample(row: SampleRow) -> SampleRow:
        values = {
            shown[name]: MASK
            if name in hidden and value is not None
            else shown_value(value, scrubber)
            for name, value in row.values.items()
        }
        return SampleRow(row.change, values)

    return structs.replace(
        diff, columns=list(map(column, diff.columns)), samples=list(map(sample, diff.samples))
    )
