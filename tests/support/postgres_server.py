"""A PostgreSQL server on loopback, which can be stopped and started again with its data."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import closing, suppress
from pathlib import Path

import psycopg2

from tests.support.dev_server import free_port
from tests.support.workspace import wait_for

PASSWORD = "pg-s3cret 'for' tests"


def find_programs():
    """Debian keeps them off the path."""
    on_path = shutil.which("initdb")
    found = [Path(on_path)] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return found[-1].resolve().parent if found else None


class PostgresServer:
    kind = "postgres"

    def __init__(self):
        self.port = free_port()
        self._programs = find_programs()
        self._process = None
        # It refuses to run as root, and no other user may enter pytest's folders.
        self._folder = Path(tempfile.mkdtemp(prefix="dbt-obs-postgres-"))
        self._as_user = {"cwd": self._folder, "user": "nobody" if os.geteuid() == 0 else None}
        if os.geteuid() == 0:
            shutil.chown(self._folder, "nobody")
        options = ["--username=admin", "--auth=trust", "--encoding=utf8", "--locale=C", "--no-sync"]
        subprocess.run(
            [self._programs / "initdb", "data", *options],
            check=True,
            capture_output=True,
            **self._as_user,
        )
        rules = "host all admin 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 password\n"
        (self._folder / "data" / "pg_hba.conf").write_text(rules)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        settings = {
            "port": self.port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "",
            "fsync": "off",
            # Dagster connects for each query, and checking a SCRAM password takes as long as that.
            "password_encryption": "md5",
            # Nothing may depend on the server's being in UTC.
            "timezone": "Asia/Kathmandu",
            "log_statement": "all",
            "log_line_prefix": "%d ",
        }
        options = [f"--{name}={value}" for name, value in settings.items()]
        with (self._folder / "log").open("ab") as log:
            self._process = subprocess.Popen(
                [self._programs / "postgres", "-D", "data", *options], stderr=log, **self._as_user
            )
        wait_for(self._answers, "Postgres to start")

    def stop(self):
        if self._process:
            self._process.send_signal(signal.SIGINT)
            self._process.wait()
            self._process = None

    def _answers(self):
        assert self._process.poll() is None, (self._folder / "log").read_text()
        with suppress(psycopg2.OperationalError):
            return self.execute("select 1")
        return None

    def execute(self, sql, database="postgres"):
        """As the superuser."""
        where = {"host": "127.0.0.1", "port": self.port, "user": "admin", "dbname": database}
        with closing(psycopg2.connect(**where)) as connection:
            connection.autocommit = True
            cursor = connection.cursor()
            cursor.execute(sql)
            return cursor.fetchall() if cursor.description else None

    def new_target(self):
        """A dbt profile's target: an empty database, and an ordinary user who owns it."""
        name = f"t{uuid.uuid4().hex[:10]}"
        self.execute(f"create user {name} password $${PASSWORD}$$")
        self.execute(f"create database {name} owner {name}")
        where = {"host": "127.0.0.1", "port": self.port, "database": name, "schema": "analytics"}
        return {"type": "postgres", "user": name, "password": PASSWORD, **where}

    def statements(self, target):
        start = f"{target['database']} LOG:  statement: "
        lines = (self._folder / "log").read_text(errors="replace").splitlines()
        return [line.removeprefix(start) for line in lines if line.startswith(start)]
