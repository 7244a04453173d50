"""Finds the names that one template takes from dbt, by its syntax tree. Nothing is rendered."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from jinja2 import Environment, TemplateSyntaxError, nodes

from dbt_obs_dagster.domain.secrets import MASK, MASKED
from dbt_obs_dagster.domain.text import digest

_JINJA = Environment(extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"])
# dbt's own tags are macros by other names.
_TEST = re.compile(r"(\{%[-+]?\s*(?:end)?)(?:test|data_test|materialization)\b")
_MATERIALIZATION = re.compile(r"(\{%[-+]?\s*)materialization\s.*?([-+]?%\})", re.S)
_PLACES = {(name,) for name in ("database", "schema", "project", "dataset")}


class Use(NamedTuple):
    """`adapter.dispatch('a', b)` is the path ("adapter", "dispatch") and the texts ("a", None)."""

    # None stands for a key that is computed.
    path: tuple[str | None, ...]
    # None if it is not called.
    texts: tuple[str | None, ...] | None


@dataclass
class Template:
    uses: set[Use] = field(default_factory=set)
    # The names that it sets somewhere, the attributes that it takes of anything, and its filters.
    own_names: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    filters: set[str] = field(default_factory=set)
    # A digest of all but its plain SQL and its `config(...)`.
    tags: str = ""
    is_readable: bool = True
    # Whether it does more with `target` than to write its database or schema somewhere.
    tests_target: bool = False


@lru_cache(2**14)
def read_template(text: str) -> Template:
    template = Template()
    text = _MATERIALIZATION.sub(r"\1macro materialization() \2", text.replace(MASK, MASKED))
    try:
        tree = _JINJA.parse(_TEST.sub(r"\1macro", text))
        _read_block(template, tree.body, set())
        template.tests_target = _tests_target(tree, template.uses)
        template.tags = digest([tag for statement in tree.body for tag in _tags(statement)])
    except (TemplateSyntaxError, RecursionError):
        return Template(tags=digest(text), is_readable=False)
    return template


def _tests_target(tree: nodes.Template, uses: set[Use]) -> bool:
    paths = {use.path[1:] for use in uses if use.path[0] == "target"} - {("type",)}
    if not paths or not paths <= _PLACES:
        return bool(paths)
    branches = tree.find_all((nodes.If, nodes.CondExpr))
    tests = [test for node in branches for test in node.iter_child_nodes(only=("test",))]
    tests += tree.find_all((nodes.Compare, nodes.Test))
    found = (part for test in tests for part in test.find_all(nodes.Getattr))
    return any(part.node == nodes.Name("target", "load") and part.attr != "type" for part in found)


def _tags(statement: nodes.Node) -> Iterable[str]:
    for data in statement.find_all(nodes.TemplateData):
        data.data = "\n".join(filter(None, map(str.strip, data.data.splitlines())))
    for part in (
        statement.iter_child_nodes() if isinstance(statement, nodes.Output) else [statement]
    ):
        is_config = isinstance(part, nodes.Call) and part.node == nodes.Name("config", "load")
        if not (is_config or isinstance(part, nodes.TemplateData)):
            yield repr(part)


def _read_block(template: Template, block: Iterable[nodes.Node], own: set[str]) -> set[str]:
    """Returns the names that are surely the template's own once the block has run."""
    own = set(own)
    for node in block:
        _read(template, node, own)
    return own


def _read(template: Template, node: nodes.Node, own: set[str]) -> None:
    match node:
        case nodes.If():
            branches = [node, *node.elif_]
            _read_block(template, (branch.test for branch in branches), own)
            bodies = [*(branch.body for branch in branches), node.else_]
            own |= set.intersection(*(_read_block(template, body, own) for body in bodies))
        case nodes.For():
            _read_block(template, [node.iter, *node.else_], own)
            _read_block(template, filter(None, [node.target, node.test, *node.body]), own)
        case nodes.Macro() | nodes.CallBlock():
            _read_block(template, node.iter_child_nodes(only=("call",)), own)
            _read_block(template, [*node.args, *node.defaults, *node.body], own)
        case nodes.With():
            _read_block(template, [*node.values, *node.targets, *node.body], own)
        case nodes.Assign() | nodes.AssignBlock() | nodes.FilterBlock():
            _read_block(template, node.iter_child_nodes(exclude=("target",)), own)
            for target in node.iter_child_nodes(only=("target",)):
                _read(template, target, own)
        case nodes.Name(ctx="store" | "param"):
            own.add(node.name)
            template.own_names.add(node.name)
        case nodes.Name() | nodes.Getattr() | nodes.Getitem():
            _read_use(template, node, None, own)
        case nodes.Call():
            given = [*node.args, *(keyword.value for keyword in node.kwargs)]
            # Keywords may come in any order, so the one that names a thing is put first.
            given.sort(key=lambda value: not _is_named_first(node, value))
            _read_use(template, node.node, tuple(map(_text, given)), own)
            _read_block(template, node.iter_child_nodes(exclude=("node",)), own)
        case _:
            if isinstance(node, nodes.Filter):
                template.filters.add(node.name)
            for child in node.iter_child_nodes():
                _read(template, child, own)


def _is_named_first(call: nodes.Call, value: nodes.Expr) -> bool:
    return any(k.value is value and k.key in ("var_name", "var", "macro_name") for k in call.kwargs)


def _text(node: nodes.Node) -> str | None:
    return node.value if isinstance(node, nodes.Const) and isinstance(node.value, str) else None


def _read_use(
    template: Template, node: nodes.Node, texts: tuple[str | None, ...] | None, own: set[str]
) -> None:
    path: list[str | None] = []
    while isinstance(node, nodes.Getattr | nodes.Getitem):
        if isinstance(node, nodes.Getitem):
            _read(template, node.arg, own)
        path.insert(0, node.attr if isinstance(node, nodes.Getattr) else _text(node.arg))
        node = node.node
    template.attributes.update(filter(None, path))
    if not isinstance(node, nodes.Name):
        _read(template, node, own)
    elif node.name not in own:
        template.uses.add(Use((node.name, *path), texts))
