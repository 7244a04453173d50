"""Which edits change which part of a node's fingerprint, and what its Jinja reads."""
# ruff: noqa: E501

import copy

import pytest

from dbt_obs_dagster.dbt_io.manifests.fingerprints import Fingerprints, Surroundings
from dbt_obs_dagster.dbt_io.project_files import ProjectFiles
from dbt_obs_dagster.domain.project.fingerprints import differences
from dbt_obs_dagster.settings import Settings

DBTS = {
    "is_incremental": ("materializations", "{{ adapter.get_relation() }}"),
    "run_query": ("etc", "{% call statement('q') %}{% endcall %}"),
    "statement": ("etc", "{{ adapter.execute(caller()) }}"),
    "dateadd": ("utils", "{{ adapter.dispatch('dateadd', 'dbt')() }}"),
    "date_spine": ("utils", "{% call statement('n') %}{% endcall %}"),
    "create_table_as": ("relations", "{{ adapter.dispatch('create_table_as', 'dbt')() }}"),
    "generate_schema_name": ("get_custom_name", "x"),
}
OURS = {"outer": "{{ inner() }}", "inner": "{{ var('days') }}", "unused": "1"}
SOURCE = {
    "resource_type": "source",
    "relation_name": "raw.carts",
    "meta": {"external_location": "{year}.csv", "year": 2025, "owner": "ana"},
}


def taken(sql="", *, macros=None, variables=None, values=None, dbt="1.11", source=None, **keys):
    def macro(package, name, text, folder=""):
        own = {"name": name, "package_name": package, "original_file_path": f"macros/{folder}/m"}
        return f"macro.{package}.{name}", own | {"macro_sql": text}

    entry = {"raw_code": sql, "relation_name": "m", "depends_on": {"nodes": ["source"]}} | keys
    entry["config"] = {"materialized": "table"} | keys.get("config", {})
    manifest = {
        "metadata": {"project_name": "shop", "adapter_type": "duckdb", "dbt_version": dbt},
        "nodes": {"m": entry},
        "sources": {"source": SOURCE | {"meta": SOURCE["meta"] | (source or {})}},
        "macros": dict(macro("dbt", name, text, where) for name, (where, text) in DBTS.items())
        | dict(macro("shop", name, text) for name, text in (OURS | (macros or {})).items()),
    }
    around = Surroundings({"days": "1", "other": "1"} | (variables or {}), values or {}, {})
    return Fingerprints(copy.deepcopy(manifest), around).of("m")


DAYS, OTHER = {"variables": {"days": "2"}}, {"variables": {"other": "2"}}
UNUSED = {"macros": {"unused": "2"}}
HOOKED = {"config": {"post-hook": [{"sql": "delete from t where n > {{ outer() }}"}]}}
CONTRACT = {"config": {"contract": {"enforced": True}}}
COLUMNS = {"columns": {"id": {"data_type": "int", "constraints": [{"type": "not_null"}]}}}
CASES = [
    ({}, {"sql": "select 2"}, "code "),
    ({"sql": "a\nb"}, {"sql": "a\r\nb"}, None),
    ({}, {"config": {"of_next_year": 1}}, "config of_next_year"),
    ({}, {"of_next_year": 1}, "property of_next_year"),
    ({}, {"config": {"full_refresh": False}}, "config full_refresh"),
    ({}, {"config": {"grants": {"select": []}}}, "config grants"),
    ({}, {"config": {"grants": {}, "unique_key": None, "tags": ["a"]}, "description": "a"}, None),
    ({}, {"dbt": "1.12", "config": {"lookback": 1}}, "setting dbt"),
    ({}, {"variables": {"setting flags.new": "1"}}, "setting flags.new"),
    ({}, COLUMNS, None),
    (CONTRACT, COLUMNS, "property contract"),
    ({"config": {"persist_docs": {"relation": True}}}, {"description": "a"}, "description description"),
    ({"sql": "{{ model.meta.a }}"}, {"meta": {"a": 1}}, "description meta"),
    ({"sql": "{{ config.get('meta') }}"}, {"config": {"meta": {"a": 1}}}, "description config meta"),
    ({"sql": "{% test t(model) %}{{ model.name }}{% endtest %}"}, {"meta": {"a": 1}}, None),
    ({"sql": "{{ graph.sources }}"}, {"source": {"owner": "bo"}}, "setting graph"),
    ({"sql": "{{ graph.sources }}"}, {"description": "a"}, None),
    ({"sql": "{{ graph.nodes }}"}, {"description": "a"}, "setting graph"),
    ({}, {"source": {"year": 2026}}, "parent source"),
    ({}, {"source": {"owner": "bo"}}, None),
    ({"sql": "{{ outer() }}"}, {"macros": {"inner": "{{ var('days') }}1"}}, "macro macro.shop.inner"),
    ({"sql": "{{ outer() }}"}, DAYS, "variable days"),
    ({"sql": "{{ outer() }} unused other"}, OTHER | UNUSED, None),
    ({"sql": "{% for unused in [1] %}{{ unused }}{% endfor %}"}, UNUSED, None),
    ({"sql": "{% if a %}{% set unused = 1 %}{% endif %}{{ unused() }}"}, UNUSED, "macro macro.shop.unused"),
    ({"sql": "{% set f = unused %}{{ f() }}"}, UNUSED, "macro macro.shop.unused"),
    ({"sql": "{{ shop[name]() }}"}, UNUSED, "macro macro.shop.unused"),
    ({"sql": "{{ context[name]() }}"}, UNUSED, "macro macro.shop.unused"),
    ({"sql": "{{ un*****ed() }}"}, UNUSED, "macro macro.shop.unused"),
    ({"sql": "{{ var('days') }}", "values": {"days": ["{{ unused() }}"]}}, UNUSED, "macro macro.shop.unused"),
    ({"sql": "{{ var ('other') }}"}, OTHER, "variable other"),
    ({"sql": "{{ var(default='days', var_name='other') }}"}, OTHER, "variable other"),
    ({"sql": "{{ var('a' ~ b) }}"}, OTHER, "variable other"),
    ({"sql": "{% set get = var %}{{ get('other') }}"}, OTHER, "variable other"),
    ({"test_metadata": {"kwargs": {"values": "var('other')"}}}, OTHER, "variable other"),
    (HOOKED, DAYS, "build_variable days"),
    ({"sql": "{{ dbt.dateadd() }}"}, {"macros": {"duckdb__dateadd": "1"}}, "macro macro.shop.duckdb__dateadd"),
    ({"sql": "{{ dbt.dateadd() }}"}, {"macros": {"postgres__dateadd": "1"}}, None),
    ({}, {"macros": {"duckdb__dateadd": "1", "generate_schema_name": "y"}}, None),
    ({}, {"macros": {"duckdb__create_table_as": "x"}}, "build_macro macro.shop.duckdb__create_table_as"),
    ({}, {"macros": {"materialization_table_default": "x"}}, "build_macro macro.shop.materialization_table_default"),
    ({}, {"macros": {"materialization_view_default": "x"}}, None),
]  # fmt: skip


