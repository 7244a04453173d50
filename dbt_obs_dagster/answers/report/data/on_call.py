"""The data of the reliability page, and the mutes."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from dbt_obs_dagster.answers.on_call import active_mutes
from dbt_obs_dagster.answers.reliability import words
from dbt_obs_dagster.answers.reliability.reading import read_models, read_track_record
from dbt_obs_dagster.answers.report.periods import PERIODS
from dbt_obs_dagster.answers.report.rows import Json, seconds
from dbt_obs_dagster.answers.rules.reliability import DomainReliability, Figures, reliability_of
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.costs.rules.totals import Period
from dbt_obs_dagster.domain.targets import ProjectTarget
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.store.store import Reader

# Each period is compared with the one before it, so a longer one would read most of the store.
_LONGEST_DAYS = 30
_MOST_INCIDENTS = 2000
_INCIDENTS = f"""select project_name, target_name, node_id, summary, domains, is_manual, was_muted,
        attempt_id, opened_at, told_at, resolved_at, channels, affected_model_count, what_changed
    from fct_incidents
    where resolved_at is null or resolved_at > ?
    order by case when resolved_at is null then 0 else 1 end, opened_at desc, incident_id
    limit {_MOST_INCIDENTS}"""


def on_call_data(
    settings: Settings, reader: Reader, scopes: Sequence[ProjectTarget], now: datetime
) -> list[Json]:
    """Returns an entry for each scope, in their order."""
    periods = {name: Period(d, now) for name, d in PERIODS.items() if d and d <= _LONGEST_DAYS}
    longest = Period(_LONGEST_DAYS, now)
    history = read_track_record(settings, reader, longest)
    models = {name: read_models(reader, period) for name, period in periods.items()}
    incidents = defaultdict(list)
    columns, rows = reader.query(_INCIDENTS, [longest.start])
    for project, target, *cells in rows:
        shown = (seconds(cell) if isinstance(cell, datetime) else cell for cell in cells)
        incidents[project, target].append(dict(zip(columns[2:], shown, strict=True)))
    mutes = []
    with suppress(OSError):
        mutes = active_mutes(Archive(settings), scopes)

    def views(scope: ProjectTarget, name: str) -> Json:
        found = reliability_of(history, models[name], [scope], periods[name])
        return {"total": _domain(found.total), "domains": list(map(_domain, found.domains))}

    return [
        {
            "periods": {name: views(scope, name) for name in periods},
            "incidents": incidents[scope],
            "mutes": [
                {"sentence": mute.sentence, "problems": mute.open_problems[:20]}
                for mute in mutes
                if mute.project_name in (None, scope[0]) and mute.target_name in (None, scope[1])
            ],
        }
        for scope in scopes
    ]


def _domain(row: DomainReliability) -> Json:
    return {
        "domain": row.domain,
        "now": _figures(row.current),
        "before": _figures(row.before),
        "failing": row.failing,
        "slowed": row.slowed,
    }


def _figures(figures: Figures | None) -> Json | None:
    if figures is None:
        return None
    sayings = (words.on_time, words.recovery, words.manual, words.manual_trouble)
    known = {say.__name__: text for say in sayings if (text := say(figures)) != words.UNKNOWN}
    return {"figures": figures, "texts": known}
