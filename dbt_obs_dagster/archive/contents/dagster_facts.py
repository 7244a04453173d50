"""What a code location, its runs and the observer tell each other about a project's assets."""

from operator import itemgetter
from typing import Generic, TypeVar

from msgspec import Struct

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.documents import Format
from dbt_obs_dagster.archive.files import safe_name
from dbt_obs_dagster.domain.records import Translated

T = TypeVar("T")
KeyPath = tuple[str, ...]


class ShownAsset(Struct, frozen=True, omit_defaults=True):
    """A node as its code location last showed it."""

    key: tuple[str, ...]
    # The key as the team's own translator gave it, if there is one.
    their_key: tuple[str, ...] | None = None
    translated: Translated | None = None


class Switch(Struct, frozen=True):
    """Whether a schedule or sensor starts switched on, as its code location last showed it."""

    job: str
    is_on: bool
    # Whether it is on only because the archive showed it running before it had any switches.
    is_kept: bool = False


class Facts(Generic[T]):
    """One fact for each node of a project. All of them can be made again if they are lost."""

    def __init__(
        self,
        archive: Archive,
        name: str,
        project: str | None,
        kind: type[T],
        *,
        stays: bool = False,
    ) -> None:
        """With `stays`, a damaged file is replaced by an empty one, and so still exists."""
        self._stand_in: dict[str, T] | None = {} if stays else None
        form = Format(dict[str, kind], 2, {2: itemgetter("nodes")})  # type: ignore[valid-type]
        key = safe_name(f"{project}.{name}" if project else name)
        self._document = archive.documents("assets", form)[key]

    def exists(self) -> bool:
        return self._document.exists()

    def read(self) -> dict[str, T]:
        return self._document.get(stand_in=self._stand_in) or {}

    def replace(self, nodes: dict[str, T]) -> None:
        if nodes != self.read():
            self._document.put(nodes)

    def add(self, nodes: dict[str, T]) -> None:
        if nodes:
            self._document.update(lambda stored: (stored or {}) | nodes)


def shown_assets(archive: Archive, project: str | None) -> Facts[ShownAsset]:
    """`project` is the name under `projects`, here and below."""
    return Facts(archive, "shown", project, ShownAsset)


def checked_assets(archive: Archive, project: str | None) -> Facts[KeyPath]:
    """The asset key of each node that has the check of its status."""
    return Facts(archive, "checked", project, KeyPath)


def switches(archive: Archive, project: str | None) -> Facts[Switch]:
    """By the name of the schedule or sensor in Dagster, here and below."""
    return Facts(archive, "switches", project, Switch, stays=True)


def switched_by_hand(archive: Archive, project: str | None) -> Facts[bool]:
    """Whether a person has switched on one that starts off."""
    return Facts(archive, "switched_by_hand", project, bool)


def unscheduled_jobs(archive: Archive, project: str | None) -> tuple[str, ...]:
    off = {name: s.job for name, s in switches(archive, project).read().items() if not s.is_on}
    by_hand = switched_by_hand(archive, project).read() if off else {}
    return tuple(sorted(job for name, job in off.items() if not by_hand.get(name)))


def last_costs(archive: Archive) -> Facts[str]:
    """Each model's last known cost, in words."""
    return Facts(archive, "costs", None, str)
