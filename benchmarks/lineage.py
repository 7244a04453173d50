"""Column lineage: its speed, how much `impact` spares, and how much of a project is analysed.

Run it with `make bench-lineage`. It exits 1 if a target is missed.

    ARGS="--edits 100"           builds random edits with plain dbt, in place of the timing
    ARGS="--projects DIR..."     analyses the manifest.json and catalog.json in each folder
"""

import argparse
import json
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from benchmarks.processes import BIN, usage_of, verdict
from dbt_obs_dagster.archive.archive import Archive, Bundle
from dbt_obs_dagster.archive.contents.column_lineage import column_lineage
from dbt_obs_dagster.domain.records import Ending, Envelope, NodeResult, Policy, Record
from dbt_obs_dagster.domain.secrets import Scrubber
from dbt_obs_dagster.lineage.impact.baseline import from_state
from dbt_obs_dagster.lineage.rules.project import Analyser, CompiledProject
from dbt_obs_dagster.settings import load_settings

_WIDTH, _COLUMNS = 100, 20
# What `record` does for lineage, with its imports.
_STEP = """import sys
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.domain.memory import collect_rarely
from dbt_obs_dagster.lineage.update import update_lineage
from dbt_obs_dagster.settings import load_settings
collect_rarely()
archive = Archive(settings := load_settings())
update_lineage(settings, archive, [archive.record(sys.argv[1])])"""
_SQL = """with base as (select * from db.s.{one} where c1 is not null),
other as (select c0, sum(c2) as total, max(c3) as latest from db.s.{two} group by 1),
joined as (
    select base.*, other.total, other.latest,
        row_number() over (partition by base.c0 order by base.c4 desc) as recency
    from base left join other on base.c0 = other.c0
)
select c0, coalesce(total, 0) + c1 as c1, case when latest > c2 then latest else c2 end as c2,
    {others}
from joined where recency = 1"""


def _project(models: int) -> tuple[dict[str, Any], dict[str, str]]:
    """Layers of models that each join two parents, with two tests each."""
    nodes, compiled = {}, {}
    others = ", ".join(
        f"c{i}" if i % 3 else f"round(c{i} * 1.5 + c{i - 1}, 2) as c{i}" for i in range(3, _COLUMNS)
    )
    for number in range(models):
        node_id = f"model.bench.m{number}"
        parents = [f"m{max(0, number - _WIDTH - i)}" for i in (0, 1)] if number >= _WIDTH else []
        one, two = parents or ("raw_one", "raw_two")
        compiled[node_id] = _SQL.format(one=one, two=two, others=others)
        nodes[node_id] = {
            "name": f"m{number}",
            "database": "db",
            "schema": "s",
            "raw_code": compiled[node_id],
            "config": {"materialized": "table"},
            "depends_on": {"nodes": [f"model.bench.{parent}" for parent in parents]},
        }
        for test in ("unique", "not_null"):
            entry = {"name": f"{test}_m{number}", "depends_on": {"nodes": [node_id]}}
            nodes[f"test.bench.{test}_m{number}"] = entry
    metadata = {"project_name": "bench", "adapter_type": "snowflake"}
    return {"metadata": metadata, "nodes": nodes}, compiled


def speed(models: int) -> bool:
    manifest, compiled = _project(models)
    with tempfile.TemporaryDirectory() as name:
        Path(name, "dbt_project.yml").write_text("name: bench\n")
        Path(name, "dbt_obs.yml").write_text("project_dir: .\n")
        archive = Archive(load_settings(Path(name, "dbt_obs.yml")))

        def record(attempt_id: str) -> float:
            now = datetime.now(UTC)
            scope: dict[str, Any] = {"project_name": "bench", "target_name": "prod"}
            built = Record(
                envelope=Envelope(attempt_id=attempt_id, started_at=now, policy=Policy(), **scope),
                ending=Ending(status="success", finished_at=now),
                manifest_id=archive.put_manifest(json.dumps(manifest).encode()),
                results=[NodeResult(node_id=i, status="success") for i in manifest["nodes"]],
                compiled_sql=compiled,
            )
            archive.seal(Bundle(built))
            return usage_of([sys.executable, "-c", _STEP, attempt_id], Path(name)).cpu_s

        first, unchanged = record("first"), record("unchanged")
        edited = f"model.bench.m{models // 2}"
        compiled[edited] = compiled[edited].replace("0) + c1", "0) + c5")
        manifest["nodes"][edited]["raw_code"] = compiled[edited]
        after_edit = record("edited")
        lineage = column_lineage(archive, "bench", "prod")
    assert "c5" in [edge.parent_column for edge in lineage.edges_into(edited, "c1")]
    assert not any(node.unknown for node in lineage.nodes.values())
    edges = sum(len(node.edges) for node in lineage.nodes.values())
    print(f"{models:,} models of {_COLUMNS} columns, {edges:,} edges")
    print(f"Nothing changed: {unchanged:.2f} CPU s. One edit / nothing: {after_edit / first:.2f}")
    return verdict("From nothing", first, 60, "CPU s") | verdict(
        "After one edit", after_edit, 2, "CPU s"
    )


def spared(edits: int) -> bool:
    from tests.support.random_models import RandomGraph, try_with_dbt

    with tempfile.TemporaryDirectory() as name:

        def impact(*arguments: str) -> Any:
            return json.loads(subprocess.check_output([BIN / "dbt-obs", *arguments], cwd=name))

        trial = try_with_dbt(Path(name), list(map(RandomGraph, range(edits))), BIN / "dbt", impact)
    print(f"{edits} edits. Tables and views that")
    print(f"  state:modified+ selects {len(trial.state_modified):5}")
    print(f"  impact names            {len(trial.named):5}")
    print(f"  really changed          {len(trial.changed):5}")
    print(f"  failed to build         {len(trial.failed):5}")
    return verdict("Changed, and not named", len(trial.changed - trial.named), 0) | verdict(
        "Failed, and not named", len(trial.failed - trial.named), 0
    )


def coverage(folder: Path) -> bool:
    version = from_state(folder, Scrubber([]), None).version(None)[0]
    analyser = Analyser(CompiledProject(version.graph, version.sql, version.columns))
    models = {i: analyser.of(i) for i in version.graph.nodes if i.startswith("model.")}
    analysed = {i: analysis for i, analysis in models.items() if not analysis.unknown}
    checked = [i for i in analysed if i in version.columns]
    same = sum(tuple(analysed[i].columns) == version.columns[i] for i in checked)
    print(f"{version.graph.project_name} on {version.graph.adapter_type}:")
    print(f"  {len(analysed)} of {len(models)} models analysed")
    in_part = sum(bool(analysis.not_understood) for analysis in analysed.values())
    print(f"  {in_part} of those have an expression that is not understood")
    print(f"  {same} of the {len(checked)} in its catalog have the same columns, in the same order")
    return verdict("  Not analysed", 100 - 100 * len(analysed) / len(models), 5, "%")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=2000)
    parser.add_argument("--edits", type=int)
    parser.add_argument("--projects", type=Path, nargs="+")
    options = parser.parse_args()
    if options.projects:
        return max(map(coverage, options.projects))
    return spared(options.edits) if options.edits else speed(options.models)


if __name__ == "__main__":
    sys.exit(main())
