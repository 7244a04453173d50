"""Everything in a project and its settings that breaks the policy."""

from dbt_obs_dagster.domain.errors import did_you_mean
from dbt_obs_dagster.domain.graph import Graph
from dbt_obs_dagster.domain.policy import Breach, tag_breaches
from dbt_obs_dagster.settings import FILE_NAME, Settings


def breaches(settings: Settings, graph: Graph) -> list[Breach]:
    known = {source.label for source in graph.sources}
    return tag_breaches(graph, list(settings.domains)) + [
        Breach(
            FILE_NAME,
            None,
            "source",
            f"the project has no source table {name!r}.{did_you_mean(name, known)}",
        )
        for name in settings.sources
        if name not in known
    ]
