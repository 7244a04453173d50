"""What a retry has left to do, and which nodes an edit may have changed."""

import copy
import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dbt_obs_dagster.dbt_io.command import Command
from dbt_obs_dagster.dbt_io.manifests.fingerprints import Fingerprints, Surroundings
from dbt_obs_dagster.dbt_io.project_files import ProjectFiles
from dbt_obs_dagster.domain.records import Envelope, NodeResult, Policy, Record
from dbt_obs_dagster.runs.attempts.work_folders import parse_cache
from dbt_obs_dagster.runs.rules.retry import left_to_do
from dbt_obs_dagster.settings import Settings
from tests.support.artifacts import graph, node

SHOP = graph(
    node("model.a"),
    node("model.b", "model.a"),
    node("model.c"),
    node("test.on_a", "model.a", attached_to="model.a"),
    node("test.b_to_c", "model.b", "model.c", attached_to="model.b"),
)
PASSED = dict.fromkeys(SHOP.nodes, "success")


def attempt(statuses):
    envelope = Envelope(
        attempt_id="", started_at=datetime.now(UTC), policy=Policy(), planned=tuple(statuses)
    )
    results = [NodeResult(node_id=i, status=status) for i, status in statuses.items()]
    return Record(envelope=envelope, ending=None, results=results)


def test_a_failed_test_brings_its_own_model_back():
    earlier = [attempt(PASSED | {"test.b_to_c": "fail"})]
    assert left_to_do(set(), earlier, SHOP) == {"model.b", "test.b_to_c"}


def test_what_was_built_from_a_changed_node_is_built_again():
    earlier = [attempt(PASSED | {"model.c": "error"})]
    assert left_to_do(set(), earlier, SHOP, lambda _: {"model.a"}) == set(SHOP.nodes)


def test_what_passed_below_a_model_that_failed_is_built_again():
    earlier = [attempt(PASSED | {"model.a": "error"})]
    assert left_to_do(set(), earlier, SHOP) == set(SHOP.nodes) - {"model.c"}


def test_a_later_failure_outweighs_an_earlier_success():
    earlier = [attempt({"model.a": "error"}), attempt(PASSED)]
    assert "model.a" in left_to_do(set(), earlier, SHOP)


@given(
    st.fixed_dictionaries(
        dict.fromkeys(SHOP.nodes, st.sampled_from(["success", "fail", "skipped"]))
    )
)
def test_a_retry_is_never_empty_and_drops_nothing_unfinished(statuses):
    left = left_to_do(set(), [attempt(statuses)], SHOP)
    assert left >= {i for i, status in statuses.items() if status != "success"}
    assert set() < left <= set(SHOP.nodes)


def changed_nodes(before, after, variables_before, variables_after):
    then = Fingerprints.decode(before, Surroundings().as_recorded(variables_before))
    return Fingerprints.decode(after, Surroundings(variables_after)).changed_since(then)


def model(code, *parents, materialized="table"):
    return {
        "raw_code": code,
        "relation_name": None if materialized == "ephemeral" else "a table",
        "config": {"materialized": materialized},
        "depends_on": {"nodes": parents},
    }


def macro(name, sql=""):
    return {"name": name, "package_name": "shop", "macro_sql": sql}


MANIFEST = {
    "metadata": {"adapter_type": "duckdb"},
    "sources": {"source": {"relation_name": "raw.carts"}},
    "nodes": {
        "plain": model("select 1", materialized="view"),
        "child": model("select 1", "plain"),
        "staging": model("select 1", "source"),
        "inline": model("select\n{{ outer() }}", materialized="ephemeral"),
        "reads_inline": model("select 1", "inline"),
        "by_var": model("{{ var('days') }}"),
        "by_any_var": model("{{ var('days_' ~ kind) }}"),
        "test": model("{{ test_positive(**kwargs) }}", materialized="test"),
    },
    "macros": {
        "outer": macro("outer", "{{ adapter.dispatch('inner')() }}"),
        "inner": macro("duckdb__inner", "{{ env_var('REGION') }}"),
        "test": macro("test_positive"),
        "view": macro("materialization_view_duckdb"),
    },
}
VARIABLES = {"days": "1", "REGION": "1"}
INLINE = {"inline", "reads_inline"}


@pytest.mark.parametrize(
    ("path", "value", "changed"),
    [
        ("nodes plain raw_code", "select 2", {"plain"}),
        ("nodes plain description", "Words", set()),
        ("nodes plain config", {"materialized": "view", "tags": ["new"]}, set()),
        ("nodes plain config", {"materialized": "view", "post-hook": "grant"}, {"plain"}),
        ("nodes plain relation_name", "elsewhere", {"plain", "child"}),
        ("sources source relation_name", "raw.baskets", {"source", "staging"}),
        ("macros inner macro_sql", "2", INLINE),
        ("macros test macro_sql", "2", {"test"}),
        ("macros view macro_sql", "2", {"plain"}),
    ],
)
def test_which_nodes_an_edit_changes(path, value, changed):
    edited = copy.deepcopy(MANIFEST)
    section, name, key = path.split()
    edited[section][name][key] = value
    before, after = (json.dumps(manifest).encode() for manifest in (MANIFEST, edited))
    assert changed_nodes(before, after, VARIABLES, VARIABLES) == changed


@pytest.mark.parametrize(
    ("before", "changed"),
    [
        (VARIABLES | {"days": "2"}, {"by_var", "by_any_var"}),
        ({"days": "1"}, INLINE | {"by_any_var"}),
        (None, INLINE | {"by_var", "by_any_var"}),
    ],
)
def test_which_nodes_a_variable_changes(before, changed):
    manifest = json.dumps(MANIFEST).encode()
    assert changed_nodes(manifest, manifest, before, VARIABLES) == changed


@pytest.mark.parametrize(
    ("code", "variable"),
    [
        ("{{ env_var('REGION') }}", "REGION"),
        ('{{ env_var("TOKEN_TABLE", "none") }}', "TOKEN_TABLE"),
        ("{{ env_var('SCHEMA_' ~ target.name | upper) }}", "SCHEMA_DEV"),
        ("{{ env_var ('REGION') }}", "REGION"),
        ("{{ env_var(var='REGION') }}", "REGION"),
        ("{% set read = env_var %}{{ read('REGION') }}", "REGION"),
        ("{% set name = 'ENABLED' %}{{ env_var(name) }}", "ENABLED"),
    ],
)
def test_no_parse_is_reused_after_a_variable_has_changed(tmp_path, code, variable):
    (tmp_path / "models").mkdir()
    (tmp_path / "models" / "a.sql").write_text(code)

    def fingerprint(**environ):
        return ProjectFiles.of(Settings(project_dir=tmp_path), environ).fingerprint()

    assert fingerprint(**{variable: "one"}) != fingerprint(**{variable: "two"})
    assert fingerprint(**{variable: "one"}) == fingerprint(**{variable: "one", "OTHER": "two"})


def test_no_partial_parse_outlives_an_edit_of_a_macro(tmp_path):
    settings = Settings(project_dir=tmp_path)

    def cache_after(path, text):
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(text)
        return parse_cache(settings, Command("build"))

    first = cache_after("macros/names.sql", "one")
    assert cache_after("models/a.sql", "select 1") == first
    assert cache_after("macros/names.sql", "two") != first
