"""The files that are replaced in a copy of the project, so that dbt builds into a stage.

A project's own `generate_schema_name` may ignore the profile's schema. So each macro of that name
is renamed and wrapped, and the target and the vars stay as they are.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import PurePath

import yaml

from dbt_obs_dagster.settings.profile import PROJECT_FILE, mapping_in
from dbt_obs_dagster.staging.drafts import Draft
from dbt_obs_dagster.staging.project_copy import Files, jinja_value

_OWN = "dbt_obs_own_"
_ORIGINAL = "ORIGINAL"
_NAMING = """{{% macro generate_{part}_name(custom_{part}_name=none, node=none) %}}
  {{%- set place = dbt_obs_stage().places.get(node.unique_id, {{}}) if node else {{}} -%}}
  {{{{ return(place.get("{part}") or ORIGINAL(custom_{part}_name, node)) }}}}
{{% endmacro %}}"""
_BYPASSING = ("target_schema", "target_database")


def naming_wrappers(*parts: str) -> dict[str, str]:
    """With these, a node takes each part of its table's name that the values' `places` give it."""
    return {f"generate_{part}_name": _NAMING.format(part=part) for part in parts}


_WRAPPERS = naming_wrappers("schema") | {
    "generate_database_name": """{% macro generate_database_name(custom_name=none, node=none) %}
  {%- set is_moved = node and node.unique_id in dbt_obs_stage().places -%}
  {{ return(target.database if is_moved else ORIGINAL(custom_name, node)) }}
{% endmacro %}""",
    # Every materialization calls this before it writes, which catches an edit after the proof.
    "run_hooks": """{% macro run_hooks(hooks, inside_transaction=True) %}
  {%- set stage = dbt_obs_stage() -%}
  {%- if model.schema != stage.places.get(model.unique_id, {}).get("schema") -%}
    {{ exceptions.raise_compiler_error(model.name ~ " is not in the stage.") }}
  {%- endif -%}
  {%- set kept = hooks | selectattr("sql", "in", stage.hooks.get(model.unique_id, [])) | list -%}
  {{ ORIGINAL(kept, inside_transaction) }}
{% endmacro %}""",
    # On BigQuery a grant on a table would let production's readers see the stage.
    "apply_grants": "{% macro apply_grants() %}{% do [varargs, kwargs] %}{% endmacro %}",
}
_SOURCE = """{% macro source(source_name, table_name) %}
  {%- set real = ORIGINAL(source_name, table_name) -%}
  {%- set copy = dbt_obs_stage().sources.get(source_name ~ "." ~ table_name) -%}
  {%- if copy and execute -%}
    {{ return(real.replace_path(database=target.database, schema=copy[0], identifier=copy[1])) }}
  {%- endif -%}
  {{ return(real) }}
{% endmacro %}"""
_SNAPSHOT_TIME = """{{% macro snapshot_get_time() -%}}
  cast('{:%Y-%m-%d %H:%M:%S}' as timestamp)
{{%- endmacro %}}"""


@dataclass(frozen=True)
class Overlay:
    # The schema of each node that moves, by its id.
    schemas: Mapping[str, str]
    # The text of the hooks that run, by their node's id. All others are left out.
    hooks: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # The schema and the name of the table that is read in place of a source, by its label.
    sources: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    # The time that snapshots give their rows, if that is not the warehouse's clock.
    snapshot_time: datetime | None = None

    def files(self, draft: Draft) -> Files:
        files: dict[PurePath, str] = {}
        wrappers = dict(_WRAPPERS)
        if self.sources:
            wrappers["source"] = _SOURCE
        if self.snapshot_time:
            wrappers["snapshot_get_time"] = _SNAPSHOT_TIME.format(self.snapshot_time)
        places = {node_id: {"schema": schema} for node_id, schema in self.schemas.items()}
        values = {"places": places, "hooks": self.hooks, "sources": self.sources}
        add_macros(draft, wrappers, values, files)
        move_snapshots(draft, self.schemas, files, to_target_database=True)
        self._add_project_files(draft, files)
        return dict(files)

    def _add_project_files(self, draft: Draft, files: dict[PurePath, str]) -> None:
        kept: dict[str, list[str]] = defaultdict(list)
        for node in draft.parsed.graph.nodes.values():
            if node.is_hook:
                kept[node.package or ""] += self.hooks.get(node.node_id, ())
        for package, hooks in kept.items():
            path = draft.folder_of(package) / PROJECT_FILE
            project = mapping_in(draft.profile.project_dir / path)
            project |= {"on-run-start": hooks, "on-run-end": []}
            files[path] = yaml.safe_dump(project, sort_keys=False, allow_unicode=True)


def add_macros(
    draft: Draft, wrappers: Mapping[str, str], values: object, files: dict[PurePath, str]
) -> None:
    """A wrapper calls what it replaces as ORIGINAL, and has the values from `dbt_obs_stage()`."""
    missing, macros = dict(wrappers), draft.parsed.fingerprints.macros
    for macro_id, macro in macros.entries.items():
        name, package = macro["name"], macro["package_name"]
        if name in wrappers and not macros.is_dbts(macro_id):
            path = draft.path_of(macro)
            start = rf"(\{{%[-+]?\s*macro\s+)({name}\s*\()"
            text = re.sub(start, rf"\1{_OWN}\2", files.get(path) or draft.read(path))
            wrapper = wrappers[name].replace(_ORIGINAL, f"{package}.{_OWN}{name}")
            files[path] = f"{text}\n{wrapper}\n"
            if package == draft.profile.project_name:
                del missing[name]
    given = jinja_value(values)
    texts = [f"{{% macro dbt_obs_stage() %}}{{{{ return({given}) }}}}{{% endmacro %}}"]
    texts += (
        text.replace(_ORIGINAL, f"{'builtins' if name in ('ref', 'source') else 'dbt'}.{name}")
        for name, text in missing.items()
    )
    files[draft.macro_folder / "dbt_obs_stage.sql"] = "\n\n".join(texts)


def move_snapshots(
    draft: Draft,
    schemas: Mapping[str, str],
    files: dict[PurePath, str],
    *,
    to_target_database: bool,
) -> None:
    """`target_schema` bypasses the macros, and the last call of `config` wins."""
    for node_id, schema in schemas.items():
        own = draft.parsed.fingerprints.of(node_id)
        path = draft.path_of(own.entry)
        if path.suffix == ".sql" and any(map(own.config.get, _BYPASSING)):
            place = f"target_schema={jinja_value(schema)}"
            place += ", target_database=target.database" * to_target_database
            block = rf"\{{%[-+]?\s*snapshot\s+{re.escape(own.entry['name'])}\s*[-+]?%\}}.*?"
            text = files.get(path) or draft.read(path)
            if end := re.search(rf"{block}(?=\{{%[-+]?\s*endsnapshot)", text, re.DOTALL):
                call = f"{{{{ config({place}) }}}}"
                files[path] = text[: end.end()] + call + text[end.end() :]
