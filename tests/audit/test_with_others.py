"""An audit among further tries, reuse and other writers, with real dbt on Postgres."""

import pytest

from tests.support.troubled_shop import Shop, lose_connection, when

pytestmark = pytest.mark.e2e

APPEND = {"materialized": "incremental", "incremental_strategy": "append"}
APPEND["post_hook"] = "select * from public.lose_hook"
BUILD = "table public.lose_build"
MODELS = {
    "orders": ("select * from {{ source('raw', 'orders') }}", {}),
    # Each build adds a row, so a publication that was repeated would show.
    "visits": (f"select id from {{{{ ref('orders') }}}} where not exists ({BUILD})", APPEND),
    "early": ("select 1 as id", {"post_hook": when("write", "public.write()")}),
    "below": ("select count(*) as n from {{ ref('orders') }}", {}),
}
FILES = {
    "models/properties.yml": """sources: [{name: raw, schema: public, tables: [{name: orders}]}]
models: [{name: orders, columns: [{name: id, data_tests: [unique]}]}]""",
    "tests/both.sql": f"""select 1 from {{{{ ref('orders') }}}}, {{{{ ref('visits') }}}}
        where ({lose_connection("test")}) -- {{{{ ref('early') }}}}""",
}
WRITE = """create function write() returns int language plpgsql as
    'begin update analytics.visits set id = id; return 1; end'"""


@pytest.fixture(scope="module")
def shop(workspace_on):
    switches, audit = ("build", "test", "hook", "write"), {"select": "orders visits"}
    shop = Shop(workspace_on("postgres"), MODELS, switches, audit=audit)
    for path, text in FILES.items():
        shop.workspace.write(path, text)
    shop.sql("create table orders as select 1 as id; grant select on orders to public")
    for switch in ("build", "hook"):
        view = f"public.lose_{switch}"
        shop.sql(f"create view {view} as {lose_connection(switch)}; grant all on {view} to public")
    shop.sql(WRITE)
    assert shop.cli("run", "hourly").code == 0
    return shop


@pytest.mark.parametrize("switch", ["build", "test"])
def test_a_further_try_builds_and_tests_the_whole_group_again_and_publishes_once(shop, switch):
    before = shop.rows("visits")
    shop.arm(switch)

    done = shop.cli("run", "hourly")

    assert done.code == 0, done.out + done.err
    first, second = map(shop.results, shop.last_run())
    assert (first["orders"], first["below"]) == ("rejected", "skipped")
    assert set(second.values()) == {"success", "pass"}
    assert second.keys() == first.keys() - {"early"}
    assert (shop.rows("visits"), shop.new_alerts()) == (before + 1, {})


def test_a_connection_that_is_lost_after_the_groups_commit_adds_no_row_twice(shop):
    before = shop.rows("visits")
    shop.arm("hook")

    assert shop.cli("run", "hourly").code == 1

    assert (len(shop.last_run()), shop.rows("visits")) == (1, before + 1)
    assert "This came after it was published" in shop.new_alerts()["finance"]


def test_a_write_to_production_during_the_run_is_not_undone(shop):
    before = shop.rows("visits")
    shop.arm("write")

    done = shop.cli("run", "hourly")

    assert done.code == 1
    assert "Something else wrote to the table during the run" in shop.new_alerts()["finance"]
    assert shop.rows("visits") == before


def test_an_unchanged_model_is_reused_with_what_is_below_it(shop):
    for path in ("tests/both.sql", "models/visits.sql", "models/early.sql"):
        (shop.workspace.project / path).unlink()
    shop.configure(audit={"select": "orders"}, reuse="skip")
    assert shop.cli("run", "hourly").code == 0

    assert shop.cli("run", "hourly").code == 0
    assert set(shop.results(shop.last_run()[0]).values()) == {"reused"}

    shop.sql("insert into orders values (1)")
    assert shop.cli("run", "hourly").code == 1
    assert (shop.results(shop.last_run()[0])["orders"], shop.rows("orders")) == ("rejected", 1)
