"""On a warehouse, lanes run side by side, and two runs never build one model at once."""

from contextlib import closing

import psycopg2
import pytest

from tests.support.workspace import kill_tree, wait_for

pytestmark = pytest.mark.e2e

LANES = {name: {"select": name, "cron": "0 3 * * *"} for name in ("slow", "fast")}
GATED = "select count(*) from pg_stat_activity where wait_event = 'advisory' and query ~ 'gate'"


def test_a_slow_lane_holds_up_only_a_launch_of_its_own_model(workspace_on):
    shop = workspace_on("postgres")
    shop.write("models/slow.sql", "select pg_advisory_xact_lock(7)::text as gate")
    shop.write("models/fast.sql", "select 1 as id")
    shop.configure(lanes=LANES)
    started = []
    login = {key: shop.target[key] for key in ("host", "port", "user", "password", "database")}
    try:
        with closing(psycopg2.connect(**login)) as gatekeeper:
            gatekeeper.cursor().execute("select pg_advisory_lock(7)")
            started.append(shop.fork("run", "slow"))
            wait_for(lambda: shop.server.execute(GATED) == [(1,)], "the slow lane")
            started.append(shop.fork("launch", "--select", "slow"))
            assert shop.cli("run", "fast").code == 0
            wait_for(lambda: "Waiting for slow run" in shop.console, "the launch to wait")
            assert shop.server.execute(GATED) == [(1,)]
        assert [process.wait() for process in started] == [0, 0], shop.console
    finally:
        for process in started:
            kill_tree(process)
    sql = "select job_name, started_at, finished_at from fct_node_executions order by 2"
    slow, fast, manual = shop.query(sql)
    assert (slow[0], fast[0], manual[0]) == ("slow", "fast", "manual")
    assert fast[2] < slow[2] <= manual[1]
