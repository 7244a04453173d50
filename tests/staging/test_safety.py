"""Which nodes may be staged, and which of their hooks run there."""

import pytest

from dbt_obs_dagster.dbt_io.manifests.fingerprints import Fingerprints, Surroundings
from dbt_obs_dagster.domain.project.session_states import Definition, SessionState
from dbt_obs_dagster.lineage.impact.baseline import graph_in
from dbt_obs_dagster.runs.jinja_writes import JinjaWrites
from dbt_obs_dagster.staging.drafts import Parsed
from dbt_obs_dagster.staging.safety import Safety

MODEL = "model.p.orders"
MACROS = {
    "log_it": "insert into audit.log values (1)",
    "share": "grant select on {{ this }} to reader",
    "prune": "delete from {{ this }} where old",
    "key": "nextval('raw.keys')",
    "purge": "{% do run_query('delete from ' ~ this) %}",
}
SESSION = SessionState(
    writers={"write_log"},
    definitions={
        "next_key": [Definition("select nextval('raw.keys')", None)],
        "new_label": [Definition("select 'k' || raw.next_key()", None)],
        "doubled": [Definition("select 2 * $1", None)],
    },
)


def parsed(code="select 1", adapter="postgres", entry=None, **config):
    node = {"name": "orders", "resource_type": "model", "package_name": "p", "raw_code": code}
    node |= {"database": "d", "schema": "prod", "config": {"materialized": "table"} | config}
    macros = {"run_query": ("dbt", "")} | {name: ("p", sql) for name, sql in MACROS.items()}
    manifest = {
        "metadata": {"project_name": "p", "adapter_type": adapter},
        "nodes": {MODEL: node | (entry or {})},
        "macros": {
            f"macro.{package}.{name}": {"name": name, "package_name": package, "macro_sql": sql}
            for name, (package, sql) in macros.items()
        },
    }
    return Parsed(graph_in(manifest), Fingerprints(manifest), Surroundings(), None)


def safety(vouched=(), **given):
    return Safety(parsed(**given), SESSION, set(vouched))


@pytest.mark.parametrize(
    ("hook", "kind"),
    [
        ("delete from {{ this }} where old", "needed"),
        ("{{ prune() }}", "needed"),
        ("set work_mem = '1GB'", "needed"),
        ("alter session set timezone = 'UTC'", "needed"),
        ("grant select on {{ this }} to reader", "needless"),
        ("grant usage on schema {{ this.schema }} to reader", "needless"),
        ("{{ share() }}", "needless"),
        ("create index on prod.orders (id)", "needless"),
        ("drop index prod.orders_id", "needless"),
        ("delete from prod.orders", "unsafe"),
        ("delete from orders", "unsafe"),
        ("delete from {{ target.schema }}.orders", "unsafe"),
        ("{{ log_it() }}", "unsafe"),
        ("call refresh_all()", "unsafe"),
        ("select write_log()", "unsafe"),
        ("alter table prod.items drop constraint c", "unsafe"),
        ("create or replace function prod.f() returns int as 'select 1' language sql", "unsafe"),
        ("delete from {{ this }}; grant select on prod.items to reader", "unsafe"),
        ("set work_mem = '1GB'; truncate prod.items", "unsafe"),
        ("update {{ this }} set id = raw.next_key()", "unsafe"),
        ("alter table {{ this }} add primary key (id)", "needed"),
        ("alter table {{ this }} add column inherited int", "needed"),
        ("pragma drop_fts_index('prod.orders')", "unsafe"),
    ],
)
def test_only_a_hook_that_changes_its_own_table_or_its_session_runs(hook, kind):
    config = {"post-hook": [{"sql": hook}]}
    assert safety(**config).hooks(MODEL)[hook].kind == kind
    assert bool(safety(**config).refusal(MODEL)) == (kind == "unsafe")
    assert safety(vouched=[MODEL], **config).refusal(MODEL) is None


@pytest.mark.parametrize(
    "action",
    [
        "set schema published",
        "inherit published.all_rows",
        "no inherit published.all_rows",
        "attach partition prod.old_orders default",
        "add foreign key (id) references prod.items",
        "owner to reader",
    ],
)
def test_a_hook_may_not_tie_its_table_to_production(action):
    config = {"post-hook": [{"sql": f"alter table {{{{ this }}}} {action}"}]}
    assert safety(**config).refusal(MODEL) == (
        "its hook moves or renames its table, gives it another owner, or ties it to another table"
    )


