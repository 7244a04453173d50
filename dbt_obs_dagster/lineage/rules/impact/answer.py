"""The answer of `dbt-obs impact`. `--json` prints these fields unchanged."""

from typing import Literal

from msgspec import Struct

Kind = Literal[
    "cosmetic",
    "config_changed",
    "column_added",
    "column_changed",
    "column_removed",
    "rows_changed",
    "new",
    "removed",
]
# A hazard's severity, kind and message.
Finding = tuple[Literal["breaking", "warning"], str, str]


class Columns(Struct, frozen=True):
    """`*` stands for columns whose names are not known."""

    changed: list[str] = []
    added: list[str] = []
    removed: list[str] = []
    # How each type differs, such as "INTEGER to VARCHAR". These names are in `changed` too.
    retyped: dict[str, str] = {}


class Change(Struct, frozen=True, kw_only=True):
    """A node whose own definition differs."""

    node_id: str
    name: str
    resource_type: str
    path: str | None
    kind: Kind
    # What was edited, such as "its SQL" or "the macro cents".
    edited: list[str]
    columns: Columns


class Affected(Struct, frozen=True, kw_only=True):
    node_id: str
    name: str
    resource_type: str
    kind: Kind
    reason: str
    columns: Columns
    owners: list[str]
    domain: str | None


class Hazard(Struct, frozen=True, kw_only=True):
    node_id: str | None
    name: str
    # Breaking means that a run will fail, or that someone's promise or protection is broken.
    severity: Literal["breaking", "warning"]
    kind: str
    message: str
    owners: list[str] = []
    domain: str | None = None


class Rebuild(Struct, frozen=True, kw_only=True):
    # The tables and views to build, parents first, and the same as a dbt selection.
    node_ids: list[str] = []
    selection: str = ""
    # The part of the selection that needs `--full-refresh`.
    full_refresh: str = ""
    commands: list[str] = []
    # The ids of the tables in the full refresh whose history it may not rebuild.
    loses_history: list[str] = []
    # These add up what is known of the nodes and their tests, and are None if nothing is.
    seconds: float | None = None
    longest_chain_s: float | None = None
    cost: float | None = None
    currency: str | None = None
    # The nodes that the figures leave out, and those whose full refresh has never been timed.
    without_time: list[str] = []
    without_cost: list[str] = []
    untimed_full_refresh: list[str] = []


class Impact(Struct, frozen=True, kw_only=True):
    compared_with: str
    is_breaking: bool
    changes: list[Change]
    affected: list[Affected]
    # The ids of the models below a change that it does not reach.
    spared: list[str]
    warnings: list[Hazard]
    rebuild: Rebuild
    # Why each model that could not be analysed was not, by its id.
    unknown: dict[str, str]
    notes: list[str]
    # Why each affected node that the warehouse could not bind was not, by its id.
    not_checked: dict[str, str] = {}
    # How many nodes the warehouse did bind or refuse.
    checked: int = 0
