"""What the differences in a node's fingerprint mean for its table, before any SQL is looked at."""

from collections.abc import Set
from dataclasses import dataclass, field

from dbt_obs_dagster.domain.project.fingerprints import (
    CODE,
    COMPUTED_MACRO,
    DBT_VERSION,
    TARGET_CONDITION,
    UNRECORDED,
    NodeFingerprint,
    Part,
    differences,
)
from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.lineage.rules.impact.hooks import HOOKS, has_writing_hook
from dbt_obs_dagster.lineage.rules.impact.kept_tables import adds_rows_alike
from dbt_obs_dagster.lineage.rules.impact.versions import Version
from dbt_obs_dagster.warehouses.facts import Builds

# What these do shows in the name of its table.
NAMES = frozenset({"alias", "schema", "database", "target_schema", "target_database", "quoting"})
# These change how its table is made, and no value in it. Any config that is not listed may.
KEEPS_VALUES = frozenset(
    {
        *("grants", "copy_grants", "persist_docs", "contract", "labels", "query_tag"),
        *("on_schema_change", "on_configuration_change", "concurrent_batches", "on_error"),
        *("cluster_by", "automatic_clustering", "indexes", "sort", "dist", "unlogged"),
        *("transient", "secure", "snowflake_warehouse"),
    }
)
# These say how new rows meet stored ones, and dbt ignores them where it stores none.
_OF_STORED_ROWS = frozenset(
    {
        *("unique_key", "incremental_strategy", "incremental_predicates", "predicates"),
        *("merge_update_columns", "merge_exclude_columns", "on_schema_change", "full_refresh"),
        *("event_time", "batch_size", "begin", "lookback", "concurrent_batches"),
    }
)
# What these do is worked out by our rules or asked of the warehouse. Any other is not checked.
_UNDERSTOOD = (_OF_STORED_ROWS - {"incremental_predicates", "predicates"}) | {
    *("materialized", "partition_by", "column_types", "quote_columns", "delimiter", "strategy"),
    *("updated_at", "check_cols", "hard_deletes", "invalidate_hard_deletes", "severity", "where"),
    *("dbt_valid_to_current", "snapshot_meta_column_names", "fail_calc", "warn_if", "error_if"),
    *("limit", "store_failures", "store_failures_as", "external_location"),
}
_KEY_AND_STRATEGY = (Part("config", "unique_key"), Part("config", "incremental_strategy"))
STORES_NO_ROWS = ("table", "view", "ephemeral")
_PROPERTIES = {
    "location": "its external_location",
    "test_metadata": "its arguments",
    "relation_name": "its table",
}


@dataclass
class Edit:
    # The parts of its fingerprint that differ, and the vars of which that is not known.
    parts: list[Part] = field(default_factory=list)
    unrecorded: list[Part] = field(default_factory=list)
    # What differs, in words, such as "its SQL" or "the macro cents".
    what: list[str] = field(default_factory=list)
    # Why all of its rows count as changed, whatever its SQL says.
    rewrites: str | None = None
    # Whether it has to be built again although its rows stay the same.
    rebuilds: bool = False
    # Whether its table is no longer built under the name that it had.
    moves: bool = False
    not_checked: str | None = None

    def add(self, what: str) -> None:
        self.what += [] if what in self.what else [what]

    def rewrite(self, what: str, why: str | None = None) -> None:
        self.add(what)
        self.rewrites = self.rewrites or why or f"{what} changed"

    def rebuild(self, what: str) -> None:
        self.add(what)
        self.rebuilds = True

    def has(self, *kinds: str) -> bool:
        return any(part.kind in kinds for part in self.parts)


def edits_between(before: Version, after: Version, job_vars: Set[str]) -> dict[str, Edit]:
    """Has each node of both versions. `job_vars` are those that only some jobs are given."""
    return {
        node_id: _edit(
            node, before.of(node_id), after.of(node_id), job_vars, after.adapter_of(node_id).builds
        )
        for node_id, node in after.graph.nodes.items()
        if node_id in before.graph.nodes
    }


def _edit(
    node: Node, old: NodeFingerprint, new: NodeFingerprint, job_vars: Set[str], builds: Builds
) -> Edit:
    edit = Edit()
    for part in differences(old, new):
        # A node that may read any var has one part with no name for all that were not recorded.
        was = old.parts.get(part, old.parts.get(Part(part.kind)))
        is_unrecorded = was == UNRECORDED and (part == CODE or part.kind.endswith("variable"))
        if node.is_hook and _is_only_within_reach(part, new):
            # What runs at the end, as a package's upload of artifacts does, changes no build.
            if node.is_start_hook:
                edit.not_checked = "this hook may read what has changed"
        # The dbt that compiles a pull request need not be production's.
        elif part != DBT_VERSION:
            (edit.unrecorded if is_unrecorded else edit.parts).append(part)
    _read_code(edit, node, old, new, job_vars)
    for part in edit.parts:
        if part in _KEY_AND_STRATEGY and adds_rows_alike(old.config, new.config, builds):
            edit.add(_label(part))
        else:
            _read_part(edit, node, part, old, new)
    for key in sorted(old.config.keys() & new.config.keys()):
        if Part("config", key) not in new.parts and old.config[key] != new.config[key]:
            edit.add(f"the config {key}")
    if CODE in edit.unrecorded:
        edit.not_checked = "its file is over 1 MB, and no checksum of it was recorded"
    elif has_writing_hook(new) and any(
        p.kind != "variable" or node.is_hook for p in edit.unrecorded
    ):
        edit.not_checked = (
            "a hook reads a var whose last value is not recorded, so it and all below may change"
        )
    return edit


