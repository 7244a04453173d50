"""A microbatch model as a partitioned asset, and the retry of a backfill."""

from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dbt_obs_dagster.orchestration.pipelines.definitions import build_definitions
from dbt_obs_dagster.runs.rules.backfills import Window

TODAY = datetime.now(UTC).date()
DAYS = [str(TODAY - timedelta(days=back)) for back in range(6, -1, -1)]
MODEL = f"""
{{{{ config(materialized='incremental', incremental_strategy='microbatch', event_time='day',
    batch_size='day', begin='{DAYS[0]}', tags=['hourly'], concurrent_batches=false) }}}}
{{% set day = model.batch.event_time_start.date() if model.batch else 'none' %}}
select cast('{{{{ day }}}}' as timestamp) as day, now() as built_at,
    case when {{{{ flag('batch_' ~ day) }}}} then error('bad batch') end as fault
from {{{{ ref('first') }}}}
"""
DAILY = dg.AssetKey("daily")


def hours(first, last):
    start = datetime(2026, 1, 1, tzinfo=UTC)
    return Window(start + timedelta(hours=first), start + timedelta(hours=last))


@given(st.sets(st.integers(0, 11)))
def test_what_is_left_of_a_window_is_exactly_its_missing_batches(done):
    left = hours(2, 10).without(hours(hour, hour + 1) for hour in done)
    covered = [hour for part in left for hour in range(part.start.hour, part.end.hour)]
    assert covered == [hour for hour in range(2, 10) if hour not in done]
    assert not {part.start for part in left} & {part.end for part in left}


@pytest.mark.e2e
def test_a_backfill_runs_its_window_and_a_retry_only_the_failed_batches(workspace):
    workspace.write("models/daily.sql", MODEL)
    workspace.write(
        "models/total.sql", "{{ config(tags=['hourly']) }} select count(*) from {{ ref('daily') }}"
    )
    workspace.configure(partition_microbatch=True)
    definitions = build_definitions(workspace.settings)
    dg.Definitions.validate_loadable(definitions)
    assert definitions.resolve_asset_graph().get(DAILY).partitions_def.get_partition_keys() == DAYS

    def built():
        return dict(workspace.warehouse("select cast(day as date)::text, built_at from daily"))

    def rebuilt_since(earlier):
        return sorted(day for day, at in built().items() if at != earlier[day])

    with workspace.instance() as instance:
        hourly = definitions.resolve_job_def("hourly")
        assert hourly.partitions_def is None
        assert hourly.execute_in_process(instance=instance).success
        assert sorted(instance.get_materialized_partitions(DAILY)) == sorted(built()) == DAYS
        assert instance.get_materialized_partitions(dg.AssetKey("total")) == set()

        before = built()
        flags = [workspace.flag(f"batch_{day}") for day in (DAYS[2], DAYS[4])]
        backfill = definitions.resolve_implicit_global_asset_job_def().execute_in_process(
            instance=instance,
            asset_selection=[DAILY],
            raise_on_error=False,
            tags={
                "dagster/asset_partition_range_start": DAYS[1],
                "dagster/asset_partition_range_end": DAYS[4],
            },
        )
    assert not backfill.success
    reported = [event.partition for event in backfill.get_asset_materialization_events()]
    assert reported == rebuilt_since(before) == [DAYS[1], DAYS[3]]

    before = built()
    for flag in flags:
        flag.unlink()
    outcome = workspace.cli("retry")
    assert outcome.code == 0, outcome.err
    assert rebuilt_since(before) == [DAYS[2], DAYS[4]]
    assert workspace.cli("why", "daily", "--json").json()["state"] == "ok"
