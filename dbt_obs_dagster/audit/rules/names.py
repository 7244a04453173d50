"""The names of the stage's schemas, and of the tables that are kept there."""

import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

from dbt_obs_dagster.domain.project.session_states import AUDIT_PREFIX
from dbt_obs_dagster.domain.records import REJECTED_KEPT_FOR
from dbt_obs_dagster.domain.text import digest

# The rows that a publication replaced, and rows that were rejected or rolled back.
Kind = Literal["until", "rejected"]
_TIME = "%Y%m%d%H%M%S%f"
_KEPT = re.compile(r"(\w*_[0-9a-f]{6})_(until|rejected)_(\d{17})", re.IGNORECASE)


class Kept(NamedTuple):
    at: datetime
    name: str
    stem: str
    kind: str


def plain(name: str, most: int) -> str:
    """A short name that needs no quotes, and is the start of no other's."""
    return f"{re.sub(r'[^a-z0-9]+', '_', name.lower()).lstrip('_')[:most]}_{digest(name)[:6]}"


def stage_of(schema: str, fold: Callable[[str], str]) -> str:
    return fold(AUDIT_PREFIX + plain(schema, 40))


def kept_name(table: str, kind: Kind, at: datetime, fold: Callable[[str], str]) -> str:
    return fold(f"{_stem(table)}_{kind}_{at.strftime(_TIME)[:-3]}")


def kept_among(
    names: Iterable[str], table: str | None = None, kind: Kind | None = None
) -> list[Kept]:
    """Newest first."""
    found = (
        Kept(datetime.strptime(m[3], _TIME).replace(tzinfo=UTC), m[0], m[1].lower(), m[2].lower())
        for m in map(_KEPT.fullmatch, names)
        if m
    )
    own = (k for k in found if kind in (None, k.kind) and (table is None or k.stem == _stem(table)))
    return sorted(own, reverse=True)


def after_all(names: Iterable[str], table: str, now: datetime) -> datetime:
    """The order of the names must be that of the publications, also if a clock is behind."""
    return max([now, *(own.at + timedelta(milliseconds=1) for own in kept_among(names, table))])


def outdated(
    relations: dict[str, bool], tables: Iterable[str], keep: int, now: datetime
) -> list[str]:
    """The names to drop. `relations` says which are views, which have no rows to keep."""
    stored = [name for name, is_view in relations.items() if not is_view]
    old = [own for own in kept_among(stored, kind="rejected") if now - own.at > REJECTED_KEPT_FOR]
    for table in tables:
        old += kept_among(stored, table, "until")[keep:] + kept_among(stored, table, "rejected")[1:]
        old += kept_among(relations.keys() - stored, table)
    return sorted({own.name for own in old}, key=lambda name: (not relations[name], name))


def _stem(table: str) -> str:
    """With the longest ending, it has 63 characters, which is Postgres's limit."""
    return plain(table if table[:1].isalpha() else f"t{table}", 29)
