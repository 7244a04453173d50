"""Reads YAML that a user typed, so that whatever is wrong with it is a `yaml.YAMLError`."""

from collections.abc import Callable, Hashable
from copy import deepcopy
from functools import lru_cache
from typing import Any

import yaml

# Aliases let a few hundred bytes stand for billions of values.
MOST_VALUES = 100_000


class _Loader(yaml.SafeLoader):
    def construct_document(self, node: yaml.Node) -> Any:
        _refuse_if_huge(node)
        return super().construct_document(node)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError):
            kind = node.tag.rpartition(":")[2]
            problem = f"a value looks like a {kind} but is not a valid one. Put it in quotes"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark) from None


class _NoRepeatedKeys(_Loader):
    """Refuses a repeated key. YAML would keep the last one, and silently drop settings."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                problem = f"{key.value!r} is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def load_yaml(text: str | bytes, *, repeated_keys: bool = True) -> Any:
    try:
        return deepcopy(_parsed(text, repeated_keys))
    except RecursionError:
        raise yaml.MarkedYAMLError(problem="it is nested too deeply") from None


# One run reads the profile and the project file thirty times each, and PyYAML is slow.
@lru_cache(maxsize=16)
def _parsed(text: str | bytes, repeated_keys: bool) -> Any:
    return yaml.load(text, _Loader if repeated_keys else _NoRepeatedKeys)


def as_mapping(given: object) -> dict[str, Any] | None:
    """Returns a mapping that is given as one or as YAML, or None for anything else."""
    try:
        value = load_yaml(given) if isinstance(given, str | bytes) else given
    except yaml.YAMLError:
        return None
    return value if isinstance(value, dict) else None


def map_leaves(value: Any, change: Callable[[str, Any], Any], key: str = "") -> Any:
    """Changes each value in nested mappings and lists. `change` also gets the key above it."""
    if isinstance(value, dict):
        return {name: map_leaves(item, change, name) for name, item in value.items()}
    if isinstance(value, list):
        return [map_leaves(item, change, key) for item in value]
    return change(key, value)


def _refuse_if_huge(root: yaml.Node) -> None:
    waiting, count = [root], 1
    while waiting:
        node = waiting.pop()
        if isinstance(node, yaml.CollectionNode):
            is_mapping = isinstance(node, yaml.MappingNode)
            children = [part for pair in node.value for part in pair] if is_mapping else node.value
            waiting += children
            count += len(children)
        if count > MOST_VALUES:
            problem = f"with its aliases written out, it has more than {MOST_VALUES:,} values"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
