"""Edits of one project, each to models of its own, with what a diff has to say of them.

`raw.orders` has the ids 1 to 10, each with ten times its id as its amount.
"""

from dataclasses import dataclass

from tests.diff.site import FIRST_DAY

ORDERS = "{{ source('raw', 'orders') }}"
PLAIN = f"select id, amount from {ORDERS}"
# It changes the amounts of the ids 8, 9 and 10.
RAISED = (
    "select id, amount",
    "select id, case when id > 7 then amount + 1 else amount end as amount",
)
REFACTORED = ("select id, amount", "select id, amount * 2 - amount as amount")
KEYED = "{{ config(unique_key='id') }}"
INCREMENTAL = "{{ config(materialized='incremental', unique_key='id') }}"
EPHEMERAL = "{{ config(materialized='ephemeral') }}"
NEW_ROWS = "{% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}"
PURGE = """{% if is_incremental() %}
    {% do run_query("delete from " ~ this ~ " where id > 7") %}
    {% do adapter.commit() %}
{% endif %}"""
BATCHED = (
    "{{ config(materialized='incremental', incremental_strategy='microbatch', "
    "event_time='placed_at', batch_size='day', begin=var('begin'), "
    "unique_key='id' if target.type == 'postgres' else none) }}"
)
TIMED = "select id, amount, placed_at from {{ source('timed', 'orders') }}"
COLLATION = """{{ 'nocase' if target.type == 'duckdb' else '"C"' }}"""
PIN = "48151623"

PROJECT = {
    "vars": {"least": 0, "begin": str(FIRST_DAY)},
    "on-run-end": [
        "create table if not exists raw.runs (n int)",
        "insert into raw.runs values (1)",
    ],
}
SHARED = {
    # It ignores the profile's schema, as many teams' do.
    "macros/names.sql": """{% macro generate_schema_name(custom, node) -%}
        {{ custom or 'fixed' }}
    {%- endmacro %}""",
    "packages.yml": "packages: [{local: vendor}]",
    "vendor/dbt_project.yml": """name: vendor
on-run-start:
  - create table if not exists raw.starts (n int)
  - insert into raw.starts select length('seeds/rates.csv')
""",
    "vendor/macros/names.sql": "{% macro generate_schema_name(c, n) %}theirs{% endmacro %}",
}
VOUCHED = "vouched"


@dataclass
class Case:
    files: dict
    # Each is a file with a text and its replacement, or with its new text, or with None.
    edits: list
    # By name: the rows added, removed and changed, "identical", "spared", or words of the reason
    # for which it is not compared. It may differ by the warehouse.
    expected: dict


def model(name, sql):
    return {f"models/{name}.sql": sql}


def child(name, parent, columns="id, amount", config=KEYED):
    return model(name, f"{config} select {columns} from {{{{ ref('{parent}') }}}}")


def raised(name, config, expected=(0, 0, 3), sql=PLAIN, **more):
    """One model, with that edit."""
    files = model(name, f"{KEYED} {config} {sql}") | more.pop("files", {})
    edits = [(f"models/{name}.sql", *RAISED), *more.pop("edits", ())]
    return Case(files, edits, {name: expected} | more)


def hooked(name, hook, *expected, **more):
    return raised(name, f'{{{{ config(post_hook="{hook}") }}}}', *expected, **more)


def tested(name, *tests):
    columns = [{"name": column, "data_tests": [test]} for column, test in tests]
    return {f"models/{name}.yml": str({"models": [{"name": name, "columns": columns}]})}


