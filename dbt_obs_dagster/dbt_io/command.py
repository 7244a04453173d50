"""dbt's arguments and environment, as pure functions."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from dbt_obs_dagster.dbt_io.refusals import WITHHELD
from dbt_obs_dagster.settings.installation import Installation
from dbt_obs_dagster.settings.profile import Profile, dbt_variable

# dbt has no selector for node ids, and it matches names by prefix. But `result:` selects exactly
# the ids in a run_results.json, so the planned nodes are written to one, in this subfolder.
PLANNED_RESULTS = Path("planned", "run_results.json")
_RESULTS_SCHEMA = "https://schemas.getdbt.com/dbt/run-results/v6.json"
_STATE_VARIABLES = ("ARTIFACT_STATE_PATH", "STATE")


@dataclass(frozen=True)
class ProjectPaths:
    project_dir: Path
    profiles_dir: Path | None = None
    target: str | None = None
    # Where dbt runs, if that is not the project's folder.
    working_dir: Path | None = None
    dbt: Installation = field(default_factory=Installation)

    @classmethod
    def of(cls, profile: Profile) -> "ProjectPaths":
        target = profile.chosen_target
        return cls(
            profile.project_dir, profile.file.parent, target, profile.working_dir, profile.dbt
        )


@dataclass(frozen=True)
class Selection:
    """A selection in dbt's syntax. `selector:NAME` names a selector in selectors.yml.

    An empty selection leaves the choice to dbt, which uses the project's default selector if any.
    """

    select: str
    exclude: str = ""
    # Whether a test counts as selected because one of its parents is.
    indirect: bool = True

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
    # Ephemeral models that are selected too, as `dbt build` runs a unit test only with its model.
    with_models: frozenset[str] = frozenset()

    @property
    def options(self) -> tuple[str, ...]:
        """Returns the options that a person would have typed, without those that we always add."""
        return (
            *self.flags,
            *([f"--vars={as_yaml(self.vars)}"] if self.vars else []),
            *([f"--threads={self.threads}"] if self.threads else []),
        )

    @property
    def given(self) -> list[Mapping[str, Any]]:
        """Its vars, and the arguments of its macro."""
        typed = (flag.removeprefix("--args=") for flag in self.flags if flag.startswith("--args="))
        return [self.vars, *map(yaml.safe_load, typed)]

    def without(self, node_ids: Set[str]) -> "Command":
        return replace(self, planned=self.planned - node_ids) if self.planned else self

    @classmethod
    def listing(cls, selection: Selection, variables: Mapping[str, Any]) -> "Command":
        mode = "eager" if selection.indirect else "empty"
        shape = ("--output=json", "--output-keys=unique_id", f"--indirect-selection={mode}")
        return cls("ls", None, (*selection.flags(), *shape), variables)

    def planned_results(self) -> dict[str, Any]:
        """Returns the contents of `PLANNED_RESULTS`."""
        result: dict[str, Any] = dict.fromkeys(
            ("message", "failures", "compiled", "compiled_code", "relation_name")
        )
        result |= {"status": "success", "timing": [], "thread_id": "", "execution_time": 0}
        return {
            "metadata": {"dbt_schema_version": _RESULTS_SCHEMA},
            "elapsed_time": 0,
            "results": [
                result | {"unique_id": node_id, "adapter_response": {}}
                for node_id in sorted(self.with_models.union(self.planned or ()))
            ],
        }

    def arguments(self, project: ProjectPaths, folder: Path) -> list[str]:
        """Returns dbt's arguments. Each value is joined to its option, so none reads as a flag."""
        arguments = [*self.name.split(), *self.options, f"--project-dir={project.project_dir}"]
        if self.planned is not None:
            arguments += [
                f"--state={folder / PLANNED_RESULTS.parent}",
                "--select=result:success",
                "--indirect-selection=empty",
            ]
        if project.profiles_dir:
            arguments.append(f"--profiles-dir={project.profiles_dir}")
        if project.target:
            arguments.append(f"--target={project.target}")
        if self.name != "deps":
            arguments.append(f"--target-path={folder}")
        return [
            *arguments,
            f"--log-path={folder}",
            "--log-format=json",
            "--log-level=debug",
            "--no-quiet",
            "--log-level-file=none",
            "--write-json",
            "--no-use-colors",
            "--no-send-anonymous-usage-stats",
        ]


def environment(inherited: Mapping[str, str], dotenv: Mapping[str, str]) -> dict[str, str]:
    """Returns dbt's environment. `dotenv` has the variables of the `.env` file that it may load."""
    passed = {name: value for name, value in inherited.items() if name not in WITHHELD}
    # dbt takes an empty variable as unset, and the file cannot replace it.
    return passed | dict.fromkeys(WITHHELD.intersection(dotenv), "")


def deferral(environ: Mapping[str, str]) -> dict[str, str]:
    """Returns what keeps the user's own state in use for `--defer`, although `--state` is ours."""
    given = partial(dbt_variable, environ)
    state = given("DEFER_STATE") or next(filter(None, map(given, _STATE_VARIABLES)), None)
    return {"DBT_DEFER_STATE": state} if state else {}
