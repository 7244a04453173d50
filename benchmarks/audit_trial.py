"""Audited runs on Postgres with good and bad loads, kills, and readers that never stop.

Run it with `make bench-audit_trial`. It exits 1 if a reader ever meets a bad or a missing table, or
if a table differs from plain dbt's after a good run.
"""

import argparse
import multiprocessing
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections import Counter
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

import psutil
import psycopg2
import yaml

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.audit.build import staged_build
from dbt_obs_dagster.domain.records import Record
from dbt_obs_dagster.runs.attempts.attempt import Attempt, CallingRun
from dbt_obs_dagster.runs.attempts.ids import attempt_ids
from dbt_obs_dagster.runs.attempts.recover import KILLED, seal_dead_attempts
from dbt_obs_dagster.runs.guard import Guard
from dbt_obs_dagster.runs.project import current_project
from dbt_obs_dagster.settings import load_settings
from dbt_obs_dagster.settings.installation import BUNDLED_DBT_VARIABLE
from tests.support import warm_dbt
from tests.support.postgres_server import PostgresServer

_SHAPES = ("id, amount", "id, amount, 1 as last", "id, 2 as between_them, amount")
_ORDERS = """{{{{ config(materialized='table', grants={{'select': 'reader'}},
    indexes=[{{'columns': ['id']}}],
    post_hook=['select * from public.a_step', after_commit('select * from public.a_step')]) }}}}
select {} from {{{{ source('raw', 'orders') }}}}"""
_FILES = {
    "dbt_project.yml": "name: trial\nprofile: trial\n",
    "models/orders.sql": _ORDERS.format(_SHAPES[0]),
    "models/payments.sql": """{{ config(materialized='incremental', grants={'select': 'reader'}) }}
        select id, amount from {{ source('raw', 'payments') }}
        {% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}""",
    "models/ids.sql": """{{ config(grants={'select': 'reader'}) }}
        select id, amount from {{ ref('orders') }}""",
    "models/totals.sql": """{{ config(materialized='table') }}
        select count(*) as n, sum(amount) as total from {{ ref('payments') }}""",
    "tests/no_loss.sql": "select * from {{ ref('orders') }} where amount < 0",
    "models/properties.yml": """
sources: [{name: raw, schema: public, tables: [{name: orders}, {name: payments}]}]
models:
  - name: payments
    columns: [{name: id, data_tests: [unique, {relationships: {to: "ref('orders')", field: id}}]}]
""",
}
_TABLES = ("orders", "payments", "ids", "totals")
_BAD_LOADS = (
    "insert into orders values (1000000, -1)",
    "insert into payments values (1000000, 1)",
    "insert into payments select * from payments where id = (select max(id) from payments)",
)
# A step is any DDL of the audit's, a row that goes into production, and each side of the commit.
_SET_UP = """create table orders (id int, amount int); create table payments (like orders);
create sequence steps minvalue -1000 start 1;
create function step() returns boolean language plpgsql as $$ begin
    if nextval('public.steps') = 0 then perform pg_advisory_xact_lock(7), pg_sleep(1.5); end if;
    return true;
end $$;
create view a_step as select step();
create function on_ddl() returns event_trigger language plpgsql as $$ begin
    perform public.step() where tg_tag != 'CREATE FUNCTION' and current_query() ~ 'dbt_obs_';
end $$;
create event trigger on_ddl on ddl_command_end execute function on_ddl();
grant all on all tables in schema public to public; grant all on steps to public"""
_BY_HAND = """grant usage on schema analytics to reader;
create view analytics.theirs as select id from analytics.orders;
grant select on analytics.theirs to reader;
alter table analytics.orders add check (id != 10 or public.step());
alter table analytics.payments add check (id != 10 or public.step())"""
_PAUSED = "select pid from pg_locks where locktype = 'advisory' and objid = 7"
# With good loads alone, each of these is the number of orders.
_READ = """select (select count(*) from analytics.theirs),
    (select count(*) from analytics.payments), (select max(id) from analytics.payments),
    (select count(*) from analytics.ids), (select count(*) from analytics.orders where amount > 0),
    (select count(*) from analytics.orders)"""