CASES = {
    "values, and the dashboard": Case(
        model("sales", PLAIN)
        | tested("sales", ("id", "unique"))
        | child("sales_total", "sales", "sum(amount) as total", "")
        | child("sales_ids", "sales", "id")
        | {
            "models/exposures.yml": """exposures:
  - {name: board, label: The finance dashboard, type: dashboard, owner: {name: A},
     depends_on: ["ref('sales')"]}"""
        },
        [("models/sales.sql", *RAISED)],
        {"sales": (0, 0, 3), "sales_total": (1, 1, 0)},
    ),
    "rows come and go": Case(
        model("some", f"{KEYED} {PLAIN} where id between 1 and 6"),
        [("models/some.sql", "1 and 6", "3 and 9")],
        {"some": (3, 2, 0)},
    ),
    "source rows that came since production was built": raised(
        "lagging", "", (0, 0, 4), PLAIN.replace("orders", "late")
    ),
    "an identical model spares those below": Case(
        model("same", f"{KEYED} {PLAIN}") | child("below", "same") | child("further", "below"),
        [("models/same.sql", *REFACTORED)],
        {"same": "identical", "below": "spared", "further": "spared"},
    ),
    "a spared model between two affected ones": Case(
        model("top", f"{KEYED} {PLAIN.replace('orders', 'late')}")
        | child("middle", "top", "id")
        | model(
            "bottom",
            KEYED + "select id, amount from {{ ref('top') }} join {{ ref('middle') }} using (id)",
        ),
        [("models/top.sql", *RAISED)],
        {"top": (0, 0, 4), "bottom": (0, 0, 4)},
    ),
    "a key with duplicates": Case(
        model("twice", f"{KEYED} {PLAIN} union all select 1, 10"),
        [("models/twice.sql", *RAISED)],
        {"twice": (3, 3, 0)},
    ),
    "a key with a null": Case(
        model("nulled", f"{KEYED} {PLAIN} union all select null, 10"),
        [("models/nulled.sql", *RAISED)],
        {"nulled": (3, 3, 0)},
    ),
    "columns come, go and change their type": Case(
        model("shaped", f"{KEYED} select id, amount, customer from {ORDERS}"),
        [
            (
                "models/shaped.sql",
                "amount, customer",
                "cast(amount as numeric(9, 2)) as amount, email",
            )
        ],
        {"shaped": (0, 0, 0)},
    ),
    "clocks and chance": Case(
        model(
            "clocked",
            KEYED + "select id, amount, now() as seen, random() as luck, "
            f"'{{{{ invocation_id }}}}' as run, '{{{{ this }}}}' as home from {ORDERS}",
        )
        | child("clocked_child", "clocked", "id, amount, luck * 2 as twice"),
        [("models/clocked.sql", *RAISED)],
        {"clocked": (0, 0, 3), "clocked_child": (0, 0, 3)},
    ),
    "a refactoring beside a clock": Case(
        model("stamped", f"{KEYED} select id, amount, now() as seen from {ORDERS}"),
        [("models/stamped.sql", *REFACTORED)],
        {"stamped": "identical"},
    ),
    "an edit of a random column": Case(
        model("lucky", f"{KEYED} select id, random() as luck from {ORDERS}"),
        [("models/lucky.sql", "random()", "random() * 2")],
        {"lucky": "unproven"},
    ),
    "the clock in a view of production's": Case(
        model(
            "ticks",
            f"{{{{ config(materialized='view') }}}} select id, amount, now() as seen from {ORDERS}",
        )
        | child("ticks_read", "ticks", "id, amount, seen"),
        [("models/ticks_read.sql", *RAISED)],
        {"ticks_read": (0, 0, 3)},
    ),
    "floats that differ in their last digits": Case(
        model("floats", f"select cast(id as float8) / 10 * 3 as share from {ORDERS}"),
        [("models/floats.sql", "/ 10 * 3", "* 0.1 * 3")],
        {"floats": "identical"},
    ),
    "an aggregate with no order": Case(
        model(
            "gathered",
            f"select string_agg(email, ',') as listed from (select * from {ORDERS} order by id) o",
        ),
        [("models/gathered.sql", "order by id", "order by id desc")],
        {"gathered": "unproven"},
    ),
    "an aggregate with no order that comes out the same": Case(
        model("collected", f"select array_agg(12) as twelves from {ORDERS}"),
        [("models/collected.sql", "(12)", "(6 + 6)")],
        {"collected": "identical"},
    ),
    "floats that are nearly equal spare nothing": Case(
        model("nearly", f"{KEYED} select id, cast(id as float8) as x from {ORDERS}")
        | child("floored", "nearly", "id, cast(floor(x) as int) as whole"),
        [("models/nearly.sql", "as float8)", "as float8) - 1e-11")],
        {"nearly": "identical", "floored": (0, 0, 10)},
    ),
    "the same, in an incremental model": Case(
        model(
            "drifting", f"{INCREMENTAL} select id, cast(id as float8) as x from {ORDERS} {NEW_ROWS}"
        )
        | child("drifted", "drifting", "id, cast(floor(x) as int) as whole"),
        [("models/drifting.sql", "as float8)", "as float8) - 1e-11")],
        {"drifting": "identical", "drifted": "unproven"},
    ),
    "a number with more places": Case(
        model("rounded", f"{KEYED} select id, round(cast(amount as numeric), 1) as v from {ORDERS}")
        | child("labelled", "rounded", "id, cast(v as text) as label"),
        [("models/rounded.sql", ", 1)", ", 3)")],
        {"rounded": {"postgres": "identical", "duckdb": (0, 0, 0)}, "labelled": (0, 0, 10)},
    ),
    "an edit of a random column in an incremental model": Case(
        model("gambler", f"{INCREMENTAL} select id, random() as luck from {ORDERS} {NEW_ROWS}"),
        [("models/gambler.sql", "random()", "random() * 2")],
        {"gambler": "unproven"},
    ),
    "a collation spares nothing": Case(
        model("collated", f"{KEYED} select id, email from {ORDERS}")
        | child("collated_child", "collated", "id, email = 'U1@example.com' as is_first"),
        [("models/collated.sql", "id, email", f"id, email collate {COLLATION} as email")],
        {"collated": "identical", "collated_child": {"duckdb": (0, 0, 1), "postgres": "identical"}},
    ),
    "another alias": Case(
        model("aliased", f"{{{{ config(alias='first_alias') }}}} {PLAIN}"),
        [("models/aliased.sql", "first_alias", "second_alias")],
        {"aliased": (0, 0, 0)},
    ),
    "a secret that is a number": Case(
        model("pinned", f"{KEYED} select id, 1 as pin from {ORDERS}"),
        [("models/pinned.sql", "1 as pin", "{{ env_var('PIN_SECRET') }} as pin")],
        {"pinned": (0, 0, 10)},
    ),
    "a view that fails only when it is read": Case(
        model("lazy", f"{{{{ config(materialized='view') }}}} select id, 1 as n from {ORDERS}"),
        [("models/lazy.sql", "1 as n", "cast(email as int) as n")],
        {"lazy": "it could not be compared: "},
    ),
    "Jinja that writes, below the edit and before it": raised(
        "purged",
        "",
        files=model("purger", f"{INCREMENTAL} {PURGE} select * from {{{{ ref('purged') }}}}")
        | model("reformed", f"{INCREMENTAL} {PURGE} {PLAIN}"),
        edits=[("models/reformed.sql", PURGE, "")],
        purger="its code may write any table",
        reformed="its code may write any table",
    ),
    "a function that advances a sequence": raised(
        "numbered", "", "its code advances a sequence", f"{PLAIN} where raw.next_key() > 0"
    ),
    "an incremental model": raised("grown", INCREMENTAL, sql=f"{PLAIN} {NEW_ROWS}"),
    "an edit that only an incremental run meets": Case(
        model("appended", f"{{{{ config(materialized='incremental') }}}} {PLAIN} {NEW_ROWS}"),
        [("models/appended.sql", "id > (", "id >= (")],
        {"appended": (1, 0, 0)},
    ),
    "an incremental model that may not be rebuilt": raised(
        "history",
        "{{ config(materialized='incremental', full_refresh=false) }}",
        (0, 0, 1),
        f"{PLAIN.replace('orders', 'late')} {NEW_ROWS}",
    ),
    "a microbatch model": raised(
        "batched",
        BATCHED.replace(
            "var('begin')",
            "(modules.datetime.date.today() - modules.datetime.timedelta(12)).isoformat()",
        ),
        # Production's last batch is that of id 10. DuckDB allows it no key.
        {"postgres": (0, 0, 3), "duckdb": (3, 3, 0)},
        TIMED,
        files={
            "models/timed.yml": """sources:
  - {name: timed, schema: raw, tables: [{name: orders, config: {event_time: placed_at}}]}"""
        },
    ),
    "an edit of a microbatch model's older days": Case(
        model("older", f"{BATCHED} {TIMED}") | child("older_child", "older"),
        [("models/older.sql", "id, amount", "id, greatest(amount, 30) as amount")],
        {"older": "unproven", "older_child": "unproven"},
    ),
    "below a model that may not be rebuilt": raised(
        "lasting",
        "{{ config(materialized='incremental', full_refresh=false) }}",
        "unproven",
        f"{PLAIN} {NEW_ROWS}",
        files=child("lasting_child", "lasting"),
        lasting_child="unproven",
    ),
    "a snapshot with a target_schema": Case(
        {
            "snapshots/snap.sql": "{% snapshot snap %} {{ config(target_schema='snaps', "
            f"unique_key='id', strategy='check', check_cols='all') }}}} {PLAIN} {{% endsnapshot %}}"
        },
        [("snapshots/snap.sql", *RAISED)],
        {"snap": (3, 0, 3)},
    ),
    "a seed": Case(
        {"seeds/rates.csv": "id,amount\n1,5\n2,6\n"} | child("rated", "rates"),
        [("seeds/rates.csv", "2,6", "2,7\n3,8")],
        {"rates": (2, 1, 0), "rated": (1, 0, 1)},
    ),
    "a source that a hook fills, naming that seed's file": Case(
        {"models/starts.yml": "sources: [{name: s, schema: raw, tables: [{name: starts}]}]"}
        | model("started", "select n from {{ source('s', 'starts') }}"),
        [],
        {"started": "may write s.starts, and is not run"},
    ),
    "a macro": Case(
        {"macros/tax.sql": "{% macro tax() %}amount * 2{% endmacro %}"}
        | model("taxed", f"{KEYED} select id, {{{{ tax() }}}} as amount from {ORDERS}"),
        [("macros/tax.sql", "* 2", "* 3")],
        {"taxed": (0, 0, 10)},
    ),
    "a var": Case(
        model("varied", f"{KEYED} {PLAIN} where id > {{{{ var('least') }}}}"),
        [("dbt_project.yml", "least: 0", "least: 2")],
        {"varied": (0, 2, 0)},
    ),
    "a source that moves": Case(
        {"models/moving.yml": "sources: [{name: m, schema: raw, tables: [{name: orders}]}]"}
        | model("moved", f"{KEYED} select id, amount from {{{{ source('m', 'orders') }}}}"),
        [("models/moving.yml", "{name: orders}", "{name: orders, identifier: other}")],
        {"moved": (0, 6, 0)},
    ),
    "an ephemeral model": Case(
        model("inlined", f"{EPHEMERAL} {PLAIN}") | child("inliner", "inlined"),
        [("models/inlined.sql", *RAISED)],
        {"inliner": (0, 0, 3)},
    ),
    "a table behind two ephemeral models": raised(
        "deep",
        "",
        files=child("inner_part", "deep", config=EPHEMERAL)
        | child("outer_part", "inner_part", config=EPHEMERAL)
        | child("nester", "outer_part"),
        nester=(0, 0, 3),
    ),
    "a model is replaced by another": Case(
        model("old_name", PLAIN.replace("orders", "late")) | child("renamer", "old_name"),
        [
            ("models/old_name.sql", None),
            ("models/new_name.sql", PLAIN.replace("orders", "late")),
            ("models/renamer.sql", "old_name", "new_name"),
        ],
        {"old_name": (0, 11, 0), "new_name": (11, 0, 0), "renamer": "identical"},
    ),
    "a branch on the target": raised(
        "branched", "", sql=PLAIN + " where '{{ target.name }}' = 'dev'"
    ),
    "two tables of one name": Case(
        model("twin_a", f"{{{{ config(schema='a', alias='twin') }}}} {KEYED} {PLAIN}")
        | child("twin_b", "twin_a", config=KEYED + "{{ config(schema='b', alias='twin') }}"),
        [("models/twin_a.sql", *RAISED)],
        {"twin_a": (0, 0, 3), "twin_b": (0, 0, 3)},
    ),
    "a version of a model": Case(
        model("versioned_v2", f"{KEYED} {PLAIN}")
        | {"models/versioned.yml": "models: [{name: versioned, versions: [{v: 2}]}]"},
        [("models/versioned_v2.sql", *RAISED)],
        {"versioned.v2": (0, 0, 3)},
    ),
    "a package with its own schema macro": Case(
        {"vendor/models/packaged.sql": f"{KEYED} {PLAIN}"},
        [("vendor/models/packaged.sql", *RAISED)],
        {"packaged": (0, 0, 3)},
    ),
    "tests that newly fail and pass, above another model": Case(
        model("checked", f"{KEYED} {PLAIN}")
        | child("checked_child", "checked")
        | {
            "tests/is_round.sql": "{{ config(store_failures=true) }} "
            "select * from {{ ref('checked') }} where amount % 10 > 0",
            "tests/is_not_100.sql": "{{ config(severity='warn') }} "
            "select * from {{ ref('checked') }} where amount = 100",
            "models/checked.yml": """unit_tests:
  - name: keeps_amounts
    model: checked
    given: [{input: "source('raw', 'orders')", rows: [{id: 9, amount: 90}]}]
    expect: {rows: [{id: 9, amount: 90}]}""",
        },
        [("models/checked.sql", *RAISED)],
        {"checked": (0, 0, 3), "checked_child": (0, 0, 3)},
    ),
    "a value that fails the build": Case(
        model("crashes", f"select id, email from {ORDERS}") | child("orphan", "crashes", "*"),
        [("models/crashes.sql", "id, email", "id, cast(email as int) as email")],
        {"crashes": "it fails to build after the change", "orphan": "crashes, which was not"},
    ),
    "a hook on its own table": hooked("pruned", "delete from {{ this }} where id = 10", (0, 0, 2)),
    "a hook that writes another table": hooked(
        "logged",
        "insert into raw.fickle select * from raw.orders where id = 1",
        "its hook writes raw.fickle",
        files=child("logged_child", "logged"),
        logged_child="it reads logged, which was not compared",
    ),
    "a hook that spells out its own table": hooked(
        "spelled", "delete from fixed.spelled where id = 10", "its hook writes fixed.spelled"
    ),
    "a hook that is vouched for": hooked(VOUCHED, "insert into raw.visits values (1)"),
    "a hook that is vouched for, and has a ref": hooked(
        "vouched_too",
        "insert into {{ ref('journal') }} values (2)",
        files=model("journal", "select 1 as n"),
        journal="a hook of vouched_too may write journal",
    ),
    "a custom materialization": raised(
        "custom",
        "{{ config(materialized='ours') }}",
        "its materialization, ours, is not known",
        files={
            "macros/ours.sql": """{% materialization ours, default %}
                {% call statement('main') %}create table {{ this }} as {{ sql }}{% endcall %}
                {% do adapter.commit() %}
                {{ return({'relations': [this.incorporate(type='table')]}) }}
            {% endmaterialization %}"""
        },
    ),
    "a table that is read by its name": raised(
        "named",
        "",
        files=model("namer", "-- depends_on: {{ ref('named_anchor') }}\nselect * from fixed.named")
        | model("hinter", "-- depends_on: {{ ref('named') }}\nselect * from fixed.named")
        | child("mixer", "named", "id, (select sum(amount) from fixed.named) as total")
        | child("named_anchor", "named", "id")
        | {"models/named.yml": "sources: [{name: n, schema: fixed, tables: [{name: named}]}]"}
        | model(
            "sourcer",
            "-- depends_on: {{ ref('named_anchor') }}\nselect * from {{ source('n', 'named') }}",
        ),
        namer="it reads named without ref",
        mixer="it reads named without ref",
        hinter="it reads named without ref",
        sourcer="it reads named without ref",
    ),
    "sensitive columns": Case(
        model("people", f"{KEYED} select id, amount, email from {ORDERS}")
        | {"models/people.yml": "models: [{name: people, columns: [{name: amount, tags: [pii]}]}]"}
        | child("people_child", "people", "id, amount * 1000 as scaled"),
        [("models/people.sql", *RAISED)],
        {"people": (0, 0, 3), "people_child": (0, 0, 3)},
    ),
}
