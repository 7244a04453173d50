"""What `why` and the report say of a node's retries, and of a hold that could not tell."""

from datetime import datetime

from dbt_obs_dagster.domain.state.node import retries_in_words
from dbt_obs_dagster.store.marts.rows import TargetHealth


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
