"""dbt's arguments and environment, as pure functions."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from dbt_obs_dagster.dbt_io.events import PLANNED_SELECTOR

# dbt does not inherit these variables, because each would silently change which nodes run or what
# becomes of their tables.
_WITHHELD = frozenset(
    f"{prefix}{name}"
    for prefix in ("DBT_", "DBT_ENGINE_")
    for name in (
        "FULL_REFRESH",
        "EMPTY",
        "SAMPLE",
        "EVENT_TIME_START",
        "EVENT_TIME_END",
        "RESOURCE_TYPES",
        "EXCLUDE_RESOURCE_TYPES",
        "PARTIAL_PARSE_FILE_PATH",
    )
)


@dataclass(frozen=True)
class ProjectPaths:
    project_dir: Path
    profiles_dir: Path | None = None
    target: str | None = None
    # Where dbt runs, if that is not the project's folder.
    working_dir: Path | None = None


@dataclass(frozen=True)
class Selection:
    """A selection in dbt's syntax. `selector:NAME` names a selector in selectors.yml.

    An empty selection leaves the choice to dbt, which uses the project's default selector if any.
    """

    select: str
    exclude: str = ""

    def flags(self) -> tuple[str, ...]:
        select, exclude = " ".join(self.select.split()), " ".join(self.exclude.split())
        if not select:
            return ()
        if select.startswith("selector:") and not exclude:
            return (f"--selector={select.removeprefix('selector:')}",)
        return (f"--select={select}", *([f"--exclude={exclude}"] if exclude else []))


def as_yaml(values: Mapping[str, Any]) -> str:
    return yaml.safe_dump(
        dict(values), default_flow_style=True, allow_unicode=True, width=2**30
    ).strip()


@dataclass(frozen=True)
class Command:
    """A dbt command. `planned` holds exact node ids, or is None to leave the selection to dbt."""

    name: str
    planned: frozenset[str] | None = None
    flags: tuple[str, ...] = ()
    vars: Mapping[str, Any] = field(default_factory=dict)
    threads: int | None = None
    # For `parse`: what to list afterwards, by label.
    selections: Mapping[str, Selection] = field(default_factory=dict)

    @property
    def options(self) -> tuple[str, ...]:
        """Returns the options that a person would have typed, without those that we always add."""
        return (
            *self.flags,
            *([f"--vars={as_yaml(self.vars)}"] if self.vars else []),
            *([f"--threads={self.threads}"] if self.threads else []),
        )

    def listings(self, project: ProjectPaths, folder: Path) -> dict[str, list[str]]:
        shape = ("--output=json", "--output-keys=unique_id", "--indirect-selection=eager")
        return {
            label: Command("ls", None, (*selection.flags(), *shape), self.vars).arguments(
                project, folder
            )
            for label, selection in self.selections.items()
        }

    def arguments(self, project: ProjectPaths, folder: Path) -> list[str]:
        """Returns dbt's arguments. Each value is joined to its option, so none reads as a flag."""
        arguments = [*self.name.split(), *self.options, f"--project-dir={project.project_dir}"]
        if self.planned is not None:
            arguments += [f"--select={PLANNED_SELECTOR}", "--indirect-selection=empty"]
        if project.profiles_dir:
            arguments.append(f"--profiles-dir={project.profiles_dir}")
        if project.target:
            arguments.append(f"--target={project.target}")
        return [
            *arguments,
            f"--target-path={folder}",
            f"--log-path={folder}",
            "--log-level=none",
            "--log-level-file=none",
            "--write-json",
            "--no-use-colors",
            "--no-send-anonymous-usage-stats",
        ]


def environment(inherited: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in inherited.items() if name not in _WITHHELD}
