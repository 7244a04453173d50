"""The copy of the project in which one start of dbt builds, tests and publishes.

Each audited model moves to the stage, and gets a further node that publishes it. That node is below
the model and its tests, so `dbt build` skips it if one fails. The models below wait for it.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any

import yaml

from dbt_obs_dagster.audit.models import Member, Models
from dbt_obs_dagster.audit.rules.names import plain
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.domain.project.graph import Graph, Node
from dbt_obs_dagster.runs.rules.audit_groups import Group
from dbt_obs_dagster.runs.rules.publications import Staging
from dbt_obs_dagster.settings.profile import PROJECT_FILE, mapping_in
from dbt_obs_dagster.staging.drafts import Draft, Parsed
from dbt_obs_dagster.staging.overlay import add_macros, move_snapshots, naming_wrappers
from dbt_obs_dagster.staging.project_copy import Files, jinja_value
from dbt_obs_dagster.staging.rules.places import left_behind
from dbt_obs_dagster.staging.safety import hook_texts

MACROS = Path(__file__).with_suffix(".sql").read_text("utf-8")
_WRAPPERS = naming_wrappers("schema", "database", "alias") | {
    "ref": """{% macro ref() %}
  {{ return(dbt_obs_published(ORIGINAL(*varargs, **kwargs))) }}
{% endmacro %}""",
    "run_hooks": """{% macro run_hooks(hooks, inside_transaction=True) %}
  {{ ORIGINAL(dbt_obs_hooks(hooks), inside_transaction) }}
{% endmacro %}""",
    "get_test_sql": """{% macro get_test_sql() %}
  {%- do dbt_obs_refuse_names() -%}
  {{ return(ORIGINAL(*varargs, **kwargs)) }}
{% endmacro %}""",
    "apply_grants": """{% macro apply_grants() %}
  {%- if model.unique_id not in dbt_obs_stage().members -%}
    {{ return(ORIGINAL(*varargs, **kwargs)) }}
  {%- endif -%}
{% endmacro %}""",
}
_COMMENT_OR_STRING = r"--.*|/\*[\s\S]*?\*/|'[^']*'"
_CONFIG = {
    "materialized": "dbt_obs_publish",
    "enabled": True,
    "access": "public",
    "contract": {"enforced": False},
}
_PUBLISHER = """{{{{ config({config}) }}}}
{{% if not execute %}}
  {{% for kind, given, named in {parents} %}}
    {{% do builtins[kind](*given, **named) %}}
  {{% endfor %}}
  {{% for hook in {hooks} %}}{{% do render(hook) %}}{{% endfor %}}
{{% endif %}}
select 1 as published
"""


def variable_of(member: str) -> str:
    """The environment variable that has the steps of a member's publication."""
    return f"DBT_OBS_PUBLISH_{plain(member, 0).strip('_').upper()}"


