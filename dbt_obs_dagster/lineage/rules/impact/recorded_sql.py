"""Takes out of two compilations of a node what differs only with the target or the time."""

import re
from collections.abc import Iterable, Mapping

from dbt_obs_dagster.lineage.rules.impact.kept_tables import INCREMENTAL_BRANCH
from dbt_obs_dagster.lineage.rules.impact.versions import Version

# What `invocation_id`, `run_started_at` and the like leave in the SQL.
OF_ONE_RUN = re.compile(
    r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b"
    r"|\d{4}-?\d\d-?\d\d(?:[ T_]?[\d:.+]*\d)?|\d{10,}"
)
_TABLE = re.compile(r"""\{\{-?\s*(this|(ref|source)\([\w\s,'"]*\))\s*-?\}\}""")


def renamed(sql: str, names: Mapping[str, str]) -> str:
    """Gives tables other names. Each is as dbt writes it, with its quotes."""
    if not (found := sorted((n for n in names if n != names[n] and n in sql), key=len)[::-1]):
        return sql
    pattern = "|".join(map(re.escape, found))
    return re.sub(rf"(?<![\w.])(?:{pattern})(?!\w)", lambda match: names[match[0]], sql)


def with_same_clock(old: str, new: str, after: Version, node_id: str) -> str:
    """Returns `old` as if it had been compiled in the run that compiled `new`.

    It is for a node whose Jinja is unedited, since that could hide an edit of `now - 3 days`.
    """
    if old == new or "run" not in after.reads(node_id):
        return old
    typed = "\n".join(_typed(after, node_id))
    values = [[v for v in OF_ONE_RUN.findall(sql) if v not in typed] for sql in (old, new)]
    if len(values[0]) != len(values[1]):
        return old
    later = iter(values[1])
    return OF_ONE_RUN.sub(lambda match: match[0] if match[0] in typed else next(later), old)


def may_branch_by_var(code: str) -> bool:
    """False only if all that `is_incremental()` adds is plain SQL and the names of tables."""
    branches = [branch.partition("%}")[2] for branch in INCREMENTAL_BRANCH.findall(code)]
    if len(branches) != code.count("is_incremental") or not branches:
        return True
    return any(
        "{" in _TABLE.sub("", text.rpartition("{%")[0]) or text.endswith("else")
        for text in branches
    )


def _typed(version: Version, node_id: str) -> Iterable[str]:
    for own in version.with_inlined(node_id):
        parts = version.of(own).parts.items()
        yield from (str(text) for part, text in parts if part.kind in ("code", "macro"))
        yield from version.values.get(own, ())
