"""What the project's code says of an audited node: whether it can be staged, and how."""

import re
from collections.abc import Iterator, Sequence, Set
from functools import cache
from typing import Any

from msgspec import Struct

from dbt_obs_dagster.audit.rules.names import stage_of
from dbt_obs_dagster.domain.project.fingerprints import NodeFingerprint
from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.domain.project.session_states import SessionState, may_be
from dbt_obs_dagster.domain.secrets import has_mask
from dbt_obs_dagster.domain.sql_spans import JINJA_TAG
from dbt_obs_dagster.domain.text import listed
from dbt_obs_dagster.runs.rules.audit_groups import Group
from dbt_obs_dagster.staging.drafts import Parsed
from dbt_obs_dagster.staging.safety import Safety, has_foreign_key, hook_texts
from dbt_obs_dagster.warehouses.adapters import adapter_for
from dbt_obs_dagster.warehouses.facts import Adapter
from dbt_obs_dagster.warehouses.session import Relation

_GRANTS = re.compile(r"\b(grant|revoke)\s", re.IGNORECASE)
_INDEXES = re.compile(r"\b(create|drop)\s+(unique\s+)?index\b", re.IGNORECASE)
_READS_MODEL = re.compile(r"\{[{%][^}]*?(?<![\w.'\"])(model\s*[.\[]|config\.(get|require|meta))")
_READS_ITSELF = re.compile(r"\{[{%](?:(?![}%]\}).)*?(?<![\w.])this\b", re.DOTALL)
# A query that is sent for what its function does. The function may be in a schema from Jinja.
_CALLS = re.compile(
    r"""\bselect\s+(?:\*\s+from\s+)?(?!(?:count|sum|min|max|coalesce|exists|pg_sleep)\s*\()
    ((?:[\w."`]|\{\{[^}]*\}\})+)\s*\(""",
    re.IGNORECASE | re.VERBOSE,
)
_FINDS_ITSELF = re.compile(
    r"get_relation\([^)]*\)|this\.schema\s*\}\}\W{1,3}\{\{\s*this\.(name|table|identifier)\b"
)
_USES_PLACE = re.compile(r"\b(this|model)\s*(\.\s*|\[\s*['\"])schema\b|local_md5\(\s*this\b")
_BARE_SCHEMA = re.compile(r"\{\{-?\s*schema\s*(\||-?\}\})")
_PART = re.compile(r'"((?:[^"]|"")*)"|`([^`]*)`|([^."`]+)')


class Member(Struct, frozen=True):
    """A node that is built in the stage."""

    node: Node
    # Its name in dbt's SQL, and the exact names of its two tables.
    relation_name: str
    production: Relation
    staged: Relation
    # Whether its build starts from production's rows.
    is_copied: bool

    @property
    def is_view(self) -> bool:
        return self.node.materialized == "view"


def places_of(node: Node, relation_name: str, adapter: Adapter) -> tuple[Relation, Relation]:
    """The node's table in production, and in the stage. A name in quotes keeps its case."""
    fold = adapter.grammar.fold or str
    parts = [
        fold(bare) if bare else double.replace('""', '"') or back
        for double, back, bare in _PART.findall(relation_name)
    ]
    *database, schema, name = parts
    production = Relation(schema, name, database[0] if database else node.database)
    return production, production._replace(schema=stage_of(schema, fold))


