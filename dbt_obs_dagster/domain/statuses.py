"""What dbt's statuses and commands mean. dbt's own are stored exactly as it reports them."""

from typing import Final, Literal

AttemptStatus = Literal["success", "failed", "canceled", "killed", "timed_out"]
Outcome = Literal["success", "warning", "failure", "skipped", "interrupted", "unknown"]
SUCCEEDED: Final = ("success", "warning")

INTERRUPTED: Final = "interrupted"
REUSED: Final = "reused"
TIMED_OUT: Final = "timed_out"
HELD: Final = "held"
# It was built in the stage, and a failure kept it from being published.
REJECTED: Final = "rejected"
ROLLED_BACK: Final = "rolled_back"
# With one of these, dbt-obs left earlier rows in the node's table. It is neither built nor failed,
# and its result's `kept_by` names the cause, if that is a node.
KEPT_BACK: Final = (HELD, REJECTED, ROLLED_BACK)
# The endings of an attempt that may have stopped dbt before it had reached every node.
CUT_SHORT: Final = ("killed", "canceled", TIMED_OUT)
FRESHNESS: Final = "source freshness"
# The command of an attempt that ended in the load of a landed file, before dbt was reached.
LOAD: Final = "load"
# The command of an attempt in which dbt-obs restores a table, and dbt is not started.
ROLLBACK: Final = "rollback"

_OUTCOMES: dict[str, Outcome] = {
    "success": "success",
    "pass": "success",
    "no-op": "success",
    REUSED: "success",
    "warn": "warning",
    "error": "failure",
    "fail": "failure",
    "runtime error": "failure",
    "partial success": "failure",
    TIMED_OUT: "failure",
    "skipped": "skipped",
    **dict.fromkeys(KEPT_BACK, "skipped"),
    INTERRUPTED: "interrupted",
}

KNOWN_STATUSES: Final = tuple(_OUTCOMES)

# These commands write run results too, with `success` for nodes that were only compiled.
_COMPILE_ONLY = frozenset({"compile", "docs generate", "parse", "list", "ls", "show"})


def outcome_of(status: str) -> Outcome:
    return _OUTCOMES.get(status.lower(), "unknown")


def executes_nodes(command: str | None) -> bool:
    return command not in _COMPILE_ONLY
