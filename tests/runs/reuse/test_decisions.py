"""The decisions over several attempts, on a warehouse that is only a mapping of states."""

from datetime import UTC, datetime, timedelta

import pytest
from msgspec import structs

from dbt_obs_dagster.domain.project.graph import Column, Graph, Node
from dbt_obs_dagster.domain.project.table_states import TableState
from dbt_obs_dagster.domain.records import Envelope, NodeResult, Policy, Record, Statement
from dbt_obs_dagster.runs.reuse.rules.decide import Judge, Knowledge, carrier, held_back
from dbt_obs_dagster.runs.reuse.rules.facts import Code, unseen
from dbt_obs_dagster.runs.reuse.rules.remember import Outcome, marks_of

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
KINDS = {"raw": "source", "checked": "test", "unit": "unit_test"}


class World:
    """raw > staged (view) > orders (table, with a test) > shown (view) > totals (table)."""

    def __init__(self, adapter="snowflake", orders="table", extra=()):
        self.graph = Graph.of(
            [
                Node(
                    node_id=name,
                    name=name,
                    resource_type=KINDS.get(name, "model"),
                    materialized=kind,
                    parents=parents,
                    database="db",
                    schema="s",
                )
                for name, kind, *parents in [
                    ("raw", None),
                    ("staged", "view", "raw"),
                    ("orders", orders, "staged"),
                    ("checked", "test", "orders"),
                    ("shown", "view", "orders"),
                    ("totals", "table", "shown"),
                    *extra,
                ]
            ],
            adapter_type=adapter,
        )
        self.all = set(self.graph.nodes) - {"raw"}
        self.codes = {
            i: Code("1", reads_itself=orders != "table" and i == "orders") for i in self.all
        }
        self.sql = dict.fromkeys(self.all, "select 1")
        self.states, self.facts, self.vouched, self.now, self.writes = {}, {}, set(), NOON, 0
        self.write("raw")
        assert self.run() == self.all

    def write(self, name, **state):
        """Leaves a token that is new, as a warehouse that dates its writes does."""
        self.writes += 1
        is_view, mark = self.graph.node(name).materialized == "view", str(self.writes)
        own = {"is_view": True, "definition": mark} if is_view else {"token": mark, "row_count": 1}
        usual = {"read_at": self.now, "columns": (Column("id"),), "changed_at": self.now}
        self.states[name] = TableState(**usual | own | state)

    def run(self, only=None, mode="skip", results=None, during=None, statements=(), **modes):
        """Returns the nodes that were built. `results` has fields for some nodes' results."""
        self.now += timedelta(minutes=1)
        before = dict(self.states)
        known = Knowledge(self.graph, self.codes, self.facts, marks_of(before), self.vouched)
        planned = dict.fromkeys(only or self.all, mode) | modes
        self.decided = Judge(known, planned, lambda at: at.date() == self.now.date()).decide()
        built, reported = planned.keys() - self.decided.reused, []
        for node_id in sorted(built):
            own = {"status": "success", "finished_at": self.now} | (results or {}).get(node_id, {})
            reported.append(NodeResult(node_id=node_id, **own))
            if own["status"] == "success" and node_id in self.graph.assets:
                self.write(node_id)
        if during:
            during()
        record = Record(
            envelope=Envelope(attempt_id=str(self.now), started_at=self.now, policy=Policy()),
            ending=None,
            results=reported,
            compiled_sql=self.sql,
            statements=list(statements),
        )
        self.facts = self.facts | Outcome(known, before, self.states, self.decided, record).facts()
        return built

    def edit(self, name, sql="select 2", **code):
        self.sql[name] = sql
        self.codes[name] = structs.replace(self.codes[name], digest=sql, **code)

    def cause(self, name):
        return self.decided.reasons[name] and self.decided.reasons[name].cause


READERS = {"orders", "checked", "totals"}
BELOW = READERS | {"shown"}


@pytest.fixture
def world():
    world = World()
    assert world.run() == set()
    return world


def test_a_view_is_reused_but_its_readers_see_its_parents_changes(world):
    world.write("raw")
    assert world.run() == READERS
    assert world.decided.reasons["orders"].text == "raw changed"
    assert world.run() == set()


def test_postgres_drops_the_views_below_a_table_that_it_builds():
    world = World("postgres")
    world.write("raw")
    assert world.run() == BELOW


def test_a_view_is_built_when_the_columns_above_it_may_change(world):
    world.edit("orders")
    assert world.run() == BELOW
    world.write("raw", columns=(Column("id"), Column("added")))
    assert world.run() == world.all


@pytest.mark.parametrize("state", [{"token": None}, {"is_view": True, "definition": "same"}])
def test_a_source_with_no_exact_token_is_always_read_again(world, state):
    world.write("raw", **state)
    assert world.run() == world.run() == READERS
    assert world.cause("orders") == "input_unknown"


