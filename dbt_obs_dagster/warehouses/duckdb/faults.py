"""DuckDB's transient errors."""

from dbt_obs_dagster.warehouses.facts import Faults, TransientError

FAULTS = Faults(
    transient=(
        TransientError(
            "a lock on the database's file",
            r"IO Error: Could not set lock on file .*Conflicting lock is held",
            is_undone=True,
        ),
        TransientError(
            "a conflict with another transaction",
            r"TransactionContext Error: (?:Failed to commit: )?(?:Catalog write-write conflict"
            r"|Conflict on (?:tuple deletion|update)|Transaction conflict)",
            is_undone=True,
        ),
    ),
    has_transactions=True,
    autocommit_key="disable_transactions",
)
