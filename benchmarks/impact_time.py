"""What `impact --base` takes for one edit, beside what plain dbt needs to tell what is affected.

That is to parse the base, and to compile what is affected on the other side. All start cold, as in
a pull request's job. Run it with `make bench-impact_time`. It exits 1 if the target is missed.
"""

import argparse
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.generated_project import generate
from benchmarks.mutations.product import commit_all
from benchmarks.processes import Usage, middle, usage_of, verdict

_TARGET = 1.3


def cold(folder: Path, *command: str) -> Usage:
    for cache in (".dbt_obs", "target", "project/target"):
        shutil.rmtree(folder / cache, ignore_errors=True)
    return usage_of(list(command), folder)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        top = Path(name)
        root, project, base = top / "repository", top / "repository" / "project", top / "base"
        generate(project, options.models)
        (root / "dbt_obs.yml").write_text("project_dir: project\n")
        commit_all(root)
        shutil.copytree(project, base)
        # The warehouse holds what the base built, as it does for a real pull request.
        usage_of(["dbt", "run"], base)
        # The edit is at the top of a chain, so that one model in fifteen is affected.
        edited = project / "models" / "model_0.sql"
        edited.write_text(edited.read_text().replace("select id", "select id + 1 as id"))
        affected = ("--select=state:modified+", f"--state={base / 'target'}")
        # `--fail-on` stops the benchmark if impact wrongly finds a break, and so does less work.
        impact = ("dbt-obs", "impact", "--base=main", "--json", "--fail-on=breaking")
        parse, compile_, ours = middle(
            options.rounds,
            {
                "dbt parse of the base": partial(cold, base, "dbt", "parse"),
                "dbt compile of what is affected": partial(
                    cold, project, "dbt", "compile", *affected
                ),
                "dbt-obs impact --base": partial(cold, root, *impact),
            },
        )
    missed = verdict("impact / dbt, CPU", ours.cpu_s / (parse.cpu_s + compile_.cpu_s), _TARGET)
    wall = ours.wall_s / (parse.wall_s + compile_.wall_s)
    return int(verdict("impact / dbt, wall time", wall, _TARGET) or missed)


if __name__ == "__main__":
    sys.exit(main())
