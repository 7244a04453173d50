"""How a channel is written in the settings."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, PlainValidator, ValidationInfo

from dbt_obs_dagster.domain.alerts import DIGEST, Route, kinds_named
from dbt_obs_dagster.domain.errors import InputError, did_you_mean
from dbt_obs_dagster.settings.fields import beside_file

# Secrets come only from the environment.
TOKEN_VARIABLE = "SLACK_BOT_TOKEN"
WEBHOOK_VARIABLE = "SLACK_WEBHOOK_URL"
SMTP_VARIABLE = "DBT_OBS_SMTP_URL"
HEARTBEAT_VARIABLE = "DBT_OBS_HEARTBEAT_URL"

_VARIABLE = r"[A-Za-z_]\w*"


@dataclass(frozen=True)
class _Form:
    placeholder: str
    pattern: str
    meaning: str


_FORMS = {
    "webhook": _Form("VARIABLE", r"\w+", "holds the URL of a Slack webhook"),
    "teams": _Form("VARIABLE", _VARIABLE, "holds the URL of a Teams workflow"),
    "json": _Form("VARIABLE", _VARIABLE, "holds the URL to post to"),
    "apprise": _Form("VARIABLE", _VARIABLE, "holds an Apprise URL"),
    # A key has 32 letters and digits, and would otherwise pass for a variable's name.
    "pagerduty": _Form(
        "VARIABLE", rf"(?![A-Za-z0-9]{{32}}$){_VARIABLE}", "holds the service's integration key"
    ),
    "email": _Form("ADDRESS", r"[\w.+'=-]+@[\w-]+(\.[\w-]+)+", "is one e-mail address"),
}
_SLACK_CHANNEL = re.compile(r"#[^\s,#:]+|[CDGUW][A-Z0-9]{2,}")


def _channel(name: str, info: ValidationInfo) -> str:
    """No message repeats what follows the colon, because that may be a misplaced secret."""
    kind, colon, rest = (part.strip() for part in name.partition(":"))
    if kind == "file":
        return f"file:{beside_file(Path(rest), info)}" if rest else kind
    if kind == "webhook":
        rest = rest or WEBHOOK_VARIABLE
    if form := _FORMS.get(kind):
        if re.fullmatch(form.pattern, rest):
            return f"{kind}:{rest}"
        secrecy = ". That is a secret, so it goes in an environment variable"
        raise ValueError(
            f"write this channel as {kind}:{form.placeholder}, where {form.placeholder} "
            f"{form.meaning}{secrecy * (form.placeholder == 'VARIABLE')}"
        )
    if not colon and _SLACK_CHANNEL.fullmatch(kind):
        return kind
    forms = ", ".join(f"{known}:{form.placeholder}" for known, form in _FORMS.items())
    raise ValueError(
        f'write a channel as "#name", a Slack channel\'s id, {forms} or file:PATH. '
        "A webhook's URL is a secret, so it goes in an environment variable."
        + did_you_mean(kind.lower(), [*_FORMS, "file"], cutoff=0.7)
    )


def variable_of(channel: str) -> str | None:
    """The environment variable that holds a channel's credential."""
    kind, _, rest = channel.partition(":")
    return rest if kind in _FORMS and _FORMS[kind].placeholder == "VARIABLE" else None


def _route(given: Any, info: ValidationInfo) -> Route:
    if given is None:
        raise ValueError('is empty. Put a value that starts with # in quotes: "#name"')
    if isinstance(given, str):
        return Route(_channel(given, info))
    if not (
        isinstance(given, dict) and isinstance(given.get("to"), str) and {*given} <= {"to", "only"}
    ):
        raise ValueError(
            'write a channel as text, such as "#name" or pagerduty:VARIABLE with no space after '
            "the colon, or as {to: CHANNEL, only: [KIND, ...]}"
        )
    if "only" not in given:
        return Route(_channel(given["to"], info))
    if not (only := given["only"]):
        raise ValueError("only needs a kind of problem, such as failures")
    try:
        kinds = kinds_named(map(str, only if isinstance(only, list) else [only]), also=[DIGEST])
    except InputError as error:
        raise ValueError(str(error)) from None
    return Route(_channel(given["to"], info), kinds)


ChannelName = Annotated[str, AfterValidator(_channel)]
Routes = Annotated[
    list[Annotated[Route, PlainValidator(_route)]],
    BeforeValidator(lambda given: [given] if isinstance(given, str | dict) else given),
]
