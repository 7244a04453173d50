"""Real artifacts from dbt 0.20 to 2.0, with the counts that SOURCES.tsv expects."""

import csv
import json

import pytest


@pytest.fixture(scope="module")
def ingested(module_workspace, public_artifacts):
    (module_workspace.root / "dbt_obs.yml").rename(module_workspace.root / "aside.yml")
    outcome = module_workspace.cli(
        "ingest", *sorted(filter(lambda p: p.is_dir(), public_artifacts.iterdir()))
    )
    (module_workspace.root / "aside.yml").rename(module_workspace.root / "dbt_obs.yml")
    return outcome


def invocation_of(path):
    return json.loads(path.read_bytes())["metadata"]["invocation_id"]


def test_only_the_folder_from_before_dbt_1_is_refused(ingested):
    assert ingested.code == 2
    [refusal] = ingested.err.splitlines()
    assert "bq-0.21-run-fail" in refusal
    assert "unsupported schema version" in refusal


def test_executions_match_the_expected_counts(ingested, module_workspace, public_artifacts):
    with (public_artifacts / "SOURCES.tsv").open() as listing:
        cases = [c for c in csv.DictReader(listing, delimiter="\t") if c["command"] != "-"]
    assert len(cases) > 10
    for case in cases:
        if case["dbt_version"].startswith("0."):
            continue
        attempt = invocation_of(public_artifacts / case["case"] / "run_results.json")
        held = module_workspace.query("from fct_invocations where attempt_id = ?", attempt)
        assert len(held) == 1, case["case"]
        counts = module_workspace.query(
            "select status || '=' || count(*) from fct_node_executions where attempt_id = ? "
            "group by status",
            attempt,
        )
        executes = case["command"] in ("run", "build", "test")
        expected = case["status_counts"].split(",") if executes else []
        assert sorted(row[0] for row in counts) == sorted(expected), case["case"]


def test_sources_from_another_invocation_are_an_attempt(
    ingested, module_workspace, public_artifacts
):
    attempt = invocation_of(public_artifacts / "bq-1.8-freshness" / "sources.json")
    assert module_workspace.query(
        "select command, count(*) from fct_invocations join fct_source_freshness "
        "using (attempt_id) where attempt_id = ? group by all",
        attempt,
    ) == [("source freshness", 13)]


def test_a_manifest_alone_fills_dim_nodes(workspace, public_artifacts):
    assert workspace.cli("ingest", public_artifacts / "pg-1.6-versioned-models").code == 0
    assert workspace.query("select count(*) from fct_invocations") == [(0,)]
    versions = "select version from dim_nodes where name = 'customers' order by 1"
    assert workspace.query(versions) == [("1",), ("2",)]


def test_dbt_2s_skipped_ephemeral_models_are_no_failure(ingested, module_workspace):
    assert module_workspace.query(
        "select i.status, count(*), count(blocked_by) from fct_node_executions e join "
        "fct_invocations i using (attempt_id) where dbt_version like '2.%' "
        "and e.status = 'skipped' group by all"
    ) == [("success", 3, 0)]


def test_catalogs_are_recorded(ingested, module_workspace):
    [(relations, counted)] = module_workspace.query(
        "select count(distinct bundle_id), count(row_count) from raw_catalog_relations"
    )
    assert relations == 4
    assert counted > 0


def test_ingesting_again_changes_nothing(ingested, module_workspace, public_artifacts):
    size = "select (select count(*) from raw_bundles), (select count(*) from raw_node_results)"
    before = module_workspace.query(size)
    again = module_workspace.cli("ingest", *public_artifacts.glob("[dprs]*-*"))
    assert again.code == 0
    assert all("already recorded" in line for line in again.out.splitlines())
    assert module_workspace.query(size) == before


@pytest.mark.e2e
def test_the_marts_pass_their_own_dbt_tests(ingested, module_workspace):
    from dbt_obs_dagster.store.marts.build import ensure_marts
    from dbt_obs_dagster.store.store import open_store

    settings = module_workspace.settings
    assert ensure_marts(settings, module_workspace.archive, open_store(settings), test=True)
