"""Works out what one project's diff would stage. Nothing is written to the warehouse."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field, replace

from dbt_obs_dagster.diff.current import current_in_production
from dbt_obs_dagster.diff.recorded_base import recorded_base
from dbt_obs_dagster.diff.rules.scope import AFTER, BEFORE, SIDES, Scope, scope_of
from dbt_obs_dagster.diff.rules.starts import Start, start_of
from dbt_obs_dagster.diff.warehouse import Warehouse
from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.lineage.impact.assess import Assessment
from dbt_obs_dagster.lineage.impact.files import OnDisk, Restored
from dbt_obs_dagster.lineage.impact.sides import Pair
from dbt_obs_dagster.lineage.rules.impact.versions import Version
from dbt_obs_dagster.runs.project import PROTECTED
from dbt_obs_dagster.staging.drafts import Draft
from dbt_obs_dagster.staging.safety import Safety
from dbt_obs_dagster.warehouses.table_states import Table

_SELECT, _VOUCHED = "--select", "diff.vouch_for"


@dataclass(frozen=True)
class Plan:
    scope: Scope
    # Each has the base first. A project that the base lacks has no files there.
    versions: tuple[Version, Version]
    drafts: tuple[Draft | None, Draft]
    safeties: tuple[Safety | None, Safety]
    production: Mapping[str, Table]
    protected: Set[str]
    # Of what last ran: the seeds that only production has, and the tests that cannot be had.
    copied_seeds: Set[str] = frozenset()
    lost_tests: Set[str] = frozenset()
    # The base's tables and tests for which production's stand.
    current: Set[str] = frozenset()
    # What showed the rows of production's tables before any of them was relied on.
    signs: Mapping[str, object] = field(default_factory=dict)

    @property
    def draft(self) -> Draft:
        return self.drafts[1]

    @property
    def safety(self) -> Safety:
        return self.safeties[1]

    def table_of(self, node_id: str) -> str | None:
        """The node's table in production, if it has one that can be copied."""
        table = self.production.get(node_id)
        return table.path if table and table.state.exists and not table.state.is_view else None

    def keeps_table(self, node_id: str) -> bool:
        was, now = (version.relation(node_id) for version in self.versions)
        return bool(was == now and self.table_of(node_id))

    def start_of(self, node_id: str) -> Start | None:
        was, now = (version.of(node_id) for version in self.versions)
        has_table, is_protected = self.keeps_table(node_id), node_id in self.protected
        return start_of(was, now, has_table=has_table, is_protected=is_protected)


