"""Mutates dbt projects by machine, and holds `impact`, its diff and reuse against plain dbt.

Run it with `make bench-mutations ARGS='--projects FOLDER...'`. Each folder needs its packages, and
a profiles.yml whose default target is on DuckDB. It is only read, but its hooks and Python models
do run. It exits 1 if a target is missed.
"""

import argparse
import os
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from benchmarks.mutations import joins, scores
from benchmarks.mutations.product import BASELINES
from benchmarks.mutations.trial import Options, Trial
from benchmarks.processes import verdict
from dbt_obs_dagster.settings.installation import BUNDLED_DBT_VARIABLE
from tests.support import warm_dbt


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--projects", type=Path, nargs="+", required=True, metavar="FOLDER")
    add("--mutations", type=int, default=112, help="of each project")
    add("--work", type=Path, help="keeps the verdicts here; delete it if a project changes")
    add("--only", choices=("judge", "impact", "reuse", "diff"))
    add("--ids", nargs="+", default=["*"], metavar="PATTERN", help="such as shop-007 or 'shop-01*'")
    add("--kinds", nargs="+", default=["*"], metavar="PATTERN", help="such as 'sql: change_*'")
    add("--changing", action="store_true", help="diffs only the mutations that change rows")
    add("--kills", type=int, default=1, help="how many diffs of each project to kill at each step")
    add("--baselines", nargs="+", choices=BASELINES, default=BASELINES, help="taken in turn")
    add("--jobs", type=int, default=1, help="how many projects to work on at once")
    add("--resume", action="store_true", help="keeps the scores of an earlier run in --work")
    add("--look", action="store_true", help="leaves the first of --ids in --work, to run by hand")
    given = parser.parse_args()
    given.projects = [project.resolve() for project in given.projects]
    if len({project.name for project in given.projects}) < len(given.projects):
        parser.error("The projects' folders need different names.")
    if not given.work and (given.look or given.resume):
        parser.error("--look and --resume need --work.")
    if given.work and any(given.work.resolve().is_relative_to(p) for p in given.projects):
        parser.error("--work must be outside of the projects.")
    return given


def report(counts: dict[str, Counter[str]]) -> bool:
    """Prints the counts and the targets, and says whether any was missed."""
    total = sum(counts.values(), Counter[str]())
    columns = counts | {"all": total}
    print(f"\n{'':70}", *(f"{project[:13]:>13}" for project in columns))
    for name in sorted(total):
        print(f"{name:70}", *(f"{column[name]:13}" for column in columns.values()))
    targets = []
    if total[scores.FAILURES] or total[scores.HARMLESS] or total[scores.NO_ANSWER]:
        none = (scores.UNNAMED, scores.NOT_BREAKING, scores.NO_ANSWER, scores.NAMED_WITH_NO_EDIT)
        targets += [(name, total[name], 0) for name in none]
        share = total[scores.CRIED_WOLF] / max(total[scores.HARMLESS], 1)
        targets.append((f"share of {scores.CRIED_WOLF}", share, 0.05))
    if total["models"]:
        targets.append((scores.TABLES_DIFFER, total[scores.TABLES_DIFFER], 0))
        share = total[scores.STEADY_REBUILT] / max(total[scores.STEADY], 1)
        targets.append(("share of the models with no clock that were rebuilt", share, 0.2))
    if total["diffs"] or total[joins.NO_DIFF]:
        none_of = (
            joins.WRONG_COUNTS,
            joins.WRONG_FIGURES,
            joins.UNSEEN,
            joins.WRITES,
            joins.NO_DIFF,
        )
        targets += [(name, total[name], 0) for name in none_of]
    print()
    return sum(verdict(*target) for target in targets) > 0


def main() -> int:
    given = arguments()
    options = Options(
        given.mutations,
        given.ids,
        given.only,
        given.baselines,
        given.resume,
        given.kinds,
        given.changing,
        given.kills,
    )
    os.environ |= {"DO_NOT_TRACK": "1", "DAGSTER_DISABLE_TELEMETRY": "yes", "DAGSTER_HOME": ""}
    with ExitStack() as stack:
        work = (given.work or Path(stack.enter_context(tempfile.TemporaryDirectory()))).resolve()
        os.environ[BUNDLED_DBT_VARIABLE] = str(stack.enter_context(warm_dbt.serving()))
        if given.look:
            for project in given.projects:
                Trial(project, work / project.name, options).look()
            return 0

        def run(project: Path) -> tuple[str, Counter[str]]:
            return project.name, Trial(project, work / project.name, options).run()

        with ThreadPoolExecutor(given.jobs) as threads:
            return int(report(dict(threads.map(run, given.projects))))


if __name__ == "__main__":
    sys.exit(main())
