"""What the nodes' state says of their last runs, in the terms that reuse decides by."""

from collections import defaultdict
from collections.abc import Iterable

import msgspec

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.documents import GZIP, Format
from dbt_obs_dagster.archive.files import safe_name
from dbt_obs_dagster.domain.state.node import NodeState
from dbt_obs_dagster.domain.state.target import TargetState
from dbt_obs_dagster.domain.statuses import CUT_SHORT, REUSED
from dbt_obs_dagster.runs.reuse.rules.facts import FAULTS, UNFINISHED, Fact, Reason

_NOT_JUDGED = Reason("no_good_build", "its last run was not judged for reuse")
_FACT = msgspec.json.Decoder(Fact)


def last_facts(archive: Archive, state: TargetState, own_id: str, name: str) -> dict[str, Fact]:
    """`own_id` is the attempt that asks, and `name` is the project's name and the target's."""
    stated = {i: node.reuse_fact for i, node in state.nodes.items() if node.reuse_fact}
    facts = {i: _FACT.decode(fact.value) for i, fact in stated.items()}
    if not facts:
        # Version 2 of the archive kept the facts in a file, and not in the bundles.
        released = archive.documents("reuse", Format(dict[str, Fact], packing=GZIP))
        facts = released.get(safe_name(f"{name}.facts")) or {}
    # An attempt that was killed may not be sealed yet.
    envelopes = (archive.envelope(i) for i in archive.open_ids() if i != own_id)
    begun = {
        node_id
        for envelope in envelopes
        if envelope and not archive.leases.is_live(envelope.attempt_id)
        for node_id in envelope.planned
    }
    for node_id, fact in facts.items():
        fault = UNFINISHED if node_id in begun else _fault(state, state.node(node_id), fact)
        facts[node_id] = fact.voided(fault) if fault else fact
    return facts


def _fault(state: TargetState, node: NodeState, fact: Fact) -> Reason | None:
    """What has happened to the node since its fact was stated, if that voids the fact."""
    ran = next((r for r in node.results if r.status != REUSED and r.outcome != "skipped"), None)
    cut = node.unreached
    was_cut = cut and state.attempts[cut.attempt_id].status in CUT_SHORT
    if cut and was_cut and not (ran and ran.at > cut.at):
        return UNFINISHED
    stated_in = node.reuse_fact.by.attempt_id if node.reuse_fact else None
    if ran is None or ran.attempt_id == (stated_in if fact.fault else fact.attempt_id):
        return None
    return _NOT_JUDGED if ran.outcome == "success" else FAULTS.get(ran.outcome, UNFINISHED)


def last_sql(archive: Archive, state: TargetState, node_ids: Iterable[str]) -> dict[str, str]:
    """A reused node's record repeats its SQL, so that few bundles have to be opened."""
    by_attempt = defaultdict(list)
    for node_id in node_ids:
        if built := state.node(node_id).built_sql:
            by_attempt[built.attempt_id].append(node_id)
    return {
        node_id: record.compiled_sql[node_id]
        for attempt_id, own in by_attempt.items()
        if (record := archive.record(attempt_id))
        for node_id in own
    }
