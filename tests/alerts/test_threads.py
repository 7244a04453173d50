"""When an incident recovers, and where that is told."""

import pytest

from dbt_obs_dagster.alerts.sweep import sweep
from dbt_obs_dagster.domain.records import NodeResult
from tests.alerts.shop import BROKEN, Week
from tests.support.timeline import HOURLY, SOURCE, STG, Timeline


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


def test_a_refused_file_recovers_once_its_source_is_read_again(workspace):
    week = Week(workspace)
    week.hour((), "external", error="a.csv: no column id", command="load", planned=(SOURCE,))
    week.hour(HOURLY)
    refusal, recovery = (sent for sent in week.news() if sent.domain == "finance")
    assert (refusal.kind, recovery.kind) == ("failure", "recovery")
    assert "has been read again since its refused file" in recovery.text


def test_a_run_that_is_ingested_without_alerts_still_ends_an_incident(workspace):
    week = Week(workspace)
    week.hour(BROKEN)
    week.hour(HOURLY, None, ingested=True, alert=False)
    assert week.kinds() == ["failure", "recovery"]


def test_a_stale_source_is_told_if_its_hold_ended_before_that_could_be(workspace):
    week = Week(workspace)
    held = NodeResult(node_id=STG, status="held", message="Held because…", kept_by=(SOURCE,))
    week.run(20, [held], sources={SOURCE: "error"}, command="build", status="success")
    week.run(10, HOURLY)
    week.sweep(days=30)
    [alert] = (sent for sent in week.news() if sent.domain == "finance")
    assert "1 source table stale" in alert.text
