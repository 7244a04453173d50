"""Which monitors a table has: the settings' defaults, then its `meta`, then its own settings."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any

from pydantic import ValidationError

from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.settings.sections.monitors import Monitors, Switches, TableMonitors


def our_meta(meta: Any, key: str) -> Any:
    """Returns `meta.dbt_obs.KEY`, or None."""
    ours = meta.get("dbt_obs") if isinstance(meta, dict) else None
    return ours.get(key) if isinstance(ours, dict) else None


class Options:
    def __init__(
        self, monitors: Monitors, complain: Callable[[str], None] = lambda _: None
    ) -> None:
        self._tables = monitors.tables
        self._complain = complain
        self._defaults = TableMonitors().model_copy(
            update={name: getattr(monitors, name) for name in Switches.model_fields}
        )

    def of(self, node: Node) -> TableMonitors:
        found = self._defaults
        for own in self._layers(node):
            changes = {name: getattr(own, name) for name in own.model_fields_set}
            found = found.model_copy(update=changes | {"columns": found.columns | own.columns})
        return found

    def asks_for_rows(self, node: Node) -> bool:
        """Whether the table itself is given `volume` or `values`, and not by inheritance."""
        return any(
            getattr(own, name) and name in own.model_fields_set
            for own in self._layers(node)
            for name in ("volume", "values")
        )

    def _layers(self, node: Node) -> list[TableMonitors]:
        names = (node.label.lower(), node.node_id.lower())
        # An exact name counts for more than a pattern.
        named = [
            own
            for pattern, own in sorted(self._tables.items(), key=lambda item: "*" not in item[0])
            if any(fnmatchcase(name, pattern.lower()) for name in names)
        ]
        return [*self.checked(node.own_setting("monitors"), node), *named]

    def checked(self, given: Any, node: Node) -> list[TableMonitors]:
        """A mistake in `meta` is told and left out, so that the table is still watched."""
        try:
            return [] if given is None else [TableMonitors.model_validate(given)]
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, ("meta.dbt_obs.monitors", *first["loc"])))
            cause = "no such key" if first["type"] == "extra_forbidden" else first["msg"]
            self._complain(f"{node.label}: {where} is ignored: {cause}.")
            return []
