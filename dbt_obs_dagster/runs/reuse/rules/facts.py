"""What a decision rests on. The types are stored, so only add fields, each with a default.

A fact says that a table in this state came from this code and these inputs. That stays true
whatever happens later, so a fact that is lost or out of date can only cause a build.
"""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.domain.project.session_states import Name
from dbt_obs_dagster.domain.project.table_states import TableState
from dbt_obs_dagster.domain.text import digest

Cause = Literal[
    "unchanged",
    "forced",
    "project_hook",
    "unseen_input",
    "volatile",
    "always_runs",
    "no_good_build",
    "code_changed",
    "input_changed",
    "input_unknown",
    "parent_built",
    "table_changed",
    "table_unknown",
    "new_day",
    "not_settled",
    "blocked",
]


class Reason(Struct, frozen=True, array_like=True):
    cause: Cause
    # A clause that can follow "It was built because".
    text: str


UNFINISHED = Reason("no_good_build", "its last run did not finish")
FAULTS = {
    "failure": Reason("no_good_build", "it failed last time"),
    "warning": Reason("no_good_build", "it warned last time"),
}


class Code(Struct, frozen=True, omit_defaults=True):
    """What can be told of a node without compiling it."""

    # While this stays the same, so do the node's compiled SQL and its configuration.
    digest: str
    doubts: tuple[Reason, ...] = ()
    # Whether its result also depends on its own table, as an incremental model's does.
    reads_itself: bool = False
    has_sql: bool = True
    # Whether compiling it asks the warehouse anything, and whether it asks which tables exist.
    inspects: bool = False
    looks_up: bool = False
    # Whether its build sends more than dbt's own statements: hooks, or the project's own macros.
    has_scripts: bool = False
    # Whether the project's own Jinja sends a query, and so can act on the answer.
    asks: bool = False
    sees_selection: bool = False
    type_words: tuple[str, ...] = ()
    # The tables, other than its own, that any branch of its Jinja may write.
    writes: tuple[Name, ...] = ()
    # A digest of what those writes follow from, and whether one run shows those of the next.
    scripts: str = ""
    repeats_writes: bool = True


class Verdict(Struct, frozen=True, omit_defaults=True):
    """What a node's statements show. `digest` saves parsing the same SQL again."""

    digest: str = ""
    doubts: tuple[Reason, ...] = ()
    reads_date: bool = False
    # Whether a query of its Jinja or its hooks reads rows, which may then decide its columns too.
    asks_rows: bool = False
    # The functions and types that it uses, and a digest of them and of the session's settings.
    names: tuple[str, ...] = ()
    context: str = ""
    # The tables that it names without `ref` or `source`.
    strays: tuple[Name, ...] = ()


class Mark(Struct, frozen=True, array_like=True):
    """A relation's state, in short."""

    columns: str
    # The rows of a table or the SQL of a view. None if that is not known exactly.
    content: str | None
    writes: str | None
    is_view: bool
    expires: bool = False

    @classmethod
    def of(cls, state: TableState) -> "Mark":
        columns = digest([(column.name, column.data_type) for column in state.columns])
        content = state.definition if state.is_view else state.token
        return cls(columns, content, state.write_mark, state.is_view, state.expires)


class Input(Struct, frozen=True, array_like=True):
    mark: Mark
    # The `version` of a model's fact, or '' if it had none.
    version: str
    has_policy: bool = False


class Fact(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The last run of a node or a hook."""

    # Why that run cannot be relied on. Nothing is then stated of its tables.
    fault: Reason | None = None
    verdict: Verdict = Verdict()
    code: str = ""
    attempt_id: str = ""
    # The last attempt that had to build it. Under `measure`, needless builds keep it.
    version: str = ""
    started_at: datetime | None = None
    duration_s: float | None = None
    table: Mark | None = None
    inputs: dict[str, Input] = {}
    # Whether a node that reads itself left its table as it found it.
    is_settled: bool = True
    # Whether a build that was judged needless gave other SQL or other rows after all.
    is_erratic: bool = False
    # The other tables that it has written for as long as its `Code.scripts` was this.
    writes: tuple[Name, ...] = ()
    scripts: str = ""

    def voided(self, fault: Reason) -> "Fact":
        """Keeps only what was learnt of the node's code, which a bad run does not change."""
        return Fact(fault=fault, verdict=self.verdict, writes=self.writes, scripts=self.scripts)


def unseen(text: str) -> Reason:
    """A doubt that the user can lift with `vouch_for`."""
    return Reason("unseen_input", text)


def is_scratch(name: Name) -> bool:
    """Whether it is a table that dbt makes and drops during a build."""
    return "__dbt_" in name[2]


def is_own(name: Name, node: Node) -> bool:
    database, *rest = node.table_key
    return is_scratch(name) or (node.is_asset and [*name[1:]] == rest and name[0] in ("", database))
