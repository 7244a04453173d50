"""One dbt project of unrelated cases, each with an edit and what `impact` must say of it.

A case's `says` maps a node to `breaks`, `warns`, `changes`, `spared` or `not checked`, and to a
piece of the message if there is a colon.
"""
# ruff: noqa: E501

from typing import NamedTuple

from tests.lineage.versions import ref


class Case(NamedTuple):
    files: dict
    # Each has a file, the old text and the new.
    edits: list
    says: dict


def model(sql, **config):
    config = {"materialized": "table"} | config
    given = ", ".join(f"{key}={value!r}" for key, value in config.items())
    return f"{{{{ config({given}) }}}}\n{ref(sql)}"


def incremental(sql, **config):
    return model(sql, materialized="incremental", **config)


def snapshot(name, sql, **config):
    body = model(
        sql,
        materialized="snapshot",
        target_schema="main",
        unique_key="id",
        strategy="check",
        **config,
    )
    return f"{{% snapshot {name} %}}{body}{{% endsnapshot %}}"


def contract(name, columns, more=""):
    config = "config: {materialized: table, contract: {enforced: true}}"
    return f"models: [{{name: {name}, {config}, columns: {columns}{more}}}]"


ROWS = "select range::int as id, (range % 2)::int as customer_id, 5 as amount from range(4)"
SHARED = {
    "macros/shared.sql": """
{% macro star(relation) %}
  {{- adapter.get_columns_in_relation(relation) | map(attribute='quoted') | join(', ') or '*' -}}
{% endmacro %}
{% macro values(relation, column) %}
  {{- run_query('select distinct ' ~ column ~ ' from ' ~ relation ~ ' order by 1').columns[0]
      .values() | join(', ') if execute -}}
{% endmacro %}""",
}
VARS = {
    "floor": 1,
    "stamp": "{{ run_started_at }}",
    "rate": 2,
    "unedited": 1,
    "hash_secret": "pepper-0001",
}
CASES = {
    "json and method calls": Case(
        {
            "models/js.sql": model("""select 1 as id, '{"o":{"p":1}}'::json as j, 'A' as s"""),
            "models/j_arrow.sql": model("select coalesce(j->'o'->>'p', 'none') as p from @js"),
            "models/j_method.sql": model("select s.lower() as l from @js"),
            "models/j_id.sql": model("select id from @js"),
        },
        [("models/js.sql", """, '{"o":{"p":1}}'::json as j, 'A' as s""", "")],
        {"j_arrow": "breaks", "j_method": "breaks", "j_id": "spared"},
    ),
    "another unique key": Case(
        {"models/keyed.sql": incremental(ROWS, unique_key="id")},
        [("models/keyed.sql", "unique_key='id'", "unique_key='customer_id'")],
        {"keyed": "breaks: replaces stored rows by customer_id"},
    ),
    "an alias under an exposure": Case(
        {
            "models/moved.sql": model(ROWS),
            "models/moved_child.sql": model("select id from @moved"),
            "models/moved.yml": "exposures: [{name: board, type: dashboard, owner: {name: Ann}, "
            """depends_on: ["ref('moved')"]}]""",
        },
        [("models/moved.sql", "config(", "config(alias='elsewhere', ")],
        {"board": "warns: old table of moved", "moved": "changes", "moved_child": "spared"},
    ),
    "a column that is not grouped": Case(
        {
            "models/g.sql": model(ROWS),
            "models/g_count.sql": model("select customer_id, count(*) as n from @g group by 1"),
        },
        [("models/g_count.sql", " as n ", " as n, amount ")],
        {"g_count": "breaks: GROUP BY", "g": "spared"},
    ),
    "a sum of text, two models down": Case(
        {
            "models/t.sql": model(ROWS),
            "models/t_all.sql": model("select * from @t", materialized="ephemeral"),
            "models/t_sum.sql": model("select sum(amount) as total from @t_all"),
            "models/t_last.sql": model("select 1 as one from @t_sum"),
        },
        [("models/t.sql", "5 as", "'five' as")],
        {"t_sum": "breaks: sum(VARCHAR)", "t_last": "changes"},
    ),
    "a cast that DuckDB refuses only at the first row": Case(
        {
            "models/x.sql": model("select 1 as n, 'a' as word"),
            "models/x_cast.sql": model("select n::bigint as n from @x"),
            "models/x_literal.sql": model("select 1 as one from @x where word = 'a'"),
        },
        [("models/x.sql", "1 as n, 'a' as", "date '2025-01-01' as n, 1 as")],
        {"x_cast": "breaks: DATE -> BIGINT", "x_literal": "breaks: Could not convert string 'a'"},
    ),
    "a var with a secret's name": Case(
        {"models/salted.sql": model("select md5('{{ var('hash_secret') }}') as h")},
        [("dbt_project.yml", "pepper-0001", "pepper-0002")],
        {"salted": "changes"},
    ),
    "tables that are in the way": Case(
        {
            "models/w_other.sql": model("select 1 as other"),
            "models/w_moved.sql": incremental(ROWS, unique_key="id"),
            "models/w_view.sql": model(ROWS, materialized="view"),
            "models/w_table.sql": model(ROWS),
            "snapshots/w.sql": "",
        },
        [
            *((f"models/w_{n}.sql", "config(", "config(enabled=false, ") for n in ("other", "view", "table")),
            ("models/w_moved.sql", "config(", "config(alias='w_other', "),
            ("snapshots/w.sql", "", "".join(snapshot(f"w_{n}_log", ROWS, alias=f"w_{n}", check_cols="all") for n in ("view", "table"))),
        ],
        {"w_moved": "breaks: it loses other", "w_view_log": "breaks: a view", "w_table_log": "breaks: dbt_scd_id"},
    ),
    "columns of incremental models": Case(
        {
            "models/e.sql": model(ROWS),
            "models/e_case.sql": incremental("select id, customer_id from @e", on_schema_change="append_new_columns"),
            "models/e_merge.sql": incremental("select * from @e", unique_key="id", incremental_strategy="merge"),
            "models/e_delete.sql": incremental("select * from @e", unique_key="id"),
            "models/e_hook.sql": model("select 1 as one", pre_hook="select amount from {{ ref('e') }}"),
        },
        [("models/e.sql", ", 5 as amount", ""), ("models/e_case.sql", "customer_id", 'customer_id as "Customer_Id"')],
        {"e_case": "breaks: another case", "e_merge": "warns", "e_delete": "breaks: it loses amount", "e_hook": "breaks: pre-hook"},
    ),
    "a parent that stops being a table": Case(
        {
            "models/r.sql": model(ROWS),
            "models/r_rowid.sql": model("select rowid as n from @r"),
            "models/r_inlined.sql": model(ROWS),
            "models/r_count.sql": model("select {{ adapter.get_columns_in_relation(ref('r_inlined')) | length }} as n"),
        },
        [("models/r.sql", "'table'", "'view'"), ("models/r_inlined.sql", "'table'", "'ephemeral'")],
        {"r_rowid": "breaks: rowid", "r_count": "changes"},
    ),
    "a hidden column of a parent that gains one": Case(
        {"models/p.sql": model(ROWS), "models/p_rowid.sql": model("select rowid as n from @p")},
        [("models/p.sql", "5 as", "1 as tax, 5 as")],
        {"p_rowid": "not checked"},
    ),
    "a parent's clock in the key": Case(
        {
            "models/day.sql": model("select 1 as id, current_date as day"),
            "models/days.sql": incremental("select * from @day", unique_key=["id", "day"]),
        },
        [("models/days.sql", "'incremental'", "'table'")],
        {"days": "breaks: cannot be rebuilt"},
    ),
    "a keyword in a contract, and a semicolon in a test": Case(
        {
            "models/keyword.sql": 'select 1 as "order"',
            "models/keyword.yml": contract("keyword", "[{name: order, data_type: int, quote: true}]"),
            "tests/ended.sql": "select 1 where false",
        },
        [("models/keyword.yml", ", quote: true", ""), ("tests/ended.sql", "false", "false;")],
        {"keyword": "breaks", "ended": "breaks: semicolon"},
    ),
    "seeds that do not load": Case(
        {f"seeds/z_{name}.csv": "id,n\n1,2\n3,4\n" for name in ("large", "short", "blank", "good")},
        [(f"seeds/z_{name}.csv", "3,4", new) for name, new in (("large", "3,3000000000"), ("short", "3"), ("blank", "3, "), ("good", "3,"))],
        {"z_large": "breaks", "z_short": "breaks", "z_blank": "breaks", "z_good": "changes"},
    ),
    "seeds as a spreadsheet saves them": Case(
        {f"seeds/y_{name}.csv": "day,price\n2025-01-31,1.5\n2025-02-01,2\n" for name in ("month", "serial", "thousands", "ends", "nulls")},
        [
            ("seeds/y_month.csv", "2025-01-31", "31 Jan 2025"), ("seeds/y_serial.csv", "2025-01-31", "45688"),
            ("seeds/y_thousands.csv", "1.5", '"1,250.5"'), ("seeds/y_ends.csv", "1.5\n", "1.5\r\n"), ("seeds/y_nulls.csv", "1.5", "NULL"),
        ],
        {
            "y_month": "breaks: day has a value that is no DATE", "y_serial": "breaks: no DATE",
            "y_thousands": "breaks: price has a value", "y_ends": "breaks: their ends", "y_nulls": "changes",
        },
    ),
    "indexes that only a full refresh makes": Case(
        {
            "seeds/ix_seed.csv": "id\n1\n",
            "seeds/ix_good.csv": "id\n1\n",
            "seeds/ix.yml": "seeds: [{name: ix_seed, config: {}}, {name: ix_good, config: { }}]",
            "models/ix_view.sql": model("select id from @ix_seed", materialized="view"),
            "models/ix_kept.sql": incremental(ROWS, unique_key="id"),
            "snapshots/ix.sql": "",
        },
        [
            ("seeds/ix.yml", "{}", "{indexes: [{columns: [nothing]}]}"),
            ("seeds/ix.yml", "{ }", "{indexes: [{columns: [id]}]}"),
            ("models/ix_kept.sql", "config(", "config(indexes=[{'columns': ['nothing']}], "),
            ("snapshots/ix.sql", "", "".join(snapshot(f"ix_{n}", ROWS, check_cols="all", indexes=[{"columns": [n]}]) for n in ("nothing", "dbt_scd_id"))),
        ],
        {
            "ix_seed": "breaks: A full refresh will fail: its indexes has nothing", "ix_view": "changes", "ix_good": "changes",
            "ix_kept": "breaks: A full refresh will fail", "ix_nothing": "breaks: It will fail: its indexes", "ix_dbt_scd_id": "changes",
        },
    ),
    "types that only a full refresh gives to a seed": Case(
        {f"seeds/ct_{kind}.csv": "id,note\n1,one\n" for kind in ("bigint", "nothing", "text")} | {"seeds/ct.yml": "seeds: []"},
        [("seeds/ct.yml", "[]", str([{"name": f"ct_{kind}", "config": {"column_types": {"note": kind}}} for kind in ("bigint", "nothing", "text")]))],
        {"ct_bigint": "breaks: A full refresh will fail: note has a value", "ct_nothing": "breaks: A full refresh will fail", "ct_text": "warns: full refresh"},
    ),
    "sources that move": Case(
        {
            "models/a_home.sql": model(ROWS),
            "models/a_maker.sql": model(ROWS),
            "models/a.yml": "sources: [{name: a, schema: main, tables: [{name: lost, identifier: a_home}, "
            "{name: unread, identifier: a_home}, {name: made, identifier: a_home}, {name: built, identifier: a_home}]}]",
            "models/a_asks.sql": model("select {{ adapter.get_columns_in_relation(source('a', 'lost')) | length }} as n"),
            "models/a_made_read.sql": model("select 1 as one from {{ source('a', 'made') }}, @a_maker"),
            "models/a_built_read.sql": model("select 1 as one from {{ source('a', 'built') }}, @a_maker"),
        },
        [
            *(("models/a.yml", f"{n}, identifier: a_home", f"{n}, identifier: a_{n}") for n in ("lost", "unread", "made", "built")),
            ("models/a_maker.sql", "config(", "config(alias='a_built', post_hook='create table main.a_made as select 1 as id', "),
        ],
        {"a.lost": "breaks: It has no table", "a_asks": "changes", "a.unread": "changes", "a.made": "changes", "a.built": "changes", "a_made_read": "not checked"},
    ),
    "materializations that are not for it": Case(
        {f"models/as_{kind}.sql": model(ROWS) for kind in ("unit", "materialized_view", "nothing")},
        [(f"models/as_{kind}.sql", "'table'", repr(kind)) for kind in ("unit", "materialized_view", "nothing")],
        {"as_unit": "breaks", "as_materialized_view": "breaks", "as_nothing": "breaks"},
    ),
    "a var of a hook": Case(
        {
            "models/hooked.sql": model(
                ROWS,
                materialized="table",
                post_hook="delete from {{ this }} where id < {{ var('floor') }}",
            )
        },
        [("dbt_project.yml", "floor: 1", "floor: 2")],
        {"hooked": "changes"},
    ),
    "a var of a model": Case(
        {
            "models/rated.sql": model("select 1 as id, {{ var('rate') }} as rate"),
            "models/rated_id.sql": model("select id from @rated"),
            "models/rated_rate.sql": model("select rate from @rated"),
        },
        [("dbt_project.yml", "rate: 2", "rate: 3")],
        {"rated_rate": "changes", "rated_id": "spared"},
    ),
    "the meta in a source's location": Case(
        {
            "2025.csv": "id\n1\n",
            "2026.csv": "id\n2\n",
            "models/yearly.yml": "sources: [{name: files, tables: [{name: yearly, config: {meta: "
            "{year: 2025, external_location: '{year}.csv'}}}]}]",
            "models/of_year.sql": model("select id from {{ source('files', 'yearly') }}"),
        },
        [("models/yearly.yml", "year: 2025", "year: 2026")],
        {"of_year": "changes"},
    ),
    "the case of a quoted name": Case(
        {
            "models/q.sql": model(ROWS),
            "models/q_json.sql": model("select to_json(t) as doc from @q as t"),
        },
        [("models/q.sql", "as amount", 'as "Amount"')],
        {"q_json": "changes"},
    ),
    "a constraint of a versioned contract": Case(
        {
            "models/promised_v1.sql": "select 1 as id",
            "models/promised.yml": contract(
                "promised",
                "[{name: id, data_type: int, constraints: [{type: not_null}]}]",
                ", versions: [{v: 1}]",
            ),
        },
        [("models/promised.yml", ", constraints: [{type: not_null}]", "")],
        {"promised.v1": "breaks: not_null on id"},
    ),
    "the size of a type in a contract": Case(
        {
            "models/sized.sql": "select 'abc' as code, 1::decimal(6,2) as price",
            "models/sized.yml": contract(
                "sized",
                "[{name: code, data_type: varchar(3)}, {name: price, data_type: 'decimal(6,2)'}]",
            ),
        },
        [("models/sized.yml", "(3)", "(8)"), ("models/sized.yml", "6,2", "6, 2")],
        {"sized": "changes"},
    ),
    "another type under a contract": Case(
        {
            "models/typed_parent.sql": model("select 1 as id"),
            "models/typed.sql": ref("select id from @typed_parent"),
            "models/typed.yml": contract("typed", "[{name: id, data_type: int}]"),
        },
        [("models/typed_parent.sql", "1 as", "1.5 as")],
        {"typed": "breaks: INTEGER in its contract"},
    ),
    "a snapshot's check_cols": Case(
        {
            "models/c.sql": model(ROWS),
            "snapshots/c_log.sql": snapshot("c_log", "select * from @c", check_cols=["amount"]),
        },
        [("models/c.sql", "as amount", "as total")],
        {"c_log": "breaks: check_cols"},
    ),
    "a column that a snapshot keeps": Case(
        {
            "models/k.sql": model(ROWS),
            "snapshots/k_log.sql": snapshot("k_log", "select * from @k", check_cols=["id"]),
            "models/k_read.sql": model("select amount from @k_log"),
        },
        [("models/k.sql", ", 5 as amount", "")],
        {"k_read": "changes", "k_log": "warns"},
    ),
    "a column of a fixture": Case(
        {
            "models/u.sql": model(ROWS),
            "models/u_ids.sql": model("select id from @u"),
            "models/u.yml": "unit_tests: [{name: keeps_ids, model: u_ids, given: [{input: "
            """"ref('u')", rows: [{id: 1, amount: 2}]}], expect: {rows: [{id: 1}]}}]""",
        },
        [("models/u.sql", ", 5 as amount", "")],
        {"keeps_ids": "breaks: u.amount", "u_ids": "changes"},
    ),
    "a deleted test": Case(
        {
            "models/d.sql": model(ROWS),
            "models/d.yml": "models: [{name: d, columns: [{name: id, data_tests: [unique]}]}]",
        },
        [("models/d.yml", "[unique]", "[]")],
        {"unique_d_id": "warns: no longer checks d", "d": "spared"},
    ),
    "history that cannot be rebuilt": Case(
        {
            "models/h.sql": model(ROWS),
            "models/h_daily.sql": incremental("select current_date as day, amount from @h"),
        },
        [("models/h.sql", "5 as", "6 as")],
        {"h_daily": "warns: cannot rebuild its history"},
    ),
    "a list comprehension": Case(
        {
            "models/l.sql": model("select 1 as id, nums from (select [1, 2] as nums)"),
            "models/l_id.sql": model("select id from @l"),
        },
        [("models/l.sql", "id, nums", "id, nums, [n * 2 for n, k in nums if k > 1] as twice")],
        {"l": "changes", "l_id": "spared"},
    ),
    "a star that follows its parent": Case(
        {
            "models/s.sql": model(ROWS),
            "models/s_star.sql": model("select {{ star(ref('s')) }} from @s"),
            "models/s_again.sql": model("select {{ star(ref('s_star')) }} from @s_star"),
            "models/s_new.sql": model("select id from @s_again"),
            "models/s_id.sql": model("select id from @s_again"),
        },
        [("models/s.sql", "as amount", 'as "to{{ "{%" }}tal"'), ("models/s_new.sql", "id", '"to{{ "{%" }}tal"')],
        {"s_star": "changes", "s_again": "changes", "s_new": "changes", "s_id": "spared"},
    ),
    "a query in Jinja": Case(
        {
            "models/v.sql": model(ROWS),
            "models/v_list.sql": model("select [{{ values(ref('v'), 'amount') }}] as amounts"),
        },
        [("models/v.sql", ", 5 as amount", "")],
        {"v_list": "breaks: a query in its Jinja"},
    ),
    "a table without ref": Case(
        {
            "models/bare.sql": model(ROWS),
            "models/z_first.sql": model("select 1 as one from @bare"),
            "models/z_bare.sql": model("select amount from main.bare, @z_first"),
        },
        [("models/bare.sql", ", 5 as amount", "")],
        {"z_bare": "breaks"},
    ),
    "a column that an incremental table lacks": Case(
        {
            "models/i.sql": incremental(ROWS, unique_key="id"),
            "models/i_read.sql": model("select id from @i"),
        },
        [("models/i.sql", "5 as", "1 as tax, 5 as"), ("models/i_read.sql", "id", "tax")],
        {"i": "warns: lacks tax", "i_read": "breaks"},
    ),
    "the layout of an incremental model after its first build": Case(
        {
            "models/first.sql": incremental(
                f"select *, {{{{ var('unedited') }}}} as n, '{{{{ var('stamp') }}}}' as at from ({ROWS}) "
                "{% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}"
            )
        },
        [("models/first.sql", "select *", "-- Tidied.\nSELECT *")],
        {"first": "spared"},
    ),
    "a seed's value of another type": Case(
        {"seeds/codes.csv": "id,code\n1,10\n"},
        [("seeds/codes.csv", "10", "ten")],
        {"codes": "breaks: code has a value"},
    ),
    "a macro that names tables": Case(
        {
            "macros/names.sql": "{% macro default__generate_alias_name(name, node) %}"
            "{{ name or node.name ~ ('_a' if node.name == 'named' else '') ~ (node.version or '') }}{% endmacro %}",
            "models/named.sql": model(ROWS),
        },
        [("macros/names.sql", "_a'", "_b'")],
        {"named": "changes"},
    ),
    "a new macro in the place of dbt's": Case(
        {
            "macros/later.sql": "",
            "models/o.sql": model("select {{ dbt.hash(1) }} as h, '{{ target.name }}' as t"),
        },
        [("macros/later.sql", "", "{% macro duckdb__hash(field) %}'x'{% endmacro %}")],
        {"o": "changes"},
    ),
    "a seed's header": Case(
        {"seeds/areas.csv": "\ufeffid,region\r\n1,north\r\n", "models/areas_read.sql": model("select id from @areas")},
        [("seeds/areas.csv", "region", "area")],
        {"areas": "breaks: needs a full refresh", "areas_read": "changes"},
    ),
    "Jinja that does not compile": Case(
        {"models/m.sql": model(ROWS)},
        [("models/m.sql", "select", "{{ no_such_macro() }} select")],
        {"m": "breaks: no_such_macro"},
    ),
    "a Python model": Case(
        {
            "models/py_parent.sql": model(ROWS),
            "models/py.py": "def model(dbt, session):\n    dbt.config(materialized='table')\n"
            "    return dbt.ref('py_parent')",
        },
        [("models/py_parent.sql", "5 as", "6 as")],
        {"py": "not checked"},
    ),
    "no edit, with the clock and a parent's columns": Case(
        {
            "models/n.sql": model(ROWS),
            "models/n_clock.sql": model("select {{ star(ref('n')) }}, '{{ var('stamp') }}' as at from @n"),
            "models/n_early.sql": model(
                "select {{ var('unedited') }} as n, {{ adapter.get_relation("
                "this.database, this.schema, 'n_late') is none }} as is_first"
            ),
            "models/n_late.sql": model("select {{ var('un' ~ 'edited') }} as one from @n_early"),
        },
        [],
        {"n_clock": "spared", "n_early": "spared"},
    ),
    "no edit, below a failed test": Case(
        {
            "models/f.sql": model(ROWS),
            "tests/fails.sql": ref("select * from @f"),
            "models/f_unbuilt.sql": model("select * from @f"),
            "models/f_union.sql": model("select {{ star(ref('f_unbuilt')) }}, {{ var('unedited') }} as n from @f_unbuilt"),
        },
        [],
        {"f_union": "spared"},
    ),
}  # fmt: skip
