"""Keeps in the project the nodes that an attempt's vars disable, and another job's enable.

Each manifest is made with one job's vars. Without this, an hourly run would seem to remove a model
that only the weekly job's vars enable, and so to end its failure.
"""

from contextlib import suppress
from datetime import timedelta

from msgspec import structs

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.dbt_io.manifests.manifest import disabled_nodes
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.domain.project.graph import Graph
from dbt_obs_dagster.domain.records import KeptNode, Record
from dbt_obs_dagster.domain.state.target import AttemptState, TargetState, last_manifests
from dbt_obs_dagster.runs.rules.attempt_state import manifest_seen_at, target_of, vars_key
from dbt_obs_dagster.runs.states import BRIEFLY_S, States

_INSTANT = timedelta(microseconds=1)


def with_nodes_of_other_vars(archive: Archive, record: Record) -> Record:
    """Call it once the record's manifest is stored."""
    # An attempt has to be sealed, even if a manifest or the state has a shape that we cannot read.
    with suppress(ObsError, LookupError, TypeError, ValueError):
        return _with_kept_nodes(archive, record)
    return record


def _with_kept_nodes(archive: Archive, record: Record) -> Record:
    manifest = archive.manifest(record.manifest_id)
    disabled, own_vars = disabled_nodes(manifest) if manifest else set(), vars_key(record)
    if not manifest or not (disabled or own_vars):
        return record
    states = States(archive, BRIEFLY_S)
    state = states.of(target_of(record))
    usual = states.projects.graph(record.envelope.manifest_id) or Graph({})
    kept: dict[str, KeptNode] = {}
    candidates = disabled & state.in_project().keys()
    # An ingested run has no manifest without vars. What its own vars last enabled has been edited.
    if record.envelope.ingested and (last_id := last_manifests(state, {own_vars}).get(own_vars)):
        before = states.projects.graph(state.attempts[last_id].manifest_id)
        candidates -= before.nodes.keys() if before else set()
    for other, node_ids in _enabled_elsewhere(state, candidates, own_vars):
        theirs = archive.record(other.attempt_id)
        if not (theirs and (project := states.projects.of(theirs))):
            continue
        usual_then = states.projects.graph(other.planned_manifest_id) or Graph({})
        # What needed no vars of its own then, and is disabled without any now, has been edited.
        node_ids -= usual_then.nodes.keys() - usual.nodes.keys()
        ran = {i for i in node_ids if i in usual.nodes or state.node(i).results}
        for node_id in node_ids & (ran | project.graph.ancestors(*ran)):
            job = project.cadences.of(node_id)
            is_built_by_it = node_id in usual.nodes or job == other.job_name
            kept[node_id] = KeptNode(
                project.manifest.node(node_id), job if is_built_by_it else None
            )
    policy = structs.replace(record.envelope.policy, kept=tuple(kept[i] for i in sorted(kept)))
    record = structs.replace(record, envelope=structs.replace(record.envelope, policy=policy))
    # A run that began during this one, and was sealed first, could not yet know this one's nodes.
    seen = state.manifest_seen
    overlaps = own_vars and seen and manifest_seen_at(record) < seen.at < record.at
    if seen and overlaps and (latest := archive.manifest(state.manifest_id)):
        unknown = {result.node_id for result in record.results} - state.in_project().keys()
        if unknown & disabled_nodes(latest):
            return structs.replace(record, manifest_seen_at=seen.at + _INSTANT)
    return record


def _enabled_elsewhere(
    state: TargetState, disabled: set[str], own_vars: str
) -> list[tuple[AttemptState, set[str]]]:
    """The last attempt of each set of other vars, with the nodes that it was the last to enable."""
    keys = {attempt.vars_key for attempt in state.attempts.values()} - {own_vars}
    last = {i: seen.attempt_id for i in disabled if (seen := state.node(i).enabled)}
    return [
        (state.attempts[attempt_id], node_ids)
        for attempt_id in last_manifests(state, keys).values()
        if (node_ids := {i for i, by in last.items() if by == attempt_id})
    ]
