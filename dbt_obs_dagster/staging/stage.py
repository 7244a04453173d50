"""A stage: some nodes of a project, which the team's own dbt builds in schemas of ours."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from contextlib import contextmanager
from dataclasses import replace

from msgspec import structs

from dbt_obs_dagster.dbt_io import events
from dbt_obs_dagster.dbt_io.project_files import ProjectFiles
from dbt_obs_dagster.domain.errors import DeniedError, InputError, ObsError
from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.domain.records import NodeResult, Record
from dbt_obs_dagster.runs.attempts.attempt import new_envelope
from dbt_obs_dagster.runs.attempts.recover import end_orphans
from dbt_obs_dagster.runs.attempts.seal import StopReason, conclude, read_contents
from dbt_obs_dagster.runs.guard import Guard
from dbt_obs_dagster.staging.drafts import JOB, Draft
from dbt_obs_dagster.staging.overlay import Overlay
from dbt_obs_dagster.staging.rules.places import left_behind, schemas_for
from dbt_obs_dagster.staging.safety import Safety, hook_texts
from dbt_obs_dagster.warehouses.scans import OverBudgetError, ScanBudget
from dbt_obs_dagster.warehouses.session import StatementError
from dbt_obs_dagster.warehouses.stages import StageSchemas
from dbt_obs_dagster.warehouses.table_states import Table

# With `--defer --favor-state`, a parent that an earlier run staged would be read from elsewhere.
_FLAGS = ("--no-defer", "--no-fail-fast")
_PLAIN = Overlay({})


class Stage:
    def __init__(
        self,
        draft: Draft,
        safety: Safety,
        schema: str,
        chosen: Set[str],
        extras: Overlay = _PLAIN,
        copied: Set[str] = frozenset(),
    ) -> None:
        """Has dbt parse the moved project, and checks it. It touches no warehouse.

        `schema` is the exact name of the first schema. `extras` gives all but the places and hooks.
        The `copied` nodes are never built, so it does not matter what they would write.
        """
        self._real, self._copied = draft.parsed, copied
        # Why each chosen node that is not staged is not. It resolves to production.
        self.refused = {i: why for i in sorted(chosen - copied) if (why := safety.refusal(i))}
        while True:
            nodes = map(self._real.graph.node, chosen - self.refused.keys())
            self.schemas = schemas_for(nodes, schema)
            overlay = replace(extras, schemas=self.schemas, hooks=self._needed_hooks(safety))
            self._draft = _moved(draft, overlay)
            if not (behind := self._proof(overlay)):
                break
            self.refused |= behind
        self.graph = self._draft.parsed.graph
        self._is_interrupted = False

    def _needed_hooks(self, safety: Safety) -> dict[str, list[str]]:
        starts = [i for i, node in self._real.graph.nodes.items() if node.is_start_hook]
        found = {
            node_id: [text for text, hook in safety.hooks(node_id).items() if hook.kind == "needed"]
            for node_id in (*self.schemas, *starts)
        }
        return {node_id: hooks for node_id, hooks in found.items() if hooks}

    def _proof(self, overlay: Overlay) -> dict[str, str]:
        real, moved = self._real.fingerprints, self._draft.parsed
        allowed = {text for hooks in overlay.hooks.values() for text in hooks}
        for node in moved.graph.nodes.values():
            if node.is_hook and moved.fingerprints.of(node.node_id).code not in allowed:
                raise ObsError(f"The hook {node.name} could not be left out, so nothing was built.")
        behind = left_behind(self._real.graph, moved.graph, overlay.schemas)
        for node_id in overlay.schemas.keys() - behind.keys():
            texts = hook_texts(moved.fingerprints.of(node_id))
            if not set(overlay.hooks.get(node_id, ())).issubset(texts) or (
                len(texts) != len(hook_texts(real.of(node_id)))
            ):
                behind[node_id] = "in another schema it has other hooks"
        return behind

    def relation(self, node_id: str) -> str | None:
        """The name in SQL that dbt gives the node's table here."""
        return self._draft.parsed.fingerprints.entries.get(node_id, {}).get("relation_name")

    def real_names(self) -> dict[str, str]:
        """Each staged table's name in production, by its name here."""
        real = self._real.fingerprints.entries
        return {n: real[i]["relation_name"] for i in self.schemas if (n := self.relation(i))}

    def build(
        self,
        nodes: Set[str],
        budget: ScanBudget,
        flags: tuple[str, ...] = (),
        on_result: Callable[[NodeResult], None] = lambda _: None,
    ) -> Record:
        """Runs `dbt build`, which is interrupted when the time is up. Nothing is stored."""
        draft, project = self._draft, self._draft.parsed.project
        assert nodes <= self.schemas.keys() - self._copied
        if ProjectFiles(draft.profile).fingerprint() != project.fingerprint:
            raise ObsError("The project was edited meanwhile, so it was not built. Run it again.")
        # No table of a stage has rows that only it holds, so any may be rebuilt from nothing.
        plan = Guard(draft.archive, project, project).plan(
            JOB, "build", nodes, flags=(*_FLAGS, *flags), confirmed=map(self.graph.node, nodes)
        )
        envelope = new_envelope(draft.settings, "of a stage", JOB, "")
        budget.time_limit()
        dbt, folder = draft.start(plan)

        def keep_time() -> None:
            if self._is_interrupted or not budget.seconds_left:
                dbt.interrupt()

        try:
            for event in dbt.follow(keep_time):
                if isinstance(event, events.NodeFinished):
                    on_result(event.result)
        finally:
            dbt.stop()
        contents, stop = (
            read_contents(structs.replace(envelope, command="build"), folder, dbt.scrubber),
            None,
        )
        if not contents.dbt_finished:
            cause = dbt.early_error() or dbt.console_tail() or "It was stopped from outside."
            stop = StopReason("killed", f"dbt ended early. {cause}")
        record = conclude(contents, stop)
        end_orphans(draft.settings, record)
        return record

    def interrupt(self) -> None:
        """Ends a build that another thread is waiting for."""
        self._is_interrupted = True


