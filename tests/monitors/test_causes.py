"""What explains or excuses an anomaly, and what lies behind a failure. No dbt and no archive."""

from dataclasses import dataclass, field

import pytest
from msgspec import structs

from benchmarks.monitors.simulated import HOUR, START
from benchmarks.monitors.site import record, source, state
from dbt_obs_dagster.domain.project.column_lineage import ColumnLineage
from dbt_obs_dagster.domain.project.fingerprints import CODE, NodeFingerprint, Part, Read
from dbt_obs_dagster.domain.project.graph import Column, Graph, Node
from dbt_obs_dagster.lineage.rules.edges import lineage_of
from dbt_obs_dagster.lineage.rules.project import Analyser, CompiledProject
from dbt_obs_dagster.monitors.rules.behind import inputs_of, lines_on
from dbt_obs_dagster.monitors.rules.causes import Causes
from dbt_obs_dagster.monitors.rules.earlier import Earlier
from dbt_obs_dagster.monitors.rules.options import Options
from dbt_obs_dagster.monitors.rules.results import Gap, Result, Standing
from dbt_obs_dagster.monitors.rules.tables.attempt import AttemptJudge
from dbt_obs_dagster.monitors.rules.tables.schema import ColumnChange
from dbt_obs_dagster.settings.sections.monitors import Monitors


def node(name, parent, kind="model"):
    named = {"node_id": f"{kind}.shop.{name}", "name": name, "schema": "main"}
    return Node(resource_type=kind, parents=(parent.node_id,), **named)


CARTS = structs.replace(source("carts"), schema="main")
ORDERS = node("orders", CARTS)
REVENUE = node("revenue", ORDERS)
TEST = node("has_total", REVENUE, "test")
GRAPH = Graph.of([CARTS, ORDERS, REVENUE, TEST], adapter_type="duckdb")
ALL = {"id": "BIGINT", "email": "VARCHAR", "amount": "DOUBLE"}
FEWER, RETYPED = {"id": "BIGINT", "amount": "DOUBLE"}, ALL | {"amount": "VARCHAR"}
LISTED, STAR = "select id, email, amount from main.carts", "select * from main.carts"


@dataclass
class Shop(Earlier):
    """An attempt's id is also that of its manifest."""

    attempts: dict = field(default_factory=dict)
    histories: dict = field(default_factory=dict)
    standing: Standing = field(default_factory=lambda: Standing(project_name="", target_name=""))
    graph: Graph = GRAPH

    def sql(self, attempt_id, node_id):
        return self.attempts.get(attempt_id, ({}, {}))[0].get(node_id)

    def fingerprint(self, manifest_id, node_id):
        return self.attempts[manifest_id][1].get(node_id)

    def judge(self, states, sql=None, code=None):
        at, sql = START + len(self.attempts) * HOUR, sql or {}
        attempt = record(at, sql, f"{at:%Y%m%dT%H%M%S}")
        self.attempts[attempt.attempt_id] = sql, code or {}
        read = {n.node_id: state(at, **{"rows": 5} | own) for n, own in states.items()}
        attempt = structs.replace(attempt, compiled_sql=sql)
        judge = AttemptJudge(attempt, self.graph, read, None, self.standing, self.histories, self)
        judge.judgements(Options(Monitors()), "UTC")
        assert judge.errors == {}

    def build(self, sql, carts=ALL, orders=ALL, code=None, reads=(), **config):
        parts = {CODE: code or sql} | {Part("config", key): v for key, v in config.items()}
        tables = {CARTS: carts, ORDERS: orders, REVENUE: orders}
        self.judge(
            {n: {"columns": tuple(Column(*c) for c in own.items())} for n, own in tables.items()},
            {ORDERS.node_id: sql, REVENUE.node_id: "select * from main.orders"},
            {ORDERS.node_id: NodeFingerprint(parts, frozenset(reads))},
        )
        return {a.name: a.explained_by for a in self.standing.anomalies}


