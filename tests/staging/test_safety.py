"""Which nodes may be staged, and which of their hooks run there."""

import pytest

from dbt_obs_dagster.dbt_io.manifests.fingerprints import Fingerprints, Surroundings
from dbt_obs_dagster.lineage.impact.baseline import graph_in
from dbt_obs_dagster.staging.drafts import Parsed
from dbt_obs_dagster.staging.safety import Safety

MODEL = "model.p.orders"
MACROS = {
    "log_it": "insert into audit.log values (1)",
    "share": "grant select on {{ this }} to reader",
    "prune": "delete from {{ this }} where old",
}


def safety(code="select 1", vouched=(), adapter="postgres", entry=None, **config):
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
    parsed = Parsed(graph_in(manifest), Fingerprints(manifest), Surroundings(), None)
    return Safety(parsed, {"write_log"}, set(vouched))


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
        ("pragma drop_fts_index('prod.orders')", "unsafe"),
    ],
)
def test_only_a_hook_that_changes_its_own_table_or_its_session_runs(hook, kind):
    config = {"post-hook": [{"sql": hook}]}
    assert safety(**config).hooks(MODEL)[hook].kind == kind
    assert bool(safety(**config).refusal(MODEL)) == (kind == "unsafe")
    assert safety(vouched=[MODEL], **config).refusal(MODEL) is None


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
        {"code": "{% set n = run_query('select 1') %} select 1"},
        {"sql_header": "create temp function f(x int64) as (x);", "adapter": "bigquery"},
        {"contract": {"enforced": True}, "entry": FOREIGN_KEY, "adapter": "snowflake"},
    ],
)
def test_what_only_looks_like_it_is_not(given):
    assert safety(**given).refusal(MODEL) is None
