"""The columns that a project says are unique in a table. Each is still checked against the rows."""

from collections.abc import Iterator

from dbt_obs_dagster.lineage.rules.impact.kept_tables import keys_of, snapshot_columns
from dbt_obs_dagster.lineage.rules.impact.versions import Version

Key = tuple[str, ...]


def declared_keys(node_id: str, *versions: Version) -> list[Key]:
    """The likeliest comes first. Names are in lower case."""
    found = (key for version in versions for key in _declared(node_id, version))
    names = (tuple(sorted(name.strip('"` ').lower() for name in key)) for key in found if key)
    return list(dict.fromkeys(names))


def _declared(node_id: str, version: Version) -> Iterator[Key]:
    own = version.of(node_id)
    if own.entry.get("resource_type") == "snapshot":
        yield (next(iter(snapshot_columns(own.config))),)
        return
    yield tuple(keys_of(own.config))
    for constraint in own.entry.get("constraints") or ():
        if constraint.get("type") in ("primary_key", "unique"):
            yield tuple(constraint.get("columns") or ())
    for name, column in (own.entry.get("columns") or {}).items():
        if any(c.get("type") in ("primary_key", "unique") for c in column.get("constraints") or ()):
            yield (name,)
    tests = (test for test in version.graph.children(node_id) if test.declared_on == (node_id,))
    unique, required = list[Key](), set[str]()
    for test in sorted(tests, key=lambda test: test.node_id):
        described = version.of(test.node_id).entry.get("test_metadata") or {}
        name, given = described.get("name"), described.get("kwargs") or {}
        given = given | dict(given.get("arguments") or {})
        if name == "not_null":
            required.add(str(given.get("column_name")))
        elif name in ("unique", "expect_column_values_to_be_unique"):
            unique.append((str(given.get("column_name")),))
        elif name in ("unique_combination_of_columns", "expect_compound_columns_to_be_unique"):
            columns = given.get("combination_of_columns") or given.get("column_list")
            unique += [tuple(map(str, columns))] if isinstance(columns, list) else []
    yield from sorted(unique, key=lambda key: not required.issuperset(key))