def _is_only_within_reach(part: Part, hook: NodeFingerprint) -> bool:
    """A hook that picks macros by name, or reads the graph, could read any edit at all."""
    is_others = part.kind == "variable" or (
        part.kind == "macro" and part.name.split(".")[1] != hook.entry.get("package_name")
    )
    return part == Part("setting", "graph") or (is_others and COMPUTED_MACRO in hook.reads)


def _is_in_both(part: Part, old: NodeFingerprint, new: NodeFingerprint) -> bool:
    return part in old.parts and part in new.parts


def _label(part: Part) -> str:
    if part.kind.endswith("macro"):
        return f"the macro {part.name.rpartition('.')[2]}"
    return f"the {part.kind.removeprefix('build_')} {part.name}"


def _read_code(
    edit: Edit, node: Node, old: NodeFingerprint, new: NodeFingerprint, job_vars: Set[str]
) -> None:
    """Notes the edits that its compiled SQL shows, and rewrites it where that cannot show them."""
    used = [part for part in edit.parts if part.kind in ("macro", "variable")]
    # What only one side uses follows from another edit, if there is one.
    edited = [part for part in used if _is_in_both(part, old, new)]
    names = list(map(_label, edited or ([] if CODE in edit.parts else used)))
    has_sql = node.resource_type not in ("seed", "function") and not node.is_hook
    has_sql &= new.entry.get("language") != "python"
    own = "its SQL" if has_sql else "its file" if node.resource_type == "seed" else "its code"
    everything = [own] * (CODE in edit.parts) + names
    for what in everything:
        (edit.add if has_sql else edit.rewrite)(what)
    # dbt renders one branch of a condition on these, and another run may take the other.
    reads = old.reads | new.reads
    branches = ["a condition on the target"] * (TARGET_CONDITION in reads)
    branches += ["a condition on the run"] * any(read.kind == "run" for read in reads)
    if node.materialized == "incremental" and any(read.kind == "own_table" for read in reads):
        branches.append("is_incremental()")
    if not job_vars.isdisjoint(new.names("variable")):
        branches.append("a condition on a job's vars")
    for what in (names + [own] * (old.jinja != new.jinja)) if branches else ():
        shown = "its Jinja" if what == own else what
        edit.rewrite(what, f"{shown} changed, and dbt compiles only one branch of {branches[0]}")


def _read_part(
    edit: Edit, node: Node, part: Part, old: NodeFingerprint, new: NodeFingerprint
) -> None:
    is_python = new.entry.get("language") == "python"
    match part:
        case ("config", key):
            _read_config(edit, node, key, old, new)
        case ("property", "relation_name") if node.is_asset or node.is_ephemeral:
            edit.moves = old.parts.get(part) is not None
            edit.rebuilds = True
            if not any(
                p.kind == "config" and p.name in {*NAMES, "materialized"} for p in edit.parts
            ):
                edit.add("the name of its table")
            if node.materialized in ("incremental", "snapshot"):
                edit.rewrites = edit.rewrites or "it gets a new table, which starts from nothing"
        case ("property", "contract"):
            edit.rebuild("its contract")
        case ("property", key):
            what = _PROPERTIES.get(key, f"its {key}")
            (edit.add if node.resource_type == "exposure" else edit.rewrite)(what)
        case ("description", _) if has_writing_hook(new) or new.names("build_macro") or is_python:
            edit.rewrite("its description")
        case ("description", _) if new.config.get("persist_docs"):
            edit.rebuild("its description")
        case ("build_macro" | "build_variable", _) if _is_in_both(part, old, new) or not (
            edit.has("config")
        ):
            edit.rewrite(_label(part))
            edit.not_checked = f"{_label(part)} is rendered only during a build"
        case ("parent", _) if node.is_microbatch and isinstance(old.parts.get(part), list):
            edit.rewrite("the table or the event_time of a parent")
        # What the graph, quoting and a package's search order do shows in the compiled SQL.
        case ("setting", key) if key.partition(".")[0] not in ("graph", "quoting", "dispatch") or (
            key == "dispatch.dbt"
        ):
            edit.rewrite(f"the project's {key}")
            edit.not_checked = f"dbt-obs does not know what the project's {key} does"


def _read_config(
    edit: Edit, node: Node, key: str, old: NodeFingerprint, new: NodeFingerprint
) -> None:
    what, kinds = f"the config {key}", (old.config.get("materialized"), node.materialized)
    is_plain = all(kind in STORES_NO_ROWS for kind in kinds) and not new.names("build_macro")
    is_batched = node.is_microbatch or old.config.get("incremental_strategy") == "microbatch"
    is_ignored = (key in _OF_STORED_ROWS and is_plain) or (key == "event_time" and not is_batched)
    keeps_values = (
        key in KEEPS_VALUES
        or (key in ("materialized", "partition_by") and is_plain)
        or (key == "full_refresh" and not (new.config.get(key) or old.config.get(key)))
        or (key in HOOKS and not (has_writing_hook(old) or has_writing_hook(new)))
    )
    if key in NAMES or is_ignored:
        edit.add(what)
    elif keeps_values and not node.is_test:
        edit.rebuild(what)
    else:
        edit.rewrite(what)
    if key in HOOKS and new.config.get(key):
        edit.not_checked = f"its {key} runs only during a build"
    elif key not in {*_UNDERSTOOD, *KEEPS_VALUES, *NAMES, *HOOKS}:
        edit.not_checked = f"dbt-obs does not know what the config {key} does"
