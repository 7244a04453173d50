"""Expected errors, and the checks that several packages share.

Each message gives the cause and the fix, and is shown without a traceback.
"""

from collections.abc import Iterable
from difflib import get_close_matches


class ObsError(Exception):
    """The work failed or was refused."""

    exit_code = 1


class InputError(ObsError):
    """Bad usage, settings or input: trying again will not help."""

    exit_code = 2


class UnavailableError(ObsError):
    """A database or service cannot be used right now: trying again later may work."""


class EmptyStoreError(ObsError):
    """Nothing has been recorded yet."""


class DeniedError(UnavailableError):
    """A permission is missing: trying again works once it is granted."""


class DamagedError(ObsError):
    """Something that was stored can no longer be read."""


class MissingError(ObsError):
    """Something that was stored is not there."""


def require_readable(what_has: str, version: int, newest: int) -> None:
    """Refuses stored data that a newer release wrote, before anything can misread or change it."""
    if version > newest:
        raise InputError(
            f"{what_has} {version}, and this dbt-obs reads up to {newest}. Upgrade dbt-obs."
        )


def did_you_mean(word: str, choices: Iterable[str], *, limit: int = 1, cutoff: float = 0.5) -> str:
    """Returns a sentence that suggests the nearest choices, with a leading space, or ''."""
    near = get_close_matches(word, sorted(set(choices)), n=limit, cutoff=cutoff)
    return f" Did you mean {' or '.join(repr(choice) for choice in near)}?" if near else ""


def check_selection(name: str, selection: str) -> None:
    """Refuses a selection that dbt's command line would misread."""
    if flag := next((word for word in selection.split() if word.startswith("-")), None):
        raise InputError(f"{name} takes a dbt selection, and {flag!r} looks like a flag.")
    if ", " in selection or " ," in selection:
        raise InputError(
            f"{name} has a space beside a comma. In dbt a comma alone means both, and a space "
            "alone means either: use one or the other."
        )


def positive(name: str, value: object) -> int:
    text = str(value).strip()
    if not (text.isascii() and text.isdigit() and 0 < len(text.lstrip("0")) <= 18):
        raise InputError(f"{name} must be a positive whole number, not {value!r}.")
    return int(text)
