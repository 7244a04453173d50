"""Finds the Jinja that may write when dbt only compiles it, since a `run_query` is run then too.

It is read and not tried. Only Postgres has a session that cannot write, and the adapter can write
through an API that sends no statement.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from contextlib import suppress
from functools import cache
from typing import Any

from dbt_obs_dagster.dbt_io.manifests.fingerprints import Fingerprints, arguments_of
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.domain.project.graph import Graph, Node
from dbt_obs_dagster.domain.project.session_states import ANY_TABLE, Name, SessionState
from dbt_obs_dagster.runs.reuse.writes import WriteReader
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.sql.statements import named_writes, words_in
from dbt_obs_dagster.warehouses.choose import adapter_of, table_reader

# These change no row, and may still change something of production's.
DEFINES = re.compile(
    r"\b(create|drop|alter)\s+(or\s+replace\s+)?(?!temp)(\w+\s+){0,2}?"
    r"(function|macro|procedure|type|sequence|extension|policy|persistent|role|user)\b",
    re.IGNORECASE,
)
DECORATES = re.compile(
    r"\b(grant|revoke|comment\s+(if\s+exists\s+)?on|(create|drop)\s+(unique\s+)?index"
    r"|create\s+schema)\s",
    re.IGNORECASE,
)
_LINE_OF_COMMENT = re.compile(r"^[ \t]*--[^{}\n]*$", re.MULTILINE)
# What comes before a hook in a call of `config`, once the earlier ones of its list are emptied.
_BEFORE_HOOK = r"""([({,]\s*['"]?(?:pre|post)[_-]hook['"]?\s*[=:][\[\s]*(?:""\s*,\s*)*)"""


class JinjaWrites:
    def __init__(
        self,
        graph: Graph,
        fingerprints: Fingerprints,
        session: Callable[[], SessionState],
    ) -> None:
        """`session` is called only if some Jinja sends a query."""
        self._graph, self._fingerprints, self._session = graph, fingerprints, cache(session)
        self._reader = WriteReader(fingerprints.macros, graph, fingerprints.values, frozenset())
        self._harm = cache(self._harm_of_part)

    def harm(self, node_id: str) -> str | None:
        """Why the node must not be compiled against production, to follow "because"."""
        for part in (node_id, *sorted(self._graph.inlined(node_id))):
            if harm := self._harm(part):
                name = self._graph.node(part).label
                whose = "its Jinja" if part == node_id else f"the Jinja of {name}"
                return f"{whose} {harm}, which compiling it would do too"
        return None

    def _harm_of_part(self, node_id: str) -> str:
        node, own = self._graph.node(node_id), self._fingerprints.of(node_id)
        if not own.asks("query", "unknown"):
            return ""
        templates = [without_hooks(own.code, own.config), *arguments_of(own.entry)]
        texts, session = list(self._texts(node, templates)), self._session()
        written = {name for text in texts for name in named_writes(text, session.writers)}
        written |= {ANY_TABLE for template in templates if self._reader.acts(template)}
        return writing(written) or other_harm(texts, session.sequence_functions)

    def _texts(self, node: Node, templates: Iterable[str]) -> Iterator[str]:
        for template in templates:
            yield from (without_comment_lines(t) for t in self._reader.texts_of(node, template))


def without_hooks(code: str, config: Mapping[str, Any]) -> str:
    """A hook that a call of `config` gives as a string is only text until a build runs it."""
    for hook in hooks_in(config):
        quoted = rf"""("{{3}}|'{{3}}|"|')\s*{re.escape(hook.strip())}\s*\2"""
        code = re.sub(_BEFORE_HOOK + quoted, r'\1""', code)
    return code


def hooks_in(config: Mapping[str, Any]) -> list[str]:
    given = (hook for key in ("pre-hook", "post-hook") for hook in config.get(key) or ())
    return [str(hook["sql"]) for hook in given]


def without_comment_lines(text: str) -> str:
    return _LINE_OF_COMMENT.sub("", text)


def writing(tables: Set[Name]) -> str:
    if ANY_TABLE in tables:
        return "may write any table"
    return f"writes {'.'.join(filter(None, min(tables)))}" if tables else ""


def other_harm(texts: Iterable[str], sequence_functions: Set[str]) -> str:
    """What Jinja that sends queries may change, other than a table."""
    for text in texts:
        if words_in(text) & sequence_functions:
            return "advances a sequence"
        if DEFINES.search(text):
            return "may define something in production"
        if DECORATES.search(text):
            return "may grant, comment or index in production"
    return ""


def functions_in(settings: Settings) -> SessionState:
    """A warehouse that cannot be asked fails the compilation too."""
    profile = Profile.of(settings)
    if adapter_of(profile).functions_can_write:
        with suppress(ObsError), table_reader(settings) as reader:
            if reader:
                return reader.session_state(profile.environ)
    return SessionState()