class AuditOverlay:
    def __init__(self, draft: Draft, models: Models, groups: Sequence[Group]) -> None:
        self._draft, self._models, self._groups = draft, models, groups
        self._graph = draft.parsed.graph
        self.members = {i: models.member(i) for group in groups for i in group.members}
        self._publishers = {i: self._publisher(own.node) for i, own in self.members.items()}
        assert models.adapter.publisher
        self._is_atomic = models.adapter.publisher().is_atomic_for_several
        self._stages = {i: own.staged.schema for i, own in self.members.items()}

    def _publisher(self, node: Node) -> Node:
        """It is in the model's package, where the model's hooks find their macros and vars."""
        package, profile = node.package or "", self._draft.profile
        folder = next(iter(self._project_file(package).get("model-paths") or ()), "models")
        # The pricing of query history finds the model's id in this name.
        name = f"dbt_obs_publish_{node.resource_type}_{node.node_id.split('.', 2)[2]}"
        name = name.replace(".", "__dot__")
        return Node(
            node_id=f"model.{package}.{name}",
            name=name,
            resource_type="model",
            package=package,
            path=str(PurePath(profile.project_text(folder) or "models", f"{name}.sql")),
        )

    def _project_file(self, package: str) -> dict[str, Any]:
        folder = self._draft.profile.project_dir / self._draft.folder_of(package)
        return dict(mapping_in(folder / PROJECT_FILE))

    @cached_property
    def staging(self) -> Staging:
        root, names = self._draft.profile.project_name, {}
        for node_id, member in self.members.items():
            node, publisher = member.node, self._publishers[node_id]
            names[member.staged.schema] = node.schema or ""
            names |= {publisher.path or "": node.path or "", publisher.name: node.name}
        place = len(_listed(self._project_file(root or "").get("on-run-start")))
        return Staging(
            list(self._groups),
            {node_id: publisher.node_id for node_id, publisher in self._publishers.items()},
            self._is_atomic,
            f"operation.{root}.{root}-on-run-start-{place}",
            dict(sorted(names.items(), key=lambda pair: -len(pair[0]))),
        )

    @cached_property
    def _waits(self) -> dict[str, list[Node]]:
        """For each node below a group, the last of that group's publishing nodes."""
        found = defaultdict(list)
        for group in self._groups:
            below = {child for i in group.members for child in self._graph.children(i)}
            for child in below:
                is_inside = child.node_id in (*group.members, *group.between)
                if (child.is_built or child.is_ephemeral) and not is_inside:
                    found[child.node_id].append(self._publishers[group.members[-1]])
        return dict(found)

    def files(self) -> Files:
        files: dict[PurePath, str] = {}
        add_macros(self._draft, _WRAPPERS, self._values(), files)
        files[self._draft.macro_folder / "dbt_obs_audit.sql"] = MACROS
        move_snapshots(self._draft, self._stages, files, to_target_database=False)
        files |= self._publishers_files()
        files |= self._project_files()
        return dict(files)

    def _values(self) -> dict[str, Any]:
        values: dict[str, Any] = defaultdict(dict)
        values["schemas"] = sorted(set(self._stages.values()))
        for node_id, publishers in self._waits.items():
            node = self._graph.node(node_id)
            key = f"{node.package} {node.path}" if node.resource_type == "model" else node_id
            values["waits"][key] = [(own.package, own.name) for own in publishers]
        for group in self._groups:
            for node_id in group.members:
                self._add_values(values, self.members[node_id], group)
        return {"waits": {}, "texts": _COMMENT_OR_STRING} | values

    def _add_values(self, values: dict[str, Any], member: Member, group: Group) -> None:
        node, stage = member.node, member.staged.schema
        publisher, hooks = self._publishers[node.node_id], self._models.later_hooks(node.node_id)
        published = [node.node_id]
        if self._is_atomic:
            published = list(group.members) if node.node_id == group.members[0] else []
        values["places"][node.node_id] = {"schema": stage}
        values["places"][publisher.node_id] = {
            "schema": node.schema,
            "database": node.database,
            "alias": node.identifier,
        }
        values["staged"][f"{stage}.{node.identifier}"] = node.node_id
        schema, name = (re.escape(part or "") for part in (node.schema, node.identifier))
        values["members"][node.node_id] = {
            "stage": stage,
            "readers": [*group.members, *group.between],
            "by_name": rf"""(?i)(?<![\w$]){schema}["`]?\.["`]?{name}(?![\w$])""",
            "later": [hook["sql"] for hook in hooks],
            "real": {"schema": node.schema, "relation_name": member.relation_name},
        }
        values["publishers"][publisher.node_id] = {
            "type": "view" if member.is_view else "table",
            "steps": list(map(variable_of, published)),
            "hooks": hooks,
            "grants": self._draft.parsed.fingerprints.of(node.node_id).config.get("grants") or {},
        }

    def _publishers_files(self) -> Iterator[tuple[PurePath, str]]:
        for group in self._groups:
            needed = {*group.members}.union(*(self._graph.node(i).parents for i in group.tests))
            parents = [self._graph.node(i) for i in sorted(needed)]
            for node_id in group.members:
                own = self._draft.parsed.fingerprints.of(node_id).config
                config = _CONFIG | {key: own[key] for key in ("group", "quoting") if own.get(key)}
                publisher, hooks = self._publishers[node_id], self._models.later_hooks(node_id)
                # A hook's `ref` must be known from the parse, and may be the model's own parent.
                text = _PUBLISHER.format(
                    config=", ".join(f"{key}={jinja_value(v)}" for key, v in config.items()),
                    parents=jinja_value(list(map(_call, parents))),
                    hooks=jinja_value([hook["sql"] for hook in hooks]),
                )
                yield self._draft.folder_of(publisher.package or "") / str(publisher.path), text
                parents = [publisher]

    def _project_files(self) -> Iterator[tuple[PurePath, str]]:
        root, nodes = self._draft.profile.project_name or "", self._graph.nodes.values()
        ending = {node.package or "" for node in nodes if node.is_hook and not node.is_start_hook}
        for package in ending | {root}:
            project = self._project_file(package)
            hooks = _listed(project.get("on-run-end"))
            project["on-run-end"] = ["{{ dbt_obs_real_schemas() }}" + hook for hook in hooks]
            if package == root:
                hooks = _listed(project.get("on-run-start"))
                project["on-run-start"] = [*hooks, "{{ dbt_obs_real_graph() }}"]
                self._have_snapshots_wait(project)
                self._keep_packages_publishers(project)
            text = yaml.safe_dump(project, sort_keys=False, allow_unicode=True)
            yield self._draft.folder_of(package) / PROJECT_FILE, text

    def _keep_packages_publishers(self, project: dict[str, Any]) -> None:
        """For a package's model, the project's `models:` wins over the model's own config."""
        for node in self._publishers.values():
            if node.package != self._draft.profile.project_name:
                models = project["models"] = dict(project.get("models") or {})
                own = {node.name: {f"+{key}": value for key, value in _CONFIG.items()}}
                models[node.package] = (models.get(node.package) or {}) | own

    def _have_snapshots_wait(self, project: dict[str, Any]) -> None:
        """dbt calls no `ref` while it parses a snapshot in YAML, and does render its hooks."""
        if any(self._graph.node(i).resource_type == "snapshot" for i in self._waits):
            own = project["snapshots"] = dict(project.get("snapshots") or {})
            spellings = ("pre-hook", "+pre-hook", "pre_hook", "+pre_hook")
            hooks = [hook for key in spellings for hook in _listed(own.pop(key, None))]
            own["+pre-hook"] = [*hooks, "{{ dbt_obs_wait() }}"]

    def proof(self, moved: Parsed) -> dict[str, str]:
        """Returns the members that dbt would not treat as planned, each with a reason."""
        graph, ours = moved.graph, {*self.staging.models, self.staging.hook}
        if missing := ours - graph.nodes.keys():
            raise ObsError(f"dbt did not find the node {min(missing)} in the copy of the project.")
        found = left_behind(self._graph, graph.without(ours), self._stages)
        for group in self._groups:
            for node_id in group.members:
                if reason := next(self._mistakes(node_id, group, moved), None):
                    found.setdefault(node_id, reason)
        return found

    def _mistakes(self, node_id: str, group: Group, moved: Parsed) -> Iterator[str]:
        graph, node = moved.graph, self._graph.node(node_id)
        publisher = graph.node(self._publishers[node_id].node_id)
        if (publisher.table_key, publisher.materialized) != (node.table_key, "dbt_obs_publish"):
            yield "dbt would publish it under another name"
        above = graph.ancestors(publisher.node_id)
        for own in map(graph.node, (*group.members, *group.tests)):
            if not above.issuperset(own.parents if own.is_test else [own.node_id]):
                yield f"dbt would not wait for {own.label} before it publishes"
        last = self._publishers[group.members[-1]]
        for child in self._graph.children(node_id):
            if last in self._waits.get(child.node_id, ()) and not _waits(graph, child, last):
                yield f"{child.label} reads it without the project's ref, and would not wait for it"
        texts = (hook_texts(own.fingerprints.of(node_id)) for own in (self._draft.parsed, moved))
        before, after = ([text for text in own if "dbt_obs_wait" not in text] for own in texts)
        if before != after:
            yield "in another schema it has other hooks"


def _waits(graph: Graph, child: Node, publisher: Node) -> bool:
    return publisher.node_id in graph.node(child.node_id).parents


def _call(node: Node) -> tuple[str, list[str | None], Mapping[str, str]]:
    """The function of dbt's by which a model comes to depend on the node, with its arguments."""
    if node.is_source:
        return "source", [node.source_name, node.name], {}
    kind = node.resource_type if node.resource_type in ("function", "metric") else "ref"
    return kind, [node.package, node.name], {"v": node.version} if node.version else {}


def _listed(hooks: Any) -> list[Any]:
    return hooks if isinstance(hooks, list) else [hooks] if hooks else []
