"""Has dbt compile some nodes of one version of a project."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from dbt_obs_dagster.dbt_io import events
from dbt_obs_dagster.dbt_io.artifacts import (
    MANIFEST,
    Artifact,
    file_name,
    masked,
    read_unmasked,
)
from dbt_obs_dagster.dbt_io.manifests.fingerprints import Fingerprints
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.domain.project.graph import Graph
from dbt_obs_dagster.domain.project.session_states import SessionState
from dbt_obs_dagster.domain.row_values.errors import Origin, without_logs
from dbt_obs_dagster.lineage.impact.rewrites import Told, telling
from dbt_obs_dagster.runs.jinja_writes import JinjaWrites, functions_in
from dbt_obs_dagster.staging.drafts import Draft, Parsed
from dbt_obs_dagster.staging.project_copy import Files

# dbt stops at the first node that does not compile, so each such node costs another start.
_MOST_ERRORS = 5
_OF_THE_PROJECT = ("Compilation Error", "Database Error in", "Parsing Error", "Found a cycle")


@dataclass(frozen=True)
class Compiled:
    # It is sent to the warehouse and never shown. `masked` is what the archive would have.
    sql: str | None = None
    masked: str | None = None
    # The queries that its Jinja sent.
    queries: tuple[str, ...] = ()
    # dbt's error in this node, or else why dbt did not come to it.
    error: str | None = None
    left_out: str | None = None


class Compiler(Draft):
    _errors = 0
    # An error that is no one node's, such as a cycle.
    error: str | None = None

    def compile(self, asked: Mapping[str, Told], project: Parsed) -> dict[str, Compiled]:
        """`project` is the parse that says in which files the nodes' Jinja is."""
        compiler, left = self, dict(asked)
        found = self.harmful(asked, project.graph, project.fingerprints)
        if told := {i: own for i, own in asked.items() if own != Told() and i not in found}:
            try:
                compiler = self.with_files(self._telling(told, project))
            except (OSError, UnicodeError) as error:
                found |= dict.fromkeys(
                    told, Compiled(left_out=f"it could not be compiled: {error}")
                )
        while (left := {i: own for i, own in left.items() if i not in found}) and not self.error:
            if self._errors >= _MOST_ERRORS:
                break
            found |= self._try(compiler, left)
            # The error of an ephemeral model is that of all its readers.
            broken = {
                i for i, own in found.items() if own.error and project.graph.node(i).is_ephemeral
            }
            for node_id in left.keys() - found.keys() if broken else ():
                if cause := broken & project.graph.inlined(node_id):
                    found[node_id] = found[min(cause)]
        why = "dbt did not come to compile it, because of other errors"
        return dict.fromkeys(asked, Compiled(left_out=why)) | found

    def harmful(
        self, node_ids: Iterable[str], graph: Graph, fingerprints: Fingerprints
    ) -> dict[str, Compiled]:
        """The nodes that are left out, since dbt would compile them against production."""
        writes = JinjaWrites(graph, fingerprints, lambda: self._functions)
        return {i: Compiled(left_out=harm) for i in node_ids if (harm := writes.harm(i))}

    @cached_property
    def _functions(self) -> SessionState:
        return functions_in(self.settings)

    def _telling(self, told: Mapping[str, Told], project: Parsed) -> Files:
        fingerprints = project.fingerprints
        nodes = [fingerprints.of(i) for i in {*told, *project.graph.inlined(*told)}]
        entries = [node.entry for node in nodes]
        entries += [fingerprints.macros.entries[i] for node in nodes for i in node.names("macro")]
        files = {path: self.read(path) for path in map(self.path_of, entries)}
        return telling(told, files, self.macro_folder)

    def _try(self, compiler: "Compiler", node_ids: Iterable[str]) -> dict[str, Compiled]:
        """Gives all of the nodes, or else those that do not compile."""
        dbt, folder = compiler.start(compiler.plan("compile", frozenset(node_ids)))
        error, scrubber = dbt.run(), dbt.scrubber
        log = events.LogSummary.of(
            events.decode((folder / events.FILE_NAME).read_bytes().splitlines())
        )
        queries = defaultdict(list)
        for statement in log.statements:
            queries[statement.node_id].append(statement.sql)
        if error:
            written = folder / file_name(MANIFEST)
            project = written.read_bytes() if written.exists() else b""

            def told(text: str, sent: Sequence[str]) -> str:
                """A query that Jinja sends can fail on a row, and Jinja can raise what it read."""
                return without_logs(Origin("\n".join(sent), bool(sent), project).masked(text))

            failed = [r for i, r in log.results.items() if r.status == "error" and i in node_ids]
            failed.sort(
                key=lambda result: result.finished_at.timestamp() if result.finished_at else 0
            )
            # After its first error dbt cancels the queries of other nodes, which then fail too.
            failed[1:] = [result for result in failed[1:] if not queries[result.node_id]]
            errors = {
                r.node_id: Compiled(
                    error=" ".join(told(r.message or error, queries[r.node_id]).split())
                )
                for r in failed
            }
            error = told(error, [sql for i, sent in queries.items() if i for sql in sent])
            if not any(kind in error for kind in _OF_THE_PROJECT) and not errors:
                raise ObsError(f"dbt could not compile the project:\n{error}")
            self._errors += 1
            if errors:
                return errors
            if compiler is self:
                self.error = error
            return dict.fromkeys(node_ids, Compiled(left_out="it could not be compiled"))
        manifest = read_unmasked(folder / file_name(MANIFEST))
        sql = _compiled_sql(manifest, node_ids)
        has_secret = scrubber.found_in("\n".join(sql.values()))
        stored = (
            _compiled_sql(masked({MANIFEST: manifest}, scrubber)[MANIFEST], sql)
            if has_secret
            else sql
        )
        return {
            i: Compiled(sql[i], stored[i], tuple(queries[i]))
            if i in sql
            else Compiled(left_out="dbt gave no SQL for it")
            for i in node_ids
        }


def _compiled_sql(manifest: Artifact, node_ids: Iterable[str]) -> dict[str, str]:
    nodes = manifest.document["nodes"]
    return {i: sql for i in node_ids if (sql := nodes.get(i, {}).get("compiled_code"))}
