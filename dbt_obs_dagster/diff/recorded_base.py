"""Makes a project of what last ran, from today's files and the recorded manifest.

Code, macros and configs are put back. A manifest has no var's value, so where one has changed the
SQL that it compiled to takes the place of the code.
"""

from collections.abc import Iterable, Mapping, Set
from dataclasses import replace
from typing import Any, NamedTuple

from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.domain.project.fingerprints import CODE, NodeFingerprint, Part, differences
from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.domain.secrets import has_mask
from dbt_obs_dagster.lineage.impact.files import Restored
from dbt_obs_dagster.lineage.rules.impact.comparison import Comparison
from dbt_obs_dagster.lineage.rules.impact.edits import KEEPS_VALUES, NAMES
from dbt_obs_dagster.lineage.rules.impact.hooks import HOOKS, has_writing_hook
from dbt_obs_dagster.lineage.rules.impact.recorded_sql import renamed
from dbt_obs_dagster.staging.drafts import Draft
from dbt_obs_dagster.staging.project_copy import jinja_value

_GIVE_BASE = "its old version cannot be put together from what is recorded ({}), so give --base"


class RecordedBase(NamedTuple):
    draft: Draft
    # Why each table that it lacks, or would build in another way, is so.
    unlike: dict[str, str]
    # The edited seeds, whose old rows only production's table has.
    seeds: set[str]
    # The tests that are as they were.
    tests: set[str]


def recorded_base(
    comparison: Comparison, files: Restored, tables: Set[str], tests: Set[str]
) -> RecordedBase:
    before = comparison.before
    seeds = {
        i
        for i in tables
        if before.graph.node(i).resource_type == "seed"
        and (i not in comparison.edits or comparison.edits[i].parts)
    }
    nodes = (tables - seeds) | tests
    compiled = {i: sql for i in tables - seeds if (sql := _compiled_code(comparison, files, i))}
    raw = {own for i in nodes - compiled.keys() for own in before.with_inlined(i)}
    # A model that is gone has to be there for its readers' `ref`, even if it is not built.
    raw |= before.graph.ancestors(*raw) - comparison.graph.nodes.keys()
    codes = {i: before.of(i).code for i in raw if _has_own_file(before.of(i))} | compiled
    old = {i: _with_config(comparison, i, code) for i, code in codes.items()}
    try:
        draft = files.with_code(old)
        now = draft.parsed.fingerprints
    except (InputError, OSError, UnicodeError) as error:
        reason = _GIVE_BASE.format(" ".join(str(error).split()))
        return RecordedBase(files.compiler, dict.fromkeys(tables, reason), set(), set())

    def unlike(node_id: str) -> str | None:
        for own in [node_id] if node_id in compiled else before.with_inlined(node_id):
            if own not in now.entries:
                return "it is gone"
            was = old.get(own, before.of(own))
            for part in differences(was, now.of(own)):
                if _matters(comparison, part, was, now.of(own), is_compiled=own in compiled):
                    return f"{part.kind.removeprefix('build_')} {part.name}".strip()
        return comparison.after.doubts.get(node_id)

    reasons = {i: _GIVE_BASE.format(why) for i in tables - seeds if (why := unlike(i))}
    reasons |= {i: _GIVE_BASE.format("it is gone") for i in seeds - now.entries.keys()}
    return RecordedBase(draft, reasons, seeds, {i for i in tests if not unlike(i)})


def _has_own_file(node: NodeFingerprint) -> bool:
    path = str(node.entry.get("original_file_path"))
    return path.endswith((".sql", ".py")) and "test_metadata" not in node.entry