ITS_OWN = {"orders": None, "revenue": ORDERS.node_id}
FROM_ABOVE = {"app.carts": None, "orders": CARTS.node_id, "revenue": CARTS.node_id}


@pytest.mark.parametrize(
    ("before", "sql", "tables", "anomalies"),
    [
        (LISTED, "select id, amount from main.carts", {"orders": FEWER}, {}),
        (STAR, "select * exclude (email) from main.carts", {"orders": FEWER}, {}),
        (LISTED, LISTED.replace("amount", "amount::text as amount"), {"orders": RETYPED}, {}),
        (LISTED, LISTED, {"orders": RETYPED, "contract": "enforced"}, {}),
        (LISTED, f"{LISTED} where id > 0", {"orders": FEWER}, ITS_OWN),
        (LISTED, LISTED.replace("id", "id + 1 as id"), {"orders": RETYPED}, ITS_OWN),
        (LISTED, LISTED, {"orders": FEWER, "indexes": "id"}, ITS_OWN),
        ("select * from raw.other", "select * from raw.other limit 9", {"orders": FEWER}, ITS_OWN),
        (STAR, f"{STAR} where id > 0", {"carts": FEWER, "orders": FEWER}, FROM_ABOVE),
    ],
)
def test_only_an_edit_that_reaches_a_column_excuses_it(before, sql, tables, anomalies):
    shop = Shop()
    shop.build(before)
    assert shop.build(sql, **tables) == anomalies


def test_a_column_that_jinja_leaves_out_by_the_data_is_no_edit():
    shop, pivot = Shop(), {"code": "{{ pivot() }}", "reads": [Read("query", "run_query")]}
    shop.build(LISTED, **pivot)
    assert shop.build("select id, amount from main.carts", orders=FEWER, **pivot) == ITS_OWN
    pivot["code"] += "\n, 1 as extra"
    sql = "select id, amount, 1 as extra from main.carts"
    shop = Shop()
    shop.build(LISTED, code="{{ pivot() }}", reads=pivot["reads"])
    assert shop.build(sql, orders=FEWER, **pivot) == ITS_OWN


def test_an_incremental_table_may_show_an_edit_only_much_later():
    shop = Shop()
    shop.build(LISTED)
    shop.build("select id, amount from main.carts")
    assert shop.build("select id, amount from main.carts", orders=FEWER) == {}


@pytest.mark.parametrize(
    ("dialect", "old", "new"),
    [
        ("postgres", "character varying(20)", "text"),
        ("postgres", "integer", "bigint"),
        ("postgres", "integer", "numeric"),
        ("postgres", "real", "double precision"),
        ("postgres", "numeric(10,2)", "numeric(14,4)"),
        ("postgres", "integer[]", "bigint[]"),
        ("postgres", "timestamp(3) without time zone", "timestamp without time zone"),
        ("snowflake", "NUMBER(10,0)", "NUMBER(38,0)"),
        ("duckdb", "STRUCT(a INTEGER)", 'STRUCT(a INTEGER, "b c" VARCHAR)'),
        ("duckdb", "ENUM('a')", "ENUM('a', 'b')"),
        (
            "bigquery",
            "ARRAY<STRUCT<end STRUCT<a INT64>>>",
            "ARRAY<STRUCT<end STRUCT<b DATE, a INT64>>>",
        ),
    ],
)
def test_a_wider_type_is_harmless_and_the_way_back_is_not(dialect, old, new):
    assert ColumnChange("x", old, new).is_harmless(dialect)
    assert not ColumnChange("x", new, old).is_harmless(dialect)


@pytest.mark.parametrize(
    ("old", "new"),
    [("numeric(10,2)", "numeric(10,4)"), ("integer", "text"), ("mood", "text"), ("date", "?")],
)
def test_another_type_is_not_harmless(old, new):
    assert not ColumnChange("x", old, new).is_harmless("postgres")


