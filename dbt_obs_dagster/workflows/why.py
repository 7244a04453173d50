"""Everything that `dbt-obs why` says about one model."""

import tempfile
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path, PurePath
from urllib.parse import quote

from msgspec import Struct

from dbt_obs_dagster.domain.errors import InputError, did_you_mean
from dbt_obs_dagster.domain.explain import Explainer
from dbt_obs_dagster.domain.graph import Node
from dbt_obs_dagster.domain.health import Advice, Health, Standing, Usual
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.warehouses.store import Reader
from dbt_obs_dagster.workflows.standings import RowType, choose, read_rows, read_standings, scope_of


class Cost(Struct, frozen=True):
    project_name: str | None
    target_name: str | None
    attempt_id: str
    cost: float | None
    credits: float | None
    cost_method: str | None
    unknown_cost_count: int


class Test(Struct, frozen=True):
    name: str
    status: str | None
    outcome: str | None
    failures: int | None
    checked_at: datetime | None


class Answer(Struct, frozen=True, kw_only=True):
    """`--json` prints it as it is."""

    node_id: str
    name: str
    resource_type: str
    project_name: str | None
    target_name: str | None
    state: str
    sentence: str
    cause: str
    root: str | None
    error: str | None
    also: list[str]
    last_status: str | None
    last_attempt_at: datetime | None
    last_success_at: datetime | None
    due_at: datetime | None
    duration_s: float | None
    usual_duration_s: float | None
    usual_run_count: int
    tests: list[Test]
    cost: float | None
    credits: float | None
    cost_method: str | None
    advice: list[Advice]
    file_path: str | None
    compiled_sql_path: str | None
    dagster_run_url: str | None
    remedy: str | None
    command: str | None
    other_targets: list[str]


def why(
    settings: Settings, reader: Reader, name: str, project: str | None, target: str | None
) -> Answer:
    found = _find(choose(read_standings(reader, settings), project, target), name)
    standing, node = found[0]
    row, explainer = standing.health[node.node_id], Explainer(standing)
    explanation = explainer.explain(node.node_id)
    root, *others = explanation.reasons or [None]

    def ours(row_type: type[RowType], source: str, *parameters: object) -> list[RowType]:
        rows = read_rows(reader, row_type, source, [node.node_id, *parameters])
        return [found for found in rows if scope_of(found) == standing.scope]

    usual = ours(Usual, "model_durations where node_id = ?")
    costs: list[Cost] = []
    if row.last_success_attempt_id:
        source = "fct_node_costs where node_id = ? and attempt_id = ?"
        costs = ours(Cost, source, row.last_success_attempt_id)
    blamed = standing.attempts.get((root and root.attempt_id) or "")
    compiled = _write_compiled_sql(settings, reader, row)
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
        also=[explainer.clause(reason, node.node_id) for reason in others if reason],
        last_status=row.last_status,
        last_attempt_at=row.last_attempt_at,
        last_success_at=row.last_success_at,
        due_at=row.due_at,
        duration_s=row.last_success_duration_s,
        usual_duration_s=usual[0].median_s if usual else None,
        usual_run_count=usual[0].run_count if usual else 0,
        tests=[
            Test(t.name, t.last_status, t.last_outcome, t.last_failures, t.last_attempt_at)
            for t in standing.tests_of(node.node_id)
        ],
        cost=costs[0].cost if costs else None,
        credits=costs[0].credits if costs else None,
        cost_method=costs[0].cost_method if costs else None,
        advice=ours(Advice, "model_advice where node_id = ? order by advice"),
        file_path=row.file_path,
        compiled_sql_path=str(compiled) if compiled else None,
        dagster_run_url=settings.run_url(blamed.dagster_run_id) if blamed else None,
        remedy=(root and root.remedy) or None,
        command=root.command if root else None,
        other_targets=[other.title for other, _ in found[1:]],
    )


def _find(standings: Sequence[Standing], typed: str) -> list[tuple[Standing, Node]]:
    """By name, id or file, in any case, on each target that has it."""
    wanted = typed.strip().removeprefix("source:").lower()
    found, names = [], set()
    for standing in standings:
        nodes = [node for node in standing.graph.nodes.values() if not node.is_test]
        names |= {node.label for node in nodes}
        paths = {node.node_id: standing.health[node.node_id].file_path for node in nodes}
        exact = [n for n in nodes if wanted in (n.node_id.lower(), n.label.lower())]
        loose = [n for n in nodes if wanted == n.name.lower() or _is_file(wanted, paths[n.node_id])]
        matches = exact or loose
        # A source or an exposure often shares a model's name.
        matches = [n for n in matches if n.is_asset or n.is_ephemeral] or matches
        if len(matches) > 1:
            choices = ", ".join(n.node_id if exact else n.label for n in matches)
            raise InputError(f"{typed!r} could mean any of: {choices}. Give one of them.")
        found += [(standing, node) for node in matches]
    if not found:
        hint = did_you_mean(wanted, names, limit=3) or " `dbt-obs status` shows what is recorded."
        raise InputError(f"No model {typed!r} is recorded.{hint}")
    return found


def _is_file(typed: str, path: str | None) -> bool:
    return path is not None and PurePath(path.lower()).name == PurePath(typed).name


def _write_compiled_sql(settings: Settings, reader: Reader, row: Health) -> Path | None:
    """A run's target folder is deleted once it is archived, so the file is made when asked for."""
    sql = """select compiled_sql from fct_node_executions
        where node_id = ? and attempt_id = ? and reported_at = ? and compiled_sql is not null"""
    for attempt_id, at in dict.fromkeys(
        [
            (row.last_attempt_id, row.last_attempt_at),
            (row.last_success_attempt_id, row.last_success_at),
        ]
    ):
        if attempt_id and (rows := reader.query(sql, [row.node_id, attempt_id, at])[1]):
            name = ".".join(filter(None, [row.target_name, row.node_id, "sql"]))
            return _saved(settings, quote(name, safe=""), rows[0][0])
    return None


def _saved(settings: Settings, name: str, sql: str) -> Path:
    """In the state folder, or in a temporary one for a person who may only read that."""
    path = settings.state_dir / "compiled" / name
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(sql, encoding="utf-8")
    except OSError:
        path = Path(tempfile.mkdtemp(prefix="dbt-obs-"), name)
        path.write_text(sql, encoding="utf-8")
    return path
