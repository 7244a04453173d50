"""Replies to a Slack thread that no longer takes them."""

import pytest

from dbt_obs_dagster.alerts.sweep import sweep
from tests.support.timeline import HOURLY, STG, Timeline


@pytest.mark.parametrize("channels", [["#finance"], []], ids=["a domain's", "the default"])
def test_a_reply_that_is_refused_for_good_is_posted_unthreaded(workspace, slack, channels):
    workspace.configure(alerts={"silence": False}, **slack.settings(channels=channels))
    timeline, answer = Timeline(workspace), slack.answer

    def refuses_replies(path, body, headers):
        if body.get("thread_ts"):
            return 200, {"ok": False, "error": "cannot_reply_to_message"}, {}
        return answer(path, body, headers)

    slack.answer = refuses_replies
    for minutes_ago, results in ((20, {STG: "error"}), (10, HOURLY)):
        timeline.run(minutes_ago, results)
        assert sweep(workspace.settings, workspace.archive, lambda *_: None).pending == 0
    _, recovery = slack.to(channels[0] if channels else "#data")
    assert ("recovered" in recovery.words, recovery.get("thread_ts")) == (True, None)
