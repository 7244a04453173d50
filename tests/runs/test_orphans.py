"""Postgres goes on with a query whose client was killed."""

from contextlib import closing

import psutil
import psycopg2
import pytest

from dbt_obs_dagster.dbt_io import events
from dbt_obs_dagster.dbt_io.command import Command
from dbt_obs_dagster.domain.records import session_name
from dbt_obs_dagster.runs.attempt import Attempt, CallingRun, Plan, attempt_ids, new_envelope
from dbt_obs_dagster.runs.recover import seal_dead_attempts
from dbt_obs_dagster.runs.seal import StopReason
from tests.support.workspace import wait_for


def sessions(shop, where="true"):
    sql = f"""select application_name from pg_stat_activity
        where usename = '{shop.target["user"]}' and {where}"""
    return [name for (name,) in shop.server.execute(sql)]


@pytest.mark.e2e
def test_the_query_of_a_killed_dbt_is_ended(workspace_on):
    shop = workspace_on("postgres")
    shop.write("models/first.sql", "select 1 as id from pg_sleep(600)")
    caller = CallingRun("all", "run", pytest.fail, lambda error: StopReason("failed", repr(error)))
    plan = Plan(Command("run"), shop.settings.policy, None, frozenset())
    attempt = Attempt(shop.settings, shop.archive, caller, plan)
    for event in attempt.run():
        if isinstance(event, events.StatementSent) and "pg_sleep" in event.sql:
            sleeping = wait_for(lambda: sessions(shop, "wait_event = 'PgSleep'"), "the query")
            assert sleeping == [f"dbt {attempt.attempt_id}"]
            [dbt] = [
                psutil.Process(p.pid)
                for p in shop.archive.leases.get(attempt.attempt_id).processes[1:]
            ]
            dbt.kill()
    assert attempt.record.status == "killed"
    wait_for(lambda: not sessions(shop), "the query to end", 30)


def test_recovery_ends_only_the_dead_attempts_sessions(workspace_on):
    shop = workspace_on("postgres")
    ids = attempt_ids("run")
    dead, other = next(ids), next(ids)
    shop.archive.open_attempt(new_envelope(shop.settings, dead, "all", "run"))
    login = {key: shop.target[key] for key in ("host", "port", "user", "password", "database")}

    def connect(attempt_id):
        name = session_name("a name that is far too long to be kept whole", attempt_id)
        return closing(psycopg2.connect(**login, application_name=name))

    with connect(dead), connect(other):
        assert [r.status for r in seal_dead_attempts(shop.settings, shop.archive)] == ["killed"]
        [left] = wait_for(lambda: len(found := sessions(shop)) < 2 and found, "one to end", 30)
    assert left.endswith(other)
