"""What `check` refuses to audit, in one parse of a project that has each case."""

import pytest

from tests.diff.site import Site

pytestmark = pytest.mark.e2e

ROWS = "select 1 as id, current_timestamp as at"
CASES = {
    "plain": ("materialized='table'", None),
    "own_rows": ("materialized='table', post_hook='delete from {{ this }} where id = 2'", None),
    "granting": ("materialized='table', post_hook='grant select on {{ this }} to public'", None),
    "writer": (
        "materialized='table', post_hook='delete from raw.other'",
        "its hook writes raw.other",
    ),
    "literal": (
        "materialized='table', pre_hook='delete from analytics.literal'",
        "its hook writes",
    ),
    "mixed": (
        "materialized='table', post_hook='create index on {{ this }} (id); grant all on x to y'",
        "both grants and indexes",
    ),
    "knowing": (
        """materialized='table', post_hook="comment on table {{ this }} is '{{ model.name }}'" """,
        "its hook reads `model`",
    ),
    "inheriting": ("post_hook='alter table {{ this }} inherit raw.other'", "ties it to another"),
    "branching": ("""post_hook="{% if this.schema == 'a' %}analyze{% endif %}" """, "own schema"),
    "calling": ("""post_hook="select raw.tidy('{{ this }}')" """, "its hook calls raw.tidy()"),
    "counting": ("post_hook='select count(*) from {{ this }}'", None),
    "refreshed": ("materialized='materialized_view'", "its materialization, materialized_view"),
    "batched": (
        "materialized='incremental', incremental_strategy='microbatch', unique_key='id', "
        "event_time='at', batch_size='day', begin='2024-01-01'",
        "a microbatch model",
    ),
    "purged": ("materialized='incremental'", "a hook of tiny-on-run-start-0 writes to it"),
}
FILES = {f"models/{n}.sql": f"{{{{ config({c}) }}}} {ROWS}" for n, (c, _) in CASES.items()} | {
    "models/labelled.sql": "select '{{ this.schema | upper }}' as place",
    "models/beside.sql": "select * from {{ schema }}.lookup",
    "models/hashed.sql": "select '{{ digest() }}' as place",
    "macros/digest.sql": "{% macro digest() %}{{ local_md5(this | string) }}{% endmacro %}",
    "models/looking.sql": """{{ config(materialized='incremental') }} select 1 as id
        {% if adapter.get_relation(this.database, this.schema, this.name) and is_incremental() %}
        except select id from {{ this.schema }}.{{ this.name }} {% endif %}""",
    "models/unaudited.sql": f"{{{{ config(materialized='table') }}}} {ROWS}",
    "models/on_top.sql": "{{ config(materialized='view') }} select * from {{ ref('unaudited') }}",
    "models/between.sql": """{{ config(materialized='materialized_view') }}
        select * from {{ ref('plain') }}""",
    "models/last.sql": "{{ config(materialized='table') }} select * from {{ ref('between') }}",
    "tests/compares.sql": "select * from {{ ref('last') }} except select * from {{ ref('plain') }}",
}
EXPECTED = {name: words for name, (_, words) in CASES.items() if words} | {
    "on_top": "which dbt drops whenever it builds unaudited",
    "between": "and it must be published with plain, last",
    **dict.fromkeys(("labelled", "beside", "hashed"), "made from the name of its own schema"),
}


def test_each_is_named_with_its_reason(workspace_on):
    others = ["on_top", "last", "labelled", "beside", "hashed", "looking"]
    workspace, audit = workspace_on("postgres"), {"select": [*CASES, *others]}
    Site(
        workspace,
        FILES,
        {"on-run-start": ["delete from analytics.purged"]},
        audit=audit,
        domains=[],
    )

    done = workspace.cli("check", "--json")

    found = {b["node_id"].split(".")[2]: b["message"] for b in done.json() if b["rule"] == "audit"}
    assert (done.code, found.keys()) == (1, EXPECTED.keys())
    assert [name for name, words in EXPECTED.items() if words not in found[name]] == []
    printed = workspace.cli("check").out
    assert "Published together: plain, between, last." in printed
    assert "Audited too, since audited models need them first: between." in printed
