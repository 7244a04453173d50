"""Finds the channel behind a name in the settings."""

import os
from collections.abc import Mapping
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from dbt_obs_dagster.channels.base import Channel, CredentialsError
from dbt_obs_dagster.channels.file import FileChannel
from dbt_obs_dagster.domain.alerts import Message, is_pager
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.sections.channels import (
    SMTP_VARIABLE,
    TOKEN_VARIABLE,
    WEBHOOK_VARIABLE,
)

if TYPE_CHECKING:
    from dbt_obs_dagster.channels.slack import SlackWorkspace

FILE = "file"
_THROUGH_APPRISE = ("teams", "email", "pagerduty", "json", "apprise")


class _NotInstalled:
    """Stands for a channel that needs Apprise. Its alerts wait, and other channels carry on."""

    service = "apprise"

    def check(self) -> NoReturn:
        raise CredentialsError(
            "Teams, e-mail, PagerDuty and JSON webhooks need Apprise: install dbt-obs with its "
            "extra `channels`"
        )

    def send(self, message: Message, reply_to: str | None) -> NoReturn:
        self.check()


class Channels:
    def __init__(self, settings: Settings, environ: Mapping[str, str] = os.environ) -> None:
        self._settings = settings
        self._environ = environ

    @property
    def default(self) -> str:
        webhook = f"webhook:{WEBHOOK_VARIABLE}" if self._variable(WEBHOOK_VARIABLE) else None
        routes = self._settings.alerts.routes
        general = next((r.channel for r in routes if not (r.kinds or is_pager(r.channel))), None)
        return self._settings.slack.default_channel or general or webhook or FILE

    @property
    def names(self) -> list[str]:
        """Every channel in the settings, and the default channel first."""
        general = [route.channel for route in self._settings.alerts.routes]
        own = [name for domain in self._settings.domains.values() for name in domain.channels]
        return list(dict.fromkeys([self.default, *general, *own]))

    def __getitem__(self, name: str) -> Channel:
        kind, colon, rest = name.partition(":")
        if kind == FILE:
            return FileChannel(Path(rest) if rest else self._settings.state_dir / "alerts.log")
        if colon and kind in _THROUGH_APPRISE:
            return self._through_apprise(kind, rest)
        from dbt_obs_dagster.channels.slack import BotChannel, WebhookChannel

        if kind == "webhook":
            return WebhookChannel(rest, self._variable(rest), self._slack.find_user)
        return BotChannel(self._slack, name)

    def _through_apprise(self, kind: str, rest: str) -> Channel:
        if not find_spec("apprise"):
            return _NotInstalled()
        from dbt_obs_dagster.channels.services import BY_PREFIX, Email

        if kind == "email":
            return Email(SMTP_VARIABLE, self._variable(SMTP_VARIABLE), rest)
        return BY_PREFIX[kind](rest, self._variable(rest))

    @cached_property
    def _slack(self) -> "SlackWorkspace":
        from dbt_obs_dagster.channels.slack import SlackWorkspace

        token, resource = self._variable(TOKEN_VARIABLE), self._settings.resource("slack")
        return SlackWorkspace(self._settings.slack, token, resource)

    def _variable(self, name: str) -> str | None:
        return self._environ.get(name, "").strip() or None
