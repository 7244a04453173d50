"""What a channel has to do, and the ways in which it can fail."""

from typing import Protocol

from dbt_obs_dagster.domain.alerts import Message
from dbt_obs_dagster.domain.errors import ObsError, UnavailableError


class BadChannelError(ObsError):
    """This channel will not take the message, though another may."""


class CredentialsError(ObsError):
    """Nothing can be sent through this service until someone corrects its credentials."""


class ChannelDownError(UnavailableError):
    def __init__(self, message: str, retry_after_s: float | None = None) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


class Channel(Protocol):
    @property
    def service(self) -> str:
        """Names the service behind the channel. Its channels are down or unauthorised together."""

    def check(self) -> str:
        """Returns what could be confirmed without sending, or raises what `send` would raise."""

    def send(self, message: Message, reply_to: str | None) -> str | None:
        """Sends the message. Returns a reference to reply to, or None if there are no threads."""