@pytest.mark.parametrize(("adapter", "changes"), [("snowflake", 0), ("postgres", 3)])
def test_a_write_that_adds_no_rows_to_a_growing_source_is_a_change_only_by_checksum(
    adapter, changes
):
    shop = Shop(graph=Graph.of([CARTS], adapter_type=adapter))
    for look in range(15):
        shop.judge({CARTS: {"rows": 100 * min(look, 11), "token": str(look)}})
    [history] = shop.histories[CARTS.node_id].values()
    assert history.changed_at == (START + (11 + changes) * HOUR).timestamp()


def test_a_table_that_no_run_reads_is_said_to_be_unwatched():
    shop = Shop()
    shop.judge({ORDERS: {"exists": False}, REVENUE: {}})
    assert [gap.why for [gap] in shop.standing.gaps.values()] == [
        "its table was not found",
        "no run has built or read it",
    ]
    shop.judge({CARTS: {}, ORDERS: {}})
    assert shop.standing.gaps == {}


SQL = {
    ORDERS.node_id: "select id, email, amount from main.carts where status = 'paid'",
    REVENUE.node_id: "select id, email, 2 * amount as total from main.orders",
    TEST.node_id: "select * from main.revenue where total is null",
}
ANALYSER = Analyser(CompiledProject(GRAPH, SQL, {CARTS.node_id: (*ALL, "status", "note")}))
LINEAGE = ColumnLineage(lineage_of(ANALYSER))


def nulls(table, column, value=0.31, status="anomaly", at=START + HOUR):
    about = {"node_id": table.node_id, "name": table.label, "column_name": column}
    return Result(
        monitor="null_share", measured_at=at, value=value, usual=0, status=status, **about
    )


def standing(*results, **more):
    by_node = {r.node_id: [o for o in results if o.node_id == r.node_id] for r in results}
    return Standing(project_name="", target_name="", results=by_node, **more)


@pytest.mark.parametrize(
    ("column", "is_cause"), [("AMOUNT", True), ("status", True), ("email", False)]
)
def test_a_column_above_explains_only_what_is_made_from_it(column, is_cause):
    below = nulls(REVENUE, "total")
    causes = Causes(standing(nulls(CARTS, column), below), GRAPH, lambda: LINEAGE)
    assert causes.upstream(below, 0, None) == (CARTS.node_id if is_cause else None)


def behind(failed, found, changed_at=START + HOUR):
    changed = dict.fromkeys([CARTS.node_id], changed_at.timestamp())
    return lines_on(failed, inputs_of(failed, ANALYSER, LINEAGE), START, GRAPH, found, changed)


def test_the_data_behind_a_failure_is_found_along_its_columns():
    found = standing(*(nulls(CARTS, column) for column in ("amount", "email", "note")))
    line = "app.carts.{} has 31% NULLs since 2025-01-06 01:00 UTC, usually none".format
    assert behind(TEST, found) == [line("amount")]
    assert behind(REVENUE, found) == [line("amount"), line("email")]


def test_a_first_null_is_named_if_it_came_after_the_last_success():
    first = nulls(CARTS, "amount", 0.002, "pass")
    assert "has 0.2% NULLs" in behind(TEST, standing(firsts=[first]))[0]
    [line] = behind(TEST, standing(firsts=[structs.replace(first, measured_at=START - HOUR)]))
    assert "nothing unusual" in line and line.endswith("Rows changed in app.carts")


def test_no_change_is_said_only_of_what_is_watched():
    assert behind(TEST, standing(), START) == [
        "No source or model above it has changed since its last success"
    ]
    gaps = {CARTS.node_id: [Gap(CARTS.node_id, "app.carts", "values", "it is too large")]}
    assert behind(TEST, standing(gaps=gaps), START) == [
        "No watched source or model above it has changed since its last success",
        "Not watched above it: app.carts (values)",
    ]
