"""The decisions over several attempts, on a warehouse that is only a mapping of states."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from msgspec import structs

from dbt_obs_dagster.domain.project.graph import Column, Graph, Node
from dbt_obs_dagster.domain.project.session_states import ANY_TABLE, Definition, SessionState
from dbt_obs_dagster.domain.project.table_states import TableState
from dbt_obs_dagster.domain.records import Envelope, NodeResult, Policy, Record, WholeStatement
from dbt_obs_dagster.runs.reuse.rules.decide import Judge, carrier, held_back
from dbt_obs_dagster.runs.reuse.rules.facts import Code, Fact, unseen
from dbt_obs_dagster.runs.reuse.rules.knowledge import Knowledge
from dbt_obs_dagster.runs.reuse.rules.remember import Outcome, marks_of

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
START, END = "shop-on-run-start-0", "shop-on-run-end-0"
KINDS = {"raw": "source", "twin": "source", "checked": "test", "unit": "unit_test"}
KINDS |= dict.fromkeys((START, END), "operation")
RAW = ("", "s", "raw")


class World:
    """raw > staged (view) > orders (table, with a test) > shown (view) > totals (table)."""

    def __init__(self, adapter="snowflake", orders="table", extra=(), twin="orders"):
        """If `extra` has the source `twin`, it is the table of that model."""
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
                    identifier=twin if name == "twin" else name,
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
        self.hooks = {START, END} & self.graph.nodes.keys()
        self.all = set(self.graph.nodes) - {"raw", "twin"} - self.hooks
        self.codes = {
            i: Code("1", reads_itself=orders != "table" and i == "orders")
            for i in self.all | self.hooks
        }
        self.session, self.policies, self.sends = SessionState(time_zone="UTC"), {}, {}
        self.twin = twin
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
        if name == self.twin:
            self.states["twin"] = self.states[name]

    def run(self, only=None, mode="skip", results=None, during=None, is_logged=True, **modes):
        """Returns the nodes that were built. `results` has fields for some nodes' results."""
        self.now += timedelta(minutes=1)
        before = dict(self.states)
        known = Knowledge(
            self.graph,
            self.codes,
            self.facts,
            marks_of(before),
            self.vouched,
            self.session,
            self.policies,
        )
        planned = dict.fromkeys(only or self.all, mode) | modes
        self.decided = Judge(known, planned, self.now).decide()
        built, reported = planned.keys() - self.decided.reused, []
        for node_id in sorted(built | self.hooks):
            own = {"status": "success", "started_at": self.now, "finished_at": self.now}
            own |= (results or {}).get(node_id, {})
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
        )
        sent = [self.sends[i] for i in built | self.hooks if i in self.sends] if is_logged else None
        self.facts |= Outcome(known, before, self.states, self.decided, record, sent).facts()
        return built

    def edit(self, name, sql="select 2", **code):
        self.sql[name] = sql
        self.codes[name] = structs.replace(self.codes[name], digest=sql, **code)

    def hook(self, name, sql, **code):
        """Gives the node a hook that sends this, or edits the project's hook."""
        self.sends[name] = WholeStatement(name, True, sql)
        self.codes[name] = Code(sql, has_scripts=True, scripts=sql, **code)

    def query(self, name, sql, **code):
        """Lets the node's Jinja send this while it is compiled."""
        self.sends[name] = WholeStatement(name, False, sql)
        self.codes[name] = Code(sql, inspects=True, asks=True, scripts=sql, **code)

    def settled(self):
        self.run(), self.run()
        return self.run()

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


def test_a_fact_of_an_older_release_opens_and_means_one_build(world):
    mark = '["columns", "rows", null, false]'
    stored = f'{{"verdict": {{"digest": "a"}}, "code": "1", "table": {mark}}}'
    world.facts = dict.fromkeys(world.all, msgspec.json.decode(stored, type=Fact))
    assert (world.run(), world.run()) == (world.all, set())


def test_a_setting_builds_everything_and_a_function_only_its_users(world):
    def define(value):
        definitions = {"lower": [Definition(value, (f"select {value}",))]}
        world.session = replace(world.session, definitions=definitions)

    world.session = replace(world.session, settings="other")
    assert world.run() == world.all
    world.edit("shown", "select lower('a')")
    assert world.settled() == set()
    define("1")
    assert (world.run(), world.run()) == ({"shown", "totals"}, set())
    # A job that has only the view's reader runs while the function is another.
    define("2")
    assert world.run({"totals"}) == {"totals"}
    define("1")
    assert world.run() == {"totals"}
    world.session = None
    assert world.run() == world.all


def test_a_table_with_a_policy_or_an_expiry_is_always_read_again(world):
    world.policies = {"raw": "a masking policy"}
    assert world.settled() == READERS
    assert world.decided.reasons["orders"].text == "raw has a masking policy"
    world.policies = {}
    assert (world.run(), world.run()) == (READERS, set())
    world.write("raw", expires=True)
    assert world.settled() == READERS


def test_a_table_that_expires_is_built(world):
    world.edit("totals")
    world.run(during=lambda: world.write("totals", expires=True))
    assert (world.run(), world.cause("totals")) == ({"totals"}, "always_runs")


