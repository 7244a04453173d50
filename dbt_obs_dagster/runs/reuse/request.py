"""What the settings and the launch ask of reuse in one attempt."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field

from dbt_obs_dagster.dbt_io.events import ListResult
from dbt_obs_dagster.dbt_io.project_files import Fingerprint
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.sections.reuse import Mode

# A node that several selections match takes the first of these.
_MODES: tuple[Mode, ...] = ("never", "measure", "skip")


def reuse_selections(settings: Settings) -> dict[str, str]:
    """The settings' selections, by the labels under which a parse lists them."""
    given = {name: getattr(settings.reuse, name) for name in (*_MODES, "vouch_for")}
    return {f"reuse.{name}": " ".join(words) for name, words in given.items() if words}


@dataclass(frozen=True)
class ReuseRequest:
    # The project as parsed with the attempt's vars and target, and its files at that time.
    manifest: bytes | None = None
    fingerprint: Fingerprint | None = None
    selections: Mapping[str, ListResult] = field(default_factory=dict)
    # Why everything is built, whatever has changed.
    forced: str | None = None
    # The nodes that are built whatever the settings say.
    never: frozenset[str] = frozenset()

    def selected(self, name: str) -> set[str]:
        listed = self.selections.get(f"reuse.{name}")
        return set(listed.node_ids if listed else ())

    def modes(self, settings: Settings, job: str, planned: Set[str]) -> dict[str, Mode]:
        schedule = settings.scheduled.get(job)
        modes = dict.fromkeys(planned, (schedule and schedule.reuse) or settings.reuse.mode)
        for mode in reversed(_MODES):
            modes |= dict.fromkeys(planned & self.selected(mode), mode)
        never: Mode = "never"
        return modes | dict.fromkeys(planned & self.never, never)

    def wrong_exception(self) -> str | None:
        """Names a selection that was meant to keep models from being reused, and is wrong."""
        labels = (f"reuse.{mode}" for mode in ("never", "measure"))
        return next(
            (n for n in labels if n in self.selections and self.selections[n].problem), None
        )
