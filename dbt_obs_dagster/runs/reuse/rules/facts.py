"""What a decision rests on. The types are stored, so only add fields, each with a default.

A fact says that a table in this state came from this code and these inputs. That stays true
whatever happens later, so a fact that is lost or out of date can only cause a build.
"""

from datetime import datetime
from typing import Literal

from msgspec import Struct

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


class Verdict(Struct, frozen=True, omit_defaults=True):
    """What a node's compiled SQL shows. `digest` saves parsing the same SQL again."""

    digest: str = ""
    doubts: tuple[Reason, ...] = ()
    reads_date: bool = False


class Mark(Struct, frozen=True, array_like=True):
    """A relation's state, in short."""

    columns: str
    # The rows of a table or the SQL of a view. None if that is not known exactly.
    content: str | None
    writes: str | None
    is_view: bool

    @classmethod
    def of(cls, state: TableState) -> "Mark":
        columns = digest([(column.name, column.data_type) for column in state.columns])
        content = state.definition if state.is_view else state.token
        return cls(columns, content, state.write_mark, state.is_view)


class Input(Struct, frozen=True, array_like=True):
    mark: Mark
    # The `version` of a model's fact, or '' if it had none.
    version: str


class Fact(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A node's last run."""

    # Why that run cannot be relied on. The fields below `verdict` are then empty.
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


def unseen(text: str) -> Reason:
    """A doubt that the user can lift with `vouch_for`."""
    return Reason("unseen_input", text)
