"""A node's fingerprint, which holds all that could reach it, and the comparison of two.

Retries, alerts, reuse and `impact` all ask this whether a node has changed, and which part of it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import msgspec

from dbt_obs_dagster.domain.text import digest

# The value of a var or a setting that was not recorded.
UNRECORDED = "?"


class Part(NamedTuple):
    kind: Literal[
        # Its SQL or Python as typed, or a seed's checksum.
        "code",
        "config",
        # Any other key of its entry in the manifest.
        "property",
        # What only describes it. It has such a part only if its code or a config reads that.
        "description",
        # A macro of the project or of a package, by its id, or a var or an environment variable.
        "macro",
        "variable",
        # The same, where they are used by its hooks or its materialization.
        "build_macro",
        "build_variable",
        # What its SQL holds of a parent: the table's name, or all of an ephemeral model.
        "parent",
        # Something of the whole project: a key of dbt_project.yml, dbt's version, dbt's graph.
        "setting",
    ]
    name: str = ""


CODE = Part("code")
DBT_VERSION = Part("setting", "dbt")


class Read(NamedTuple):
    """Something that Jinja reads, and that no part of a fingerprint holds."""

    kind: Literal[
        # The clock, a random value, or anything else that differs in each run.
        "run",
        # dbt's command, which is `compile` where a run has `build`, or its options.
        "command",
        "target",
        # Whether its own table exists, as `is_incremental()` asks.
        "own_table",
        # The columns of a parent or of its own table, or whether that table exists.
        "columns",
        "existence",
        # The answer to a query that the Jinja writes.
        "query",
        # Anything else, in the warehouse or outside it.
        "unknown",
    ]
    # Its name in the Jinja, such as `run_started_at` or `adapter.get_relation`.
    what: str


TARGET_CONDITION = Read("target", "a condition on the target")
COMPUTED_MACRO = Read("unknown", "a macro whose name it computes")


@dataclass(frozen=True)
class NodeFingerprint:
    parts: Mapping[Part, Any] = field(default_factory=dict)
    # What the Jinja of its SQL reads, and what that of its hooks and materialization does.
    reads: frozenset[Read] = frozenset()
    build_reads: frozenset[Read] = frozenset()
    # A digest of the Jinja in its code, with all that stands inside an `if` or a `for`.
    jinja: str = ""
    # Its whole entry in the manifest, for a rule that asks what a part's value means.
    entry: Mapping[str, Any] = field(default_factory=dict)

    @property
    def code(self) -> str:
        return str(self.parts.get(CODE) or "")

    @property
    def config(self) -> Mapping[str, Any]:
        return self.entry.get("config") or {}

    @cached_property
    def digest(self) -> str:
        held = sorted(item for item in self.parts.items() if item[1] is not None)
        return digest(msgspec.json.encode(held, order="sorted"))

    def names(self, *kinds: str) -> list[str]:
        return sorted({part.name for part in self.parts if part.kind in kinds})

    def asks(self, *kinds: str) -> bool:
        return any(read.kind in kinds for read in self.reads)


def differences(old: NodeFingerprint, new: NodeFingerprint) -> list[Part]:
    """The parts that differ. One that is `UNRECORDED` on one side is among them."""
    is_upgrade = old.parts.get(DBT_VERSION) != new.parts.get(DBT_VERSION)

    def is_new_default(part: Part) -> bool:
        """Each release of dbt adds keys, and gives them values that nobody typed."""
        if part.kind not in ("config", "property") or (part in old.parts and part in new.parts):
            return False
        return not any(
            part.name in (one.entry.get("unrendered_config") or ()) for one in (old, new)
        )

    return sorted(
        part
        for part in old.parts.keys() | new.parts.keys()
        if old.parts.get(part) != new.parts.get(part) and not (is_upgrade and is_new_default(part))
    )
