"""Puts the differences between a node's fingerprints as edits that a person can read."""

from collections.abc import Iterator

from dbt_obs_dagster.dbt_io.manifests.fingerprints import Fingerprints, parents_of
from dbt_obs_dagster.domain.project.fingerprints import CODE, NodeFingerprint, Part, differences
from dbt_obs_dagster.domain.project.revisions import Edit


def ancestors(project: Fingerprints, node_id: str) -> list[str]:
    """Lists the nearest first."""
    found = {node_id: None}
    waiting = [node_id]
    for current in waiting:
        known = (i for i in parents_of(project.entries[current]) if i in project.entries)
        new = dict.fromkeys(i for i in known if i not in found)
        found |= new
        waiting += new
    return waiting[1:]


def edits_of(node_id: str, before: Fingerprints, after: Fingerprints) -> Iterator[Edit]:
    """Yields the edits of the node itself, and of the macros that it uses."""
    if node_id not in before.entries:
        return
    old, new = before.of(node_id), after.of(node_id)
    parts = differences(old, new)
    if CODE in parts:
        # A seed's checksum would tell nobody anything.
        texts = ("", "") if new.entry.get("resource_type") == "seed" else (old.code, new.code)
        yield Edit("code", node_id, new.entry.get("original_file_path"), *texts)
    elif keys := [part for part in parts if part.kind in ("config", "property")]:
        yield Edit("config", node_id, None, _lines(old, keys), _lines(new, keys))
    for macro_id in sorted({p.name for p in parts if p.kind in ("macro", "build_macro")}):
        was, macro = (side.macros.entries.get(macro_id, {}) for side in (before, after))
        old_sql, new_sql = (m.get("macro_sql", "").replace("\r\n", "\n") for m in (was, macro))
        # A macro that only one side calls has not been edited for that.
        if old_sql != new_sql:
            either = macro or was
            yield Edit("macro", either["name"], either.get("original_file_path"), old_sql, new_sql)


def _lines(node: NodeFingerprint, parts: list[Part]) -> str:
    values = ((part.name, node.parts.get(part)) for part in parts)
    return "\n".join(f"{name}: {value}" for name, value in values if value is not None)
