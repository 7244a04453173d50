"""Sensitive values by each way to a sample, from models that dbt built an attempt earlier."""

import shutil

import pytest

from tests.support.workspace import REPOSITORY

pytestmark = pytest.mark.e2e

SOURCES = """
sources:
  - name: app
    schema: raw
    tables:
      - name: people
        tags: [pii]
        columns: [{name: email, tags: [pii]}, {name: doc, tags: [pii]}, {name: pay, tags: [pii]}]
  - {name: again, schema: raw, tables: [{name: people}]}
models:
  - name: contacts
    config: {meta: {dbt_obs: {monitors: {columns: {wage: [max], id: [max]}}}}}
"""
PEOPLE = "{{ source('app', 'people') }}"
FILES = {
    "models/sources.yml": SOURCES,
    "models/renamed.sql": f"select id, city, email as contact, pay as wage from {PEOPLE}",
    "models/passed.sql": "{{ config(materialized='ephemeral') }} from {{ ref('renamed') }}",
    "models/contacts.sql": "{{ config(materialized='table') }} from {{ ref('passed') }}",
    "models/hooked.sql": """{{ config(materialized='table',
        post_hook='update {{ this }} set note = (select email from raw.people)') }}
        select 'none' as note""",
    "snapshots/past.sql": f"""{{% snapshot past %}}
        {{{{ config(strategy='check', check_cols='all', unique_key='email') }}}}
        select id, email from {PEOPLE} {{% endsnapshot %}}""",
    "tests/direct.sql": f"select id, email.lower() as a, lower(doc->'a'->>'n') as b from {PEOPLE}",
    "tests/stored.sql": "{{ config(store_failures=true) }} from {{ ref('contacts') }}",
    "tests/inlined.sql": "select city, contact from {{ ref('passed') }}",
    "tests/by_hook.sql": "from {{ ref('hooked') }}",
    "models/notes.sql": "{{ config(meta={'contains_pii': true}) }} select 'private' as note",
    "tests/whole.sql": "select note, 1 as n from {{ ref('notes') }}",
    "tests/hashed.sql": "select id, dbt_scd_id from {{ ref('past') }}",
    "tests/pivoted.sql": f"from (pivot (select id, email from {PEOPLE}) on email)",
    "models/wide.sql": f"""{{{{ config(materialized='table') }}}}
        from (pivot (select id, replace(email, '@', '#') as who from {PEOPLE}) on who)""",
    "tests/below_a_pivot.sql": "from {{ ref('wide') }}",
    "tests/declared_twice.sql": "select id, email from {{ source('again', 'people') }}",
    "models/target.sql": "{{ config(materialized='table') }} select 'none' as note",
    "models/writer.sql": """{{ config(materialized='table',
        post_hook="update {{ ref('target') }} set note = (select email from raw.people)") }}
        select 1 as n from {{ ref('target') }}""",
    "tests/by_anothers_hook.sql": "from {{ ref('target') }}",
    "models/grown.sql": f"""{{{{ config(materialized='incremental') }}}}
        select {{% if is_incremental() %}} city {{% else %}} email {{% endif %}} as note
        from {PEOPLE}""",
    "tests/by_first_build.sql": "from {{ ref('grown') }} where note like '%@%'",
}
HIDDEN = "*****"
ROWS = {
    "direct": [7, HIDDEN, HIDDEN],
    "stored": [7, "Oslo", HIDDEN, HIDDEN],
    "inlined": ["Oslo", HIDDEN],
    "by_hook": [HIDDEN],
    "whole": [HIDDEN, 1],
    "hashed": [7, HIDDEN],
    "pivoted": [HIDDEN, HIDDEN],
    "below_a_pivot": [HIDDEN, HIDDEN],
    "declared_twice": [7, HIDDEN],
    "by_anothers_hook": [HIDDEN],
    "by_first_build": [HIDDEN],
}


@pytest.fixture(scope="module")
def shop(module_workspace):
    shop = module_workspace
    shop.configure(failing_rows={"keep": True})
    for path, text in FILES.items():
        # The project stops at its first failure, and a warning has rows too.
        shop.write(path, "{{ config(severity='warn') }}" * path.startswith("tests/") + text)
    shop.warehouse(
        """create schema raw; create table raw.people as select 7 as id, 'Oslo' as city,
        'ann@example.com' as email, '{"a": {"n": "ann@home"}}'::json as doc, 987654321 as pay"""
    )
    built = shop.cli(
        "launch",
        "--command",
        "build",
        "--select",
        "+contacts hooked notes past wide +writer grown",
        "--exclude",
        "resource_type:test",
    )
    assert built.code == 0, built.err
    assert shop.cli("launch", "--select", "grown").code == 0
    assert shop.cli("launch", "--command", "test", "--select", " ".join(ROWS)).code == 0
    return shop


@pytest.mark.parametrize("test", ROWS)
def test_only_the_harmless_values_are_shown_and_kept(shop, test):
    now = shop.cli("show", test, "--rows", "--json").json()
    kept = shop.cli("show", test, "--rows", "--json", "--run", now["attempt"]["attempt_id"]).json()
    assert (now["source"], kept["source"]) == ("table" if test == "stored" else "query", "kept")
    assert now["rows"] == kept["rows"] == [ROWS[test]]
    assert "ann" not in str(now["columns"] + kept["columns"])


def test_no_sensitive_value_is_stored(shop):
    secrets = (b"ann@", b"987654321")
    assert not [path for path, data in shop.stored_bytes() if any(s in data for s in secrets)]
    sql = "select column_name, max(value) from fct_monitor_results where monitor = 'max' group by 1"
    assert dict(shop.query(sql))["id"] == 7


def test_the_warehouses_error_quotes_no_value(shop):
    shop.warehouse("alter table raw.people alter doc type text")
    shop.warehouse("update raw.people set doc = 'ann@ is not JSON'")
    outcome = shop.cli("show", "direct", "--rows")
    assert outcome.code == 1 and "could not be read" in outcome.err and "ann@" not in outcome.err


def test_a_later_edit_unmasks_no_stored_failure_and_a_later_mark_counts(shop):
    shop.edit("models/renamed.sql", "email as contact", "'none' as contact")
    shop.edit("models/sources.yml", "columns: [{", "columns: [{name: city, tags: [pii]}, {")
    assert shop.cli("launch", "--command", "run", "--select", "+contacts").code == 0
    assert shop.cli("show", "stored", "--rows", "--json").json()["rows"] == [[7, *[HIDDEN] * 3]]


def test_a_mark_holds_in_the_project_that_reads_the_model(workspace):
    root = workspace.root
    shutil.copytree(REPOSITORY / "examples/two_projects", root, dirs_exist_ok=True)
    marks = "models: [{name: stg_orders, columns: [{name: amount, tags: [pii]}]}]"
    (root / "core/models/marks.yml").write_text(marks)
    (root / "marketing/tests").mkdir()
    (root / "marketing/tests/best.sql").write_text(
        "{{ config(severity='warn') }} from {{ ref('campaign_revenue') }} where revenue = 60"
    )
    assert workspace.cli("run", "all").code == 0
    assert workspace.cli("show", "best", "--rows", "--json").json()["rows"] == [["summer", HIDDEN]]
