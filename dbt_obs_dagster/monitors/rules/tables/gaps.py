"""Says what of each table is not watched, and why."""

from collections.abc import Mapping

from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.domain.project.table_states import TableState
from dbt_obs_dagster.monitors.rules.results import Gap
from dbt_obs_dagster.settings.sections.monitors import TableMonitors

EVERYTHING = "everything"


def gaps_of(
    node: Node, state: TableState | None, options: TableMonitors, found: Mapping[str, str]
) -> list[Gap]:
    """`found` is what the attempt's scans had to leave out."""
    if not options.enabled:
        whys = {EVERYTHING: "its monitors are switched off"}
    elif node.is_file:
        whys = {EVERYTHING: "it is a file, and not a table"}
    elif state is None:
        whys = dict(found) or {EVERYTHING: "no run has built or read it"}
    elif not state.exists:
        whys = {EVERYTHING: "its table was not found"}
    else:
        switches = {"volume": options.volume, "freshness": options.freshness}
        off = [
            name for name, on in (switches | {"schema": options.schema_changes}).items() if not on
        ]
        whys = dict.fromkeys(off, "it is switched off") | dict(found)
    return [Gap(node.node_id, node.label, what, why) for what, why in whys.items()]
