"""Finds the columns that differ between two builds with no edit, by lineage's own reading of SQL.

Each cause is replaced by one constant, and then by another. A column whose formula differs between
those two is made from it.
"""

import re
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Literal, NamedTuple

import sqlglot
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from dbt_obs_dagster.domain.project.column_lineage import ANY
from dbt_obs_dagster.domain.project.graph import Graph
from dbt_obs_dagster.lineage.rules.impact.effects import Effect, difference, inherit
from dbt_obs_dagster.lineage.rules.impact.recorded_sql import OF_ONE_RUN, renamed
from dbt_obs_dagster.lineage.rules.impact.versions import Version
from dbt_obs_dagster.lineage.rules.project import WITH_SQL, Analyser, CompiledProject
from dbt_obs_dagster.sql.analysis import Analysis
from dbt_obs_dagster.sql.parsing import dialect_of
from dbt_obs_dagster.sql.words import BARE, CALLED

Cause = Literal["clock", "schema", "order"]
CAUSES: tuple[Cause, ...] = ("clock", "schema", "order")
_GATHERS = frozenset(
    """array_agg arrayagg list string_agg listagg group_concat json_agg jsonb_agg json_group_array
    array_unique_agg array_concat_agg""".split()  # noqa: SIM905
)
_SAMPLES = re.compile(r"\b(tablesample|using\s+sample)\b|\bsample\s*(\w+\s*)?\(\s*\d", re.I)
# A batch's bound or id. Only a build puts it in the SQL, and it is the same on both sides.
_OF_BATCH = re.compile(r"""['"]?\d{4}-?\d\d-?\d\d([ T]?\d\d(:00:00)?(\+00:00)?)?['"]?""")


class Span(NamedTuple):
    cause: Cause
    start: int
    end: int
    # The same on both sides if the SQL means the same.
    text: str


@dataclass
class Unsteady:
    """Of one table on one side. Names are in lower case, and `ANY` stands for unknown ones."""

    columns: dict[Cause, set[str]] = field(default_factory=lambda: {c: set() for c in CAUSES})
    # Whether which rows it has, or any value at all, may follow the clock, chance or the schema.
    has_rows: bool = False


def spans_in(
    sql: str, adapter: str | None, stage: str, earlier: str | None, *, is_batched: bool = False
) -> list[Span]:
    """`earlier` is the SQL of an earlier compilation, if its Jinja may read the clock."""
    try:
        tokens = sqlglot.tokenize(sql, dialect_of(adapter))
    except SqlglotError:
        return []
    found: list[Span] = []
    for span in _spans(tokens, re.compile(rf"{stage}\w*", re.IGNORECASE), earlier):
        if is_batched and span.cause == "clock" and _OF_BATCH.fullmatch(sql, span.start, span.end):
            continue
        if not found or span.start >= found[-1].end or span.cause != found[-1].cause:
            found.append(span)
    return found


def _spans(tokens: Sequence[Token], stage: re.Pattern[str], earlier: str | None) -> Iterator[Span]:
    for place, token in enumerate(tokens):
        word, start, end = token.text.lower(), token.start, token.end + 1
        if token.token_type in (TokenType.STRING, TokenType.NUMBER):
            if stage.search(word):
                yield Span("schema", start, end, stage.sub("", word))
            elif earlier is not None and token.text not in earlier and OF_ONE_RUN.search(word):
                yield Span("clock", start, end, OF_ONE_RUN.sub("", word))
            continue
        is_member = place and tokens[place - 1].token_type in (TokenType.DOT, TokenType.ALIAS)
        if token.token_type == TokenType.IDENTIFIER or is_member:
            continue
        last = _end_of_call(tokens, place)
        call = " ".join(own.text.lower() for own in tokens[place : last + 1])
        if (word in CALLED and last > place) or (word in BARE and word != "tablesample"):
            yield Span("clock", start, tokens[last].end + 1, call)
        elif word in _GATHERS and last > place and not _is_ordered(tokens, place, last):
            # What follows the call, such as OVER, has to stay valid, so only its name goes.
            yield Span("order", start, end, word)


def _end_of_call(tokens: Sequence[Token], place: int) -> int:
    """The place of the bracket that closes this word's arguments, or else its own."""
    depth = 0
    for last in range(place + 1, len(tokens)):
        depth += {TokenType.L_PAREN: 1, TokenType.R_PAREN: -1}.get(tokens[last].token_type, 0)
        if depth <= 0:
            return last if last > place + 1 else place
    return place


