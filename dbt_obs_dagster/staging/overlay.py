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
_NAMING = """{{% macro {name}({argument}=none, node=none) %}}
  {{%- set schema = dbt_obs_stage().schemas.get(node.unique_id) if node else none -%}}
  {{{{ return({moved} if schema else ORIGINAL({argument}, node)) }}}}
{{% endmacro %}}"""
_WRAPPERS = {
    "generate_schema_name": _NAMING.format(
        name="generate_schema_name", argument="custom_schema_name", moved="schema"
    ),
    "generate_database_name": _NAMING.format(
        name="generate_database_name", argument="custom_database_name", moved="target.database"
    ),
    # Every materialization calls this before it writes, which catches an edit after the proof.
    "run_hooks": """{% macro run_hooks(hooks, inside_transaction=True) %}
  {%- set stage = dbt_obs_stage() -%}
  {%- if model.schema != stage.schemas.get(model.unique_id) -%}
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
        self._add_macros(draft, files)
        self._add_snapshots(draft, files)
        self._add_project_files(draft, files)
        return dict(files)

    def _add_macros(self, draft: Draft, files: dict[PurePath, str]) -> None:
        wrappers, macros = dict(_WRAPPERS), draft.parsed.fingerprints.macros
        if self.sources:
            wrappers["source"] = _SOURCE
        if self.snapshot_time:
            wrappers["snapshot_get_time"] = _SNAPSHOT_TIME.format(self.snapshot_time)
        missing = dict(wrappers)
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
        values = jinja_value(
            {"schemas": self.schemas, "hooks": self.hooks, "sources": self.sources}
        )
        texts = [f"{{% macro dbt_obs_stage() %}}{{{{ return({values}) }}}}{{% endmacro %}}"]
        texts += (
            text.replace(_ORIGINAL, f"{'builtins' if name == 'source' else 'dbt'}.{name}")
            for name, text in missing.items()
        )
        files[draft.macro_folder / "dbt_obs_stage.sql"] = "\n\n".join(texts)

    def _add_snapshots(self, draft: Draft, files: dict[PurePath, str]) -> None:
        """`target_schema` bypasses the macros, and the last call of `config` wins."""
        for node_id, schema in self.schemas.items():
            own = draft.parsed.fingerprints.of(node_id)
            path = draft.path_of(own.entry)
            if path.suffix == ".sql" and any(map(own.config.get, _BYPASSING)):
                place = f"target_schema={jinja_value(schema)}, target_database=target.database"
                block = rf"\{{%[-+]?\s*snapshot\s+{re.escape(own.entry['name'])}\s*[-+]?%\}}.*?"
                text = files.get(path) or draft.read(path)
                if end := re.search(rf"{block}(?=\{{%[-+]?\s*endsnapshot)", text, re.DOTALL):
                    call = f"{{{{ config({place}) }}}}"
                    files[path] = text[: end.end()] + call + text[end.end() :]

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


_BYPASSING = ("target_schema", "target_database")
