"""The domains, and where and when their alerts go."""

from typing import Annotated

from pydantic import Field, PositiveFloat

from dbt_obs_dagster.settings.fields import Cron, HttpUrl, OneOrMany, Section, SlackId
from dbt_obs_dagster.settings.sections.channels import ChannelName, Routes


class Domain(Section):
    groups: Annotated[list[str], OneOrMany] = Field(default_factory=list)
    routes: Routes = Field(default_factory=list, alias="channels")
    slack_group: SlackId | None = None
    alert_on_warnings: bool = False
    alert_on_regressions: bool | None = None
    max_model_seconds: PositiveFloat | None = None
    daily_budget: PositiveFloat | None = None
    digest: bool = False

    @property
    def channels(self) -> list[str]:
        return [route.channel for route in self.routes]


class Slack(Section):
    default_channel: ChannelName | None = None
    api_url: HttpUrl = "https://slack.com/api/"
    owners: dict[str, SlackId] = Field(default_factory=dict)


class Alerts(Section):
    # For what has no domain, and for a domain with no channels of its own.
    routes: Routes = Field(default_factory=list, alias="channels")
    remind_after_hours: Annotated[float, Field(gt=0, le=1e6)] = 24
    silence: bool = True
    regressions: bool = False
    sla_breaches: bool = True
    # A run is told while it is running, once it has taken this many times its usual time, and at
    # least so many minutes more.
    long_runs: bool = True
    long_run_factor: Annotated[float, Field(gt=1, allow_inf_nan=False)] = 3
    long_run_minutes: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 10
    heartbeat_url: HttpUrl | None = None
    digest_cron: Cron = "0 9 * * 1"
