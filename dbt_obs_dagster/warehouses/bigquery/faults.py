"""BigQuery's transient errors. dbt keeps an error's text, and drops its reason."""

from dbt_obs_dagster.warehouses.facts import Faults, TransientError

# The client's own retries have run out, or a request or a script's statement is named first.
_BEFORE = (
    r"(?:(?:Timeout|Deadline) of [\d.]+s exceeded.*?last exception: )?"
    r"(?:\d{3} (?:[A-Z]+ \S+: )?|Query error: )?"
)

FAULTS = Faults(
    transient=(
        # rateLimitExceeded and jobRateLimitExceeded. A quota lasts too long to wait for.
        TransientError("a rate limit", rf"{_BEFORE}(?:Job e|E)xceeded rate limits", is_undone=True),
        TransientError(
            "a conflict with another transaction",
            rf"{_BEFORE}(?:Could not serialize access to table"
            r"|Transaction is aborted due to concurrent update)",
            is_undone=True,
        ),
        # backendError, internalError, jobBackendError and jobInternalError.
        TransientError(
            "an internal error",
            rf"{_BEFORE}(?:An internal error occurred|Error encountered during execution"
            r"|The job encountered an (?:internal )?error during execution)",
        ),
        TransientError(
            "an unavailable service", r"(?:.*?s exceeded.*?last exception: )?(?:429|50[0234]) "
        ),
        TransientError(
            "a lost connection",
            rf"{_BEFORE}(?:\(['\"]Connection (?:aborted|broken)|HTTPS?ConnectionPool\("
            r"(?!.*(?i:certificate)))",
        ),
    )
)
