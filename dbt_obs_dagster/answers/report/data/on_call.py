"""What changed behind each failure, the open incidents and the mutes, for `assets/trouble.js`."""

from collections import defaultdict
from itertools import count

from dbt_obs_dagster.alerts.rules.problems import Change
from dbt_obs_dagster.answers.on_call import OnCallLookup, muted_until
from dbt_obs_dagster.answers.report.data.target import TargetData
from dbt_obs_dagster.answers.report.rows import Json, seconds
from dbt_obs_dagster.answers.rules.reasons import Reason
from dbt_obs_dagster.domain.alerts import ANOMALIES
from dbt_obs_dagster.store.marts.rows import scope_of


def add_on_call(scope: TargetData, alerts: OnCallLookup) -> None:
    """Many nodes share a change or an incident, so each is named by its place in a list."""
    target = scope.target_health
    changes: dict[Change, int] = defaultdict(count().__next__)
    incidents = {own.incident_id: own for own in alerts.incidents if scope_of(own) == target.scope}

    def told(node_id: str, root: Reason | None) -> Json:
        found = alerts.of(target, node_id, root, scope.advice.get(node_id, ()))
        incidents.update((own.incident_id, own) for own in found.incidents)
        behind = alerts.about(target.scope, node_id)
        # A model that is late because of something else is overdue too, but that is not its cause.
        if root and not (behind and root.kind == "schedule_missed"):
            behind = alerts.behind(target, root)
        facts = {
            "change": changes[found.change] if found.change else None,
            "incidents": [own.incident_id for own in found.incidents] or None,
            "mutedUntil": seconds(muted_until(behind)),
        }
        return {name: fact for name, fact in facts.items() if fact is not None}

    for node_id in target.health:
        scope.node(node_id).update(told(node_id, scope.root_of(node_id)))
    explained: set[str] = set()
    for cause, shown in scope.causes:
        reason = cause.reason
        behind = alerts.behind(target, reason)
        if reason.kind == "schedule_missed" and not behind:
            behind = [own for i in cause.affected for own in alerts.about(target.scope, i)]
        explained.update(own.incident_id for own in behind)
        explained.update(
            o.incident_id for i in cause.affected for o in alerts.about(target.scope, i, "overdue")
        )
        change = next((changes[own.change] for own in behind if own.change), None)
        if reason.node_id in target.health:
            change = told(reason.node_id, reason).get("change", change)
        shown |= {"change": change, "mutedUntil": seconds(muted_until(behind))}
    scope.more |= {
        "changes": list(changes),
        "incidents": {
            key: {
                "summary": own.summary,
                "told": own.told_words,
                "domains": own.domains,
                "mutedUntil": seconds(own.muted_until),
                # Neither a root cause nor an anomaly tells of it on the overview.
                "standsAlone": scope_of(own) == target.scope
                and key not in explained
                and own.kind not in ANOMALIES,
            }
            for key, own in incidents.items()
        },
        "mutes": [
            {"sentence": mute.sentence, "problems": mute.open_problems}
            for mute in alerts.mutes_in(target.scope)
        ],
    }
