"""Settings for advice and the report."""

from typing import Annotated

from pydantic import Field

from dbt_obs_dagster.settings.fields import Cron, HttpUrl, Location, Section

Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Percent = Annotated[float, Field(ge=0, le=100)]
Runs = Annotated[int, Field(ge=1, le=10_000)]
Minutes = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Advice(Section):
    """Each key is a column of the `int_thresholds` mart."""

    history_days: Annotated[int, Field(ge=1, le=3650)] = 30
    long_build_seconds: Amount = 300
    growth_percent: Amount = 5
    scanned_percent: Percent = 80
    min_partitions: Amount = 100
    spill_gib: Amount = 1
    network_gib: Amount = 10
    queued_seconds: Amount = 30
    queued_percent: Percent = 20
    regression_factor: Annotated[float, Field(gt=1, allow_inf_nan=False)] = 2
    regression_seconds: Amount = 10
    regression_runs: Runs = 1
    baseline_runs: Runs = 3
    flaky_flips: Runs = 3


class Report(Section):
    path: Location | None = None
    url: HttpUrl | None = None
    cron: Cron = "20 * * * *"