def _moved(draft: Draft, overlay: Overlay) -> Draft:
    try:
        # dbt parses everything again when a macro that names tables has changed.
        moved = draft.with_files(overlay.files(draft), is_alike=False)
        moved.parsed  # noqa: B018
    except (InputError, OSError, UnicodeError) as error:
        raise ObsError(f"The project could not be moved to a stage. {error}") from None
    return moved


def copy_table(schemas: StageSchemas, table: str, copy: str, budget: ScanBudget) -> None:
    with check_copy(schemas, table, copy, budget=budget):
        schemas.copy(table, copy, budget)


@contextmanager
def check_copy(
    schemas: StageSchemas, table: str, copy: str, *, budget: ScanBudget
) -> Iterator[None]:
    """dbt builds an incremental model that has no table from nothing, and says nothing of it."""
    before = schemas.count(table, budget)
    yield
    # A loader may add or delete rows meanwhile.
    least, most = sorted((before, schemas.count(table, budget)))
    if not least <= (copied := schemas.count(copy, budget)) <= most:
        raise ObsError(f"The copy of {table} has {copied:,} of its {before:,} rows.")


def tables_of(
    schemas: StageSchemas, nodes: Iterable[Node], budget: ScanBudget
) -> Mapping[str, Table]:
    """The table of each node, as far as it can be looked up. `budget` is for checksums."""
    groups: dict[tuple[str | None, str], list[Node]] = defaultdict(list)
    for node in nodes:
        if node.schema and not node.is_file:
            groups[node.database, node.schema].append(node)
    found: dict[str, Table] = {}
    for (database, schema), group in groups.items():
        names = {node.node_id: node.identifier or node.name for node in group}
        try:
            read = schemas.reader.read(database, schema, sorted(set(names.values())), budget)
        except (OverBudgetError, StatementError, DeniedError):
            continue
        found |= {node_id: read[name] for node_id, name in names.items() if name in read}
    return found
