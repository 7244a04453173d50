"""The benchmark that mutates projects is a judge, so its own pure parts are tested."""

from random import Random

import duckdb
import pytest

from benchmarks.mutations import scores
from benchmarks.mutations.edits import sql
from benchmarks.mutations.edits.subject import Mutation
from benchmarks.mutations.judge import Verdict
from benchmarks.mutations.tables import difference, noise_between, read_tables

MODEL = """{{ config(materialized='table') }}
with paid as (select id, sum(amount) as total from {{ ref('orders') }} where amount > 1 group by id)
select paid.id, coalesce(total, {{ var('least', 0) }}) as total, 'a, from' as note
from paid left join {{ ref('orders') }} as o on o.id = paid.id
"""
HARMLESS = (sql.comment, sql.layout, sql.keyword_case, sql.rename_relation)
ORDERS = "(values (1, 2), (1, 3), (2, 1))"


def edited(edit):
    return {edit(sql.Sql(MODEL, ["id"], Random(seed))) for seed in range(12)}


def result(text):
    values = {"{{ ref('orders') }}": "orders", "{{ var('least', 0) }}": "0"}
    query = sql.JINJA.sub(lambda found: values.get(found[0], ""), text)
    with duckdb.connect() as connection:
        connection.execute(f"create table orders(id, amount) as {ORDERS}")
        rows = sorted(connection.execute(query).fetchall())
        return [column[0] for column in connection.description], rows


@pytest.mark.parametrize("edit", dict.fromkeys(sql.EDITS), ids=lambda edit: edit.__name__)
def test_an_edit_changes_the_text_and_is_seeded(edit):
    texts = edited(edit)
    assert texts - {MODEL}
    assert texts == edited(edit)
    assert all(text.count("{{ ref('orders') }}") == 2 for text in texts)
    if edit in HARMLESS:
        assert [result(text) for text in texts] == len(texts) * [result(MODEL)]


def test_a_select_list_is_split_outside_of_brackets_strings_and_jinja():
    text = sql.Sql(MODEL, [], Random(0))
    assert list(map(text.part, text.items(text.find("select")[-1]))) == [
        "paid.id",
        "coalesce(total, {{ var('least', 0) }}) as total",
        "'a, from' as note",
    ]


def test_tables_differ_by_their_rows_and_not_by_order_or_noise(tmp_path):
    def built(rows, noise):
        with duckdb.connect(tmp_path / "one.duckdb") as connection:
            connection.execute(
                f"create or replace table t(a, b, c) as select *, random() from {rows}"
            )
        return read_tables(tmp_path / "one.duckdb", noise)

    noise = noise_between(built(ORDERS, {}), built(ORDERS, {}))
    assert noise == {"main.t": ["c"]}
    before = built(ORDERS, noise)["main.t"]
    for rows, expected in (
        ("(values (2, 1), (1, 3), (1, 2))", ""),
        ("(values (1, 2), (1, 3), (2, 4))", "has other values in ['b']"),
        ("(values (1, 1), (1, 3), (2, 2))", "has other values in its rows"),
        ("(values (1, 2))", "has 1 rows, not 3"),
    ):
        assert difference(before, built(rows, noise)["main.t"]) == expected


NAMES_A = {"affected": [{"node_id": "model.p.a"}], "warnings": [], "is_breaking": False}
FAILS = {"errors": {"model.p.a": "Binder Error"}}


@pytest.mark.parametrize(
    ("facts", "answer", "misses"),
    [
        ({"changed": {"model.p.a": ""}}, NAMES_A, []),
        ({"changed": {"model.p.b": ""}}, NAMES_A, [scores.UNNAMED]),
        ({"failed_tests": {"test.p.t": ""}, "tested": {"test.p.t": ["model.p.a"]}}, NAMES_A, []),
        (FAILS, NAMES_A, [scores.NOT_BREAKING]),
        (FAILS, NAMES_A | {"is_breaking": True}, []),
        ({}, NAMES_A | {"is_breaking": True}, [scores.CRIED_WOLF]),
        ({"refusal": "Parsing Error"}, "The project does not parse.", []),
        ({}, "The project does not parse.", [scores.CRIED_WOLF]),
        (FAILS, "Traceback", [scores.NO_ANSWER]),
    ],
)
def test_an_answer_is_scored_against_the_verdict(facts, answer, misses):
    score = scores.score_impact(Verdict(Mutation("p-001", "sql", {}, ""), **facts), answer)
    assert [line[:-1] for line in score.misses if not line.startswith(" ")] == misses
