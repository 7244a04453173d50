"""Snowflake and BigQuery cancel an attempt's own statements, and no others."""

import json
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from dbt_obs_dagster.domain.records import Statement
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.warehouses.choose import warehouse_of
from dbt_obs_dagster.warehouses.running import TwinQueryError, Unfinished
from tests.support.warehouses import use_target, workspace_on

BUILD, OTHER = "create table a as select 1", "create table b as select 2"


def unfinished(*texts, has_ended=True):
    at = datetime.now(UTC) - timedelta(minutes=1)
    done = Statement(status="success", started_at=at, sql="select 1", query_id="done")
    left = [Statement(status="interrupted", started_at=at, sql=sql) for sql in texts]
    return Unfinished.among([done, *left], left, "ours", has_ended=has_ended)


def end_queries(workspace, left):
    warehouse_of(Profile.of(workspace.settings), workspace.settings).end_queries(left)


def test_snowflake_knows_a_query_by_its_session_or_as_the_only_one_of_its_kind(workspace_on):
    shop = workspace_on("snowflake")
    twin, over = "select 3", "select 4"
    history = [
        ("done", 1, "SUCCESS", "select 1", 70),
        ("in-our-session", 1, "RUNNING", BUILD, 59),
        ("in-another-session", 2, "RUNNING", BUILD, 59),
        ("first-of-its-thread", 3, "QUEUED", OTHER, 58),
        ("of-a-later-run", 4, "RUNNING", OTHER, 5),
        ("twin", 5, "RUNNING", twin, 59),
        ("its-twin", 6, "BLOCKED", twin, 59),
        ("ours-but-over", 1, "SUCCESS", over, 59),
        ("a-persons", 7, "RUNNING", over, 59),
        ("a-commit", 8, "RUNNING", "COMMIT", 59),
    ]
    shop.server.list_queries(shop.target, history)

    with pytest.raises(TwinQueryError):
        end_queries(shop, unfinished(BUILD, f"/* dbt */\n{OTHER};", twin, over, "COMMIT"))

    assert [sql for sql in shop.server.statements(shop.target) if "cancel" in sql] == [
        "select system$cancel_query('in-our-session')",
        "select system$cancel_query('first-of-its-thread')",
    ]


class Jobs(BaseHTTPRequestHandler):
    """The two requests of BigQuery's API, as its stand-in has no job that is still running."""

    def do_GET(self):
        [state] = parse_qs(urlsplit(self.path).query)["stateFilter"]
        self._answer(
            {"jobs": [j for j in self.server.jobs if j["status"]["state"] == state.upper()]}
        )

    def do_POST(self):
        url = urlsplit(self.path)
        *_, job_id, verb = url.path.split("/")
        self.server.asked.append((verb, job_id, *parse_qs(url.query)["location"]))
        self._answer({"job": next(j for j in self.server.jobs if j["id"] == job_id)})

    def _answer(self, body):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


def job(name, sql, invocation, state="RUNNING"):
    return {
        "id": name,
        "jobReference": {"projectId": "shop", "jobId": name, "location": "EU"},
        "configuration": {"query": {"query": sql}, "labels": {"dbt_invocation_id": invocation}},
        "status": {"state": state},
    }


@pytest.mark.parametrize(("has_ended", "canceled"), [(True, ["waiting", "own"]), (False, ["own"])])
def test_bigquery_knows_a_job_by_dbts_label(tmp_path, has_ended, canceled):
    with ThreadingHTTPServer(("127.0.0.1", 0), Jobs) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        server.asked = []
        server.jobs = [
            job("own", BUILD, "ours"),
            job("waiting", OTHER, "ours", "PENDING"),
            job("of_another_run", BUILD, "theirs"),
        ]
        shop = workspace_on(None, tmp_path)
        target = {"type": "bigquery", "method": "oauth-secrets", "token": "s3cret-token"}
        place = {"project": "shop", "dataset": "analytics", "location": "EU"}
        use_target(
            shop, target | place | {"api_endpoint": f"http://127.0.0.1:{server.server_port}"}
        )
        try:
            end_queries(shop, unfinished(BUILD, has_ended=has_ended))
        finally:
            server.shutdown()

    assert server.asked == [("cancel", name, "EU") for name in canceled]
