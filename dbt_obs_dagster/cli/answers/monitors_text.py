"""The monitors' results as text, for `monitor` and `status`."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from dbt_obs_dagster.cli.output import note, say
from dbt_obs_dagster.cli.tables import print_table
from dbt_obs_dagster.domain.targets import title_of
from dbt_obs_dagster.domain.text import counted, moment
from dbt_obs_dagster.domain.text import listed as name_some

if TYPE_CHECKING:
    from dbt_obs_dagster.monitors.listing import Listed
    from dbt_obs_dagster.monitors.rules.replay import Replayed
    from dbt_obs_dagster.monitors.rules.results import Gap, Standing

_NONE = "-"
_SHOWN, _GAPS = 6, 10


def print_listed(found: "Sequence[Listed]") -> None:
    several = len({listed.standing.scope for listed in found}) > 1
    rows = [
        [
            *[title_of(listed.standing.scope)] * several,
            listed.result.name,
            listed.result.title,
            listed.result.found,
            listed.result.expected or _NONE,
            f"{listed.result.since or listed.result.measured_at:%Y-%m-%d %H:%M}",
            _state(listed),
        ]
        for listed in found
    ]
    if rows:
        columns = ["table", "monitor", "found", "expected", "since (UTC)", "status"]
        print_table(["project"] * several + columns, rows)


def _state(listed: "Listed") -> str:
    if listed.ended_at:
        return f"ended at {listed.ended_at:%H:%M}"
    if listed.follows_its_table:
        return "follows its other anomaly"
    return f"follows {listed.cause}" if listed.cause else listed.result.status


def print_watched(standings: "Sequence[Standing]", *, has_anomalies: bool, is_off: bool) -> None:
    if is_off:
        print("No table is watched, as `table_state.enabled` is false.")
        return
    tables = [results for standing in standings for results in standing.results.values() if results]
    if not tables:
        print("No table is monitored yet. Each is read after a run, and judged by `record`.")
        return
    statuses = Counter(result.status for results in tables for result in results)
    last = max(result.measured_at for results in tables for result in results)
    start = "\n" if has_anomalies else "No anomalies in the last 24 hours. "
    print(
        f"{start}{counted(len(tables), 'table')} monitored, last at {moment(last)}: "
        f"{counted(statuses['pass'], 'monitor')} passing, {statuses['learning']:,} learning."
    )


def print_gaps(gaps: "Sequence[Gap]", *, is_whole: bool) -> None:
    """Unless `is_whole`, it names only a few tables for each reason."""
    tables: dict[tuple[str, str], list[str]] = defaultdict(list)
    for gap in gaps:
        tables[gap.what, gap.why].append(gap.name)
    if not tables:
        return say("Everything is watched.") if is_whole else None
    say(*[""] * (not is_whole), "Not watched:")
    shown = sorted(tables.items(), key=lambda item: -len(item[1]))[: None if is_whole else _GAPS]
    for (what, why), names in shown:
        say(f"- {name_some(sorted(names), len(names) if is_whole else 3)} ({what}): {why}")
    if not is_whole and (len(shown) < len(tables) or len(shown[0][1]) > 3):
        say("`dbt-obs monitor --not-watched` lists it all.")
    return None


def status_lines(found: "Sequence[Listed]") -> Iterator[str]:
    roots = [listed for listed in found if not listed.cause] or list(found)
    following = Counter(
        listed.result.explained_by for listed in found if not listed.follows_its_table
    )
    for result in (listed.result for listed in roots[:_SHOWN]):
        below = following[result.node_id]
        effect = f" It explains {below:,} more downstream." if below else ""
        yield f"{result.name} {result.words}.{effect}"
    if len(roots) > _SHOWN:
        yield f"and {len(roots) - _SHOWN:,} more: see `dbt-obs monitor`"


def print_replay(judged: "Sequence[Replayed]") -> None:
    # Laying out a table would take longer than the replay.
    print(f"{'at':25} {'value':>14} {'expected_low':>14} {'expected_high':>14}  status")
    for row in judged:
        figures = (row.value, row.expected_low, row.expected_high)
        cells = (f"{_rounded(figure):>14}" for figure in figures)
        say(f"{row.at.isoformat(' ', 'seconds'):25} {' '.join(cells)}  {row.status}")
    sys.stdout.flush()
    statuses = Counter(row.status for row in judged)
    note(
        f"{counted(len(judged), 'point')}: {statuses['anomaly']:,} anomalous, "
        f"{statuses['pass']:,} passing, {statuses['learning']:,} learning."
    )


def _rounded(figure: float | None) -> str:
    return _NONE if figure is None else format(figure, ",.0f" if abs(figure) >= 1e5 else ",.6g")