def test_a_table_whose_state_was_not_read_is_built(world):
    del world.states["totals"]
    assert (world.run(), world.cause("totals")) == ({"totals"}, "table_unknown")


@pytest.mark.parametrize("state", [{}, {"exists": False}])
def test_a_table_that_was_written_or_dropped_is_built(world, state):
    world.write("totals", **state)
    assert (world.run(), world.cause("totals")) == ({"totals"}, "table_changed")


def test_the_clock_in_a_view_builds_its_readers_in_any_job(world):
    world.edit("shown", "select current_timestamp")
    assert world.run() == world.run() == {"shown", "totals"}
    assert (world.run({"totals"}), world.cause("totals")) == ({"totals"}, "volatile")


@pytest.mark.parametrize("name", ["shown", "totals"])
def test_current_date_builds_once_the_date_has_changed(world, name):
    world.edit(name, "select current_date")
    world.run()
    assert world.run() == set()
    world.now += timedelta(days=1)
    assert (world.run(), world.cause("totals")) == ({"totals"}, "new_day")
    assert world.run() == set()


def test_vouching_lifts_an_unseen_input_and_never_the_clock(world):
    world.edit("totals", "select * from elsewhere")
    assert world.run() == world.run() == {"totals"}
    world.vouched.add("totals")
    assert world.run() == set()

    world.vouched.clear()
    world.edit("totals", "select random()", doubts=(unseen("it has a hook"),))
    world.run()
    world.vouched.add("totals")
    assert world.run() == world.run() == {"totals"}
    assert world.cause("totals") == "volatile"


def test_a_source_that_changed_during_the_build_builds_it_again(world):
    world.write("raw")
    world.run(during=lambda: world.write("raw"))
    assert "orders" in world.run()
    assert world.run() == set()


def test_a_write_between_the_build_and_our_read_is_not_taken_for_the_build(world):
    world.edit("totals")
    world.run(during=lambda: world.write("totals", changed_at=world.now + timedelta(seconds=30)))
    assert (world.run(), world.cause("totals")) == ({"totals"}, "table_changed")

    world.edit("totals", "select 3")
    hook = Statement(status="success", started_at=NOON, sql='update "s"."totals" set v = v + 1')
    world.run(statements=[hook])
    assert world.run() == {"totals"}


def test_a_parent_that_another_job_built_builds_its_readers(world):
    world.write("raw")
    assert world.run({"orders"}) == {"orders"}
    assert world.run() == {"checked", "totals"}


def test_a_reader_waits_for_a_view_that_another_job_has_yet_to_bring_up_to_date(world):
    world.edit("shown")
    assert (world.run({"totals"}), world.cause("totals")) == ({"totals"}, "input_unknown")


@pytest.mark.parametrize("kind", ["incremental", "snapshot"])
def test_a_model_that_reads_itself_is_built_until_a_build_changes_nothing(kind):
    world = World(orders=kind)
    assert world.run(results={"orders": {"rows_affected": 500}}) == READERS
    assert world.cause("orders") == "not_settled"
    assert world.run(results={"orders": {"rows_affected": 0}}) == READERS
    assert world.run() == set()
    world.write("raw")
    assert world.run() == READERS


@pytest.mark.parametrize("status", ["fail", "warn", "error"])
def test_a_test_that_did_not_pass_runs_again_and_still_blocks(world, status):
    world.edit("checked")
    assert world.run(results={"checked": {"status": status}}) == {"checked"}
    assert (world.run(), world.cause("checked")) == ({"checked"}, "no_good_build")
    held = held_back(world.graph, {"checked"}, [NodeResult(node_id="checked", status=status)])
    assert held == (set() if status == "warn" else {"shown", "totals"})


def test_a_unit_test_that_has_to_run_takes_its_model_along():
    world = World(extra=[("unit", None, "totals")])
    assert world.run() == set()
    assert carrier(world.graph, world.all, {"checked": 9}) == "totals"
    world.edit("unit")
    assert world.run() == {"unit", "totals"}


def test_measuring_builds_everything_and_judges_as_skipping_would(world):
    for only in (None, {"orders"}, {"totals"}, None):
        assert world.run(only, "measure") == (only or world.all)
        assert set(world.decided.reasons.values()) == {None}
    world.write("raw")
    world.run(mode="measure")
    assert {name for name, reason in world.decided.reasons.items() if reason} == READERS


@pytest.mark.parametrize("mode", ["measure", "never"])
def test_a_parent_that_is_built_for_its_mode_builds_its_readers(world, mode):
    assert world.run(orders=mode) >= READERS
    assert ("orders" in world.decided.reasons) == (mode == "measure")


def test_a_model_whose_needless_build_gave_other_sql_is_never_reused(world):
    world.sql["totals"] = "select 5"
    world.run(mode="measure")
    assert world.run() == world.run() == {"totals"}


def test_lost_facts_mean_a_build(world):
    world.facts = {}
    assert world.run() == world.all