def _is_ordered(tokens: Sequence[Token], first: int, last: int) -> bool:
    following = tokens[last + 1].text.lower() if last + 1 < len(tokens) else ""
    if following == "over":
        last = _end_of_call(tokens, last + 1)
    inside = (token.token_type for token in tokens[first:last])
    return following == "within" or TokenType.ORDER_BY in inside


def with_constants(sql: str, spans: Sequence[Span], cause: Cause, variant: int) -> str:
    """Replaces all but the gathering functions alike, and those of `cause` by the variant's."""
    pieces, done = [], 0
    for span in spans:
        is_varied = variant and span.cause == cause
        if span.start < done or (span.cause == "order" and cause != "order"):
            continue
        if span.cause == "order":
            text = "max" if is_varied else "min"
        else:
            text = f"'{re.sub(r'[^a-z0-9]', '_', span.text)}{'_varied' if is_varied else ''}'"
        pieces += [sql[done : span.start], text]
        done = span.end
    return "".join([*pieces, sql[done:]])


class Steadiness:
    """Of one side, as far as it has been built."""

    def __init__(
        self, version: Version, graph: Graph, stage: str, names: Mapping[str, str]
    ) -> None:
        """`names` has production's name for each of the stage's."""
        self._version, self._graph, self._stage, self._names = version, graph, stage, names
        self._sql = dict(version.sql)
        self._spans: dict[str, list[Span]] = {}
        self._cache: dict[str, Analysis] = {}
        self._analyser = cache(self._new_analyser)
        self._effects = cache(self._follow)

    def add(self, compiled: Mapping[str, str]) -> None:
        """Takes the SQL that dbt has run in the stage."""
        for node_id, sql in compiled.items():
            if (node := self._graph.node(node_id)).resource_type in WITH_SQL:
                asks = "run" in self._version.reads(node_id)
                earlier = self._version.sql.get(node_id, "") if asks else None
                self._sql[node_id] = sql
                self._spans[node_id] = spans_in(
                    sql,
                    self._graph.adapter_type,
                    self._stage,
                    earlier,
                    is_batched=node.is_microbatch,
                )
        self._analyser.cache_clear()
        self._effects.cache_clear()

    def of(self, node_id: str) -> Unsteady:
        found, above = Unsteady(), {node_id, *self._graph.ancestors(node_id)} & self._spans.keys()
        found.has_rows = any(_SAMPLES.search(self._sql[i]) for i in above)
        for cause in {span.cause for i in above for span in self._spans[i]}:
            effects, with_rows = self._effects(cause)
            found.columns[cause] = effects.get(node_id, Effect()).changed
            found.has_rows |= cause != "order" and not with_rows.isdisjoint(above)
        return found

    def analysis(self, node_id: str) -> Analysis:
        """With a constant for each clock, so that it is the same for two builds of the same SQL."""
        return self._analyser("clock", 0).of(node_id)

    def _new_analyser(self, cause: Cause, variant: int) -> Analyser:
        sql = self._sql | {
            i: renamed(with_constants(self._sql[i], spans, cause, variant), self._names)
            for i, spans in self._spans.items()
        }
        return Analyser(CompiledProject(self._graph, sql, self._version.columns), self._cache)

    def _follow(self, cause: Cause) -> tuple[dict[str, Effect], set[str]]:
        """The columns that follow the cause, and the nodes whose rows do."""
        analysers = self._analyser(cause, 0), self._analyser(cause, 1)
        effects: dict[str, Effect] = {}
        with_rows = set()
        for node in self._graph.in_order:
            has_own = any(span.cause == cause for span in self._spans.get(node.node_id, ()))
            if node.node_id not in self._spans or not (has_own or effects.keys() & node.parents):
                continue
            one, other = (analyser.of(node.node_id) for analyser in analysers)
            effect = difference(one, other)
            if inherit(effect, one, effects) or effect.rows or one.unknown:
                with_rows.add(node.node_id)
            if effect.changed:
                effects[node.node_id] = Effect(changed=effect.changed - {ANY})
        for analyser in analysers:
            self._cache |= analyser.used
        return effects, with_rows


def reached_columns(
    node_id: str, graph: Graph, sides: Sequence[Steadiness], measured: Mapping[str, Effect]
) -> Set[str]:
    """The columns whose formula is edited, or reads a column that came out different."""
    effects, inlined = dict(measured), graph.inlined(node_id)
    for own in (*(node.node_id for node in graph.in_order if node.node_id in inlined), node_id):
        old, new = (side.analysis(own) for side in sides)
        effect = replace(difference(old, new), rows=None)
        effect.changed |= effect.added
        inherit(effect, new, effects)
        effects[own] = effect
    return effects[node_id].changed
