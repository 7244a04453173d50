"""The figures that `record` keeps in the archive, so that `why` need not wake the warehouse."""

from datetime import datetime, timedelta

from msgspec import Struct

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.documents import GZIP, Document, Format
from dbt_obs_dagster.archive.files import file_key
from dbt_obs_dagster.domain.state.target import TargetState
from dbt_obs_dagster.domain.targets import ProjectTarget
from dbt_obs_dagster.domain.text import digest
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.store.marts.rows import Advice, UsualDuration

# With this many builds, those of one more day hardly move the median.
_SETTLED_RUNS = 30
READ_AGAIN_AFTER = timedelta(days=1)


class Cost(Struct, frozen=True):
    """A row of `fct_node_costs`."""

    attempt_id: str
    cost: float | None
    credits: float | None
    cost_method: str | None


class Timing(Struct, frozen=True, omit_defaults=True):
    usual: UsualDuration | None = None
    advice: tuple[Advice, ...] = ()


class Figures(Struct, frozen=True):
    """The figures of one project and target, by node id."""

    settings_digest: str
    read_at: datetime
    # The end of the last attempt that the store had then.
    read_through: datetime | None
    timings: dict[str, Timing] = {}
    # None if nothing gives a cost: there is no rate, and no query history.
    costs: dict[str, Cost] | None = None

    def has_timing_of(self, node_id: str, state: TargetState, settings: Settings) -> bool:
        """Whether the builds since it was read leave a model's timing as it was."""
        built_at, success = state.built_at(node_id), state.node(node_id).success
        if not (built_at and success) or (self.read_through and built_at <= self.read_through):
            return True
        timing, limits = self.timings.get(node_id, Timing()), settings.advice
        if not timing.usual or timing.usual.run_count < _SETTLED_RUNS:
            return False
        median = timing.usual.median_s
        slow_s = max(median * limits.regression_factor, median + limits.regression_seconds)
        was_slow = any(item.advice == "regression" for item in timing.advice)
        is_recent = built_at < self.read_at + READ_AGAIN_AFTER
        return is_recent and not was_slow and (success.duration_s or 0) < slow_s


_FORMAT = Format(Figures, packing=GZIP)


def settings_digest(settings: Settings) -> str:
    return digest(settings.advice, settings.costs)


def figures_file(archive: Archive, key: ProjectTarget) -> Document[Figures]:
    return archive.documents("figures", _FORMAT)[file_key(key)]


def kept_figures(settings: Settings, archive: Archive, key: ProjectTarget) -> Figures | None:
    found = figures_file(archive, key).get()
    return found if found and found.settings_digest == settings_digest(settings) else None


def forget_figures(archive: Archive) -> None:
    """For when the store has gained older attempts. The next `record` reads the figures again."""
    files = archive.documents("figures", _FORMAT)
    for key in files.names():
        files.delete(key)