TWIN = [("twin", None), ("other", "table"), ("side", "view", "twin"), ("mart", "table", "side")]


def test_a_source_that_is_a_models_table_is_that_table_and_dbts_order_is_kept():
    world = World(extra=TWIN, twin="other")
    assert world.run() == set()
    world.edit("other")
    assert (world.run(), world.run()) == ({"other", "side", "mart"}, set())

    # The reader ran first, so plain dbt gives it the new rows only in the next run.
    world.edit("other", "select 3")
    world.run(results={"mart": {"started_at": NOON}})
    assert (world.run(), world.run()) == ({"mart"}, set())

    world = World(extra=TWIN)
    world.write("raw")
    assert world.run() == READERS | {"staged", "shown", "side", "mart"}


def test_a_source_that_is_a_models_view_is_seen_through():
    world = World(extra=TWIN, twin="staged")
    assert world.run() == set()
    world.write("raw")
    assert "mart" in world.run()


def test_a_source_that_is_the_table_of_a_model_below_is_read_until_it_stays_the_same():
    world = World(
        extra=[("twin", None), ("first", "table", "twin"), ("last", "table", "first")], twin="last"
    )
    assert world.settled() == {"first", "last"}


@pytest.mark.parametrize("writer", [START, "other"])
def test_what_a_hook_writes_builds_its_readers_through_views(writer):
    world = World(extra=[(writer, "table" if writer == "other" else None), ("apart", "table")])
    world.hook(writer, "delete from s.raw", writes=(ANY_TABLE,))
    assert world.run() == world.all
    assert world.settled() == world.all - {"apart"}
    world.hook(writer, "delete from s.raw where true", writes=(ANY_TABLE,), repeats_writes=False)
    assert world.settled() == world.all
    world.vouched.add(writer)
    assert "apart" not in world.settled()


def test_a_hook_that_writes_only_sometimes_counts_when_it_did_not():
    world = World(extra=[(START, None), ("apart", "table")])
    world.hook(START, "select 1", writes=(RAW,))
    assert world.settled() == world.all - {"apart"}
    world.session = replace(world.session, spreading={"raw"})
    assert world.run() == world.all


@pytest.mark.parametrize(
    ("sql", "code", "built"),
    [
        ("select count(*) from elsewhere", {"sees_selection": True}, set()),
        ("insert into audit values (1)", {}, set()),
        ('update "s"."totals" set v = v + 1', {}, {"totals"}),
        ("insert into audit values (1)", {"sees_selection": True}, None),
        ("call tidy()", {}, None),
    ],
)
def test_a_hook_at_the_end_counts_by_what_it_ran(sql, code, built):
    world = World(extra=[(END, None)])
    world.hook(END, sql, **code)
    world.facts = {}
    assert world.settled() == (world.all if built is None else built)


@pytest.mark.parametrize(
    ("sql", "is_reused"),
    [
        ("delete from db.s.totals where id in (select id from db.s.shown)", True),
        ("create index i on db.s.totals (id); alter table db.s.totals add column a int", True),
        ("delete from db.s.totals where id in (select id from db.s.elsewhere)", False),
        ("update db.s.totals set at = current_timestamp", False),
        ("insert into db.other.totals values (1)", False),
    ],
)
def test_a_nodes_hook_may_write_its_own_table_from_its_own_inputs(world, sql, is_reused):
    world.hook("totals", sql)
    assert world.settled() == (set() if is_reused else {"totals"})


def test_a_query_of_a_parent_is_covered_by_that_parents_rows_even_in_a_view(world):
    world.query("staged", "select distinct kind from db.s.raw")
    assert world.settled() == set()
    world.write("raw")
    assert world.run() == world.all


@pytest.mark.parametrize(
    ("sql", "is_reused"),
    [
        ('describe table "DB"."S"."SHOWN"', True),
        ("describe table db.s.elsewhere", False),
        ("select max(id) from db.s.orders", False),
        ("select table_name from information_schema.tables", False),
        ("select max(id) from db.*****.shown", False),
        ("select random() from db.s.shown", False),
        (f"select {'1, ' * 500} 1 from db.s.shown, db.s.elsewhere", False),
    ],
    ids=range(7),
)
def test_any_other_query_is_a_doubt(world, sql, is_reused):
    world.query("totals", sql)
    assert world.settled() == (set() if is_reused else {"totals"})


def test_a_query_that_is_missing_from_the_log_is_a_doubt(world):
    world.query("totals", "select 1")
    world.run(is_logged=False)
    assert "totals" in world.run()


def test_jinja_that_looks_for_a_table_is_built_when_the_list_of_tables_changes(world):
    world.query("totals", "select 1", looks_up=True)
    assert world.settled() == {"totals"}
    nodes = map(world.graph.node, world.graph.assets)
    relations = {node.table_key: node.materialized == "view" for node in nodes}
    world.session = replace(world.session, relations=relations)
    assert world.settled() == set()
    world.session = replace(world.session, relations=relations | {("db", "s", "new"): False})
    assert (world.run(), world.run()) == ({"totals"}, set())
