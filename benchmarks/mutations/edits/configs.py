"""Sets configs and project settings. The keys and their types come from the installed dbt."""

import dataclasses
import json
import re
from functools import cache
from importlib import import_module, resources
from typing import Any

from dbt.artifacts import resources as dbt_resources
from dbt.contracts.project import Project, ProjectFlags

from benchmarks.mutations.edits.properties import described
from benchmarks.mutations.edits.sql import TYPES
from benchmarks.mutations.edits.subject import PROJECT_FILE, Node, NoPlaceError, Subject

Schema = dict[str, Any]
# The class of each kind's config, and its name in dbt's JSON schema.
_CONFIGS = {
    "model": (dbt_resources.ModelConfig, "ModelConfig"),
    "seed": (dbt_resources.SeedConfig, "SeedConfig"),
    "snapshot": (dbt_resources.SnapshotConfig, "SnapshotConfig"),
    "test": (dbt_resources.TestConfig, "DataTestConfig"),
    "source": (dbt_resources.SourceConfig, "SourceConfig"),
}
# These would have dbt use the network, or another profile than the benchmark's.
_NEVER_SET = {"send_anonymous_usage_stats", "profile"}


@cache
def _definitions() -> dict[str, Schema]:
    file = resources.files("dbt.jsonschemas") / "resources" / "latest.json"
    return json.loads(file.read_text())["definitions"]


def _read_by_macros(subject: Subject, node: Node) -> set[str]:
    """The keys that the node's materialization, or any macro that it calls, asks for."""
    macros, prefix = (
        subject.manifest["macros"],
        f"materialization_{node['config'].get('materialized')}_",
    )
    waiting = [name for name, macro in macros.items() if macro["name"].startswith(prefix)]
    seen = set(waiting)
    while waiting:
        called = set(macros[waiting.pop()]["depends_on"]["macros"]) - seen
        seen |= called
        waiting += called
    text = "".join(macros[name]["macro_sql"] for name in seen)
    return set(re.findall(r"config\.(?:get|require)\(\s*['\"](\w+)", text))


def _key(subject: Subject, node: Node) -> tuple[str, Schema]:
    config, name = _CONFIGS[node["resource_type"]]
    schemas = _definitions()[name]["properties"]
    adapter = import_module(f"dbt.adapters.{subject.manifest['metadata']['adapter_type']}")
    classes = (config, adapter.Plugin.adapter.AdapterSpecificConfigs)
    pools = (
        set(schemas),
        {field.name for known in classes for field in dataclasses.fields(known)},
        _read_by_macros(subject, node),
        {key.replace("-", "_") for key in node["unrendered_config"]},
    )
    key = subject.pick(sorted(subject.chance.choices(pools, (1, 4, 3, 3))[0] & set(schemas)))
    return key, schemas[key]


def _value(subject: Subject, node: Node, key: str, schema: Schema) -> Any:
    # JSON Schema allows `true` for any value.
    schema = {} if schema is True else schema
    if "$ref" in schema:
        named = _definitions().get(schema["$ref"].rpartition("/")[2], {})
        return _value(subject, node, key, named)
    if options := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        options = [option for option in options if option.get("type") != "null"]
        # dbt lists the usual form first.
        return _value(subject, node, key, subject.pick(options + 3 * len(options) * options[:1]))
    if "enum" in schema:
        used = [other["config"].get(key) for other in subject.nodes(node["resource_type"])]
        return subject.pick(schema["enum"] + 4 * [v for v in schema["enum"] if v in used])
    kind = schema.get("type", "string")
    match kind if isinstance(kind, str) else kind[0]:
        case "boolean":
            return subject.chance.random() < 0.5
        case "integer" | "number":
            return subject.pick((0, 1, 2, 10))
        case "array":
            count = subject.pick((1, 1, 2))
            return [_value(subject, node, key, schema.get("items", {})) for _ in range(count)]
        case "object":
            if not (inner := schema.get("properties")):
                return {subject.column(node): subject.pick(TYPES)}
            names = sorted({subject.pick(sorted(inner)), *schema.get("required", ())})
            return {name: _value(subject, node, f"{key}.{name}", inner[name]) for name in names}
    return subject.pick(_strings(subject, node, key))


def _strings(subject: Subject, node: Node, key: str) -> tuple[str, ...]:
    """The schema says only `string`, so the key's name suggests what a user would write."""
    column = subject.column(node)
    if re.search("hook", key):
        return (
            "select 1",
            "select count(*) from {{ this }}",
            f"delete from {{{{ this }}}} where hash({column}) % 2 = 0",
            f"update {{{{ this }}}} set {column} = null",
        )
    if re.search("header|on.run", key):
        return ("select 1;", "set global integer_division = true;", "set timezone = 'Asia/Tokyo';")
    if re.search("where|predicate|condition", key):
        return (f"{column} is not null", f"{column} is null", "1 = 0")
    if key.endswith("_if"):
        return (">10", "=0")
    if re.search("alias|schema|database|name|tag|group|path", key):
        return ("other", "other", "other", subject.node("model")["name"])
    current = node["config"].get(key)
    return (
        column,
        column,
        column,
        "other",
        *([current.upper()] if isinstance(current, str) else []),
    )


def _setting(subject: Subject, *kinds: str) -> tuple[Node, str, Any]:
    node = subject.node(*kinds)
    key, schema = _key(subject, node)
    if (value := _value(subject, node, key, schema)) == node["config"].get(key):
        raise NoPlaceError
    return node, key, value


def in_file(subject: Subject) -> str:
    node, key, value = _setting(subject, "model", "snapshot")
    if not (path := subject.file_of(node)).endswith(".sql"):
        raise NoPlaceError
    # The last call wins, and a snapshot's must be inside its block.
    code = node["raw_code"]
    call = f"{code}\n{{{{ config({key}={value!r}) }}}}\n"
    subject.write(path, subject.read(path).replace(code, call))
    return key


def in_properties(subject: Subject) -> str:
    node, key, value = _setting(subject, "model", "snapshot", "seed", "source")
    with described(subject, node) as entry:
        entry.setdefault("config", {})[key] = value
    return key


def in_project(subject: Subject) -> str:
    """For one node, or for a folder above it."""
    node, key, value = _setting(subject, subject.pick(("model", *_CONFIGS)))
    content, kind = subject.load(PROJECT_FILE), node["resource_type"]
    section = "data_tests" if kind == "test" and "tests" not in content else f"{kind}s"
    level = content
    for name in (section, *node["fqn"][: len(node["fqn"]) - subject.pick((0, 0, 1, 1, 2))]):
        level[name] = level.get(name) or {}
        level = level[name]
    level.pop(key, None)
    level[f"+{key}"] = value
    subject.dump(PROJECT_FILE, content)
    return key


def project_setting(subject: Subject) -> str:
    content = level = subject.load(PROJECT_FILE)
    schemas = Project.json_schema()["properties"]
    if subject.chance.random() < 0.35:
        schemas, level = ProjectFlags.json_schema()["properties"], content.setdefault("flags", {})
    key = subject.pick(sorted(set(schemas) - _NEVER_SET))
    value = _value(subject, subject.node("model"), key, schemas[key])
    if isinstance(value, dict) and "'properties'" not in str(schemas[key]):
        raise NoPlaceError
    level[key] = value
    subject.dump(PROJECT_FILE, content)
    return key
