"""Finds the channel behind a name in the settings."""

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from dbt_obs_dagster.channels.base import Channel
from dbt_obs_dagster.channels.file import FileChannel
from dbt_obs_dagster.settings import TOKEN_VARIABLE, WEBHOOK_VARIABLE, Settings

if TYPE_CHECKING:
    from dbt_obs_dagster.channels.slack import SlackWorkspace

FILE = "file"


class Channels:
    def __init__(self, settings: Settings, environ: Mapping[str, str] = os.environ) -> None:
        self._settings = settings
        self._environ = environ

    @property
    def default(self) -> str:
        webhook = f"webhook:{WEBHOOK_VARIABLE}" if self._variable(WEBHOOK_VARIABLE) else None
        return self._settings.slack.default_channel or webhook or FILE

    def __getitem__(self, name: str) -> Channel:
        kind, _, rest = name.partition(":")
        if kind == FILE:
            return FileChannel(Path(rest) if rest else self._settings.state_dir / "alerts.log")
        from dbt_obs_dagster.channels.slack import BotChannel, WebhookChannel

        if kind == "webhook":
            return WebhookChannel(rest, self._variable(rest), self._slack.find_user)
        return BotChannel(self._slack, name)

    @cached_property
    def _slack(self) -> "SlackWorkspace":
        from dbt_obs_dagster.channels.slack import SlackWorkspace

        token, resource = self._variable(TOKEN_VARIABLE), self._settings.resource("slack")
        return SlackWorkspace(self._settings.slack, token, resource)

    def _variable(self, name: str) -> str | None:
        return self._environ.get(name, "").strip() or None
