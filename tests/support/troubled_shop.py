"""A project on Postgres whose models meet trouble when a test asks for it."""

import shutil

from tests.support.dev_server import NO_SCHEDULES
from tests.support.warehouses import use_target

# A sequence is outside any transaction, so each switch strikes only as often as it was armed.
_SWITCH = "create sequence public.{0} minvalue -100 start 100; grant all on public.{0} to public"
_MEET = """create function public.meet(mine int, theirs int) returns void as $$ begin
    perform pg_advisory_xact_lock(mine);
    for turn in 1..200 loop
        exit when exists (select from pg_locks where locktype = 'advisory' and objid = theirs);
        perform pg_sleep(0.05);
    end loop;
    perform pg_advisory_xact_lock(theirs);
end $$ language plpgsql"""


def switches_sql(names):
    return ";".join([_MEET, *map(_SWITCH.format, ("deadlock", *names))])


def arming_sql(switch, times=1):
    return f"select setval('public.{switch}', -{times} - 1)"


def with_config(sql, config):
    given = ", ".join(f"{key}={value!r}" for key, value in config.items())
    return f"{{{{ config({given}) }}}}\n{sql}\n"


def when(switch, call):
    return f"select {call} where nextval('public.{switch}') < 0"


def lose_connection(switch):
    return when(switch, "pg_terminate_backend(pg_backend_pid())")


def deadlock(mine, theirs):
    """Two models that take these locks in opposite orders meet, once `deadlock` is armed twice."""
    return when("deadlock", f"public.meet({mine}, {theirs})")


def hang(switch):
    return f"select 1 as id from pg_sleep(600 * (nextval('public.{switch}') < 0)::int)"


class Shop:
    def __init__(self, workspace, models, switches=(), **settings):
        self.workspace, self._settings = workspace, settings
        self.cli, self.query = workspace.cli, workspace.query
        shutil.rmtree(workspace.project / "models")
        use_target(workspace, workspace.target | {"threads": 4})
        self.sql(switches_sql(switches))
        for name, (sql, config) in models.items():
            self.model(name, sql, **config)
        self.configure()

    def configure(self, **settings):
        domains = {name: {"channels": [f"file:to_{name}.txt"]} for name in ("finance", "growth")}
        usual = {"domains": domains, "retry_wait_seconds": 0, "schedules": NO_SCHEDULES}
        usual["alerts"] = {"channels": ["file:to_default.txt"]}
        self.workspace.configure(**usual | self._settings | settings)

    def model(self, name, sql, **config):
        config = {"materialized": "table", "tags": ["hourly", "finance"]} | config
        self.workspace.write(f"models/{name}.sql", with_config(sql, config))

    def sql(self, sql):
        return self.workspace.server.execute(sql, self.workspace.target["database"])

    def arm(self, switch, times=1):
        self.sql(arming_sql(switch, times))

    def rows(self, model):
        return self.sql(f"select count(*) from analytics.{model}")[0][0]

    def sessions(self):
        return self.sql(
            "select query from pg_stat_activity "
            "where application_name = 'dbt' and datname = current_database()"
        )

    def new_alerts(self):
        """Those since the last call, as one text for each domain."""
        found = {}
        for file in sorted(self.workspace.root.glob("to_*.txt")):
            found[file.stem.removeprefix("to_")] = file.read_text()
            file.unlink()
        return found

    def last_run(self):
        """The attempts of the last run, in order."""
        attempts = self.cli("runs", "--json").json()
        return [a for a in attempts if a["dagster_run_id"] == attempts[0]["dagster_run_id"]][::-1]

    def results(self, attempt):
        return self.workspace.statuses(f"attempt_id = '{attempt['attempt_id']}'")
