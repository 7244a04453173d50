"""Postgres goes on with a query whose client was killed."""

from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta

import msgspec
import psutil
import psycopg2
import psycopg2.extras
import pytest

from dbt_obs_dagster.dbt_io import events
from dbt_obs_dagster.dbt_io.command import Command
from dbt_obs_dagster.domain.records import Statement
from dbt_obs_dagster.runs.attempts.attempt import (
    Attempt,
    CallingRun,
    Plan,
    attempt_ids,
    new_envelope,
)
from dbt_obs_dagster.runs.attempts.recover import seal_dead_attempts
from dbt_obs_dagster.runs.attempts.seal import StopReason
from dbt_obs_dagster.runs.attempts.work_folders import work_folder
from dbt_obs_dagster.warehouses.postgres.warehouse import RunningQuery, is_run_of
from tests.support.workspace import wait_for


def sessions(shop, where="true"):
    sql = f"""select pid from pg_stat_activity
        where usename = '{shop.target["user"]}' and {where}"""
    return [pid for (pid,) in shop.server.execute(sql)]


@pytest.mark.e2e
@pytest.mark.usefixtures("true_supervisor")
def test_the_query_of_a_killed_dbt_is_ended(workspace_on):
    shop = workspace_on("postgres")
    shop.write("models/first.sql", "select 1 as id from pg_sleep(600)")
    caller = CallingRun("all", "run", pytest.fail, lambda error: StopReason("failed", repr(error)))
    plan = Plan(Command("run"), shop.settings.policy, None, frozenset())
    attempt = Attempt(shop.settings, shop.archive, caller, plan)
    for event in attempt.run():
        if isinstance(event, events.StatementSent) and "pg_sleep" in event.sql:
            wait_for(lambda: sessions(shop, "wait_event = 'PgSleep'"), "the query")
            [dbt] = [
                psutil.Process(p.pid)
                for p in shop.archive.leases.get(attempt.attempt_id).processes[1:]
            ]
            dbt.kill()
    assert attempt.record.status == "killed"
    wait_for(lambda: not sessions(shop), "the query to end", 30)


@contextmanager
def running(shop, sql, application="dbt"):
    """Yields the id of a session that is busy with the query."""
    login = {key: shop.target[key] for key in ("host", "port", "user", "password", "database")}
    with closing(psycopg2.connect(**login, application_name=application, async_=True)) as session:
        psycopg2.extras.wait_select(session)
        cursor = session.cursor()
        cursor.execute(sql)
        pid = session.get_backend_pid()
        wait_for(lambda: pid in sessions(shop, "wait_event = 'PgSleep'"), "the query")
        yield pid
        shop.server.execute(f"select pg_terminate_backend({pid})")


def test_recovery_ends_only_the_dead_attempts_queries(workspace_on, caplog):
    shop = workspace_on("postgres")
    dead = next(attempt_ids("run"))
    shop.archive.open_attempt(new_envelope(shop.settings, dead, "all", "run"))
    ours, twice, earlier = (f"select {number}, pg_sleep(600)" for number in range(3))
    now = datetime.now(UTC)
    sent = {ours: now, twice: now, earlier: now - timedelta(minutes=1)}
    log = [events.StatementSent(at, sql, None, sql) for sql, at in sent.items()]
    (folder := work_folder(shop.settings, dead)).mkdir(parents=True)
    (folder / events.FILE_NAME).write_bytes(msgspec.json.Encoder().encode_lines(log))

    with (
        running(shop, ours) as orphan,
        running(shop, ours, application="psql") as a_person,
        running(shop, twice) as one,
        running(shop, twice) as its_twin,
        running(shop, earlier) as a_later_attempt,
    ):
        assert [r.status for r in seal_dead_attempts(shop.settings, shop.archive)] == ["killed"]
        wait_for(lambda: orphan not in sessions(shop), "the orphan to end", 30)
        assert {a_person, one, its_twin, a_later_attempt} <= set(sessions(shop))
    assert "may still be running" in caplog.text


@pytest.mark.parametrize(
    ("logged", "shown", "matches"),
    [
        ("select 1", "\n select 1 ", True),
        ("select 1", "select 10", False),
        ("é" * 1000, "é" * 511, True),
        ("x" * 1000, "x" * 1023, True),
        ("x" * 900 + "a", "x" * 900 + "b", False),
    ],
    ids=range(5),
)
def test_a_query_is_known_by_as_much_of_its_text_as_both_sides_keep(logged, shown, matches):
    now = datetime.now(UTC)
    statement = Statement(status="interrupted", started_at=now, sql=logged)
    assert is_run_of(RunningQuery(shown, now), statement) == matches


@pytest.mark.parametrize(("connected_s", "matches"), [(-5, True), (1, False)])
def test_a_lost_statement_is_not_that_of_a_session_opened_after_it(connected_s, matches):
    at = datetime.now(UTC)
    lost = Statement(status="error", started_at=at, sql="select 1")
    query = RunningQuery("select 1", at + timedelta(seconds=1), at + timedelta(seconds=connected_s))
    assert is_run_of(query, lost) == matches
