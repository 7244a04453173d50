"""Follows templates through the macros and vars that they use.

dbt lists only the macros that it saw called, which leaves out those in a branch that was not taken.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

from dbt_obs_dagster.dbt_io.manifests import context
from dbt_obs_dagster.domain.project.fingerprints import COMPUTED_MACRO, TARGET_CONDITION, Read
from dbt_obs_dagster.domain.secrets import MASKED
from dbt_obs_dagster.warehouses.adapters import ADAPTERS

if TYPE_CHECKING:
    from dbt_obs_dagster.dbt_io.manifests.jinja import Template, Use

Json = dict[str, Any]

# dbt's macros that have no say in what a build leaves in a table, unless a template calls them.
_HARMLESS_FOLDERS = ("utils", "get_custom_name", "generic_test_sql", "tests", "freshness")
_HARMLESS_STARTS = ("set_query_tag", "unset_query_tag", "get_catalog", "generate_")


@dataclass
class Reach:
    """What templates use, themselves and through their macros and vars."""

    macro_ids: set[str] = field(default_factory=set)
    # Those of dbt's own macros that they call. Only `follow` sets them apart.
    dbts_macro_ids: set[str] = field(default_factory=set)
    # Vars and environment variables.
    variables: set[str] = field(default_factory=set)
    reads_any_variable: bool = False
    reads: set[Read] = field(default_factory=set)
    # Those of `this`, `model`, `config`, `graph` and `modules` that the project's Jinja uses, and
    # `graph.nodes` if it takes more from the graph than the sources.
    objects: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)

    def add(self, other: "Reach") -> None:
        self.macro_ids |= other.macro_ids
        self.variables |= other.variables
        self.reads_any_variable |= other.reads_any_variable
        self.reads |= other.reads
        self.objects |= other.objects
        self.attributes |= other.attributes


def is_template(text: str) -> bool:
    return "{{" in text or "{%" in text


def template_of(text: str) -> "Template":
    # Commands that compare no code start sooner without Jinja.
    from dbt_obs_dagster.dbt_io.manifests.jinja import read_template

    return read_template(text)


def texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)


class Macros:
    def __init__(self, manifest: Json, values: Mapping[str, Any], project: Json | None) -> None:
        """`values` has each var's values, and `project` is dbt_project.yml, if they are at hand."""
        metadata = manifest.get("metadata") or {}
        self.entries: dict[str, Json] = manifest.get("macros") or {}
        self._values, self._project = values, project
        self._adapter, self._root = metadata.get("adapter_type"), metadata.get("project_name")
        self._named: dict[str, list[str]] = defaultdict(list)
        self._dispatched: dict[str, list[str]] = defaultdict(list)
        self._in_package: dict[str, list[str]] = defaultdict(list)
        # An adapter that we do not know may take its macros from any other.
        is_known = any(adapter.name == self._adapter for adapter in ADAPTERS)
        for macro_id, macro in self.entries.items():
            prefix, _, rest = macro["name"].partition("__")
            self._named[macro["name"]].append(macro_id)
            self._in_package[self._package(macro_id)].append(macro_id)
            if rest and (prefix in ("default", self._adapter) or not is_known):
                self._dispatched[rest].append(macro_id)
        self._direct = cache(self._read)
        self._through = cache(self._follow_macro)

    def _package(self, macro_id: str) -> str:
        package = str(self.entries[macro_id]["package_name"])
        return "dbt" if package == f"dbt_{self._adapter}" else package

    def is_dbts(self, macro_id: str) -> bool:
        return self._package(macro_id) == "dbt"

    def follow(self, templates: Iterable[str], macro_ids: Iterable[str] = ()) -> Reach:
        """dbt's own macros are followed, since they call those that a project overrides."""
        total, waiting = Reach(set(macro_ids)), list(filter(is_template, templates))
        followed: set[str] = set()
        rendered: set[str] = set()
        while waiting or total.macro_ids - followed:
            if waiting:
                total.add(self._direct(waiting.pop(), False))
            for macro_id in total.macro_ids - followed:
                through = self._through(macro_id)
                total.add(through)
                followed |= through.macro_ids
            # dbt renders a var's value too.
            names = set(self._values if total.reads_any_variable else total.variables) - rendered
            rendered |= names
            waiting += filter(is_template, texts_in([self._values.get(name) for name in names]))
        if "modules" in total.objects and (clock := total.attributes & context.CLOCK):
            total.reads.add(Read("run", f"{min(clock)}()"))
        if any(read.kind in ("columns", "existence") for read in total.reads) and (
            total.attributes & context.MAKES_RELATION or "graph" in total.objects
        ):
            total.reads.add(Read("unknown", "a table that it names itself"))
        total.dbts_macro_ids = set(filter(self.is_dbts, total.macro_ids))
        total.macro_ids -= total.dbts_macro_ids
        return total

    def _follow_macro(self, first: str) -> Reach:
        total, waiting, seen = Reach({first}), [(first, False)], set[tuple[str, bool]]()
        while waiting:
            macro_id, is_summed_up = step = waiting.pop()
            if step in seen:
                continue
            seen.add(step)
            macro, is_dbts = self.entries[macro_id], self.is_dbts(macro_id)
            summary = context.DBTS_MACROS.get(macro["name"]) if is_dbts else None
            total.reads.update([summary] if summary and not is_summed_up else [])
            is_summed_up = is_dbts and (is_summed_up or summary is not None)
            if is_summed_up and not self._shadows:
                continue
            direct = self._direct(macro["macro_sql"], is_dbts)
            total.add(Reach(direct.macro_ids) if is_summed_up else direct)
            waiting += [(i, is_summed_up) for i in direct.macro_ids]
        return total

    def _read(self, text: str, is_dbts: bool) -> Reach:
        template = template_of(text)
        reach = Reach() if is_dbts else Reach(attributes=set(template.attributes))
        if not template.is_readable:
            self._may_use_anything(reach, "Jinja that could not be read")
        if template.tests_target:
            reach.reads.add(TARGET_CONDITION)
        if "random" in template.filters:
            reach.reads.add(Read("run", "random"))
        for use in template.uses:
            for name in self._unmasked(use.path[0] or ""):
                if name in context.NAMES or name not in template.own_names or name in self._named:
                    self._add_use(reach, use._replace(path=(name, *use.path[1:])), is_dbts)
        if is_dbts:
            reach.objects.clear()
        return reach

    def _add_use(self, reach: Reach, use: "Use", is_dbts: bool) -> None:
        path = use.path[1:] if use.path[0] == "builtins" and use.path[1:] else use.path
        name, attribute = path[0] or "builtins", path[1] if path[1:] else None
        text = use.texts[0] if use.texts else None
        called = self._callable(self._named.get(name, ()), by_dbt=is_dbts)
        reach.macro_ids.update(called)
        if name in self._in_package and name not in context.NAMES:
            members = self._in_package[name]
            if attribute:
                members = [i for n in self._unmasked(attribute) for i in self._named.get(n, ())]
            reach.macro_ids.update(i for i in members if self._package(i) == name)
        elif name in ("var", "env_var"):
            reach.variables.update(self._unmasked(text) if text else ())
            reach.reads_any_variable |= text is None or MASKED in text
            if text is None and name == "env_var":
                reach.reads.add(Read("unknown", "env_var with a name that it computes"))
        elif (name, attribute) == ("adapter", "dispatch") and text:
            found = [i for n in self._unmasked(text) for i in self._dispatched.get(n, ())]
            reach.macro_ids.update(self._callable(found, by_dbt=is_dbts))
        elif name in ("context", "render", "builtins") or path == ("adapter", "dispatch"):
            # dbt's own macros choose only strategies and hooks by name, which are given to us.
            if not is_dbts:
                self._may_use_anything(reach, COMPUTED_MACRO.what)
        elif name in context.NAMES or not called:
            reach.reads.update(filter(None, [context.read_by(name, attribute)]))
            if name in ("this", "model", "graph", "modules") or (name == "config" and path[1:]):
                reach.objects.add(name)
            if name == "graph" and attribute != "sources":
                reach.objects.add("graph.nodes")
            if name == "adapter" and attribute:
                # The adapter does much of its work through the macro of the same name.
                own = self._named.get(attribute, []) + self._dispatched.get(attribute, [])
                own = self._callable(own, by_dbt=True)
                reach.macro_ids.update(i for i in own if not self.is_dbts(i))

    def _may_use_anything(self, reach: Reach, what: str) -> None:
        reach.reads.add(Read("unknown", what))
        reach.macro_ids.update(i for i in self.entries if not self.is_dbts(i))
        reach.reads_any_variable = True

    def _unmasked(self, name: str) -> Collection[str]:
        """A password such as `dbt` is masked in code, and not in the names of macros."""
        if MASKED not in name:
            return (name,)
        pattern = re.compile(".+".join(map(re.escape, name.split(MASKED))))
        known = {*self._named, *self._dispatched, *self._in_package, *self._values, *context.NAMES}
        return list(filter(pattern.fullmatch, known)) or (name,)

    def _callable(self, macro_ids: Iterable[str], *, by_dbt: bool) -> list[str]:
        searched = self._searched_by_dbt if by_dbt else None
        return [i for i in macro_ids if searched is None or self._package(i) in searched]

    @cached_property
    def _searched_by_dbt(self) -> set[str] | None:
        """The packages in which dbt looks for its own macros, or None if they may be any."""
        if self._project is None or self._root is None:
            return None
        searched = {self._root, "dbt"}
        for entry in self._project.get("dispatch") or ():
            if isinstance(entry, dict) and entry.get("macro_namespace") == "dbt":
                searched.update(entry.get("search_order") or ())
        return searched

    @cached_property
    def _shadows(self) -> dict[str, list[str]]:
        """The project's macros that take the place of dbt's own, each with those."""
        found: dict[str, list[str]] = {}
        for name, macro_ids in [*self._named.items(), *self._dispatched.items()]:
            theirs = [i for i in self._named.get(name.rpartition("__")[2], ()) if self.is_dbts(i)]
            ours = (i for i in self._callable(macro_ids, by_dbt=True) if not self.is_dbts(i))
            if theirs and (macro_ids is not self._named.get(name) or "__" not in name):
                found |= dict.fromkeys(ours, theirs)
        return found

    def has_materialization(self, kind: str | None) -> bool:
        return any(name.startswith(f"materialization_{kind}_") for name in self._named)

    def builders(self, config: Json) -> list[str]:
        """The project's own macros that may take part in building a node with this config."""
        kind = config.get("materialized")
        flag = "require_explicit_package_overrides_for_builtin_materializations"
        names = [f"materialization_{kind}_{adapter}" for adapter in ("default", self._adapter)]
        chosen = [i for name in names for i in self._named.get(name, ())]
        if any(map(self.is_dbts, chosen)) and (
            self._project is not None and (self._project.get("flags") or {}).get(flag) is not False
        ):
            chosen = [i for i in chosen if self._package(i) in (self._root, "dbt")]
        strategy = str(config.get("incremental_strategy") or "default").replace("+", "_")
        if kind == "incremental":
            chosen += self._named.get(f"get_incremental_{strategy}_sql", ())
        if kind == "snapshot":
            own = str(config.get("strategy")).rpartition(".")[2]
            chosen += self._named.get(f"snapshot_{own}_strategy", ())
        found = {i for i in chosen if not self.is_dbts(i)}
        for macro_id in chosen if self._shadows else ():
            found |= self._through(macro_id).macro_ids & self._shadows.keys()
        return sorted(found | self._overrides)

    @cached_property
    def _overrides(self) -> set[str]:
        """dbt's Python calls some macros by name, so an override counts for every node."""

        def is_harmless(macro: Json) -> bool:
            return macro["name"].startswith((*_HARMLESS_STARTS, "materialization_")) or any(
                folder in macro.get("original_file_path", "") for folder in _HARMLESS_FOLDERS
            )

        return {
            own
            for own, theirs in self._shadows.items()
            if not all(is_harmless(self.entries[i]) for i in theirs)
        }
