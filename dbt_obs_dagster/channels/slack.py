"""Slack, by bot token or by incoming webhook."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from http.client import HTTPException
from typing import Any

from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError, SlackClientError
from slack_sdk.http_retry import RetryHandler
from slack_sdk.http_retry.builtin_handlers import RateLimitErrorRetryHandler
from slack_sdk.webhook import WebhookClient

from dbt_obs_dagster.channels.base import BadChannelError, ChannelDownError, CredentialsError
from dbt_obs_dagster.channels.slack_format import slack_payload
from dbt_obs_dagster.domain.alerts import Message
from dbt_obs_dagster.settings.sections.alerts import Slack
from dbt_obs_dagster.settings.sections.channels import TOKEN_VARIABLE

_TIMEOUT_S = 8
_SHORT_WAIT_S = 3
_BAD_TOKEN = frozenset(
    {
        "invalid_auth",
        "not_authed",
        "account_inactive",
        "token_revoked",
        "token_expired",
        "missing_scope",
        "not_allowed_token_type",
    }
)
_TRANSIENT = frozenset(
    {
        "ratelimited",
        "rate_limited",
        "internal_error",
        "fatal_error",
        "service_unavailable",
        "request_timeout",
    }
)


def _retry_after(headers: Mapping[str, Any]) -> float | None:
    for name, value in headers.items():
        seconds = str(value[0] if isinstance(value, list) else value)
        if name.lower() == "retry-after" and seconds.isdigit():
            return float(seconds)
    return None


class _ShortWaits(RateLimitErrorRetryHandler):
    """Retries only short rate limits. Long ones wait in the outbox, and delay no other channel."""

    def _can_retry(self, *, response: Any = None, **context: Any) -> bool:
        limited = super()._can_retry(response=response, **context)
        return limited and (_retry_after(response.headers) or 0) <= _SHORT_WAIT_S


def _handlers() -> list[RetryHandler]:
    # No handler for connection errors: a post that timed out may well have arrived.
    return [_ShortWaits(max_retry_count=2)]


def _rate_limited(headers: Mapping[str, Any]) -> ChannelDownError:
    wait = _retry_after(headers) or 30
    return ChannelDownError(f"Slack asks for a pause of {wait:g} s", wait)


def _api_error(response: Any) -> Exception:
    # slack_sdk passes a plain mapping when the answer was not JSON, as from a proxy.
    status = getattr(response, "status_code", 500)
    code = response.get("error") if isinstance(getattr(response, "data", None), dict) else None
    if code in _BAD_TOKEN:
        return CredentialsError(
            f"Slack refused the token in {TOKEN_VARIABLE} ({code}). It must be a bot token "
            "with the scope chat:write"
        )
    if status == 429 or code in ("ratelimited", "rate_limited"):
        return _rate_limited(response.headers)
    if status >= 500 or code in _TRANSIENT or not str(code or " ").isidentifier():
        return ChannelDownError(f"Slack is not working (HTTP {status})")
    return BadChannelError(f"Slack answered {code}")


@contextmanager
def _as_channel_errors() -> Iterator[None]:
    try:
        yield
    except SlackApiError as error:
        raise _api_error(error.response) from None
    except (OSError, HTTPException) as error:
        cause = getattr(error, "reason", None) or error
        raise ChannelDownError(f"Slack cannot be reached: {cause}") from None


class SlackWorkspace:
    """The bot's client, and the people whom it has looked up."""

    def __init__(self, settings: Slack, token: str | None, resource: Any = None) -> None:
        """Dagster's `SlackResource`, if there is one, takes the place of the token."""
        self._settings = settings
        self._resource = resource
        self._token = resource.token.strip() if resource else token
        self._found: dict[str, str | None] = {}

    @cached_property
    def client(self) -> WebClient:
        if not self._token:
            raise CredentialsError(f"{TOKEN_VARIABLE} is not set, so nothing can be sent to Slack")
        if not (self._token.isascii() and self._token.isprintable()):
            raise CredentialsError(f"{TOKEN_VARIABLE} holds characters that no Slack token has")
        client: WebClient = self._resource.get_client() if self._resource else WebClient()
        client.token = self._token
        if client.base_url == WebClient.BASE_URL:
            client.base_url = self._settings.api_url.rstrip("/") + "/"
        client.timeout = _TIMEOUT_S
        client.retry_handlers = _handlers()
        return client

    def find_user(self, owner: str) -> str | None:
        """Returns the owner's Slack id, or None, since an unknown owner must not stop an alert."""
        named = {name.lstrip("@").casefold(): i for name, i in self._settings.owners.items()}
        if slack_id := named.get(owner.lstrip("@").casefold()):
            return slack_id
        if owner not in self._found and self._token and "@" in owner.lstrip("@"):
            try:
                self._found[owner] = self.client.users_lookupByEmail(email=owner)["user"]["id"]
            except (SlackClientError, CredentialsError):
                self._found[owner] = None
        return self._found.get(owner)


class BotChannel:
    service = "slack"

    def __init__(self, workspace: SlackWorkspace, channel: str) -> None:
        self._workspace = workspace
        self._channel = channel

    def check(self) -> str:
        with _as_channel_errors():
            answer = self._workspace.client.auth_test()
        scopes = {name.lower(): v for name, v in answer.headers.items()}.get("x-oauth-scopes")
        if scopes is not None and "chat:write" not in scopes.replace(" ", "").split(","):
            raise CredentialsError(
                f"The token in {TOKEN_VARIABLE} lacks the scope chat:write. Add it under the app's "
                "OAuth & Permissions, and install the app again"
            )
        return "Slack accepts the token; --send tries the channel too"

    def send(self, message: Message, reply_to: str | None) -> str | None:
        channel, _, thread = reply_to.partition(" ") if reply_to else (self._channel, "", None)
        with _as_channel_errors():
            answer = self._workspace.client.chat_postMessage(
                channel=channel,
                thread_ts=thread,
                unfurl_links=False,
                **slack_payload(message, self._workspace.find_user),
            )
        return f"{answer.get('channel') or channel} {answer['ts']}"


class WebhookChannel:
    """An incoming webhook. Its URL is a secret, so it is named by the variable that holds it."""

    def __init__(
        self, variable: str, url: str | None, find_user: Callable[[str], str | None]
    ) -> None:
        self.service = f"webhook:{variable}"
        self._variable = variable
        self._url = url or ""
        self._find_user = find_user

    def check(self) -> str:
        if not self._url.startswith(("https://", "http://")) or " " in self._url:
            raise CredentialsError(f"{self._variable} does not hold a webhook's URL")
        return f"{self._variable} holds a URL; --send tries it"

    def send(self, message: Message, reply_to: str | None) -> None:
        self.check()
        client = WebhookClient(self._url, timeout=_TIMEOUT_S, retry_handlers=_handlers())
        with _as_channel_errors():
            answer = client.send(**slack_payload(message, self._find_user))
        if answer.status_code == 429:
            raise _rate_limited(answer.headers)
        if answer.status_code >= 500:
            raise ChannelDownError(f"Slack is not working (HTTP {answer.status_code})")
        if answer.status_code != 200:
            cause = answer.body if answer.body.isidentifier() else f"HTTP {answer.status_code}"
            raise BadChannelError(f"the webhook answered {cause}")