def _compiled_code(comparison: Comparison, files: Restored, node_id: str) -> str | None:
    """Jinja that gives the SQL of that time, for a model whose old code no longer would."""
    before, after = comparison.before, comparison.after
    own, sql = before.with_inlined(node_id), before.sql.get(node_id)
    edits = [comparison.edits[i] for i in own if i in comparison.edits]
    read = [before.graph.node(i) for i in before.graph.tables_read(node_id)]
    is_lost = (
        any(edit.has("variable") for edit in edits)
        or (any(edit.unrecorded for edit in edits) and sql != after.sql.get(node_id))
        or any(
            table.resource_type != "model" and not _is_unchanged(comparison, table)
            for table in read
        )
        or not files.has_its_macros(node_id)
    )
    # Recorded SQL has only one branch of `is_incremental()`.
    if not (is_lost and sql and _has_own_file(before.of(node_id))) or has_mask(sql):
        return None
    if "own_table" in before.reads(node_id) or before.of(node_id).entry.get("language") == "python":
        return None
    calls = {
        name: f"\0{_call(table)}\0"
        for table in read
        if (name := before.relation(table.node_id))
        and (table.resource_type == "model" or _is_unchanged(comparison, table))
        and table.node_id in after.graph.nodes
    }
    pieces = renamed(sql, calls).split("\0")
    return "".join(
        f"{{{{ {piece if place % 2 else jinja_value(piece)} }}}}"
        for place, piece in enumerate(pieces)
    )


def _is_unchanged(comparison: Comparison, table: Node) -> bool:
    """Whether today's `ref` or `source` still gives that table."""
    edit = comparison.edits.get(table.node_id)
    return edit is not None and not (table.is_source and edit.has("property"))


def _call(table: Node) -> str:
    if table.is_source:
        return f"source({jinja_value(table.source_name)}, {jinja_value(table.name)})"
    version = f", v={jinja_value(table.version)}" if table.version else ""
    return f"ref({jinja_value(table.package)}, {jinja_value(table.name)}{version})"


def _with_config(comparison: Comparison, node_id: str, code: str) -> NodeFingerprint:
    """The last call of `config` wins over what YAML says today."""
    was, now = comparison.before.of(node_id), comparison.after.of(node_id)
    is_whole = code != was.code or not now.entry
    keys: Iterable[str] = was.names("config") if is_whole else ()
    keys = {*keys, *(part.name for part in differences(was, now) if part.kind == "config")}
    config: dict[str, Any] = {
        key: value
        for key in sorted(keys - KEEPS_VALUES - NAMES - set(HOOKS))
        if (value := was.config.get(key)) is not None or now.config.get(key) is not None
    }
    config |= {} if now.entry else {"enabled": True}
    if _has_contract(now.config) and not _has_contract(was.config):
        config["contract"] = {"enforced": False}
    if config and was.entry.get("language") != "python":
        code += f"\n{{{{ config(**{jinja_value(config)}) }}}}"
    return replace(was, parts={**was.parts, CODE: code})


def _has_contract(config: Mapping[str, Any]) -> bool:
    return bool((config.get("contract") or {}).get("enforced"))


def _matters(
    comparison: Comparison,
    part: Part,
    was: NodeFingerprint,
    now: NodeFingerprint,
    *,
    is_compiled: bool,
) -> bool:
    match part:
        case ("config", key) if key in HOOKS:
            return has_writing_hook(was) or has_writing_hook(now)
        case ("config", key):
            return key not in KEEPS_VALUES | NAMES
        case ("parent", parent):
            table = comparison.before.graph.node(parent)
            return not is_compiled and table.is_source and not _is_unchanged(comparison, table)
        case ("variable" | "build_variable", _):
            edit = comparison.edits.get(was.entry["unique_id"])
            is_known = bool(edit and part in edit.parts)
            return is_known and (part.kind == "build_variable" or not is_compiled)
        case ("macro", _):
            return not is_compiled
        case ("code", _):
            return was.code.strip() != now.code.strip() and was.entry["resource_type"] != "seed"
        case ("setting", key):
            return key not in ("dbt", "graph")
    return part.kind != "description" and part.name != "relation_name"
