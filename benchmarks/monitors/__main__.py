"""The monitors on public series, on simulated tables, and their cost in `record`.

`make bench-monitors ARGS=NAB_FOLDER` takes a clone of github.com/numenta/NAB. It exits 1 if the
target for the taxi series, the scenarios or the CPU time is missed.
"""

import argparse
import statistics
import sys
from pathlib import Path

from benchmarks.monitors import cost, public, scoring, simulated, values
from dbt_obs_dagster.monitors.rules.replay import replay

_PARTS = ("public", "series", "scenarios", "values", "cost")
_TABLES, _MOST_CPU_S = 2_000, 2


def quiet_series(seeds: range) -> None:
    print(f"{'Simulated series with no incident':42}    false days    would find a half")
    for name, make in simulated.QUIET.items():
        runs = [[row for row in replay(make(seed)) if row.status != "learning"] for seed in seeds]
        days = sum(len({row.at.date() for row in run}) for run in runs)
        false = sum(len({r.at.date() for r in run if r.status == "anomaly"}) for run in runs)
        halves = [r.value / 2 < r.expected_low for run in runs for r in run if r.value]
        print(f"{name:42}    {false:4}/{days:<5}    {statistics.fmean(halves):6.0%}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nab", type=Path, nargs="?", help="A clone of github.com/numenta/NAB.")
    parser.add_argument("--only", choices=_PARTS, action="append", help="May be repeated.")
    parser.add_argument("--tuning", action="store_true", help="Leave the held-out series unseen.")
    parser.add_argument("--named", default="", help="Only the scenarios with this in their name.")
    options = parser.parse_args()
    parts, is_met = options.only or _PARTS, True
    seeds = range(3) if options.tuning else range(100, 103)
    if "public" in parts:
        if not (options.nab and (options.nab / public.LABELS).exists()):
            parser.error("give the folder of a clone of github.com/numenta/NAB, or use --only.")
        is_met = public.compare(options.nab, public.HALVES[: 1 if options.tuning else 2])
    if "series" in parts:
        quiet_series(seeds)
    if "scenarios" in parts:
        for part in scoring.PARTS[: 1 if options.tuning else 2]:
            is_met &= scoring.score(part, options.named)
    if "values" in parts:
        for is_held_out in [False, True][: 1 if options.tuning else 2]:
            is_met &= values.score(is_held_out=is_held_out)
    if "cost" in parts:
        first, *later = cost.seconds_to_judge(_TABLES, runs=4)
        usual = statistics.median(later)
        print(f"Judging {_TABLES:,} tables: {usual:.2f} CPU s ({first:.2f} s the first time)")
        is_met &= usual <= _MOST_CPU_S
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())
