"""The files that are replaced in a copy of the project, so that dbt compiles what we ask about."""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import PurePath
from typing import Any, NamedTuple

from dbt_obs_dagster.domain.project.fingerprints import NodeFingerprint
from dbt_obs_dagster.lineage.rules.impact.versions import Table
from dbt_obs_dagster.staging.project_copy import Files, jinja_value

Json = Mapping[str, Any]

_ASKS = {
    re.compile(r"(?<![\w.])adapter\s*\.\s*get_columns_in_relation\s*\("): "dbt_obs_columns(",
    re.compile(r"(?<![\w.])(?<!macro )(dbt\.)?is_incremental\s*\("): "dbt_obs_is_incremental(",
}
_MACROS = """
{% macro dbt_obs_columns(relation) %}
  {%- set real = adapter.get_columns_in_relation(relation) -%}
  {%- set key = [relation.database, relation.schema, relation.identifier] | join('.') | lower -%}
  {%- set told = TABLES.get(key) if execute else none -%}
  {%- set columns = [] -%}
  {%- for name, data_type, is_there in told or [] -%}
    {%- set same = real | selectattr('name', 'equalto', name) | list if is_there else [] -%}
    {%- do columns.append(same[0] if same else api.Column(name, data_type)) -%}
  {%- endfor -%}
  {{ return(columns if told else real) }}
{% endmacro %}

{% macro dbt_obs_is_incremental() %}
  {%- set told = BRANCHES.get(model.unique_id) if execute else none -%}
  {{ return(is_incremental() if told is none else told) }}
{% endmacro %}
"""


class Told(NamedTuple):
    """What a node's Jinja is told, where the warehouse as it is would tell it something else."""

    # Each table's name, the columns that it would have, and those that it has.
    tables: tuple[tuple[str, Table, Table], ...] = ()
    is_incremental: bool | None = None


def telling(asked: Mapping[str, Told], files: Mapping[PurePath, str], macros: PurePath) -> Files:
    """`files` are those that hold the nodes' Jinja, and `macros` is a folder for macros."""
    tables = {
        name: [(column.name, column.data_type, column in here) for column in columns]
        for told in asked.values()
        for name, columns, here in told.tables
    }
    branches = {node_id: told.is_incremental for node_id, told in asked.items()}
    values = {"TABLES": jinja_value(tables), "BRANCHES": jinja_value(branches)}
    written = {macros / "dbt_obs.sql": re.sub("|".join(values), lambda m: values[m[0]], _MACROS)}
    for path, text in files.items():
        changed = text
        for call, ours in _ASKS.items():
            changed = call.sub(ours, changed)
        written |= {path: changed} if changed != text else {}
    return written


def restoring(
    nodes: Iterable[tuple[NodeFingerprint, NodeFingerprint]],
    macros: Iterable[tuple[Json, Json]],
    path_of: Callable[[Json], PurePath],
    read: Callable[[PurePath], str],
) -> Files:
    """Puts the code of an older manifest back. Each pair has the old one and the new one."""
    files: dict[PurePath, str] = {}

    def put_back(entry: Json, new: str, old: str) -> None:
        path = path_of(entry)
        text = files[path] if path in files else read(path).replace("\r\n", "\n")
        new = new.replace("\r\n", "\n")
        if new not in text:
            raise OSError(f"{path} does not hold the code that dbt read.")
        files[path] = text.replace(new, old, 1) if new else f"{text}\n{old}"

    for old_node, new_node in nodes:
        if new_node.entry:
            put_back(new_node.entry, new_node.code, old_node.code)
        elif old_node.entry.get("resource_type") == "model":
            files[path_of(old_node.entry)] = old_node.code
    for was, now in macros:
        put_back(now or was, now.get("macro_sql", ""), was["macro_sql"])
    return dict(files)
