"""Finds the SQL that dbt compiled for a node.

It is read from the bundles. The store would not do: it may be down, and it leaves out the SQL of
passing tests and of ephemeral models.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice

from msgspec import Struct, structs

from dbt_obs_dagster.answers.history.attempts import ArchivedAttempts, ListedAttempt
from dbt_obs_dagster.dbt_io.manifests.manifest import decode_graph
from dbt_obs_dagster.domain.errors import InputError, ObsError, did_you_mean
from dbt_obs_dagster.domain.project.graph import Node, node_from_id
from dbt_obs_dagster.domain.project.names import find_node
from dbt_obs_dagster.domain.records import NodeResult, Record
from dbt_obs_dagster.domain.statuses import KEPT_BACK, executes_nodes
from dbt_obs_dagster.domain.targets import ProjectTarget, title_of
from dbt_obs_dagster.domain.text import moment
from dbt_obs_dagster.settings import Settings

# How many attempts of different nodes are searched for a name that the project no longer has. Each
# may need its own manifest, so without a limit a typing mistake would read the whole archive.
_SEARCHED_FOR_A_NAME = 20
_WITH_SQL = ("model", "snapshot", "test", "analysis", "operation", "function")


class CompiledSql(Struct, frozen=True, kw_only=True):
    """`--json` prints these fields unchanged."""

    node_id: str
    name: str
    sql: str | None = None
    # The attempt that the SQL is from, or that has none, and the node's status in it.
    attempt: ListedAttempt | None = None
    status: str | None = None
    # Why there is no SQL, or why it is from an earlier attempt than the last.
    note: str | None = None
    same_name: list[str] = []
    other_targets: list[str] = []


def compiled_sql(
    settings: Settings, history: ArchivedAttempts, attempts: Sequence[ListedAttempt], typed: str
) -> CompiledSql:
    """The SQL from the last of these attempts that has the node. They come newest first."""
    search, scopes = _Search(history), _by_scope(settings, attempts)
    # Every target's present nodes are tried before any older attempt is opened.
    for depth in (1, _SEARCHED_FOR_A_NAME):
        found = {
            scope: nodes
            for scope, its_attempts in scopes.items()
            if (nodes := search.find(its_attempts, typed, depth))
        }
        if found:
            break
    else:
        hint = did_you_mean(typed.strip().lower(), search.labels, limit=3)
        hint = hint or " For one that was removed long ago, name an attempt with --run."
        raise InputError(f"No model {typed!r} is recorded.{hint}")
    # A model that a project only refers to is built, and so compiled, by another.
    scope = min(found, key=lambda scope: found[scope][0].never_runs)
    node, *namesakes = found.pop(scope)
    return structs.replace(
        search.last_sql(scopes[scope], node),
        same_name=[other.node_id for other in namesakes],
        other_targets=[title_of(other) for other in found],
    )


def _by_scope(
    settings: Settings, attempts: Sequence[ListedAttempt]
) -> dict[ProjectTarget, list[ListedAttempt]]:
    """The sealed attempts of each project and target, which come in the order that `why` uses."""
    scopes: dict[ProjectTarget, list[ListedAttempt]] = {}
    for attempt in (attempt for attempt in attempts if attempt.finished_at):
        scopes.setdefault(attempt.scope, []).append(attempt)
    if not scopes:
        raise ObsError(
            f"Attempt {attempts[0].short_id} is not sealed yet, and its SQL is kept only then. "
            "Wait for its end, or run `dbt-obs record` if it was killed."
        )

    def preference(scope: ProjectTarget) -> tuple[bool, bool]:
        is_ours = settings.target is not None and scope[1] == settings.target
        return is_ours, any(not attempt.is_ingested for attempt in scopes[scope])

    return {scope: scopes[scope] for scope in sorted(scopes, key=preference, reverse=True)}


class _Search:
    def __init__(self, history: ArchivedAttempts) -> None:
        self._history = history
        self._nodes_in = cache(self._read_manifest)
        self.labels: set[str] = set()

    def find(self, attempts: Sequence[ListedAttempt], typed: str, depth: int) -> list[Node]:
        """Looks a name up in the newest attempts, as `find_node` does."""
        index = self._history.index
        newest_manifest = next(
            filter(None, (index[a.attempt_id].manifest_id for a in attempts)), None
        )
        for _, record in islice(self._records(attempts), depth):
            # An attempt may have no manifest, as when it was ingested without one.
            known = self._nodes_in(record.manifest_id or newest_manifest)
            ids = {*record.compiled_sql, *(result.node_id for result in record.results)}
            nodes = [*known.values(), *map(node_from_id, sorted(ids - known.keys()))]
            self.labels |= {node.label for node in nodes}
            if found := find_node(nodes, typed):
                return found
        return []

    def last_sql(self, attempts: Sequence[ListedAttempt], node: Node) -> CompiledSql:
        blank = CompiledSql(node_id=node.node_id, name=node.label)
        if node.resource_type not in _WITH_SQL:
            kind = node.resource_type.replace("_", " ")
            return structs.replace(blank, note=f"dbt keeps no SQL for the {kind} {node.label}.")
        passed_over = None
        # `docs generate` compiles everything and runs nothing, so such attempts are tried last.
        in_order = sorted(attempts, key=lambda attempt: not executes_nodes(attempt.command))
        for attempt, record in self._records(in_order):
            result = next((r for r in record.results if r.node_id == node.node_id), None)
            here = structs.replace(blank, attempt=attempt, status=result.status if result else None)
            if sql := record.compiled_sql.get(node.node_id, "").strip():
                note = passed_over and f"{passed_over.note} This SQL is from an earlier attempt."
                return structs.replace(here, sql=sql, note=note)
            if result or node.node_id in record.envelope.planned:
                here = structs.replace(here, note=_why_no_sql(node, attempt, result))
                # As in `why`, a failure is never shown with SQL that does not match its error.
                if passed_over is None and result and result.outcome == "failure":
                    return here
                passed_over = passed_over or here
        where = (
            f"Attempt {attempts[0].short_id} has not" if len(attempts) == 1 else "No attempt has"
        )
        return passed_over or structs.replace(blank, note=f"{where} compiled {node.label}.")

    def _records(self, attempts: Sequence[ListedAttempt]) -> Iterator[tuple[ListedAttempt, Record]]:
        """Opens the first of each set of attempts that had the same nodes."""
        seen = set()
        for attempt in attempts:
            nodes = self._history.index[attempt.attempt_id].nodes_digest
            if nodes not in seen:
                seen.add(nodes)
                # A damaged bundle raises, since an older one's SQL would pass for the last.
                yield attempt, self._history.archive.bundle(attempt.attempt_id).record

    def _read_manifest(self, manifest_id: str | None) -> dict[str, Node]:
        manifest = self._history.archive.manifest(manifest_id)
        return dict(decode_graph(manifest).nodes) if manifest else {}


def _why_no_sql(node: Node, attempt: ListedAttempt, result: NodeResult | None) -> str:
    which = f"Attempt {attempt.short_id} ({attempt.job}, {moment(attempt.started_at)})"
    if result is None:
        return f"{which} did not reach {node.label}."
    if result.status in KEPT_BACK:
        return f"{which} {result.status.replace('_', ' ')} {node.label}."
    if result.outcome == "skipped":
        return f"{which} skipped {node.label}."
    if result.outcome == "failure" and "Compilation Error" in (result.message or ""):
        return f"{which} could not compile {node.label}:\n{result.message}"
    cause = "was killed before dbt wrote" if attempt.status == "killed" else "did not keep"
    return f"{which} {cause} the SQL of {node.label}, whose status was {result.status}."
