"""Follows a template through the macros and vars that it uses."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from dbt_obs_dagster.domain.secrets import MASK, MASKED
from dbt_obs_dagster.domain.text import digest
from dbt_obs_dagster.runs.reuse.rules.facts import Reason, unseen
from dbt_obs_dagster.runs.reuse.rules.jinja import COLUMNS, KEYWORDS, Uses, uses_of
from dbt_obs_dagster.warehouses.adapters import ADAPTERS

Json = dict[str, Any]

_ADAPTERS = frozenset(adapter.name for adapter in ADAPTERS)
# dbt's macros that only look at the node's own table or at columns, which the facts cover.
_COVERED = frozenset({"is_incremental", "should_full_refresh", COLUMNS})
# dbt's macros that cannot change what a build leaves in a table, unless a model calls them itself.
_HARMLESS_FOLDERS = ("utils", "get_custom_name", "generic_test_sql", "tests", "freshness")
_HARMLESS_STARTS = ("set_query_tag", "unset_query_tag", "get_catalog", "generate_")


@dataclass(frozen=True)
class Followed:
    uses: Uses
    # A digest of the macros that were reached.
    macros: str


class Macros:
    def __init__(
        self,
        manifest: Json,
        project: Json,
        variables: Mapping[str, Any],
        environment: Iterable[str],
        scrub: Callable[[str], str],
    ) -> None:
        """`project` is dbt_project.yml, and `environment` has the variables' names."""
        self._macros: dict[str, Json] = manifest["macros"]
        self._variables = variables
        self._adapter = manifest["metadata"].get("adapter_type")
        self._root = manifest["metadata"].get("project_name")
        self._project = project
        self._packages = {macro["package_name"] for macro in self._macros.values()}
        self._named: dict[str, list[str]] = defaultdict(list)
        for macro_id, macro in self._macros.items():
            prefix, _, rest = macro["name"].partition("__")
            self._named[macro["name"]].append(macro_id)
            if rest and prefix not in _ADAPTERS - {self._adapter}:
                self._named[rest].append(macro_id)
        known = {*self._named, *self._packages, *variables, *environment, *KEYWORDS}
        self._unmasked = {scrub(name).replace(MASK, MASKED): name for name in sorted(known)}
        self._uses_of = cache(self._read)
        self.builtin = digest(
            [
                macro["macro_sql"]
                for _, macro in sorted(self._macros.items())
                if self._is_dbts(macro)
            ]
        )

    def _read(self, template: str) -> Uses:
        return uses_of(template.replace(MASK, MASKED), lambda name: self._unmasked.get(name, name))

    def _is_dbts(self, macro: Json) -> bool:
        return macro["package_name"] in ("dbt", f"dbt_{self._adapter}")

    def follow(self, templates: Iterable[str]) -> Followed:
        total, reached, waiting = Uses(), set[str](), list(templates)
        read_vars: set[str] = set()
        while waiting:
            uses = self._uses_of(waiting.pop())
            total.add(uses)
            for macro_id in set(self._called_by(uses)) - reached:
                reached.add(macro_id)
                waiting.append(self._macros[macro_id]["macro_sql"])
            # dbt renders a var's value too.
            for name in {*(self._variables if uses.reads_any_var else uses.vars)} - read_vars:
                read_vars.add(name)
                waiting += texts_in(self._variables.get(name))
        total.vars = read_vars
        if total.indexed & (self._packages | {"builtins"}):
            total.doubts.add(unseen("it calls a macro by a name that it computes"))
        if COLUMNS in total.names and total.names & {"Relation", "incorporate", "replace_path"}:
            total.doubts.add(unseen("it reads the columns of a table that it names itself"))
        return Followed(total, digest([(i, self._macros[i]["macro_sql"]) for i in sorted(reached)]))

    def _called_by(self, uses: Uses) -> Iterator[str]:
        for name in uses.names:
            for macro_id in self._named.get(name, ()):
                # A macro can be passed on as a value. dbt's own have too many everyday names for
                # each mention of one to count.
                if not self._is_dbts(self._macros[macro_id]) or (
                    name in uses.calls and name not in _COVERED
                ):
                    yield macro_id

    def overrides(self) -> list[Json]:
        """The macros that take the place of those with which dbt builds every table."""
        builds_with = {
            _plain_name(macro)
            for macro in self._macros.values()
            if self._is_dbts(macro)
            and not any(folder in macro["original_file_path"] for folder in _HARMLESS_FOLDERS)
        }
        searched = {self._root}
        for entry in self._project.get("dispatch") or ():
            if entry.get("macro_namespace") == "dbt":
                searched.update(entry.get("search_order") or ())
        return [
            macro
            for _, macro in sorted(self._macros.items())
            if macro["package_name"] in searched and not self._is_dbts(macro)
            if (name := _plain_name(macro)) in builds_with
            and not name.startswith((*_HARMLESS_STARTS, "materialization_"))
        ]

    def naming_doubts(self) -> list[Reason]:
        """A table whose name follows the clock is another table in each run."""
        names = (f"generate_{part}_name" for part in ("database", "schema", "alias"))
        doubts = self.follow(f"{{{{ {name} }}}}" for name in names).uses.doubts
        is_volatile = any(doubt.cause == "volatile" for doubt in doubts)
        return [
            Reason("volatile", "the project's names for tables differ in each run")
        ] * is_volatile

    def materializations(self, name: str, *, is_builtin: bool) -> list[Json]:
        """The project's and its packages' own macros for this materialization."""
        flag = "require_explicit_package_overrides_for_builtin_materializations"
        only_root = is_builtin and (self._project.get("flags") or {}).get(flag) is not False
        return [
            self._macros[macro_id]
            for adapter in ("default", self._adapter)
            for macro_id in self._named.get(f"materialization_{name}_{adapter}", ())
            if not self._is_dbts(macro := self._macros[macro_id])
            and (macro["package_name"] == self._root or not only_root)
        ]


def _plain_name(macro: Json) -> str:
    return str(macro["name"]).rpartition("__")[2]


def texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)
