"""Whether running a node again could repeat a write, going by the statements that dbt sent."""

import re
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from typing import NamedTuple

from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.domain.project.session_states import ANY_TABLE, Name
from dbt_obs_dagster.domain.sql_spans import statements_in, without_comments
from dbt_obs_dagster.runs.reuse.rules.facts import is_scratch
from dbt_obs_dagster.runs.rules.limits import IDEMPOTENT
from dbt_obs_dagster.sql.statements import pieces_of, writes_of
from dbt_obs_dagster.sql.words import is_harmless_hook

_REPLACED_WHOLE = ("table", "view", "seed", "materialized_view", "dynamic_table", "test", "unit")
_REPLACES_PARTITIONS = ("insert_overwrite", "microbatch")
_REPLACES_BY_KEY = ("merge", "delete+insert")
_COMMIT = re.compile(r"(commit|end)\b", re.IGNORECASE)
# Sent twice, these leave what they leave when sent once, whatever was written in between.
_ALWAYS_REPEATABLE = re.compile(
    r"""create\s+(\w+\s+){1,2}if\s+not\s+exists\b|create\s+(or\s+replace\s+)?(local\s+)?temp
    |create\s+or\s+replace\s+(secure\s+)?view\b|refresh\s+materialized\b|use\s|lock\s
    |set\s|alter\s+session\b""",
    re.IGNORECASE | re.VERBOSE,
)
# These may undo another node's work if they run again for the whole project.
_REPEATABLE_WITH_ITS_NODE = re.compile(
    r"delete\s|truncate\s|create\s+or\s+replace\s|drop\s+(\w+\s+){1,2}if\s+exists\b", re.IGNORECASE
)
# A query of no table is sent for what its function does.
_ONLY_CALLS = re.compile(
    r"select\s+(\*\s+from\s+)?[\w.\"]+\s*\((?!.*\bfrom\b)", re.IGNORECASE | re.DOTALL
)

# The warehouse's functions that may write, or None if it could not be asked.
Writers = Set[str] | None


class Sent(NamedTuple):
    sql: str
    has_succeeded: bool


@dataclass(frozen=True)
class BuildConfig:
    """How a model or a snapshot writes to its own table."""

    strategy: str | None = None
    has_key: bool = False
    # With predicates, a row whose key is there already may not be found, and is added again.
    has_predicates: bool = False
    hooks: Sequence[str] = ()


def may_have_committed(
    sent: Sequence[Sent], *, in_transaction: bool, last_is_undone: bool
) -> list[str]:
    """Returns those of a node's statements that may have taken effect.

    dbt logs a statement before it sends it, so a COMMIT that is not in the log was never sent.
    After one that is, each statement may commit by itself.
    """
    if sent and last_is_undone and not sent[-1].has_succeeded:
        # Of a script, only the statement that failed is undone.
        sent = sent if len(statements_in(sent[-1].sql)) > 1 else sent[:-1]
    pieces = (piece for statement in sent for piece in statements_in(statement.sql))
    if in_transaction and not any(map(_COMMIT.match, pieces)):
        return []
    return [statement.sql for statement in sent]


def repeated_write(
    node: Node, config: BuildConfig, committed: Sequence[str], writers: Writers = frozenset()
) -> str | None:
    """Says what a further try might write twice, as a clause, or returns None if nothing."""
    if (vouched := node.own_setting(IDEMPOTENT)) is True:
        return None
    is_idempotent = vouched is not False and _is_idempotent(node, config)
    for piece, name in _writes(committed, writers):
        is_its_table = name[2] == node.table_key[2] and name[1] in ("", node.table_key[1])
        if is_its_table and not is_idempotent:
            return "its write may have committed, and could add the same rows again"
        is_repeatable = name != ANY_TABLE and _REPEATABLE_WITH_ITS_NODE.match(piece)
        if not (is_its_table or is_scratch(name) or is_repeatable):
            return f"its write to {_named(name)} may have committed"
    return None


def repeated_hook(
    hook: Node, committed: Sequence[str], invocation_id: str | None, writers: Writers = frozenset()
) -> str | None:
    """The same for one of the project's hooks, which dbt runs again in each try.

    A hook that names dbt's invocation keeps a log of invocations, in which each try belongs.
    """
    if invocation_id and any(invocation_id in without_comments(sql) for sql in committed):
        return None
    who = f"the hook {hook.label}" if hook.is_hook else "a hook of the project"
    for _, name in _writes(committed, writers):
        if not is_scratch(name):
            return f"{who} would write to {_named(name)} again (see idempotent_hooks)"
    return None


def _writes(statements: Sequence[str], writers: Writers) -> Iterator[tuple[str, Name]]:
    for piece in (piece for sql in statements for piece in pieces_of(sql)):
        if writers is None and _ONLY_CALLS.match(piece):
            yield piece, ANY_TABLE
        elif not _ALWAYS_REPEATABLE.match(piece):
            yield from ((piece, name) for name in sorted(writes_of(piece, writers or frozenset())))


def _named(name: Name) -> str:
    return "an unknown table" if name == ANY_TABLE else name[2]


def _is_idempotent(node: Node, config: BuildConfig) -> bool:
    if node.materialized in _REPLACED_WHOLE:
        return True
    # A hook may add to the rows that the model keeps.
    if not all(map(is_harmless_hook, config.hooks)):
        return False
    if node.resource_type == "snapshot":
        return config.strategy in ("timestamp", "check")
    by_key = config.strategy in _REPLACES_BY_KEY and config.has_key and not config.has_predicates
    return node.materialized == "incremental" and (
        by_key or config.strategy in _REPLACES_PARTITIONS
    )