def plan_of(
    assessment: Assessment, pair: Pair, warehouse: Warehouse, select: str | None
) -> Plan | None:
    """None if the project has nothing to compare."""
    assert isinstance(pair.files, OnDisk)
    comparison, draft = assessment.comparison, pair.files.compiler
    settings, graphs = draft.settings, (pair.before.graph, pair.after.graph)
    affected = {one.node_id for one in assessment.impact.affected}
    if not (affected & graphs[AFTER].nodes.keys() or graphs[BEFORE].built - graphs[AFTER].built):
        return None
    # The whole comparison has what dbt compiled, and the pair has the one project's graph.
    versions = (
        replace(comparison.before, graph=graphs[BEFORE]),
        replace(comparison.after, graph=graphs[AFTER]),
    )
    has_history = any(graphs[AFTER].node(i).materialized == "incremental" for i in affected)
    chosen = draft.selected(
        {
            _SELECT: select or "",
            _VOUCHED: " ".join(settings.diff.vouch_for),
            PROTECTED: " ".join(settings.manual.protected) if has_history else "",
        }
    )
    if select and not chosen[_SELECT] and len(settings.projects) == 1:
        raise InputError(f"{_SELECT} {select} matches nothing in the project.")
    production = _production(warehouse, versions, affected)
    states = {i: table.state for i, table in production.items() if i in graphs[BEFORE].built}
    session = warehouse.schemas.reader.session_state(draft.profile.environ)
    warehouse.before_dbt()
    today = Safety(draft.parsed, session, chosen[_VOUCHED])
    written = {i: _only_written(today, versions, i) for i in chosen[_VOUCHED] & affected}
    selected = chosen[_SELECT] if select else None
    scope = scope_of(comparison, versions, affected, states, selected, written)

    old, refused = None, dict(scope.refused)
    plan = Plan(
        scope,
        versions,
        (None, draft),
        (None, today),
        production,
        chosen[PROTECTED],
    )
    if isinstance(pair.old_files, Restored):
        base = recorded_base(
            comparison, pair.old_files, scope.staged(BEFORE), scope.tests_of(BEFORE)
        )
        old, refused = base.draft, base.unlike | refused
        lost = "production no longer has its old rows, so give --base"
        refused |= {i: lost for i in base.seeds if not plan.table_of(i)}
        plan = replace(plan, copied_seeds=base.seeds, lost_tests=scope.tests - base.tests)
    elif isinstance(pair.old_files, OnDisk):
        old = pair.old_files.compiler
    safety = Safety(old.parsed, session, chosen[_VOUCHED]) if old else None
    plan = replace(plan, drafts=(old, draft), safeties=(safety, plan.safety))
    plan = with_signs(
        with_refusals(replace(plan, scope=replace(scope, refused=refused))), warehouse
    )
    warehouse.before_dbt()
    if old and (nodes := moved(plan, BEFORE)):
        current = current_in_production(old, nodes)
        signs = warehouse.signs_of_writes(map(graphs[BEFORE].node, current & graphs[BEFORE].built))
        plan = replace(plan, current=current, signs={**plan.signs, **signs})
    return plan


def _only_written(safety: Safety, versions: tuple[Version, Version], node_id: str) -> set[str]:
    """Jinja may put a name together, so each side's SQL has to lack the table too."""
    sides = [version for version in versions if node_id in version.graph.nodes]
    return {
        parent
        for parent in safety.only_written(node_id)
        if all(
            (sql := own.sql.get(node_id)) and str(own.relation(parent)) not in sql for own in sides
        )
    }


def with_signs(plan: Plan, warehouse: Warehouse) -> Plan:
    return replace(plan, signs=warehouse.signs_of_writes(plan.scope.inputs))


def with_refusals(plan: Plan, more: Mapping[str, str] = {}) -> Plan:
    """What cannot be staged on one side is staged on neither, so both read the same table."""
    scope, refused = plan.scope, {**more, **plan.scope.refused}
    for side in reversed(SIDES):
        if safety := plan.safeties[side]:
            left = moved(plan, side) - copied(plan, side) - refused.keys()
            refused |= {i: why for i in left if (why := safety.refusal(i))}
    return replace(plan, scope=replace(scope, refused=refused))


def moved(plan: Plan, side: int) -> set[str]:
    draft = plan.drafts[side]
    found = plan.scope.moved(side) - (
        {*plan.lost_tests, *plan.current} if side == BEFORE else set()
    )
    return found & draft.parsed.graph.nodes.keys() if draft else set()


def copied(plan: Plan, side: int) -> set[str]:
    """The tables that are filled from production's, and never built."""
    seeds = plan.copied_seeds - plan.current if side == BEFORE else ()
    return {*plan.scope.frozen, *seeds} & plan.scope.staged(side)


def _production(
    warehouse: Warehouse, versions: tuple[Version, Version], affected: Set[str]
) -> Mapping[str, Table]:
    """The tables that the diff may read or copy, under the names that the base gives them."""
    before, after = (version.graph for version in versions)
    tests = {test.node_id for i in affected for test in after.children(i) if test.is_test}
    near = {*affected, *(before.built - after.built)}
    near |= before.ancestors(*near, *tests) | after.ancestors(*near, *tests)
    nodes = (before.nodes.get(i) or after.node(i) for i in sorted(near))
    return warehouse.look_up(node for node in nodes if node.is_asset or node.is_source)
