"""An impossible time in an artifact is unknown or refused, and never reaches the store."""

import json
import math
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.domain.secrets import Scrubber
from dbt_obs_dagster.runs.ingest import ingest
from dbt_obs_dagster.settings import Settings
from tests.support.artifacts import AT, entry, metadata, result, target_folder

A = "model.shop.a"
BEGAN = "2026-03-01T09:59:58Z"
BAD_SECONDS = [math.nan, math.inf, -math.inf, 1e308, 1e12, -5]
DATES = [
    "manifest.metadata.generated_at",
    "run_results.metadata.generated_at",
    "run_results.metadata.invocation_started_at",
    "run_results.results.0.timing.0.started_at",
    "run_results.results.0.timing.0.completed_at",
    "sources.metadata.generated_at",
    "sources.results.0.snapshotted_at",
    "sources.results.0.timing.0.completed_at",
]
DURATIONS = [
    "run_results.elapsed_time",
    "run_results.results.0.execution_time",
    "sources.elapsed_time",
    "sources.results.0.max_loaded_at_time_ago_in_s",
    "sources.results.0.criteria.warn_after.count",
]
LOADED_AT = "sources.results.0.max_loaded_at"


def folder_with(folder, changes):
    """A run and a freshness check, with a new value at each dotted path in `changes`."""
    timing = [{"started_at": BEGAN, "completed_at": AT}]
    target_folder(folder, [entry(A)], [result(A, timing=timing)])
    check = result(
        "source.shop.raw.s",
        "pass",
        timing=timing,
        max_loaded_at="2026-03-01T09:00:00Z",
        snapshotted_at=AT,
        max_loaded_at_time_ago_in_s=3600,
        criteria={"warn_after": {"count": 2, "period": "hour"}},
    )
    sources = {"metadata": metadata("sources", 3, f"{folder.name}-s", AT), "results": [check]}
    (folder / "sources.json").write_text(json.dumps(sources))
    for field, value in changes.items():
        name, *keys, last = field.split(".")
        holder = document = json.loads((folder / f"{name}.json").read_text())
        for key in keys:
            holder = holder[int(key) if key.isdigit() else key]
        holder[last] = value
        (folder / f"{name}.json").write_text(json.dumps(document))
    return folder


def records(tmp_path, changes):
    own = Settings(state_dir=tmp_path / "state")
    folder = folder_with(tmp_path / "r", changes)
    return [done.record for done in ingest(folder, Archive(own), own.policy, Scrubber())]


def test_impossible_durations_are_stored_as_unknown(workspace, tmp_path):
    folders = [
        folder_with(tmp_path / f"r{number}", dict.fromkeys(DURATIONS, seconds))
        for number, seconds in enumerate(BAD_SECONDS)
    ]
    assert workspace.cli("ingest", *folders).code == 0
    assert workspace.query("select duration_s from fct_node_executions") == [(None,)] * 6
    # The timings of the nodes still show how long each run took.
    assert workspace.query("select duration_s from fct_invocations") == [(2,)] * 12
    ages = "select age_s, warn_after_s from fct_source_freshness where attempt_id != 'r5-s'"
    assert workspace.query(ages) == [(3600, None)] * 5
    assert workspace.cli("report", "-o", tmp_path / "report.html").code == 0


@pytest.mark.parametrize("field", DATES)
@pytest.mark.parametrize("is_far", [False, True])
def test_a_date_in_the_future_is_refused_in_any_field(tmp_path, field, is_far):
    soon = (datetime.now(UTC) + timedelta(minutes=11)).isoformat()
    file, *_, name = field.split(".")
    with pytest.raises(InputError, match=rf"{file}\.json: .*{name}.* 10 minutes in the future"):
        records(tmp_path, {field: "9999-12-31T23:59:59-05:00" if is_far else soon})
    assert Archive(Settings(state_dir=tmp_path / "state")).sealed_ids() == []


def test_a_fast_clock_and_source_rows_dated_ahead_are_accepted(tmp_path):
    soon = datetime.now(UTC) + timedelta(minutes=9)
    next_year = soon + timedelta(days=365)
    changes = dict.fromkeys(DATES, soon.isoformat()) | {LOADED_AT: next_year.isoformat()}
    run, check = records(tmp_path, changes)
    assert (run.at, check.freshness[0].max_loaded_at) == (soon, next_year)


def test_placeholder_dates_are_unknown_unless_they_date_the_file(tmp_path):
    year_one = "0001-01-01T00:00:00+05:00"
    changes = {field: year_one for field in DATES if "generated_at" not in field}
    run, check = records(tmp_path, changes | {LOADED_AT: "9999-12-31T23:59:59-05:00"})
    assert run.at - run.envelope.started_at == timedelta(seconds=4)
    assert (run.results[0].started_at, run.results[0].finished_at) == (None, None)
    assert (check.freshness[0].checked_at, check.freshness[0].max_loaded_at) == (None, None)
    with pytest.raises(InputError, match="generated_at, 0001-01-01, is from before dbt existed"):
        records(tmp_path, {"run_results.metadata.generated_at": year_one})


odd_values = (
    st.sampled_from([*BAD_SECONDS, "NaN", 10**400])
    | st.floats()
    | st.datetimes().map(lambda moment: f"{moment.isoformat()}-11:00")
)


@settings(max_examples=100)
@given(st.sampled_from([*DATES, *DURATIONS, LOADED_AT]), odd_values)
def test_any_value_as_a_time_is_refused_or_gives_a_possible_record(tmp_path_factory, field, value):
    try:
        found = records(tmp_path_factory.mktemp("times"), {field: value})
    except InputError as error:
        assert f"{field.partition('.')[0]}.json: " in str(error)
        return
    for record in found:
        assert record.envelope.started_at <= record.at < datetime.now(UTC) + timedelta(hours=1)
        assert all(0 <= (node.duration_s or 0) < 1e8 for node in record.results)
        assert all(abs(check.age_s or 0) < 1e12 for check in record.freshness)
