"""The rules for a manual launch: what may be asked, and what counts as a full refresh."""

import hashlib
import json
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Final

from dbt_obs_dagster.domain.errors import InputError, check_selection, did_you_mean, positive
from dbt_obs_dagster.domain.project.graph import Graph, Node
from dbt_obs_dagster.domain.statuses import FRESHNESS, ROLLBACK
from dbt_obs_dagster.runs.rules.backfills import Window

RUN_OPERATION: Final = "run-operation"

# What each command acts on.
COMMANDS: Final[Mapping[str, Callable[[Node], bool]]] = {
    "run": lambda node: node.is_asset and node.resource_type == "model",
    "build": lambda node: node.is_asset or node.is_test or node.resource_type == "function",
    "test": lambda node: node.is_test,
    "seed": lambda node: node.resource_type == "seed",
    "snapshot": lambda node: node.resource_type == "snapshot",
    "compile": lambda node: node.resource_type in ("model", "snapshot", "test"),
    FRESHNESS: lambda node: node.has_freshness,
    "docs generate": lambda node: node.is_asset or node.is_source,
    RUN_OPERATION: lambda _: False,
    ROLLBACK: lambda node: node.is_built,
}
BUILDING: Final = ("run", "build", "seed", "snapshot")
_REFRESHING = ("run", "build", "seed")
# Tables and views are rebuilt on every run and snapshots never are, so a full refresh loses none of
# their rows.
_KEEPS_NO_STATE = ("table", "view", "snapshot")


@dataclass(frozen=True, kw_only=True)
class LaunchRequest:
    command: str = "run"
    select: str = ""
    exclude: str = ""
    vars: Mapping[str, Any] = field(default_factory=dict)
    warn_error: bool = False
    fail_fast: bool = True
    full_refresh: bool = False
    phrase: str = ""
    threads: int | None = None
    event_time_start: str = ""
    event_time_end: str = ""
    macro: str = ""
    args: Mapping[str, Any] = field(default_factory=dict)
    dry_run: bool = False
    reason: str = ""

    def validate(self, allowed_macros: Collection[str]) -> None:
        if self.command not in COMMANDS:
            hint = did_you_mean(self.command, COMMANDS)
            raise InputError(
                f"Unknown command {self.command!r}.{hint} Commands: {', '.join(COMMANDS)}."
            )
        if self.command == RUN_OPERATION:
            self._validate_macro(allowed_macros)
        elif self.macro or self.args:
            raise InputError(f"macro and args go with {RUN_OPERATION}, not with {self.command}.")
        elif self.command == ROLLBACK and (len(self.select.split()) != 1 or self.exclude):
            raise InputError(f"{ROLLBACK} takes the name of one model as select, and no exclude.")
        elif self.command == ROLLBACK and self.vars:
            raise InputError(f"{ROLLBACK} starts no dbt, and takes no vars.")
        elif not self.select.strip():
            raise InputError("select is required. To select everything, give fqn:*")
        for name, selection in (("select", self.select), ("exclude", self.exclude)):
            check_selection(name, selection)
        if self.full_refresh and self.command not in _REFRESHING:
            raise InputError(
                f"full_refresh goes with {', '.join(_REFRESHING)}, not with {self.command}."
            )
        if self.threads is not None:
            positive("threads", self.threads)
        if "batch_size" in self.vars:
            positive("the var batch_size", self.vars["batch_size"])
        self._validate_range()

    def _validate_macro(self, allowed: Collection[str]) -> None:
        if self.select or self.exclude:
            raise InputError(f"{RUN_OPERATION} takes macro and args in place of select.")
        if self.macro not in allowed:
            raise InputError(
                f"{RUN_OPERATION} runs only the macros listed under manual.macros in the settings "
                f"({', '.join(allowed) or 'none'}), and {self.macro!r} is not one."
            )

    def _validate_range(self) -> None:
        if not (self.event_time_start or self.event_time_end):
            return
        if self.command not in ("run", "build"):
            raise InputError(f"An event-time range goes with run or build, not {self.command}.")
        if _event_time(self.event_time_start) >= _event_time(self.event_time_end):
            raise InputError("event_time_start must be before event_time_end.")

    def validate_nodes(self, nodes: Iterable[Node]) -> None:
        """Refuses an event-time range with no microbatch model, which dbt would silently ignore."""
        if self.event_time_start and not any(node.is_microbatch for node in nodes):
            raise InputError(
                "An event-time range applies only to microbatch models, and the selection has none."
            )

    def flags(self) -> tuple[str, ...]:
        """Returns dbt's flags. Call `validate` first, as the macro's name is a bare argument."""
        flags = [self.macro] if self.macro else []
        flags.append("--fail-fast" if self.fail_fast else "--no-fail-fast")
        flags += ["--warn-error"] if self.warn_error else []
        flags += ["--full-refresh"] if self.full_refresh else []
        if self.event_time_start:
            flags += Window(*map(_event_time, (self.event_time_start, self.event_time_end))).flags()
        return tuple(flags)

    def binding(self, project: str | None, target: str | None, nodes: Iterable[str]) -> str:
        """Returns a digest of the launch, which ties a confirmation phrase to this launch alone."""
        times = (self.event_time_start, self.event_time_end)
        facts = [project, target, self.command, self.full_refresh, times, sorted(nodes)]
        described = json.dumps([facts, sorted(map(repr, self.vars.items()))])
        return hashlib.sha256(described.encode()).hexdigest()


def _event_time(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        raise InputError(
            "Give both event_time_start and event_time_end, as 2024-12-31 or 2024-12-31 23:00, "
            f"not {text!r}."
        ) from None
    return moment.replace(tzinfo=moment.tzinfo or UTC, microsecond=0).astimezone(UTC)


def keeps_state(node: Node) -> bool:
    return node.is_asset and node.materialized not in _KEEPS_NO_STATE


def rebuilt(nodes: Iterable[str], usual: Graph, launched: Graph, *, flag: bool) -> list[Node]:
    """The nodes whose rows this launch would discard, where a scheduled run would keep them.

    `launched` is the project as parsed with the launch's vars. Those can turn a model's own
    `full_refresh` config on, or make an incremental model a table.
    """
    found = []
    for node in map(launched.node, sorted(nodes)):
        before = usual.nodes.get(node.node_id)
        by_config = bool(node.full_refresh) and not (before and before.full_refresh)
        by_flag = flag and node.full_refresh is not False
        retyped = before is not None and before.materialized != node.materialized
        if (keeps_state(node) and (by_flag or by_config)) or (
            before and retyped and (keeps_state(before) or before.materialized == "snapshot")
        ):
            found.append(node)
    return found
