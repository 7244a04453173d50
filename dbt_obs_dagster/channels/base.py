"""What a channel has to do, and the ways in which it can fail."""

from typing import Protocol

from dbt_obs_dagster.domain.alerts import Message
from dbt_obs_dagster.domain.errors import ObsError, UnavailableError


class BadChannelError(ObsError):
    """This channel will not take the message, though another may."""


class CredentialsError(ObsError):
    """Nothing can be sent this way until a person mends the set-up."""


class ChannelDownError(UnavailableError):
    def __init__(self, message: str, retry_after_s: float | None = None) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


class Channel(Protocol):
    @property
    def service(self) -> str:
        """Channels of one service are down, or unauthorised, together."""

    def check(self) -> str:
        """Says what could be confirmed without sending anything, or raises what `send` would."""

    def send(self, message: Message, reply_to: str | None) -> str | None:
        """Gives a reference to reply to, if the channel has threads."""