@pytest.mark.parametrize(("given", "edit", "part"), CASES, ids=repr)
def test_which_part_an_edit_changes(given, edit, part):
    old, new = taken(**given), taken(**given | edit)
    assert [" ".join(found) for found in differences(old, new)] == ([part] if part else [])
    assert (old.digest != new.digest) == bool(part)


@pytest.mark.parametrize(
    ("sql", "kinds"),
    [
        ("select statement, graph -- run_query {# {{ invocation_id }} #}", ""),
        ("{{ modules.re }} {{ modules.datetime.date(2025, 1, 1) }} {{ target.type }}", ""),
        ("{% set adapter = target.type %}{{ adapter }}", ""),
        ("{% if execute %}{% set n = 1 %}{% endif %}{{ n }}", ""),
        ("{% if execute %}{% set adapter = 1 %}{% endif %}{{ adapter.drop_schema() }}", "unknown"),
        ("{% set adapter = adapter %}", "unknown"),
        ("{{ run_started_at }}", "run"),
        ("{% set time = modules.datetime %}{{ time.date.today() }}", "run"),
        ("{{ [1, 2] | random }}", "run"),
        ("{{ target.name }}", "target"),
        ("{{ flags.WHICH }}", "command"),
        ("{% if is_incremental() %}{% endif %}", "own_table"),
        ("{{ adapter.get_columns_in_relation(ref('a')) }}", "columns"),
        ("{{ adapter.get_columns_in_relation(api.Relation.create('a')) }}", "columns unknown"),
        ("{{ run_query('select 1') }}", "query"),
        ("{{ dbt.date_spine('day') }}", "query"),
        ("{{ adapter.get_relation('a') }}", "unknown"),
        ("{{ env_var(name) }}", "unknown"),
        ("{{ of_next_year() }}", "unknown"),
        ("{{ 'open", "unknown"),
    ],
)
def test_what_jinja_reads_besides_the_project(sql, kinds):
    assert {read.kind for read in taken(sql).reads} == set(kinds.split())


def test_only_an_edit_of_the_jinja_changes_its_digest():
    sql = "{{ config(a=1) }} select a from t {% if is_incremental() %}\n where a > 1 {% endif %}"
    for old, new, is_same in [
        ("select a", "select b", True),
        ("a=1", "a=2", True),
        ("\n where", "\n\n    where", True),
        ("a > 1", "a > 2", False),
    ]:
        assert (taken(sql).jinja == taken(sql.replace(old, new)).jinja) == is_same


@pytest.mark.parametrize(
    ("text", "changed"),
    [
        ("version: '2'\nmodel-paths: [a]\nflags: {use_colors: false}", set()),
        ("flags: {of_next_year: true}\nlater: 1", {"setting flags.of_next_year", "setting later"}),
        ("dispatch: [{macro_namespace: dbt, search_order: [a]}]", {"setting dispatch.dbt"}),
    ],
)
def test_which_keys_of_the_project_file_are_settings(tmp_path, text, changed):
    def variables(more):
        (tmp_path / "dbt_project.yml").write_text(f"name: shop\n{more}")
        return ProjectFiles.of(Settings(project_dir=tmp_path), {}).fingerprint().variables

    assert {name for name, _ in variables("").items() ^ variables(text).items()} == changed
