"""dbt logs no end for a statement that fails, so its time comes from what follows it."""

import pytest

from dbt_obs_dagster.dbt_io import events
from dbt_obs_dagster.domain.records import Envelope, Policy
from dbt_obs_dagster.domain.secrets import Scrubber
from dbt_obs_dagster.runs.attempts.recover import KILLED
from dbt_obs_dagster.runs.attempts.seal import conclude, read_contents
from tests.dbt_io.test_events import RUN, at, finished, summary

HOOK = "operation.shop.shop-on-run-start-0"


@pytest.mark.parametrize("sender", [HOOK, None])
def test_a_statement_that_fails_outside_a_node_is_not_timed_to_the_end_of_the_run(sender):
    log = [
        events.StatementSent(at(-1), "MainThread", sender, "select nothing"),
        events.ConsoleLine(at(-0.93), "error", "1 of 1 ERROR hook: shop.on-run-start.0"),
        *RUN[:4],
        events.ConsoleLine(at(8), "info", "Finished running"),
        events.DbtEnded(at(9), success=False),
    ]
    assert summary(events.LogSummary.of(log))[1] == [("error", 0.07), ("success", 0.9)]


def test_a_console_line_does_not_end_a_statement_that_is_still_running():
    log = [
        events.StatementSent(at(-2), "Pool", None, "create schema shop"),
        events.ConsoleLine(at(-1), "warn", "A deprecation"),
        events.StatementDone(at(0), "Pool", 2.0, None),
        *RUN[4:],
        events.ConsoleLine(at(6), "info", "Another node passed"),
        finished(8, "b", "error"),
    ]
    assert summary(events.LogSummary.of(log))[1] == [("success", 2.0), ("error", 3)]


def test_a_failed_batch_on_another_thread_ends_with_its_model():
    log = [
        events.NodeStarted(at(0), "a", "T"),
        events.StatementSent(at(1), "Batch", "a", "select nothing"),
        finished(3, "a", "error"),
        events.DbtEnded(at(60), success=False),
    ]
    assert summary(events.LogSummary.of(log))[1] == [("error", 2)]


def test_a_hook_that_is_killed_in_its_macro_is_interrupted(tmp_path):
    events.Log(str(tmp_path / events.FILE_NAME)).write(events.StatementSent(at(1), "M", HOOK, "s"))
    envelope = Envelope(attempt_id="a", started_at=at(0), policy=Policy(), command="build")
    [hook] = conclude(read_contents(envelope, tmp_path, Scrubber()), KILLED).results
    assert (hook.node_id, hook.status, hook.started_at) == (HOOK, "interrupted", at(1))
