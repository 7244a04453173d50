"""A project with each kind of node in and around an audit, for Postgres and DuckDB."""

from tests.diff.site import Site

SELECT = "orders payments customers history plans big_orders rates"
PROJECT = {
    "models": {"kit": {"+materialized": "table"}},
    "on-run-start": ["insert into raw.log values ('start')"],
    "on-run-end": [
        "{% for own in schemas %}insert into raw.log values ('schema {{ own }}');{% endfor %}"
    ],
}
PROPERTIES = """
models:
  - name: orders
    description: One row for each order.
    config: {persist_docs: {relation: true}}
    columns:
      - {name: id, data_tests: [unique, not_null]}
      - {name: amount, data_tests: [{accepted_values: {values: [1], config: {severity: warn}}}]}
      - {name: email, meta: {sensitive: true}}
  - name: payments
    columns:
      - {name: id, data_tests: [{relationships: {to: "ref('orders')", field: id}}]}
      - {name: amount, data_tests: [not_null]}
  - name: customers
    latest_version: 2
    versions: [{v: 2}]
    columns: [{name: customer, data_tests: [unique]}]
  - name: report
    latest_version: 1
    versions: [{v: 1}]
unit_tests:
  - name: totals_add_up
    model: totals
    given: [{input: "ref('orders')", rows: [{amount: 1}, {amount: 2}]}]
    expect: {rows: [{total: 3}]}
"""
TABLE = "{{ config(materialized='table') }}"
FILES = {
    "models/properties.yml": PROPERTIES,
    "macros/naming.sql": """{% macro generate_schema_name(custom, node) -%}
        {{ custom or 'shop' }}{%- endmacro %}
        {% macro ref() %}{{ return(builtins.ref(*varargs, **kwargs).include(database=false)) }}
        {% endmacro %}""",
    "models/orders.sql": """{{ config(materialized='table', post_hook=[
            "delete from {{ this }} where id = 1",
            "create index if not exists by_customer on {{ this }} (customer)",
            "comment on column {{ this }}.id is 'By a hook'"]) }}
        select id, customer, amount, email from {{ source('raw', 'orders') }}""",
    "models/known.sql": "{{ config(materialized='ephemeral') }} select id from {{ ref('orders') }}",
    "models/payments.sql": """{{ config(materialized='incremental') }}
        select id, amount from {{ source('raw', 'late') }}
        where id in (select id from {{ ref('known') }})
        {% if is_incremental() %} and id > (select max(id) from {{ this }}) {% endif %}""",
    "models/big_orders.sql": """{{ config(materialized='view') }}
        select id from {{ ref('orders') }} where amount > 50""",
    "models/totals.sql": f"{TABLE} select sum(amount) as total from {{{{ ref('orders') }}}}",
    "models/report_v1.sql": """{{ config(materialized='view') }}
        select count(*) as n, '{{ graph.nodes['model.tiny.orders'].schema if execute }}' as place
        from {{ ref('payments') }}""",
    "models/customers_v2.sql": """{{ config(materialized='table', schema='crm') }}
        select distinct customer from {{ source('raw', 'other') }}""",
    "dbt_packages/kit/dbt_project.yml": "name: kit",
    "dbt_packages/kit/models/rates.sql": "select 1 as rate",
    "seeds/plans.csv": "id,name\n1,basic\n",
    "snapshots/history.sql": """{% snapshot history %}
        {{ config(target_schema='past', unique_key='id', strategy='check', check_cols='all') }}
        select id, amount from {{ source('raw', 'other') }} {% endsnapshot %}""",
}
# The tables that have the same rows whenever they are built.
STEADY = ("orders", "payments", "big_orders", "totals", "report_v1", "plans", "rates")


def site_on(workspace, files=FILES, **settings):
    settings = {"audit": {"select": SELECT, "keep": 2}, "costs": {"hourly_rate": 1}} | settings
    site = Site(workspace, files, PROJECT, **settings)
    site.load_sources()
    site.sql("create table raw.log (what text)")
    return site


def last_record(site):
    archive = site.workspace.archive
    return max(map(archive.record, archive.sealed_ids()), key=lambda record: record.at)


def statuses(site):
    results = last_record(site).results
    return {r.node_id.split(".")[2]: r.status for r in results if "test." not in r.node_id}


def rows(site):
    return {name: sorted(site.sql(f"select * from shop.{name}"), key=str) for name in STEADY}


def in_stage(site):
    """Each table there, without its digest and its time."""
    names = site.sql(
        "select table_name from information_schema.tables where table_schema like 'dbt_obs_audit%'"
    )
    return sorted(" ".join(name.rsplit("_", 3)[::2]) for (name,) in names)
