"""A project and a target. Each pair has a state of its own."""

from collections.abc import Iterable
from typing import Protocol, TypeVar

from dbt_obs_dagster.domain.errors import EmptyStoreError, InputError, did_you_mean

# dbt's name of the project, and the deployment's target. An ingested run may know neither.
ProjectTarget = tuple[str | None, str | None]


def title_of(key: ProjectTarget) -> str:
    project, target = key
    return (project or "unknown project") + (f", target {target}" if target else "")


class _OfATarget(Protocol):
    @property
    def scope(self) -> ProjectTarget: ...


T = TypeVar("T", bound=_OfATarget)


def choose(recorded: Iterable[T], project: str | None, target: str | None) -> list[T]:
    """Those that `--project` and `--target` leave, in the same order."""
    chosen = list(recorded)
    if not chosen:
        raise EmptyStoreError(
            "Nothing has been recorded yet. "
            "Run `dbt-obs run all`, or `dbt-obs ingest TARGET_FOLDER`."
        )
    for place, (what, name) in enumerate((("project", project), ("target", target))):
        known = sorted({own.scope[place] or "" for own in chosen} - {""})
        if name and name not in known:
            names = f" Recorded: {', '.join(known)}." if known else ""
            raise InputError(f"No {what} {name!r} is recorded.{did_you_mean(name, known)}{names}")
        chosen = [own for own in chosen if not name or own.scope[place] == name]
    return chosen
