"""The data of the reliability page, for `assets/reliability.js`."""

import math
from collections.abc import Mapping, Sequence
from datetime import datetime, time

from dbt_obs_dagster.alerts.rules.problems import TOLD_BY_A_HOLD
from dbt_obs_dagster.answers.reliability import words
from dbt_obs_dagster.answers.reliability.reading import read_models, read_track_record
from dbt_obs_dagster.answers.report.periods import PERIODS
from dbt_obs_dagster.answers.report.rows import Json, seconds
from dbt_obs_dagster.answers.rules.reliability import (
    DomainReliability,
    Figures,
    Outage,
    TrackRecord,
    reliability_of,
    trend_of,
    within,
)
from dbt_obs_dagster.costs.rules.totals import Period
from dbt_obs_dagster.domain.targets import ProjectTarget
from dbt_obs_dagster.domain.text import counted
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.store.store import Reader

# Each period is compared with the one before it, so a longer one would read most of the store.
_LONGEST_DAYS = 30
_MOST_INCIDENTS = 2000
_INCIDENTS = """select incident_id, project_name, target_name, kind, node_id, summary, domains,
        is_manual, was_muted, attempt_id, opened_at, resolved_at, channels, affected_model_count,
        what_changed, git_commit
    from fct_incidents where resolved_at is null or resolved_at > ?"""


def reliability_data(
    settings: Settings, reader: Reader, scopes: Sequence[ProjectTarget], now: datetime
) -> dict[ProjectTarget, Json]:
    periods = {name: Period(d, now) for name, d in PERIODS.items() if d and d <= _LONGEST_DAYS}
    longest = Period(_LONGEST_DAYS, now)
    history = read_track_record(settings, reader, longest)
    models = {name: read_models(reader, period) for name, period in periods.items()}
    columns, rows = reader.query(_INCIDENTS, [longest.start])
    stored = {row[0]: dict(zip(columns, row, strict=True)) for row in rows}

    def views(scope: ProjectTarget, name: str) -> Json:
        period = periods[name]
        found, own = (
            reliability_of(history, models[name], [scope], period),
            within(history, [scope], period),
        )
        return {
            "total": _domain(found.total, own, period),
            "domains": [_domain(d, own.of_domains({d.domain}), period) for d in found.domains],
        }

    return {
        scope: {
            "periods": {name: views(scope, name) for name in periods},
            **_incidents(scope, within(history, [scope], longest), periods, stored),
        }
        for scope in scopes
    }


def _incidents(
    scope: ProjectTarget, history: TrackRecord, periods: Mapping[str, Period], stored: Json
) -> Json:
    """Each says in which periods the figures count it, so that a list agrees with its count."""
    counted_in = {name: set(history.incidents_of(period)) for name, period in periods.items()}
    rows = [
        _merged(outage, members) | {"countedIn": [n for n in periods if outage in counted_in[n]]}
        for outage in history.outages
        if (members := [stored[i] for i in outage.incident_ids if i in stored])
    ]
    for hold in (_row(r) for r in stored.values() if r["kind"] == "held" and _scope(r) == scope):
        if not _tell_with(hold, rows):
            rows.append(hold | {"countedIn": [], "is_hold": True})
    rows.sort(key=lambda row: (row["resolved_at"] is not None, -row["opened_at"], row["summary"]))
    return {"incidents": rows[:_MOST_INCIDENTS], "unlisted": len(rows[_MOST_INCIDENTS:])}


def _scope(stored: Json) -> ProjectTarget:
    return stored["project_name"], stored["target_name"]


def _tell_with(hold: Json, rows: Sequence[Json]) -> bool:
    """A hold counts as its source's trouble, and its alert was that trouble's, so they are one."""
    troubles = [
        row
        for row in rows
        if row["node_id"] == hold["node_id"] and row["kind"] in TOLD_BY_A_HOLD
        if row["opened_at"] <= (hold["resolved_at"] or math.inf)
        if hold["opened_at"] < (row["resolved_at"] or math.inf)
    ]
    for row in troubles:
        row["is_hold"], row["ids"] = True, [*row["ids"], *hold["ids"]]
        for name in ("channels", "affected_model_count"):
            row[name] = row[name] or hold[name]
    return bool(troubles)


def _merged(outage: Outage, members: Sequence[Json]) -> Json:
    row = _row(members[0]) | {"resolved_at": seconds(outage.resolved_at)}
    if (count := len(outage.incident_ids)) == 1:
        return row
    return row | {
        "summary": f"{counted(count, 'model')} became overdue together",
        "node_id": None,
        "node_ids": sorted(member["node_id"] for member in members),
        "was_muted": all(member["was_muted"] for member in members),
        "ids": outage.incident_ids,
    }


def _row(stored: Json) -> Json:
    row = {k: seconds(cell) if isinstance(cell, datetime) else cell for k, cell in stored.items()}
    del row["project_name"], row["target_name"]
    row["ids"] = [row.pop("incident_id")]
    return row


def _domain(row: DomainReliability, history: TrackRecord, period: Period) -> Json:
    days = trend_of(history, period)
    return {
        "domain": row.domain,
        "now": _figures(row.current),
        "before": _figures(row.before),
        "failing": row.failing,
        "slowed": row.slowed,
        "causes": row.causes,
        "days": [[seconds(datetime.combine(day.date, time.min)), *day[1:]] for day in days],
    }


def _figures(figures: Figures | None) -> Json | None:
    if figures is None:
        return None
    sayings = (words.on_time, words.recovery, words.manual, words.manual_trouble)
    known = {say.__name__: text for say in sayings if (text := say(figures)) != words.UNKNOWN}
    return {"figures": figures, "texts": known}
