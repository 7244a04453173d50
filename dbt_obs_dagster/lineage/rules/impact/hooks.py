"""What a hook may write, as far as its text shows. dbt renders it only as it runs it."""

import re

from dbt_obs_dagster.domain.project.fingerprints import NodeFingerprint
from dbt_obs_dagster.sql.statements import named_writes
from dbt_obs_dagster.sql.words import is_harmless_hook

HOOKS = ("pre-hook", "post-hook", "sql_header")
_LAST_NAME = re.compile(r"""\{\{-?\s*(?:ref|source)\s*\([^}]*?(\w+)['"]\s*\)\s*-?\}\}""")
_TAG = re.compile(r"\{\{.*?\}\}", re.S)
_QUOTED = re.compile(r"""['"](\w+)['"]""")


def hooks_of(node: NodeFingerprint, *keys: str) -> list[str]:
    """The hooks of a model, or the code of one of the project's own."""
    if node.entry.get("resource_type") == "operation":
        return [node.code]
    found = []
    for given in filter(None, map(node.config.get, keys or HOOKS)):
        for hook in given if isinstance(given, list) else [given]:
            found.append(str(hook.get("sql") if isinstance(hook, dict) else hook))
    return found


def has_writing_hook(node: NodeFingerprint, *keys: str) -> bool:
    return not all(map(is_harmless_hook, hooks_of(node, *keys)))


def names_written(node: NodeFingerprint) -> set[str]:
    """The names, with no schema, of the tables that its hooks and their macros may write."""
    if not has_writing_hook(node):
        return set()
    kind = "macro" if node.entry.get("resource_type") == "operation" else "build_macro"
    macros = [str(text) for part, text in node.parts.items() if part.kind == kind]
    hooks = hooks_of(node)
    texts = (_TAG.sub("given", _LAST_NAME.sub(r"\1", text)) for text in [*hooks, *macros])
    names = {table[2] for text in texts for table in named_writes(text)} - {""}
    # A macro that writes a table which it is given may be given any that the hook names.
    if macros and "given" in names:
        names |= {name.lower() for hook in hooks for name in _QUOTED.findall(hook)}
    return names
