"""Reads typed rows from the marts, and gathers the health of each project and target."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, Protocol, TypeVar

from msgspec import Struct

from dbt_obs_dagster.domain.errors import EmptyStoreError, InputError, ObsError, did_you_mean
from dbt_obs_dagster.runs.rules.borders import borders, built_elsewhere
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.projects import project_label, several_by_dbt_name
from dbt_obs_dagster.store.marts.rows import Attempt, NodeHealth, RemovedModel, Scope, TargetHealth
from dbt_obs_dagster.store.store import AFTER_AN_EDIT, Reader


class _HasScope(Protocol):
    @property
    def scope(self) -> Scope: ...


RowType = TypeVar("RowType", bound=Struct)
Scoped = TypeVar("Scoped", bound=_HasScope)

ATTEMPTS = """(
    select attempts.*, row_number() over (
        partition by project_name, target_name, job_name, status order by finished_at desc
    ) as recency
    from fct_bottlenecks as attempts
) as attempts"""
NEWEST_FIRST = "order by finished_at desc, attempt_id"


def read_rows(
    reader: Reader, row_type: type[RowType], source: str, parameters: Sequence[Any] = ()
) -> list[RowType]:
    """Selects the columns that the type has as fields. `source` is all that follows FROM."""
    sql = f"select {', '.join(row_type.__struct_fields__)} from {source}"
    return [row_type(*row) for row in reader.query(sql, parameters)[1]]


def read_sums(
    reader: Reader,
    mart: str,
    keys: Sequence[str],
    sums: Sequence[str],
    *,
    time: str,
    starts: Sequence[datetime],
    end: datetime,
    only: Mapping[str, str | None] | None = None,
    where: str = "1 = 1",
    values: Sequence[Any] = (),
    apart: Sequence[str] = (),
) -> list[tuple[Any, ...]]:
    """Adds up a mart for each period and key. A row has the period's index, its keys and its sums.

    `starts` are the periods' starts, the latest first. `only` gives values that columns must have,
    and `values` are the parameters of `where`. Keys that are `apart` are not crossed: a row has
    one of them, and None for the others.
    """
    required = {column: value for column, value in (only or {}).items() if value}
    conditions = [where, f"{time} >= ?", f"{time} <= ?", *(f"{name} = ?" for name in required)]
    periods = " ".join(f"when {time} >= ? then {place}" for place in range(len(starts)))
    named = {f"key_{place}": key for place, key in enumerate([f"case {periods} end", *keys])}
    groups = ", ".join(named)
    if apart:
        sets = (", ".join(n for n in named if named[n] not in {*apart} - {one}) for one in apart)
        groups = f"grouping sets (({'), ('.join(sets)}))"
    sql = f"""select {", ".join([*named, *sums])} from (
            select mart.*, {", ".join(f"{key} as {name}" for name, key in named.items())}
            from {mart} as mart where {" and ".join(conditions)}
        ) as chosen
        group by {groups}"""
    return reader.query(sql, [*starts, *values, starts[-1], end, *required.values()])[1]


def latest(count: int, mart: str, where: str, *, per: str, time: str) -> str:
    """A source for `read_rows`: of the rows that meet a condition, the last few of each group."""
    return f"""(
        select mart.*, row_number() over (partition by {per} order by {time} desc) as recency
        from {mart} as mart where {where}
    ) as ranked where recency <= {count}"""


def one_of(column: str, values: Sequence[str]) -> str:
    """Returns an SQL `in` condition with one parameter marker for each value."""
    return f"{column} in ({', '.join('?' * len(values))})" if values else "1 = 0"


def scope_of(row: Any) -> Scope:
    return row.project_name, row.target_name


def read_target_health(reader: Reader, settings: Settings) -> list[TargetHealth]:
    """Returns the health of every project and target.

    The settings' target comes first, then those that dbt-obs runs, then the most recently run.
    """
    try:
        rows = read_rows(reader, NodeHealth, "node_health order by node_id")
        gone = read_rows(reader, RemovedModel, "removed_models order by removed_at desc, node_id")
    except InputError as error:
        raise ObsError(
            f"{error}\n`dbt-obs record` brings the marts up to date. {AFTER_AN_EDIT}"
        ) from None
    blamed = {row.last_attempt_id for row in rows if row.last_outcome != "success"}
    named = sorted(filter(None, blamed | {row.unreached_in for row in rows}))
    wanted = f"where recency = 1 or {one_of('attempt_id', named)}"
    attempts: dict[Scope, dict[str, Attempt]] = defaultdict(dict)
    for attempt in read_rows(reader, Attempt, f"{ATTEMPTS} {wanted} {NEWEST_FIRST}", named):
        attempts[scope_of(attempt)][attempt.attempt_id] = attempt
    health: dict[Scope, dict[str, NodeHealth]] = defaultdict(dict)
    for row in rows:
        health[scope_of(row)][row.node_id] = row
    removed: dict[Scope, dict[str, RemovedModel]] = defaultdict(dict)
    for model in gone:
        removed[scope_of(model)][model.node_id] = model
    edges: dict[Scope, list[tuple[str, str]]] = defaultdict(list)
    sql = "select project_name, target_name, parent_id, child_id from dim_edges"
    for project, target, parent, child in reader.query(sql)[1]:
        edges[project, target].append((parent, child))

    ours = several_by_dbt_name(settings)

    def preference(target_health: TargetHealth) -> tuple[bool, bool, list[datetime]]:
        last = sorted(attempt.finished_at for attempt in target_health.attempts.values())[-1:]
        project, target = target_health.scope
        wanted = ours.get(project, settings).target
        is_ours = wanted is not None and target == wanted
        return is_ours, target_health.runs_here, last

    scopes = dict.fromkeys([*attempts, *health])
    options = {name: project_label(own) for name, own in ours.items()}
    targets = [
        TargetHealth(s, health[s], edges[s], attempts[s], removed[s], {}, options.get(s[0]))
        for s in scopes
    ]
    targets.sort(key=preference, reverse=True)
    return _linked(targets) if len({project for project, _ in scopes}) > 1 else targets


def _linked(targets: list[TargetHealth]) -> list[TargetHealth]:
    """Fills in the borders, and drops the tests that only came along with another project."""
    found = borders({own.scope: own.graph for own in targets})
    linked = {}
    for own in targets:
        theirs = set(built_elsewhere(own.graph, found[own.scope])) - own.graph.assets
        health = {node_id: row for node_id, row in own.health.items() if node_id not in theirs}
        linked[own.scope] = replace(own, health=health, borders={})
    for scope, own in linked.items():
        own.borders.update({i: (linked[b.project], b.node_id) for i, b in found[scope].items()})
    return list(linked.values())


def shown_together(targets: Sequence[TargetHealth]) -> list[TargetHealth]:
    """The first of the targets, or the first of each of the deployment's projects if several."""
    first = {own.project_option: own for own in reversed(targets) if own.project_option}
    return [first[name] for name in sorted(first)] or [targets[0]]


def choose(targets: Iterable[Scoped], project: str | None, target: str | None) -> list[Scoped]:
    chosen = list(targets)
    if not chosen:
        raise EmptyStoreError(
            "Nothing has been recorded yet. "
            "Run `dbt-obs run all`, or `dbt-obs ingest TARGET_FOLDER`."
        )
    for place, (what, name) in enumerate((("project", project), ("target", target))):
        known = sorted({target_health.scope[place] or "" for target_health in chosen} - {""})
        if name and name not in known:
            recorded = f" Recorded: {', '.join(known)}." if known else ""
            raise InputError(
                f"No {what} {name!r} is recorded.{did_you_mean(name, known)}{recorded}"
            )
        chosen = [
            target_health
            for target_health in chosen
            if not name or target_health.scope[place] == name
        ]
    return chosen
