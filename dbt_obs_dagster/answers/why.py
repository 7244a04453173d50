"""Everything that `dbt-obs why` says about one node."""

import re
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path, PurePath
from urllib.parse import quote

from msgspec import Struct, structs

from dbt_obs_dagster.answers.figures.lookup import FigureLookup
from dbt_obs_dagster.answers.health import Health
from dbt_obs_dagster.answers.on_call import OnCall, OnCallLookup
from dbt_obs_dagster.answers.rules.counts import TestCounts, count_tests
from dbt_obs_dagster.answers.rules.explain import Explainer
from dbt_obs_dagster.answers.rules.notes import LastDecision, hold_note, last_decision, retry_notes
from dbt_obs_dagster.answers.rules.reasons import stopped_runs
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.domain.errors import InputError, did_you_mean
from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.domain.project.names import find_node
from dbt_obs_dagster.domain.text import moment
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.store.marts.rows import Advice, Attempt, NodeHealth, RemovedModel, TargetHealth


class Test(Struct, frozen=True):
    name: str
    status: str | None
    outcome: str | None
    failures: int | None
    checked_at: datetime | None


class Culprit(Struct, frozen=True):
    """The node that an answer's error is about."""

    node_id: str
    name: str
    file_path: str | None
    compiled_sql_path: str | None


class Answer(Struct, frozen=True, kw_only=True):
    """The answer about one node. `--json` prints these fields unchanged."""

    node_id: str
    name: str
    resource_type: str
    project_name: str | None
    target_name: str | None
    state: str
    sentence: str
    cause: str
    root: str | None = None
    error: str | None = None
    culprit: Culprit | None = None
    also: list[str] = []
    last_status: str | None = None
    last_attempt_at: datetime | None = None
    last_success_at: datetime | None
    last_backfill_at: datetime | None = None
    due_at: datetime | None = None
    freshness: str | None = None
    duration_s: float | None = None
    usual_duration_s: float | None = None
    usual_run_count: int = 0
    tests: list[Test] = []
    test_counts: TestCounts = TestCounts()
    # The attempt in which each of those last failed or warned, or the node did if it is a test.
    failing_tests: dict[str, str] = {}
    cost: float | None = None
    credits: float | None = None
    cost_method: str | None = None
    reuse: LastDecision | None = None
    retries: list[str] = []
    hold: str | None = None
    advice: list[Advice] = []
    on_call: OnCall | None = None
    # These two paths belong to the node that was asked about, even if the culprit is another.
    file_path: str | None
    compiled_sql_path: str | None = None
    dagster_run_url: str | None = None
    remedy: str | None = None
    command: str | None = None
    removed_at: datetime | None = None
    left_behind: str | None = None
    # The ids of other nodes with the name that was typed.
    same_name: list[str] = []
    other_targets: list[str] = []
    # The parts that could not be read, each with the reason.
    left_out: list[str] = []


def why(settings: Settings, health: Health, name: str) -> Answer:
    found = _find(health.targets, name)
    target_health, (node, *namesakes) = found[0]
    if removed := target_health.removed.get(node.node_id):
        answer = _removed(target_health, removed)
    else:
        with ExitStack() as stack:
            figures = FigureLookup(settings, health.archive, target_health, stack)
            answer = _answer(settings, health.archive, figures, target_health, node)
    return structs.replace(
        answer,
        same_name=[other.node_id for other in namesakes],
        other_targets=[other.title for other, _ in found[1:]],
        left_out=health.left_out + answer.left_out,
    )


def _removed(target_health: TargetHealth, model: RemovedModel) -> Answer:
    built = model.last_success_at
    change = (
        f"renamed to {target_health.label(model.renamed_to)}" if model.renamed_to else "removed"
    )
    history = f"It was last built at {moment(built)}" if built else "No recorded run built it"
    return Answer(
        node_id=model.node_id,
        name=model.node.label,
        resource_type=model.resource_type,
        project_name=model.project_name,
        target_name=model.target_name,
        state="removed",
        sentence=f"{model.node.label} is no longer in the project: it was {change} "
        f"by {moment(model.removed_at)}. {history}.",
        cause="removed",
        last_success_at=built,
        file_path=model.file_path,
        removed_at=model.removed_at,
        left_behind=model.left_behind,
    )


