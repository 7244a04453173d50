"""A launch's `vars` and `args`, as a person typed them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import yaml

from dbt_obs_dagster.dbt_io.command import as_yaml
from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.domain.secret_values import is_secret_name, secrets_in
from dbt_obs_dagster.domain.secrets import MASK, Scrubber
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.settings.yaml_text import as_mapping, load_yaml

_NAMES = ("vars", "args")
# Dagster stores a run's config. So a launch at a terminal puts masks there, and leaves what was
# typed here, for the op that runs in the same process.
_WITHHELD: ContextVar[Mapping[str, Any] | None] = ContextVar("withheld", default=None)


def typed_in(config: Mapping[str, Any]) -> dict[str, Any]:
    return {name: (_WITHHELD.get() or config).get(name) for name in _NAMES}


def vars_in(config: Mapping[str, Any]) -> dict[str, Any]:
    """Vars that cannot be read count as none here, since the run refuses them and records that."""
    return {str(name): value for name, value in (as_mapping(config.get("vars")) or {}).items()}


@contextmanager
def withholding_secrets(config: Mapping[str, Any], profile: Profile) -> Iterator[dict[str, Any]]:
    """Yields a launch's config without its secrets. Meanwhile, `typed_in` has them."""
    typed = {name: config[name] for name in _NAMES if name in config}
    scrubber = scrubber_of(typed, profile)
    token = _WITHHELD.set(typed)
    try:
        yield {**config, **{name: masked(value, scrubber) for name, value in typed.items()}}
    finally:
        _WITHHELD.reset(token)


def scrubber_of(typed: Mapping[str, Any], profile: Profile) -> Scrubber:
    return profile.scrubber(*filter(None, map(as_mapping, typed.values())))


def masked(given: Any, scrubber: Scrubber) -> Any:
    """Returns what was typed, or the same with its secrets masked."""
    if (values := as_mapping(given)) is None:
        # What cannot be read cannot be searched for its secrets either.
        words = "".join(c if c.isalnum() or c == "_" else " " for c in str(given)).split()
        is_suspect = any(map(is_secret_name, words)) or scrubber.found_in(str(given))
        return MASK if is_suspect else given
    clean = scrubber.values(values)
    return given if clean == values else as_yaml(clean)


def mapping(name: str, given: object) -> dict[str, Any]:
    """Reads a mapping, which may be given as YAML or JSON text, as with dbt's own option."""
    try:
        value = load_yaml(given) if isinstance(given, str) else given
    except yaml.YAMLError as error:
        cause = getattr(error, "problem", None) or error
        raise InputError(f"{name} is not valid YAML or JSON: {cause}.") from None
    if value is None:
        return {}
    if not isinstance(value, dict) or not all(isinstance(key, str) for key in value):
        raise InputError(f"{name} must map names to values, as in {{region: emea, days: 3}}.")
    if glued := next((key for key in value if value[key] is None and ":" in key), None):
        shown = Scrubber().including(secrets_in(value)).text(glued)
        raise InputError(f"{name} needs a space after the colon in {shown!r}.")
    if _WITHHELD.get() is None and MASK in str(value):
        raise InputError(
            f"{name} held a secret, which was not stored, so this run cannot be repeated. "
            "Launch it again, with the secret."
        )
    return value
