"""How long after a failed run's end Slack has its alert, under `dbt-obs dev` as it comes.

Run it with `python -m benchmarks.alert_delay`. It exits 1 if any alert takes over a minute.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.processes import verdict
from tests.support.dev_server import NO_SCHEDULES, DevServer
from tests.support.slack_server import TOKEN, SlackServer
from tests.support.warehouses import workspace_on
from tests.support.workspace import wait_for

_RUNS = 4


def delay(dev: DevServer, slack: SlackServer) -> float:
    slack.posts.clear()
    run_id = dev.launch("hourly")
    wait_for(lambda: any(run_id in post.words for post in slack.posts), "the alert")
    arrived = time.time()
    assert dev.finish(run_id) == "FAILURE"
    with dev.workspace.instance() as instance:
        return arrived - instance.get_run_record_by_id(run_id).end_time


def main() -> int:
    os.environ.pop("DAGSTER_HOME", None)
    os.environ["SLACK_BOT_TOKEN"] = TOKEN
    slack = SlackServer()
    slack.start()
    with tempfile.TemporaryDirectory() as root:
        workspace = workspace_on(None, Path(root))
        # So that each run of the same failure is told.
        often = {"remind_after_hours": 1e-6}
        workspace.configure(schedules=NO_SCHEDULES, alerts=often, **slack.settings())
        workspace.flag("error", "boom")
        with DevServer(workspace) as dev:
            delays = [delay(dev, slack) for _ in range(_RUNS)]
    print("Seconds:", ", ".join(f"{seconds:.1f}" for seconds in delays))
    return int(verdict("the slowest alert", max(delays), 60, "s"))


if __name__ == "__main__":
    sys.exit(main())
