"""Which nodes a change may reach, also where dbt's graph has no edge. Only those are compiled."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Set
from functools import cache, cached_property
from pathlib import PurePath

from dbt_obs_dagster.lineage.rules.impact.edits import Edit
from dbt_obs_dagster.lineage.rules.impact.hooks import has_writing_hook, hooks_of, names_written
from dbt_obs_dagster.lineage.rules.impact.versions import Version, sources_on_models

_DECLARED = re.compile(r"\b(ref|source)\s*\([^)]*\)")
# A table's name stands after its schema, alone after FROM, or in quotes for a macro.
_NAME = re.compile(r"""(?:\.|\b(?:from|join)\s+|(?=['"]\w+['"]))['"`]?(\w+)""")
_CTE = re.compile(r"(\w+)\s+as\s*\(")


@cache
def _tables_in(text: str) -> frozenset[str]:
    text = _DECLARED.sub("", text.lower())
    qualified = set(re.findall(r"""\.["`]?(\w+)""", text))
    return frozenset(_NAME.findall(text)) - (set(_CTE.findall(text)) - qualified)


class Reach:
    def __init__(self, before: Version, after: Version, edits: Mapping[str, Edit]) -> None:
        self._before, self._after, self.edits = before, after, edits
        self.stands_for = sources_on_models([before.graph, after.graph])
        self.edited = {
            node_id
            for node_id in before.graph.nodes.keys() | after.graph.nodes.keys()
            if node_id not in edits or edits[node_id].parts
        }

    def of(self, starts: Iterable[str]) -> set[str]:
        found, waiting = set(starts), list(starts)
        if self.start_hook:
            return set(self._after.graph.nodes)
        while waiting:
            node_id = waiting.pop()
            below = {child.node_id for child in self._after.graph.children(node_id)}
            new = (below | self._readers.get(node_id, set())) - found
            found |= new
            waiting += new
        return found & self._after.graph.nodes.keys()

    @cached_property
    def start_hook(self) -> str | None:
        """Says so if an on-run-start hook that may write has changed."""
        for version in (self._before, self._after):
            for node in map(version.graph.node, self.edited & version.graph.nodes.keys()):
                if node.is_start_hook and has_writing_hook(version.of(node.node_id)):
                    return "an on-run-start hook changed, and may write any table"
        return None

    @cached_property
    def _by_name(self) -> dict[str, set[str]]:
        tables = defaultdict(set)
        for version in (self._before, self._after):
            for node in version.graph.nodes.values():
                if node.is_asset or node.is_source:
                    tables[node.table_key[2]].add(node.node_id)
                    tables[node.name.lower()].add(node.node_id)
        return tables

    @cached_property
    def writers(self) -> dict[str, set[str]]:
        """For each table, the other nodes whose hooks may write it."""
        found = defaultdict(set)
        for version in (self._before, self._after):
            for node_id, fingerprint in version.fingerprints.items():
                for name in names_written(fingerprint):
                    for table in self._by_name.get(name, set()) - {node_id}:
                        found[table].add(node_id)
        return found

    def changed_writers(self, table: str, affected: Set[str]) -> set[str]:
        """Those of its writers that may now write something else."""
        return {
            writer
            for writer in self.writers.get(table, ())
            if writer in self.edited or any(i in affected for i in (writer, *self._files[writer]))
        }

    @cached_property
    def _files(self) -> dict[str, set[str]]:
        """For each writer, the seeds whose files its hooks name, as `read_csv` and COPY do."""
        nodes = self._after.graph.nodes.values()
        files = {
            n.node_id: PurePath(n.path).name for n in nodes if n.resource_type == "seed" and n.path
        }
        return {
            writer: {seed for seed, file in files.items() if file in text}
            for writer in set[str]().union(*self.writers.values())
            for text in ["\n".join(hooks_of(self._after.of(writer)))]
        }

    @cached_property
    def _readers(self) -> dict[str, set[str]]:
        readers, after = defaultdict(set), self._after
        for source, model in self.stands_for.items():
            readers[model].add(source)
        for table, writers in self.writers.items():
            for writer in writers:
                for start in (writer, *self._files[writer]):
                    readers[start].add(table)
        for node_id, node in after.graph.nodes.items():
            parts = after.of(node_id).parts.items()
            texts = [str(text) for part, text in parts if part.kind in ("code", "macro")]
            texts += [f".{value}" for value in after.values.get(node_id, ())]
            # SQL that dbt once compiled also has the names that a macro puts together.
            texts += [self._before.sql.get(node_id, "")] if len(texts) > 1 else []
            for name in frozenset[str]().union(*map(_tables_in, texts)) & self._by_name.keys():
                for table in self._by_name[name] - {node_id}:
                    readers[table].add(node_id)
            # A unit test gives rows for each parent of its model.
            if node.resource_type == "unit_test":
                for parent in after.graph.parents(next(iter(node.parents), "")):
                    readers[parent.node_id].add(node_id)
        return readers
