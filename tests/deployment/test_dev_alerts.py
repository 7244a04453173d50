"""The demo under a real daemon, with Slack down at first."""

import pytest

from dbt_obs_dagster.alerts.stored_state import StoredAlerts
from tests.support.dev_server import NO_SCHEDULES, DevServer
from tests.support.workspace import wait_for

# test_production.py alerts under a real daemon too, and tests/alerts has Slack's outages.
pytestmark = [pytest.mark.e2e, pytest.mark.repeat]


def test_one_message_for_each_domain_then_none_then_recoveries(workspace, slack):
    slack.stop()
    workspace.use_demo(schedules=NO_SCHEDULES, **slack.settings())
    workspace.edit("dbt_project.yml", "break_demo: false", "break_demo: true")
    archive = workspace.archive

    def outbox():
        return StoredAlerts(archive).state.outbox

    with DevServer(workspace) as dev:
        failed = dev.launch("hourly")
        assert dev.finish(failed) == "FAILURE"
        wait_for(lambda: [notice for notice in outbox() if notice.error], "a try at delivery")
        slack.start()
        wait_for(lambda: not outbox(), "delivery")
        assert slack.channels == ["#finance", "#growth", "#product"]
        finance, growth, product = (slack.to(channel)[0] for channel in slack.channels)
        for part in ("<!subteam^S0FIN> <@U111>", "discount_cents", "trading_dashboard"):
            assert part in finance.words
        assert f"{dev.url}/runs/{failed}" in finance.words
        assert "not_null_fct_sessions_channel" in growth.words
        assert "<!" not in product.words

        assert dev.finish(dev.launch("hourly")) == "FAILURE"
        wait_for(lambda: not archive.to_alert.names() and not outbox(), "the sweep")
        assert len(slack.posts) == 3

        workspace.edit("dbt_project.yml", "break_demo: true", "break_demo: false")
        assert dev.finish(dev.launch("hourly")) == "SUCCESS"
        wait_for(lambda: workspace.query("select count(*) from fct_alerts") == [(6,)], "the mart")
    assert {post["thread_ts"] for post in slack.posts[3:]} == {p["ts"] for p in slack.posts[:3]}
    assert len(slack.posts) == 6
