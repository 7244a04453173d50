"""Bundles for OpenMetadata, made as `ingest` and `publish` make them but with no store."""

import json
from pathlib import Path

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.catalog.publish import Request, publish
from dbt_obs_dagster.catalog.workflow import workflow_yaml
from dbt_obs_dagster.domain.secrets import Scrubber
from dbt_obs_dagster.runs.ingest import ingest
from dbt_obs_dagster.settings import Settings

READER = Path(__file__).with_name("openmetadata_reader.py")


def publish_folder(target, output):
    settings = Settings(state_dir=output / "state")
    archive = Archive(settings)
    ingest(target, archive, settings.policy, Scrubber())
    publish(settings, archive, Request(str(output)), print)
    (output / "original").symlink_to(target)


def odd_target_folder(public_artifacts, folder):
    """Real artifacts, with what other dbt releases and users have been seen to write."""
    case = public_artifacts / "duck-1.11-build-noop"
    manifest = json.loads((case / "manifest.json").read_text())
    run = json.loads((case / "run_results.json").read_text())
    for node in manifest["nodes"].values():
        node["depends_on"]["macros"] = [None]
        if node["resource_type"] == "model":
            node["depends_on"]["nodes"].append(None)
            node["tags"] += ['a"b::c', "v1.2"]
            node["config"]["on_configuration_change"] = "rebuild"
            node["config"]["meta"] = {"openmetadata": {"glossary": "Sales.Order"}}
            node["columns"]["day"] = {"name": "day", "granularity": "fiscal_year"}
    manifest["metrics"]["metric.odd.conversions"] = {
        "name": "conversions",
        "type_params": {"conversion_type_params": {"entity": "user"}},
    }
    manifest["disabled"] = None
    first, *others = (r for r in run["results"] if r["unique_id"].startswith("test."))
    first["status"] = "reused"
    for result in others:
        result["status"] = "fail"
    folder.mkdir()
    (folder / "manifest.json").write_text(json.dumps(manifest))
    (folder / "run_results.json").write_text(json.dumps(run))
    return folder


def workflows_for_buckets(folder):
    paths = {scheme: folder / f"{scheme}.yaml" for scheme in ("s3", "gs", "az")}
    for scheme, path in paths.items():
        url, environ = f"{scheme}://lake/$HOME/latest", {"AZURE_STORAGE_ACCOUNT_NAME": "shop"}
        path.write_text(workflow_yaml(Settings().catalog, "warehouse", url, {}, environ))
    return {scheme: str(path) for scheme, path in paths.items()}
