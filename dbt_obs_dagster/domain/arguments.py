"""Checks on values that reach dbt's command line, from the settings or from a launch."""

from dbt_obs_dagster.domain.errors import InputError


def check_selection(name: str, selection: str) -> None:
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
