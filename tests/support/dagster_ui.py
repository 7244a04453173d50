"""What Dagster's UI shows, from the GraphQL schema that it asks and the rules that it draws by."""

import json
import re
from contextlib import contextmanager
from dataclasses import dataclass
from uuid import uuid4

_METADATA = """metadataEntries { label
    ... on TextMetadataEntry { value: text }
    ... on MarkdownMetadataEntry { markdown: mdStr }
    ... on UrlMetadataEntry { url }
    ... on PathMetadataEntry { path }
    ... on IntMetadataEntry { intValue }
    ... on FloatMetadataEntry { floatValue }
    ... on PipelineRunMetadataEntry { runId }
    ... on TableMetadataEntry { table { records } } }"""
# The fields are those of the UI's AssetGraphLiveQuery, and of an asset's overview and checks.
_ASSET = """query($key: AssetKeyInput!) {
    assetsLatestInfo(assetKeys: [$key]) {
        inProgressRunIds unstartedRunIds latestRun { id status endTime } }
    assetNodes(assetKeys: [$key]) {
        METADATA
        assetMaterializations(limit: 1) { runId timestamp METADATA }
        assetChecksOrError { ... on AssetChecks { checks { name
            executionForLatestMaterialization {
                status evaluation { severity description METADATA } } } } } } }""".replace(
    "METADATA", _METADATA
)
_RESULTS = {"SUCCEEDED": "Passed", "EXECUTION_FAILED": "Execution failed", "SKIPPED": "Skipped"}


@dataclass
class Check:
    # Passed, Warning, Failed, Execution failed, Skipped, In progress or Not evaluated.
    result: str
    description: str
    metadata: dict


@dataclass
class Asset:
    # Materialized, Never materialized, Failed or Materializing.
    status: str
    # The run that "Failed" links to.
    failed_in: str | None
    checks: dict[str, Check]
    # The overview's table: that of the last materialization, over that of the definition.
    metadata: dict

    @property
    def why(self):
        """The check that says what `dbt-obs why` says."""
        [check] = [c for name, c in self.checks.items() if name.endswith("dbt_obs_status")]
        return check

    @property
    def results(self):
        return {name: check.result for name, check in self.checks.items()}

    @property
    def tally(self):
        return f"{list(self.results.values()).count('Passed')} / {len(self.checks)} Passed"

    @property
    def is_red(self):
        failures = {"Failed", "Execution failed"}
        return self.status == "Failed" or not failures.isdisjoint(self.results.values())


class DagsterUi:
    def __init__(self, graphql):
        """`graphql` takes a query and its variables, as `DevServer.graphql` does."""
        self.graphql = graphql

    def asset(self, key):
        """`key` is as the UI writes it: `orders`, `raw/ads` or `dbt_obs/report`."""
        found = self.graphql(_ASSET, key={"path": key.split("/")})
        [latest], [node] = found["assetsLatestInfo"], found["assetNodes"]
        built = next(iter(node["assetMaterializations"]), None)
        failed_in = _run_that_failed(latest["latestRun"], built)
        status = "Failed" if failed_in else "Materialized" if built else "Never materialized"
        return Asset(
            "Materializing" if latest["inProgressRunIds"] or latest["unstartedRunIds"] else status,
            failed_in,
            {c["name"]: _check(c) for c in node["assetChecksOrError"]["checks"]},
            _metadata(node) | _metadata(built),
        )


@contextmanager
def dagster_ui(workspace):
    """The UI of a workspace's two code locations as they would load now, with no server."""
    import dagster as dg
    from dagster._core.remote_origin import InProcessCodeLocationOrigin
    from dagster._core.test_utils import InProcessTestWorkspaceLoadTarget
    from dagster._core.types.loadable_target_origin import LoadableTargetOrigin
    from dagster._core.workspace.context import WorkspaceProcessContext
    from dagster_graphql.test.utils import execute_dagster_graphql

    from dbt_obs_dagster.orchestration.observer import definitions as observer
    from dbt_obs_dagster.orchestration.pipelines import definitions as pipelines

    # Dagster loads definitions by a module's attribute, and remembers them under that name.
    name, settings = f"definitions_{uuid4().hex}", workspace.settings
    globals()[name] = dg.Definitions.merge(
        pipelines.build_definitions(settings), observer.build_definitions(settings)
    )
    origin = InProcessCodeLocationOrigin(LoadableTargetOrigin(module_name=__name__, attribute=name))
    try:
        with (
            workspace.instance() as instance,
            WorkspaceProcessContext(instance, InProcessTestWorkspaceLoadTarget(origin)) as process,
        ):
            yield DagsterUi(
                lambda query, **variables: (
                    execute_dagster_graphql(process.create_request_context(), query, variables).data
                )
            )
    finally:
        del globals()[name]


def _run_that_failed(run, built):
    """The UI's `shouldDisplayRunFailure`."""
    if not run or run["status"] != "FAILURE":
        return None
    if built and (built["runId"] == run["id"] or int(built["timestamp"]) > run["endTime"] * 1000):
        return None
    return run["id"]


def _check(check):
    if (execution := check["executionForLatestMaterialization"]) is None:
        return Check("Not evaluated", "", {})
    evaluation = execution["evaluation"] or {}
    result = _RESULTS.get(execution["status"], "In progress")
    if execution["status"] == "FAILED":
        result = "Warning" if evaluation["severity"] == "WARN" else "Failed"
    # The UI draws a description as Markdown.
    description = re.sub(r"\\(.)", r"\1", evaluation.get("description") or "")
    return Check(result, description, _metadata(evaluation))


def _metadata(holder):
    shown = {}
    for entry in (holder or {}).get("metadataEntries", ()):
        value = next((value for field, value in entry.items() if field != "label"), None)
        is_table = "table" in entry
        shown[entry["label"]] = list(map(json.loads, value["records"])) if is_table else value
    return shown
