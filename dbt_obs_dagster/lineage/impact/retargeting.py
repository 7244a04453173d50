"""Moves a manifest that was made on another target to today's, so that only edits differ."""

from dbt_obs_dagster.dbt_io.manifests.fingerprints import Fingerprints
from dbt_obs_dagster.dbt_io.manifests.macros import Json

_PLACE = ("database", "schema")
_NAMING = ("alias", "schema", "database", "target_schema", "target_database", "quoting")


def retarget(before: Fingerprints, after: Fingerprints) -> dict[str, tuple[str, str]]:
    """Changes `before`'s entries. Returns the old and the new name of each table that it moves."""
    pairs = {i: (old, after.entries[i]) for i, old in before.entries.items() if i in after.entries}
    is_same_naming = before.names_tables_like(after)
    shifts = {
        (key, old.get(key), new.get(key))
        for old, new in pairs.values()
        if is_same_naming and _follows_target(old, new)
        for key in _PLACE
    }
    has_shifted = any(old != new for _, old, new in shifts)
    names = {}
    for node_id, (old, new) in pairs.items() if has_shifted else ():
        if old.get("resource_type") == "source":
            # A source moves along with the models that share its database or schema.
            moves = ((key, old.get(key), new.get(key)) for key in _PLACE)
            is_moved = all(move[1] == move[2] or move in shifts for move in moves)
            is_moved |= _is_typed_by_target(old, new, "unrendered_schema", "unrendered_database")
            is_moved &= old.get("identifier") == new.get("identifier")
        else:
            is_moved = _follows_target(old, new)
            _take_configs_of_target(old, new)
        both = (old.get("relation_name") or "", new.get("relation_name") or "")
        if is_moved and all(both) and both[0] != both[1]:
            names[node_id] = both
            old |= {key: new.get(key) for key in (*_PLACE, "alias", "relation_name")}
    return names


def _follows_target(old: Json, new: Json) -> bool:
    """Whether nothing but the target can have given the node's table another name."""
    typed = [{**(e.get("config") or {}), **(e.get("unrendered_config") or {})} for e in (old, new)]
    is_same = all((typed[0].get(key) or None) == (typed[1].get(key) or None) for key in _NAMING)
    return is_same and "materialized" in typed[0] and old.get("version") == new.get("version")


def _is_typed_by_target(old: Json, new: Json, *keys: str) -> bool:
    texts = [[str(entry.get(key)) for key in keys] for entry in (old, new)]
    return texts[0] == texts[1] and any("target." in text for text in texts[0])


def _take_configs_of_target(old: Json, new: Json) -> None:
    typed = [entry.get("unrendered_config") or {} for entry in (old, new)]
    for key in typed[0]:
        if _is_typed_by_target(typed[0], typed[1], key) and key in new["config"]:
            old["config"][key] = new["config"][key]
            old["relation_name"] = old.get("relation_name") or new.get("relation_name")