_KILLS = ("dbt", "the worker", "the worker and dbt", "the connection")


def _work(top: Path, run_id: str) -> None:
    settings = load_settings(top / "dbt_obs.yml")
    archive = Archive(settings)
    project = current_project(settings, archive)
    plan = Guard(archive, project, project).plan("all", "build", project.cadences.nodes("all"))
    caller = CallingRun("all", run_id, lambda _: None, lambda _: KILLED, stage=staged_build)
    for _ in Attempt(settings, archive, caller, plan).run():
        pass


class Trial:
    def __init__(self, top: Path, server: PostgresServer, seed: int) -> None:
        self._top, self._server, self._chance = top, server, random.Random(seed)
        self._targets = {name: server.new_target() for name in ("ours", "plain")}
        self.counts, self.faults = Counter[str](), list[str]()
        self._orders, self._step, self._is_over = 0, 0, threading.Event()
        self._workers = multiprocessing.get_context("forkserver")
        self._workers.set_forkserver_preload([staged_build.__module__, "psycopg2", "duckdb"])
        server.execute("create role reader login password 'reader'")
        for path, text in _FILES.items():
            (top / "project" / path).parent.mkdir(parents=True, exist_ok=True)
            (top / "project" / path).write_text(text)
        profile = {"trial": {"target": "ours", "outputs": self._targets}}
        (top / "project" / "profiles.yml").write_text(yaml.safe_dump(profile))
        given = {"project_dir": "project", "audit": {"select": "orders payments ids"}}
        (top / "dbt_obs.yml").write_text(yaml.safe_dump(given))
        self._archive = Archive(settings := load_settings(top / "dbt_obs.yml"))
        self._settings = settings
        for name in self._targets:
            self._sql(_SET_UP, name)

    def _sql(self, sql: str, side: str = "ours") -> Any:
        return self._server.execute(sql, self._targets[side]["database"])

    def play(self, runs: int) -> None:
        self._round(is_bad=False, kill=None)
        self._sql(f"set role {self._targets['ours']['user']}; {_BY_HAND}")
        readers = [threading.Thread(target=self._read, args=(pause,)) for pause in (0.02, 0.07)]
        try:
            for reader in readers:
                reader.start()
            for number in range(1, runs):
                draw = self._chance.random()
                kill = self._chance.choice(_KILLS) if draw < 0.55 else None
                self._round(is_bad=0.45 < draw < 0.75, kill=kill)
                assert all(reader.is_alive() for reader in readers)
                print(number, dict(self.counts), *self.faults, flush=True)
        finally:
            self._is_over.set()
            for reader in readers:
                reader.join()

    def _read(self, pause_s: float) -> None:
        where = {"host": "127.0.0.1", "port": self._server.port, "user": "reader"}
        where |= {"password": "reader", "dbname": self._targets["ours"]["database"]}
        with closing(psycopg2.connect(**where)) as connection:
            connection.autocommit, last, cursor = True, 0, connection.cursor()
            while not self._is_over.wait(pause_s):
                self.counts["reads"] += 1
                try:
                    cursor.execute(_READ)
                except psycopg2.Error as error:
                    self.faults.append(f"A reader met: {error}")
                    continue
                [row] = cursor.fetchall()
                if len(set(row)) > 1 or row[0] < last:
                    self.faults.append(f"A reader saw {row} after {last}.")
                last = row[0]

    def _round(self, *, is_bad: bool, kill: str | None) -> None:
        first, self._orders = self._orders + 1, self._orders + self._chance.randint(10, 30)
        rows = f"select n, 1 + n % 7 from generate_series({first}, {self._orders}) as n"
        for side in self._targets:
            self._sql(f"insert into orders {rows}; insert into payments {rows}", side)
        if first > 1 and self._chance.random() < 0.12:
            shape = self._chance.choice(_SHAPES)
            (self._top / "project/models/orders.sql").write_text(_ORDERS.format(shape))
        if is_bad:
            self._sql(self._chance.choice(_BAD_LOADS))
        record, was_killed = self._run(kill)
        self.counts["runs"] += 1
        self.counts["killed" if was_killed else "bad loads" if is_bad else "good runs"] += 1
        statuses = {r.node_id.split(".")[2]: r.status for r in record.results}
        if not was_killed and (record.status == "success") == is_bad:
            self.faults.append(f"With is_bad={is_bad} it ended {record.error_message}")
        [(published,)] = self._sql("select count(*) from analytics.payments")
        if published != self._orders and "success" in map(statuses.get, _TABLES):
            self.faults.append(f"It recorded {statuses}, though nothing was published.")
        self._sql("""delete from orders where id > 999999; delete from payments where id > 999999
            or ctid not in (select min(ctid) from payments group by id)""")
        if record.status == "success":
            self._compare()

    def _run(self, kill: str | None) -> tuple[Record, bool]:
        """The kills take the steps in turn, and start again once a run has had fewer."""
        while self._sql(_PAUSED):
            time.sleep(0.1)
        self._step += bool(kill)
        self._sql(f"select setval('steps', {-self._step if kill else 0})")
        worker = self._workers.Process(target=_work, args=(self._top, run_id := uuid.uuid4().hex))
        worker.start()
        paused = None
        while worker.is_alive():
            if kill and not paused and (paused := self._sql(_PAUSED)):
                self._kill(kill, psutil.Process(worker.pid), paused[0][0])
                self.counts["last step killed"] = max(self.counts["last step killed"], self._step)
            time.sleep(0.1)
        if kill and not paused:
            self._step = 0
        attempt_id = next(attempt_ids(run_id))
        while not self._archive.is_sealed(attempt_id):
            time.sleep(0.2)
            seal_dead_attempts(self._settings, self._archive)
        record = self._archive.record(attempt_id)
        assert record
        return record, bool(paused)

    def _kill(self, what: str, worker: psutil.Process, backend: int) -> None:
        # The fork that is dbt ends with its client, which is below the worker.
        victims = worker.children(recursive=True) if "dbt" in what else []
        for process in [worker] * ("worker" in what) + victims:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        if what == "the connection":
            self._sql(f"select pg_terminate_backend({backend})")

    def _compare(self) -> None:
        folder = self._top / "plain"
        command = [os.environ[BUNDLED_DBT_VARIABLE], "run", "--target=plain"]
        command += [f"--{name}-path={folder}" for name in ("target", "log")]
        command += ["--log-level-file=none", "--no-send-anonymous-usage-stats"]
        subprocess.run(command, cwd=self._top / "project", stdout=subprocess.DEVNULL, check=True)
        for table in _TABLES:
            query = f"select row_to_json(own)::text from analytics.{table} as own order by 1"
            self.counts["tables compared"] += 1
            if self._sql(query) != self._sql(query, "plain"):
                self.faults.append(f"{table} differs from plain dbt's.")
        # From now on, only the incremental table has these rows.
        for side in self._targets:
            self._sql("delete from payments", side)
        indexes = "select count(*) from pg_index where indrelid = 'analytics.orders'::regclass"
        if self._sql(indexes) != [(1,)]:
            self.faults.append("orders has lost its index, or has two.")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with ExitStack() as stack:
        top = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ[BUNDLED_DBT_VARIABLE] = str(stack.enter_context(warm_dbt.serving()))
        trial = Trial(top, stack.enter_context(PostgresServer()), options.seed)
        trial.play(options.runs)
    print(f"{len(trial.faults)} faults")
    return int(bool(trial.faults))


if __name__ == "__main__":
    sys.exit(main())
