"""What was edited in each node's own definition, before any SQL is looked at."""

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, field
from typing import Any

from dbt_obs_dagster.domain.project.definitions import Definition
from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.domain.secrets import has_mask
from dbt_obs_dagster.lineage.rules.impact.jinja import has_same_jinja
from dbt_obs_dagster.lineage.rules.impact.versions import Version

# These only describe a node.
_DESCRIBES = frozenset({"tags", "meta", "docs", "group", "access", "enabled", "static_analysis"})
# These give its table another name.
_MOVES = frozenset({"alias", "schema", "database", "target_schema", "target_database"})
# These change how its table is made, and no value in it. Any config that is not listed may.
_KEEPS_VALUES = frozenset(
    {
        *("grants", "copy_grants", "persist_docs", "contract", "labels", "query_tag"),
        *("on_schema_change", "on_configuration_change", "full_refresh", "concurrent_batches"),
        *("cluster_by", "automatic_clustering", "indexes", "sort", "dist", "unlogged"),
        *("transient", "secure", "snowflake_warehouse", "freshness"),
    }
)
_HOLD_THE_SAME_ROWS = ("table", "view", "ephemeral")
_FACTS = {
    "contents": "its file",
    "location": "its external_location",
    "test_metadata": "its arguments",
}


@dataclass
class Edit:
    # What differs, in words, such as "its SQL" or "the macro cents".
    what: list[str] = field(default_factory=list)
    # Why all of its rows count as changed, whatever its SQL says.
    rewrites: str | None = None
    # Whether it has to be built again although its rows stay the same, and under another name.
    rebuilds: bool = False
    moves: bool = False
    # Whether it may compile to other SQL than it did, and may do so with the same code.
    may_recompile: bool = False
    has_other_inputs: bool = False

    def rewrite(self, what: str, why: str | None = None) -> None:
        self.what += [] if what in self.what else [what]
        self.rewrites = self.rewrites or why or f"{what} changed"


def edit_of(node: Node, before: Version, after: Version, job_vars: Set[str]) -> Edit:
    """For a node that both versions have. `job_vars` are those that only some jobs are given."""
    node_id, edit = node.node_id, Edit()
    old, new = (v.definitions.get(node_id, Definition()) for v in (before, after))
    differing = list(_differing(old.macros, new.macros))
    # A macro that only one side calls usually follows from an edit of the code or of another macro.
    edited = [name for name in differing if name in old.macros and name in new.macros]
    edited = edited or (differing if old.code == new.code else [])
    macros = [f"the macro {name}" for name in edited]
    variables = _changed_variables(node_id, before, after, job_vars) if new.reads_variables else []
    named = [f"the variable {name}" for name in variables or () if name in new.words]
    edit.what += [*(["its SQL"] if old.code != new.code else []), *macros, *named]
    has_other_parents = set(before.graph_of(node_id).node(node_id).parents) != set(node.parents)
    edit.has_other_inputs = bool(macros or variables or variables is None or new.introspects)
    edit.has_other_inputs |= has_other_parents or old.config != new.config
    edit.may_recompile = edit.has_other_inputs or old.code != new.code

    if branch := _hidden_branch(new, before, after, node_id, job_vars):
        why = f"dbt compiles only one branch of {branch}"
        for what in [*macros, *named, *([] if has_same_jinja(old.code, new.code) else ["its SQL"])]:
            edit.rewrite(what, f"{'its Jinja' if what == 'its SQL' else what} changed, and {why}")
    if has_mask(after.sql.get(node_id, "")):
        for what in list(edit.what):
            edit.rewrite(what, f"{what} changed, and a masked secret may hide how")
    if node.resource_type == "function" or new.facts.get("language") == "python":
        for what in list(edit.what):
            edit.rewrite(what.replace("its SQL", "its code"))
        edit.what = [what for what in edit.what if what != "its SQL"]
    if node.is_source:
        _compare_source(edit, node, before, after)
    elif node.resource_type != "exposure":
        _compare_configs(edit, node, old, new)
    for key in _differing(old.facts, new.facts):
        edit.rewrite(_FACTS.get(key, f"its {key}"))
    if new.lacks_checksum:
        edit.rewrite("perhaps its file", "it is over 1 MB, so dbt cannot tell whether it changed")
    return edit


def _differing(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    """An empty value counts as none, since dbt's releases write different defaults."""
    for key in sorted(old.keys() | new.keys()):
        values = [None if m.get(key) in (None, "", [], {}) else m[key] for m in (old, new)]
        if values[0] != values[1]:
            yield key


def _changed_variables(
    node_id: str, before: Version, after: Version, job_vars: Set[str]
) -> list[str] | None:
    old, new = before.variables.get(node_id), after.variables.get(node_id)
    if old is None or new is None:
        return None
    return [name for name in _differing(old, new) if name not in job_vars]


def _hidden_branch(
    new: Definition, before: Version, after: Version, node_id: str, job_vars: Set[str]
) -> str | None:
    if "is_incremental" in new.words and new.config.get("materialized") == "incremental":
        return "is_incremental()"
    target = before.targets.get(node_id)
    if new.reads_target and (target is None or target != after.targets.get(node_id)):
        return "a condition on the target"
    return "a condition on a job's vars" if new.reads_variables and new.words & job_vars else None


def _compare_source(edit: Edit, source: Node, before: Version, after: Version) -> None:
    old, new = before.graph.node(source.node_id).table_key, source.table_key
    if old == new:
        return
    # On another target, a source moves along with the models that share its database or schema.
    models = after.graph.assets & before.graph.assets
    moves = [(before.graph.nodes[i].table_key, after.graph.nodes[i].table_key) for i in models]
    shifts = {(place, a[place], b[place]) for a, b in moves for place in (0, 1)}
    if any(old[p] != new[p] and (p, old[p], new[p]) not in shifts for p in range(3)):
        edit.rewrite("its table")


def _compare_configs(edit: Edit, node: Node, old: Definition, new: Definition) -> None:
    for key in _differing(old.config, new.config):
        what, values = f"the config {key}", (old.config.get(key), new.config.get(key))
        if key in _DESCRIBES:
            edit.what.append(what)
        elif key in _MOVES and node.materialized in ("incremental", "snapshot"):
            edit.rewrite(what, "it gets a new table, which starts from nothing")
        elif key in _MOVES or (
            key == "materialized" and all(value in _HOLD_THE_SAME_ROWS for value in values)
        ):
            edit.what.append(what)
            edit.rebuilds = edit.moves = True
        elif key in _KEEPS_VALUES or (key == "partition_by" and node.materialized == "table"):
            edit.what.append(what)
            edit.rebuilds = True
        else:
            edit.rewrite(what)
    if old.contract and new.contract and old.contract != new.contract:
        edit.what.append("its contract")
        edit.rebuilds = True
        # dbt makes the table with the contract's types, and in the contract's order.
        if any(old.contract.get(name, kind) != kind for name, kind in new.contract.items()):
            edit.rewrite("its contract", "a type in its contract changed")
    if old.config.get("materialized") == new.config.get("materialized"):
        for name in _differing(old.build_macros, new.build_macros):
            edit.rewrite(f"the macro {name}")
