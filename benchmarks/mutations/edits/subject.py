"""The project that is mutated, and what a mutation is."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any, TypeVar

import yaml

T = TypeVar("T")
Node = dict[str, Any]
PROJECT_FILE = "dbt_project.yml"


class NoPlaceError(Exception):
    """The edit that was drawn has nothing to work on here."""


def pick(chance: Random, choices: Sequence[T]) -> T:
    if not choices:
        raise NoPlaceError
    return chance.choice(choices)


@dataclass(frozen=True)
class Mutation:
    id: str
    kind: str
    # Each edited file's new text, or None if it is deleted.
    files: dict[str, str | None]
    diff: str

    def apply(self, project: Path) -> None:
        for name, text in self.files.items():
            if text is None:
                (project / name).unlink()
            else:
                (project / name).parent.mkdir(parents=True, exist_ok=True)
                (project / name).write_text(text)


@dataclass
class Subject:
    """Gathers the edits of one mutation. It only reads the folder."""

    folder: Path
    manifest: dict[str, Any]
    # The names and types of each node's columns, as dbt built them.
    columns: dict[str, dict[str, str]]
    chance: Random
    files: dict[str, str | None] = field(default_factory=dict)
    diff: str = ""

    @property
    def name(self) -> str:
        return self.manifest["metadata"]["project_name"]

    def pick(self, choices: Sequence[T]) -> T:
        return pick(self.chance, choices)

    def nodes(self, *kinds: str) -> list[Node]:
        groups = (self.manifest[group] for group in ("nodes", "sources", "unit_tests"))
        return [n for g in groups for _, n in sorted(g.items()) if n["resource_type"] in kinds]

    def node(self, *kinds: str) -> Node:
        """Nodes that keep rows or have a contract are few, so they are drawn more often."""
        nodes = self.nodes(*kinds)
        return self.pick(nodes + 3 * [node for node in nodes if _is_rare(node)])

    def columns_of(self, node: Node) -> dict[str, str]:
        """A node with no table of its own takes those of its parents."""
        if own := self.columns.get(node["unique_id"]):
            return own
        parents = node.get("depends_on", {}).get("nodes", [])
        return {k: v for parent in parents for k, v in self.columns.get(parent, {}).items()}

    def column(self, node: Node) -> str:
        return self.pick(list(self.columns_of(node)) or ["id"])

    def path(self, package: str, inside: str) -> str:
        path = inside if package == self.name else f"dbt_packages/{package}/{inside}"
        if not (self.folder / path).is_file():
            raise NoPlaceError
        return path

    def file_of(self, node: Node) -> str:
        return self.path(node["package_name"], node["original_file_path"])

    def read(self, path: str) -> str:
        return (self.folder / path).read_text() if (self.folder / path).exists() else ""

    def write(self, path: str, text: str | None, before: str | None = None) -> None:
        before = self.read(path) if before is None else before
        if text == before:
            raise NoPlaceError
        self.files[path] = text
        lines = difflib.unified_diff(
            before.splitlines(), (text or "").splitlines(), path, path, lineterm=""
        )
        self.diff += "\n".join(lines) + "\n"

    def load(self, path: str) -> Any:
        return yaml.load(self.read(path), yaml.CSafeLoader) or {}

    def dump(self, path: str, content: object) -> None:
        """The whole file is laid out anew, which the diff leaves out."""
        self.write(path, _text(content), _text(self.load(path)))


def _is_rare(node: Node) -> bool:
    config = node["config"]
    keeps_rows = config.get("materialized") in ("incremental", "snapshot")
    return keeps_rows or bool(config.get("contract", {}).get("enforced"))


def _text(content: object) -> str:
    return yaml.dump(content, Dumper=yaml.CSafeDumper, sort_keys=False, width=1000)