def _answer(
    settings: Settings,
    archive: Archive | None,
    figures: FigureLookup,
    target_health: TargetHealth,
    node: Node,
) -> Answer:
    row, explainer = target_health.health[node.node_id], Explainer(target_health)
    explanation = explainer.explain(node.node_id)
    root, *others = explanation.reasons or [None]
    timing, reuse, cost = figures.timing(row), last_decision(target_health, row), None
    if row.last_success_attempt_id and not node.is_source:
        cost = figures.cost(node.node_id, (reuse and reuse.built_in) or row.last_success_attempt_id)
    at_root = (root and root.elsewhere) or target_health
    blamed = at_root.attempts.get((root and root.attempt_id) or "")
    culprit = at_root.health.get((root and root.culprit) or "")
    tests = target_health.tests_of(node.node_id)
    advice = list(timing.advice)
    alerts = archive and OnCallLookup(archive, figures.change_behind)
    return Answer(
        node_id=node.node_id,
        name=node.label,
        resource_type=node.resource_type,
        project_name=row.project_name,
        target_name=row.target_name,
        state=explanation.state,
        sentence=explanation.sentence,
        cause=explanation.cause,
        root=root.root if root else None,
        error=root.error if root else None,
        culprit=_culprit(settings, figures, at_root, culprit, blamed) if culprit else None,
        also=[explainer.clause(reason, node.node_id) for reason in others if reason],
        last_status=row.last_status,
        last_attempt_at=row.last_attempt_at,
        last_success_at=row.last_success_at,
        last_backfill_at=row.last_backfill_at,
        due_at=row.due_at,
        freshness=row.freshness,
        duration_s=row.last_success_duration_s,
        usual_duration_s=timing.usual.median_s if timing.usual else None,
        usual_run_count=timing.usual.run_count if timing.usual else 0,
        tests=[
            Test(t.name, t.last_status, t.last_outcome, t.last_failures, t.last_attempt_at)
            for t in tests
        ],
        test_counts=count_tests(tests),
        failing_tests={
            t.node_id: t.last_attempt_id
            for t in (row, *tests)
            if t.resource_type == "test" and t.last_status in ("fail", "warn") and t.last_attempt_id
        },
        cost=cost.cost if cost else None,
        credits=cost.credits if cost else None,
        cost_method=cost.cost_method if cost else None,
        advice=advice,
        on_call=alerts.of(target_health, node.node_id, root, advice) if alerts else None,
        reuse=reuse,
        retries=retry_notes(target_health, node.node_id, datetime.now(UTC)),
        hold=hold_note(target_health, node.node_id),
        file_path=row.file_path,
        compiled_sql_path=_write_compiled_sql(settings, figures, row),
        dagster_run_url=settings.run_url(blamed.dagster_run_id) if blamed else None,
        remedy=(root and root.remedy) or None,
        command=root.command if root else None,
        left_out=figures.left_out,
    )


def _culprit(
    settings: Settings,
    figures: FigureLookup,
    target_health: TargetHealth,
    row: NodeHealth,
    blamed: Attempt | None,
) -> Culprit:
    # A node that stopped the parse has no result in that attempt, and its older SQL would mislead.
    has_result = blamed is not None and blamed.attempt_id == row.compiled_in[0][0]
    sql_path = _write_compiled_sql(settings, figures, row) if has_result else None
    return Culprit(row.node_id, target_health.label(row.node_id), row.file_path, sql_path)


def _find(targets: Sequence[TargetHealth], typed: str) -> list[tuple[TargetHealth, list[Node]]]:
    """Each target that has or had such a node, with what `find_node` gives there."""
    found, names = [], set()
    for target_health in targets:
        nodes = list(target_health.graph.nodes.values())
        removed = [model.node for model in target_health.removed.values()]
        names |= {node.label for node in nodes + removed}
        current = find_node(nodes, typed)
        # A current model is preferred to a removed one, and that to a source or an exposure.
        is_model = current and (current[0].is_asset or current[0].is_ephemeral)
        if matches := current if is_model else find_node(removed, typed) + current:
            found.append((target_health, matches))
    if not found:
        hint = did_you_mean(typed.strip().lower(), names, limit=3)
        hint = hint or " `dbt-obs status` shows what is recorded."
        # A new model that stops the parse is in no manifest.
        name = re.compile(rf"\b{re.escape(PurePath(typed.strip()).stem)}\b")
        for attempt in (attempt for own in targets for attempt in stopped_runs(own)):
            if typed.strip() and name.search(attempt.error_message or ""):
                when = moment(attempt.finished_at)
                hint = f" The {attempt.job} run failed at {when}:\n{attempt.error_message}"
        raise InputError(f"No model {typed!r} is recorded.{hint}")
    # A model is asked about in the project that builds it, and not in one that only reads it.
    own = [(place, nodes) for place, nodes in found if nodes[0].node_id not in place.borders]
    return own or found


def _write_compiled_sql(settings: Settings, figures: FigureLookup, row: NodeHealth) -> str | None:
    """Writes the node's compiled SQL to a file and returns its path, or None if there is no SQL.

    The file is made on request, because an attempt's target folder is deleted once it is sealed.
    """
    # Of a passing test, only `show` gives the SQL.
    if (row.is_test and row.last_outcome == "success") or not (sql := figures.compiled_sql(row)):
        return None
    name = ".".join(filter(None, [row.target_name, row.node_id, "sql"]))
    return str(_saved(settings, quote(name, safe=""), sql))


def _saved(settings: Settings, name: str, sql: str) -> Path:
    """Saves the SQL in the state folder, or in a temporary folder if that cannot be written."""
    path = settings.state_dir / "compiled" / name
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(sql, encoding="utf-8")
    except OSError:
        path = Path(tempfile.mkdtemp(prefix="dbt-obs-"), name)
        path.write_text(sql, encoding="utf-8")
    return path
