"""What reuse takes from a node's fingerprint: its doubts, and what it may write."""

from dataclasses import replace

import msgspec
import pytest

from dbt_obs_dagster.dbt_io.manifests.fingerprints import Fingerprints, Surroundings
from dbt_obs_dagster.dbt_io.manifests.manifest import decode_graph
from dbt_obs_dagster.runs.reuse.code import Setup, read_code

SETUP = Setup("build", False, "dev")
DBTS = {
    "is_incremental": "{{ adapter.get_relation() }}",
    "run_query": "{{ adapter.execute(sql) }}",
    "create_table_as": "{% macro m(relation) %} create table {{ relation }} {% endmacro %}",
}
MODEL, HOOK, SOURCE = "model.shop.m", "operation.shop.h", "source.shop.raw.carts"


def code(sql="", *, macros=None, parent="", setup=SETUP, hook=None, meta=None, **config):
    def node(name, raw, settings, parents=(), kind="model"):
        return {
            "name": name,
            "database": "db",
            "schema": "s",
            "relation_name": name,
            "resource_type": kind,
            "raw_code": raw,
            "language": settings.pop("language", "sql"),
            "config": {"materialized": "table"} | settings,
            "depends_on": {"nodes": parents},
        }

    def macro(package, name, text):
        own = {"name": name, "package_name": package, "original_file_path": "macros/m.sql"}
        return f"macro.{package}.{name}", own | {"macro_sql": text}

    source = {"source_name": "raw", "schema": "raw", "meta": meta or {}}
    manifest = {
        "metadata": {"project_name": "shop", "adapter_type": "duckdb"},
        "nodes": {
            "model.shop.inlined": node("inlined", parent, {"materialized": "ephemeral"}),
            MODEL: node("m", sql, config, ["model.shop.inlined", SOURCE]),
            HOOK: node("shop-on-run-end-0", hook or "", {}, kind="operation"),
        },
        "sources": {SOURCE: node("carts", "", {}, kind="source") | source},
        "macros": dict(macro("dbt", *own) for own in DBTS.items())
        | dict(macro("shop", *own) for own in (macros or {}).items()),
    }
    graph = decode_graph(msgspec.json.encode(manifest))
    codes = read_code(Fingerprints(manifest, Surroundings(project={})), graph, setup)
    return codes[HOOK if hook else MODEL]


def test_the_target_always_counts_and_the_command_only_where_it_is_read():
    run, prod = replace(SETUP, command="run"), replace(SETUP, target="prod")
    assert code() == code(setup=run) != code(setup=prod)
    assert code("{{ flags.WHICH }}").digest != code("{{ flags.WHICH }}", setup=run).digest
    sql, refresh = "{{ flags.FULL_REFRESH }}", replace(SETUP, is_full_refresh=True)
    assert code(sql, setup=run) == code(sql) != code(sql, setup=refresh)


WRAPPED = replace(SETUP, hidden_variables={"REGION"})


@pytest.mark.parametrize(
    ("sql", "given", "cause"),
    [
        ("select '{{ run_started_at }}'", {}, "volatile"),
        ("", {"parent": "{{ modules.datetime.date.today() }}"}, "volatile"),
        ("", {"macros": {"generate_alias_name": "{{ run_started_at }}"}}, "volatile"),
        ("", {"post-hook": [{"sql": "select '{{ invocation_id }}'"}]}, "volatile"),
        ("", {"incremental_predicates": ["day > current_date - 3"]}, "volatile"),
        ("{% set a = adapter %}", {}, "unseen_input"),
        ("{{ context[name]() }}", {}, "unseen_input"),
        ("{{ of_next_year }}", {}, "unseen_input"),
        ("{{ env_var('REGION') }}", {"setup": WRAPPED}, "unseen_input"),
        ("{{ 'open", {}, "unseen_input"),
        ("def model(): pass", {"language": "python"}, "unseen_input"),
        ("", {"materialized": "external"}, "unseen_input"),
        ("", {"materialized": "incremental", "incremental_strategy": "microbatch"}, "always_runs"),
        ("", {"full_refresh": True}, "forced"),
        ("", {"meta": {"plugin": "excel"}}, "input_unknown"),
        ("{% set adapter = target.type %} {{ adapter }} {{ {'a': null} }}", {}, None),
        ("{{ adapter.get_columns_in_relation(ref('a')) }} {{ run_query('select 1') }}", {}, None),
    ],
)
def test_doubts(sql, given, cause):
    assert {doubt.cause for doubt in code(sql, **given).doubts} == ({cause} if cause else set())


def after(sql):
    return {"post-hook": [{"sql": sql}]}


@pytest.mark.parametrize(
    ("given", "flags"),
    [
        (after("grant select on {{ this }} to bi"), ""),
        (after("delete from {{ this }}"), "has_scripts"),
        ({"sql_header": "set x = 1;"}, "has_scripts"),
        ({"macros": {"duckdb__create_table_as": "x"}}, "has_scripts"),
        ({"parent": "{{ run_query('select 1') }}"}, "asks inspects"),
        ({"sql": "{{ adapter.get_relation('a') }}"}, "asks inspects looks_up"),
        ({"sql": "{{ adapter.get_columns_in_relation(this) }}"}, "inspects reads_itself"),
    ],
)
def test_what_is_left_to_be_judged_from_the_log(given, flags):
    names = ("asks", "has_scripts", "inspects", "looks_up", "reads_itself")
    assert [name for name in names if getattr(code(**given), name)] == flags.split()


SOMETIMES = "{% if run_query('select 1') %} delete from TABLE {% endif %}"
LOGS = "{% for r in results %} {{ log(run_query('select 1')) }} {% endfor %}"


@pytest.mark.parametrize(
    ("given", "written", "repeats"),
    [
        (after(SOMETIMES.replace("TABLE", "{{ this }}")), [], True),
        (after(SOMETIMES.replace("TABLE", "{{ source('raw', 'carts') }}")), ["carts"], True),
        (after(SOMETIMES.replace("TABLE", "raw.m")), ["m"], True),
        (after(SOMETIMES.replace("TABLE", "{{ var('t') }}")), [""], False),
        (after("delete from {{ var('t') }}") | {"sql": "{{ run_query('select 1') }}"}, [""], True),
        (after("{{ create_table_as() }}"), [""], True),
        (after("{{ adapter.drop_relation(r) }}"), [""], False),
        (after("reload everything"), [""], True),
        (
            {"parent": "{{ wipe() }}", "macros": {"wipe": "{{ run_query('truncate a') }}"}},
            ["a"],
            True,
        ),
        ({"sql": "select reload()", "setup": replace(SETUP, writers={"reload"})}, [""], True),
        ({"sql": "db.sql('truncate a')", "language": "python"}, ["a"], True),
        ({"hook": LOGS}, [], True),
    ],
)
def test_what_it_may_write_and_whether_one_run_shows_that(given, written, repeats):
    own = code(**given)
    assert ([name[2] for name in own.writes], own.repeats_writes) == (written, repeats)
