"""What `why` and the report say of a node's reuse, its retries, and a hold that could not tell."""

from datetime import datetime

from msgspec import Struct

from dbt_obs_dagster.domain.state.node import retries_in_words
from dbt_obs_dagster.domain.text import span
from dbt_obs_dagster.store.marts.rows import NodeHealth, TargetHealth


class LastDecision(Struct, frozen=True):
    """Whether the node could be reused when it last ran."""

    sentence: str
    reusable: bool
    reused: bool
    cause: str
    saved_s: float | None
    # For a reused node, the attempt that last ran it.
    built_in: str | None


def last_decision(target_health: TargetHealth, row: NodeHealth) -> LastDecision | None:
    last = target_health.state and target_health.state.node(row.node_id).last
    if not (last and (decision := last.reuse)) or last.outcome in ("skipped", "interrupted"):
        return None
    saving = "" if decision.saved_s is None else f" That saves about {span(decision.saved_s)}."
    if decision.built_in:
        sentence = f"It was reused, because {decision.reason}.{saving}"
    elif decision.reusable:
        sentence = f"`reuse: skip` would have reused it, because {decision.reason}.{saving}"
    else:
        sentence = f"It could not be reused, because {decision.reason}."
    built_in = decision.built_in
    return LastDecision(
        sentence, decision.reusable, bool(built_in), decision.cause, decision.saved_s, built_in
    )


def retry_notes(target_health: TargetHealth, node_id: str, now: datetime) -> list[str]:
    if target_health.state is None:
        return []
    node, notes = target_health.state.node(node_id), []
    result = node.failure or node.last
    if result and (fault := result.fault) and not fault.is_retried:
        notes.append(f"{fault.sentence}.")
    if recent := node.recent_retries(now):
        notes.append(f"It {retries_in_words(recent)}.")
    return notes


def hold_note(target_health: TargetHealth, node_id: str) -> str | None:
    last = target_health.state.node(node_id).last if target_health.state else None
    if last and last.hold_doubt and last.outcome == "success":
        return f"It was built without a verdict on its input: {last.hold_doubt}."
    return None
