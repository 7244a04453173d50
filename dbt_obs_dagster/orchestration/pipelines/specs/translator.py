"""The translator for a team that has none. Whatever dbt accepts has to come out valid here."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import dagster as dg
from dagster_dbt import DagsterDbtTranslator, DagsterDbtTranslatorSettings

from dbt_obs_dagster.domain.text import code_block
from dbt_obs_dagster.runs.project import Project

NO_DOMAIN = "no_domain"
SHARED_SOURCES = "shared_sources"

_EMAIL = re.compile(r"[A-Za-z0-9._%+-]+@[A-Za-z0-9.-]+\.[A-Za-z]{2,7}")
_TAG = re.compile(r"[A-Za-z0-9_.-]{1,63}")


def identifier(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]", "_", text)


def dagster_owners(owners: Iterable[str]) -> list[str]:
    """Dagster takes only e-mail addresses and teams."""
    return [
        owner
        if _EMAIL.fullmatch(owner)
        else f"team:{identifier(owner.removeprefix('team:').lstrip('@')) or '_'}"
        for owner in owners
    ]


class Translator(DagsterDbtTranslator):
    def __init__(self, project: Project, keys: Mapping[str, dg.AssetKey]) -> None:
        super().__init__(
            DagsterDbtTranslatorSettings(
                enable_source_tests_as_checks=True,
                enable_source_metadata=False,
                enable_duplicate_source_asset_keys=True,
            )
        )
        self._graph = project.graph
        self._domains = project.policy.domains_in(project.graph)
        self.keys = keys

    def get_asset_key(self, dbt_resource_props: Mapping[str, Any]) -> dg.AssetKey:
        node_id = dbt_resource_props["unique_id"]
        return self.keys.get(node_id) or dg.AssetKey([identifier(p) for p in node_id.split(".")])

    def get_group_name(self, dbt_resource_props: Mapping[str, Any]) -> str:
        node_id = dbt_resource_props["unique_id"]
        shared = len(self._domains.all_of(node_id)) > 1
        return identifier(self._domains.of(node_id) or (SHARED_SOURCES if shared else NO_DOMAIN))

    def get_owners(self, dbt_resource_props: Mapping[str, Any]) -> Sequence[str] | None:
        owners = self._graph.node(dbt_resource_props["unique_id"]).owners
        # Owners under `meta.dagster` were written for Dagster on purpose, so they take precedence.
        stated = (dbt_resource_props.get("meta") or {}).get("dagster", {}).get("owners")
        return dagster_owners(stated or owners) or None

    def get_tags(self, dbt_resource_props: Mapping[str, Any]) -> Mapping[str, str]:
        node_id = dbt_resource_props["unique_id"]
        return {tag: "" for tag in self._graph.node(node_id).tags if _TAG.fullmatch(tag)}

    def get_description(self, dbt_resource_props: Mapping[str, Any]) -> str:
        node = self._graph.node(dbt_resource_props["unique_id"])
        description = node.description or f"dbt {node.resource_type} {node.label}"
        if code := dbt_resource_props.get("raw_code"):
            language = dbt_resource_props.get("language") or "sql"
            return f"{description}\n\n#### Raw SQL:\n{code_block(code, language)}"
        return description

    def get_metadata(self, dbt_resource_props: Mapping[str, Any]) -> Mapping[str, Any]:
        columns = {
            name: column | {"tags": [t for t in column.get("tags") or [] if _TAG.fullmatch(t)]}
            for name, column in (dbt_resource_props.get("columns") or {}).items()
        }
        return super().get_metadata({**dbt_resource_props, "columns": columns})