class Models:
    def __init__(self, project: Parsed, selected: Set[str]) -> None:
        self._project, self._graph, self._selected = project, project.graph, selected
        self._safety = Safety(project, SessionState())
        self._written_by_hooks = cache(self._safety.written_by_hooks)
        self.adapter = adapter_for(project.graph.adapter_type)

    def member(self, node_id: str) -> Member:
        node, own = self._graph.node(node_id), self._project.fingerprints.of(node_id)
        name = own.entry["relation_name"]
        keeps_rows = node.materialized in ("incremental", "snapshot")
        texts = self._safety.texts(node_id, _query_of(own)) if node.materialized == "table" else ()
        reads_itself = any(map(_READS_ITSELF.search, texts))
        return Member(node, name, *places_of(node, name, self.adapter), keeps_rows or reads_itself)

    def later_hooks(self, node_id: str) -> list[dict[str, Any]]:
        """The hooks that run on production's table once it is published, and not in the stage."""
        own, kinds = self._project.fingerprints.of(node_id), self._safety.hooks(node_id)

        def is_later(key: str, sql: str) -> bool:
            texts = "\n".join(self._safety.texts(node_id, sql))
            # An index is made in the stage, since production's table has it from the last time.
            is_after = key == "post-hook" and not _INDEXES.search(texts)
            return kinds[sql].kind == "needless" and (is_after or bool(_GRANTS.search(texts)))

        hooks = ((k, hook) for k in ("pre-hook", "post-hook") for hook in own.config.get(k) or ())
        return [hook for key, hook in hooks if is_later(key, hook["sql"])]

    def refusals(self, groups: Sequence[Group]) -> dict[str, str]:
        """Why each member that cannot be audited cannot, as a clause that can follow "because"."""
        found = {}
        for group in groups:
            asked = listed(self._graph.node(i).label for i in group.members if i in self._selected)
            for node_id in group.members:
                if reason := next(self._reasons(node_id), None):
                    joined = f", and it must be published with {asked}"
                    found[node_id] = reason + joined * (node_id not in self._selected)
        return found

    def _reasons(self, node_id: str) -> Iterator[str]:
        node, own = self._graph.node(node_id), self._project.fingerprints.of(node_id)
        if not self.adapter.publisher:
            yield f"dbt-obs cannot publish a table on {self.adapter.name}"
            return
        if reason := self._safety.refusal(node_id):
            yield reason
        if node.is_microbatch:
            yield "it is a microbatch model, whose next run would not take up a rejected batch"
        if node.continues_on_error:
            yield "with on_error: continue, dbt would go on to publish it after a failed build"
        if (own.config.get("latest_version_pointer") or {}).get("enabled"):
            yield "dbt would make the view of its latest version in the stage"
        if node.materialized == "view":
            yield from self._of_view(node)
        yield from self._of_hooks(node)
        if self._uses_its_schema(own):
            yield "its SQL is made from the name of its own schema, which is another in the stage"
        if "foreign_key" in self.adapter.builds.enforces:
            for child in self._graph.children(node_id):
                if child.is_built and _may_point_at(
                    self._project.fingerprints.of(child.node_id), node
                ):
                    yield f"a foreign key of {child.label} would point at the stage"
        if self.member(node_id).is_copied:
            yield from self._of_other_writers(node)

    def _of_view(self, node: Node) -> Iterator[str]:
        assert self.adapter.publisher
        if not self.adapter.publisher().publishes_views:
            yield f"it is a view, and on {self.adapter.title} only tables are published"
        if self.adapter.drops_views and node.node_id in self._selected:
            for parent in map(self._graph.node, self._graph.tables_read(node.node_id)):
                if (
                    parent.materialized in ("table", "view")
                    and parent.node_id not in self._selected
                ):
                    yield (
                        f"it is a view, which dbt drops whenever it builds {parent.label}. "
                        "Audit that too, or make this a table"
                    )

    def _uses_its_schema(self, own: NodeFingerprint) -> bool:
        code, macros = _query_of(own), self._project.fingerprints.macros
        texts = [code, *(macros.entries[i]["macro_sql"] for i in macros.follow([code]).macro_ids)]
        tags = (tag for text in texts for tag in JINJA_TAG.findall(_FINDS_ITSELF.sub("", text)))
        is_its_own = not re.search(r"\b(set|for)\s+schema\b", code)
        return any(map(_USES_PLACE.search, tags)) or bool(is_its_own and _BARE_SCHEMA.search(code))

    def _of_hooks(self, node: Node) -> Iterator[str]:
        for sql, kind in self._safety.hooks(node.node_id).items():
            texts = "\n".join(self._safety.texts(node.node_id, sql))
            if kind.kind == "needless" and (call := _CALLS.search(texts)):
                yield f"its hook calls {call[1]}(), which may write what no test has seen"
        for hook in self.later_hooks(node.node_id):
            texts = "\n".join(self._safety.texts(node.node_id, hook["sql"]))
            if has_mask(hook["sql"]):
                yield "its hook holds a secret"
            elif _INDEXES.search(texts):
                yield "one hook both grants and indexes. Make two of it"
            elif _READS_MODEL.search(texts):
                yield "its hook reads `model` or `config`, which it cannot after publishing"

    def _of_other_writers(self, node: Node) -> Iterator[str]:
        """What they write between the copy and the publication would be lost."""
        after = self._graph.descendants(node.node_id) | {node.node_id}
        for other in self._graph.nodes.values():
            if other.is_start_hook or (other.is_built and other.node_id not in after):
                written = self._written_by_hooks(other.node_id)
                if any(name[2] and may_be(name, node.table_key) for name in written):
                    yield f"a hook of {other.label} writes to it, and publishing would undo that"


def _query_of(node: NodeFingerprint) -> str:
    code = node.code
    for hook in hook_texts(node):
        code = code.replace(hook, "")
    return code


def _may_point_at(child: NodeFingerprint, node: Node) -> bool:
    holders = [child.entry, *(child.entry.get("columns") or {}).values()]
    return has_foreign_key(child) and node.name in str([own.get("constraints") for own in holders])
