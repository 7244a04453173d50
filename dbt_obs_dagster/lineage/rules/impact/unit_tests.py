"""Finds what a unit test's fixtures name and the project no longer has. dbt refuses those."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.domain.text import listed
from dbt_obs_dagster.lineage.rules.impact.versions import Failure, Version

_QUOTED = re.compile(r"""['"]([^'"]+)['"]""")


def fixture_failures(
    test: Node, version: Version, has_column: Callable[[str, str], bool]
) -> Iterator[Failure]:
    """`has_column` takes a node's id and a name, and is true where that is not known."""
    entry, model = version.of(test.node_id).entry, version.graph.node(next(iter(test.parents), ""))
    parents = [p for p in version.graph.parents(model.node_id) if p.resource_type != "function"]
    fixtures = [(model, entry.get("expect") or {})]
    for given in entry.get("given") or ():
        text = str(given.get("input"))
        meant = [model] if text.strip() == "this" else [p for p in parents if _is_meant(text, p)]
        fixtures += [(table, given) for table in meant]
    for table, fixture in fixtures:
        if lost := [name for name in _columns(fixture) if not has_column(table.node_id, name)]:
            names = listed(f"{table.label}.{name}" for name in lost)
            yield Failure("unit_test", f"its fixture names {names}, which is not there")
    mocked = {table.node_id for table, _ in fixtures}
    for parent in (parent for parent in parents if parent.node_id not in mocked):
        yield Failure("unit_test", f"it gives no rows for {parent.label}, which the model reads")


def _is_meant(text: str, parent: Node) -> bool:
    names = _QUOTED.findall(text)
    if text.lstrip().startswith("source"):
        return names[:2] == [parent.source_name, parent.name]
    return not parent.is_source and parent.name in names


def _columns(fixture: Mapping[str, Any]) -> Collection[str]:
    rows = fixture.get("rows")
    if isinstance(rows, list):
        return dict.fromkeys(str(name).lower() for row in rows for name in row or ())
    is_csv = isinstance(rows, str) and fixture.get("format") == "csv" and rows.strip()
    return str(rows).strip().splitlines()[0].lower().split(",") if is_csv else ()
