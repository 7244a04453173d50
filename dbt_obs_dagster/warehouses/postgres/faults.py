"""Postgres's transient errors. dbt keeps no SQLSTATE, so these are the texts in English."""

from dbt_obs_dagster.warehouses.facts import Faults, TransientError

_CONNECTING = r"(?:connection to server .*?failed|could not connect to server): +"

FAULTS = Faults(
    transient=(
        TransientError("a deadlock", "deadlock detected", is_undone=True),
        TransientError(
            "a conflict with another transaction",
            r"could not serialize access|tuple concurrently (?:updated|deleted)"
            r"|canceling statement due to (?:lock timeout|conflict with recovery)",
            is_undone=True,
        ),
        TransientError(
            "a refused connection",
            rf"{_CONNECTING}(?:Connection (?:refused|timed out)|timeout expired|No route to host"
            r"|server closed the connection|FATAL: +(?:the database system is|sorry, too many"
            r"|too many connections|remaining connection slots|terminating connection))"
            r"|could not translate host name .*: Temporary failure",
            is_undone=True,
        ),
        TransientError(
            "a lost connection",
            r"(?:FATAL: +)?terminating connection (?:due to (?:administrator command|conflict)"
            r"|because of (?:crash|unexpected))|server closed the connection unexpectedly"
            r"|SSL SYSCALL error|SSL connection has been closed unexpectedly"
            r"|could not (?:receive data from|send data to) server|no connection to the server"
            r"|connection already closed",
        ),
    ),
    has_transactions=True,
    autocommit_key="autocommit",
)
