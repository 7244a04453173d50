"""The parts of a manifest that only the monitors, failing rows and further tries need."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Struct, field

# It captures what a hook writes to: a Jinja expression, or a name.
_WRITTEN = r"(\{\{.*?\}\}\S*|\S+)"
_WRITES = re.compile(
    rf"\b(?:update|(?:insert|merge|copy)(?:\s+into)?|rename\s+to)\s+{_WRITTEN}"
    rf"|\balter\s+table\s+{_WRITTEN}[^;]*\b(?:rename|using)\b",
    re.IGNORECASE,
)
_ONLY_ADDS = re.compile(
    r"\{%-?\s*if\s+is_incremental\(\)\s*-?%\}(?:(?!\{%-?\s*(?:el|if)).)*?\{%-?\s*endif", re.DOTALL
)


class _Config(Struct):
    meta: dict[str, Any] | None = None
    tags: list[str] | str | None = None
    event_time: Any = None
    loaded_at_field: str | None = None
    freshness: Any = None
    store_failures: Any = None
    store_failures_as: str | None = None
    pre_hook: Any = field(default=None, name="pre-hook")
    post_hook: Any = field(default=None, name="post-hook")
    unique_key: Any = None
    incremental_strategy: Any = None
    incremental_predicates: Any = None
    predicates: Any = None
    strategy: Any = None
    updated_at: Any = None
    snapshot_meta_column_names: Any = None


class Labelled(Struct):
    """A column, or a whole table."""

    meta: dict[str, Any] | None = None
    tags: list[str] | None = None
    config: _Config | None = None

    @property
    def all_meta(self) -> dict[str, Any]:
        return (self.meta or {}) | ((self.config and self.config.meta) or {})

    @property
    def all_tags(self) -> list[str]:
        more = (self.config and self.config.tags) or []
        return [*(self.tags or ()), *([more] if isinstance(more, str) else more)]


class NodeDetails(Struct):
    config: _Config = field(default_factory=_Config)
    columns: dict[str, Labelled] = {}
    resource_type: str | None = None
    raw_code: str = ""
    meta: dict[str, Any] | None = None
    source_meta: dict[str, Any] | None = None
    tags: list[str] | None = None
    loaded_at_field: str | None = None
    freshness: Any = None
    relation_name: str | None = None
    database: str | None = None
    schema: str | None = None
    name: str = ""
    alias: str | None = None
    identifier: str | None = None
    test_metadata: dict[str, Any] | None = None

    @property
    def labels(self) -> Labelled:
        return Labelled((self.source_meta or {}) | (self.meta or {}), self.tags, self.config)

    @property
    def is_not_null_test(self) -> bool:
        return (self.test_metadata or {}).get("name") == "not_null"

    @property
    def timestamp(self) -> str | None:
        """The column or expression that says when a row arrived, as far as dbt knows."""
        event_time = self.config.event_time if isinstance(self.config.event_time, str) else None
        return self.loaded_at_field or self.config.loaded_at_field or event_time

    @property
    def filter(self) -> str | None:
        """A source's `freshness.filter`, without which its table may refuse a query."""
        given = (f for f in (self.freshness, self.config.freshness) if isinstance(f, dict))
        return next(filter(None, (freshness.get("filter") for freshness in given)), None)

    @property
    def hooks(self) -> list[str]:
        """The SQL of its own hooks."""
        return list(_texts([self.config.pre_hook, self.config.post_hook]))

    @property
    def written_by_hooks(self) -> set[str]:
        """The words, in lower case, by which its hooks name the tables that they write to."""
        hooks = [self.raw_code] if self.resource_type == "operation" else self.hooks
        written = (a or b for hook in hooks for a, b in _WRITES.findall(hook))
        return {word for name in written for word in re.findall(r"\w+", name.lower())}

    @property
    def has_other_first_build(self) -> bool:
        """Whether its first rows may come from SQL that an incremental build does not have."""
        return "is_incremental" in _ONLY_ADDS.sub("", self.raw_code)

    @property
    def snapshot_columns(self) -> dict[str, str]:
        """The columns that dbt adds to a snapshot, each with the SQL that it is made from."""
        config = self.config
        key, time = (" ".join(_texts(given)) for given in (config.unique_key, config.updated_at))
        made = dict.fromkeys(("dbt_updated_at", "dbt_valid_from", "dbt_valid_to"), time)
        made |= {"dbt_scd_id": f"{key} {time}", "dbt_is_deleted": ""}
        names = config.snapshot_meta_column_names or {}
        return {str(names.get(name) or name).lower(): sql for name, sql in made.items()}

    def failures_table(self, arguments: Sequence[str]) -> str | None:
        """Where dbt stores a test's failing rows, in a run with these arguments."""
        config, has_flag = self.config, "--store-failures" in arguments
        is_stored = has_flag if config.store_failures is None else config.store_failures
        if config.store_failures_as:
            is_stored = config.store_failures_as != "ephemeral"
        plain = ".".join(filter(None, (self.database, self.schema, self.alias)))
        return (self.relation_name or plain) if is_stored else None


def _texts(given: Any) -> Iterator[str]:
    if isinstance(given, str):
        yield given
    elif isinstance(given, list | dict):
        for item in given.values() if isinstance(given, dict) else given:
            yield from _texts(item)


class _Manifest(Struct):
    nodes: dict[str, msgspec.Raw]
    sources: dict[str, msgspec.Raw] = {}


class Details:
    """Decodes only the nodes that are asked for."""

    def __init__(self, manifest: bytes | None) -> None:
        found = msgspec.json.decode(manifest or b'{"nodes": {}}', type=_Manifest)
        self._entries = found.nodes | found.sources

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def of(self, node_id: str) -> NodeDetails:
        return msgspec.json.decode(
            self._entries.get(node_id, b"{}"), type=NodeDetails, strict=False
        )
