"""Column lineage, in the shape that `assets/lineage.js` reads.

Node ids and column names are given by their place in one list, which keeps the file small.
"""

from collections.abc import Mapping

import msgspec

from dbt_obs_dagster.answers.report.data.target import TargetData
from dbt_obs_dagster.answers.report.rows import Json
from dbt_obs_dagster.domain.targets import ProjectTarget
from dbt_obs_dagster.store.store import Reader

# About 3 MB. With more, the report leaves all of them out, since a part would mislead.
MOST_EDGES = 250_000
_NODES = """select project_name, target_name, node_id, column_names, unknown_reason
    from node_lineage order by node_id"""
_EDGES = f"""select project_name, target_name, node_id, column_name, parent_node_id,
        parent_column_name
    from dim_column_edges limit {MOST_EDGES + 1}"""


def add_column_lineage(reader: Reader, scopes: Mapping[ProjectTarget, TargetData]) -> Json:
    """Gives each node its `lineage`, and returns what belongs at the top of the report's data."""
    edges = reader.query(_EDGES)[1]
    if len(edges) > MOST_EDGES:
        return {"lineageNames": None}
    places: dict[str | None, int] = {None: 0}

    def place(name: str | None) -> int:
        return places.setdefault(name, len(places))

    lineages = {}
    for project, target, node_id, names, unknown in reader.query(_NODES)[1]:
        if scope := scopes.get((project, target)):
            columns = list(map(place, msgspec.json.decode(names)))
            own = {"columns": columns, "edges": [], **({"unknown": unknown} if unknown else {})}
            scope.node(node_id)["lineage"] = lineages[project, target, node_id] = own
    for project, target, node_id, *edge in sorted(edges, key=repr):
        if (project, target, node_id) in lineages:
            lineages[project, target, node_id]["edges"] += map(place, edge)
    return {"lineageNames": list(places)}