FOREIGN_KEY = {"constraints": [{"type": "foreign_key"}]}


@pytest.mark.parametrize(
    ("given", "reason", "can_be_vouched_for"),
    [
        ({"materialized": "external"}, "writes a file", False),
        ({"grant_access_to": [{"dataset": "a"}]}, "grant_access_to has an effect outside", False),
        ({"contract": {"enforced": True}, "entry": FOREIGN_KEY}, "foreign key", False),
        ({"sql_header": "delete from prod.items;"}, "sql_header writes prod.items", False),
        ({"materialized": "dynamic_table"}, "dynamic_table, is not known", True),
        ({"materialized": "materialized_view"}, "materialized_view, is not known", True),
        ({"entry": {"language": "python"}}, "Python model", True),
        (
            {"code": "{% do run_query('delete from prod.items') %} select 1"},
            "writes prod.items",
            True,
        ),
        (
            {"code": "with d as (delete from prod.items returning *) select 1"},
            "writes prod.items",
            True,
        ),
        ({"code": "select nextval('prod.ids')"}, "advances a sequence", True),
        ({"code": "select raw.new_label()"}, "advances a sequence", True),
        ({"code": "select {{ key() }}"}, "advances a sequence", True),
        ({"code": "{% do run_query('drop index prod.i') %}"}, "may grant, comment or index", True),
        ({"code": '{% do run_query("delete from " ~ this ~ " where x") %}'}, "any table", True),
        ({"code": "select {{ 1 if this.schema == 'prod' else 2 }}"}, "its own schema", True),
        ({"code": "{% if 'pro' in model['schema'] %} a {% endif %}"}, "its own schema", True),
        ({"code": "select write_log()"}, "may write any table", True),
    ],
)
def test_what_may_write_elsewhere_is_refused(given, reason, can_be_vouched_for):
    assert reason in safety(**given).refusal(MODEL)
    assert (safety(vouched=[MODEL], **given).refusal(MODEL) is None) == can_be_vouched_for


@pytest.mark.parametrize(
    "given",
    [
        {"code": "select 'delete from x' as a -- insert into y"},
        {"code": "select raw.doubled(1), '{{ this.schema }}' as home"},
        {"code": "select {{ 1 if target.schema == 'prod' else 2 }}"},
        {"code": "{% set n = run_query('select 1') %} select 1"},
        {"sql_header": "create temp function f(x int64) as (x);", "adapter": "bigquery"},
        {"contract": {"enforced": True}, "entry": FOREIGN_KEY, "adapter": "snowflake"},
    ],
)
def test_what_only_looks_like_it_is_not(given):
    assert safety(**given).refusal(MODEL) is None


def harm_of_compiling(code, **given):
    project = parsed(code, **given)
    return JinjaWrites(project.graph, project.fingerprints, lambda: SESSION).harm(MODEL)


@pytest.mark.parametrize(
    ("code", "harm"),
    [
        ('{% do run_query("delete from " ~ this ~ " where x; commit") %}', "may write any table"),
        (
            "{% set q %} delete from {{ this }} {% endset %} {{ run_query(q) }}",
            "writes d.prod.orders",
        ),
        ("{% if is_incremental() %} {{ purge() }} {% endif %}", "may write any table"),
        ("{% do adapter.truncate_relation(this) %}", "may write any table"),
        ("{% do run_query('select write_log()') %}", "may write any table"),
        ("{% do run_query('select raw.new_label()') %}", "advances a sequence"),
        ("{% do run_query('grant all on prod.items to a') %}", "may grant"),
        ("{% set post_hook = 'truncate a.b' %} {% do run_query(post_hook) %}", "writes a.b"),
    ],
)
def test_jinja_that_may_write_is_not_compiled_against_production(code, harm):
    hook = {"post-hook": [{"sql": "truncate a.b"}]}
    assert harm_of_compiling(code, **hook).startswith(f"its Jinja {harm}")


@pytest.mark.parametrize(
    "code",
    [
        "select write_log(), nextval('prod.ids')",
        "-- We insert into prod.items later.\nselect {{ run_query('select 1') }}",
        "{{ config(post_hook=['analyze x', 'truncate a.b']) }} {{ run_query('select 1') }}",
        "{{ adapter.get_relation('d', 'prod', 'items') }}",
    ],
)
def test_what_writes_only_in_a_build_is_compiled(code):
    hooks = {"post-hook": [{"sql": "analyze x"}, {"sql": "truncate a.b"}]}
    assert harm_of_compiling(code, **hooks) is None
