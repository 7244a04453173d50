"""Job names and run tags that the two code locations share."""

from typing import Final

RECORD: Final = "record"
DOCS: Final = "docs"
CATALOG: Final = "catalog"
REPORT: Final = "report"
MANUAL_OP: Final = "dbt_command"
# What a Materialize click is recorded as.
AD_HOC: Final = "ad_hoc"

# On every run that we answer for; it names the deployment, as one Dagster may serve several.
DEPLOYMENT_TAG: Final = "dbt_obs/deployment"
JOB_TAG: Final = "dbt_obs/job"
WORKER_TAG: Final = "dbt_obs/worker"
SELECTOR_TAG: Final = "dbt_obs/selector"
# The run whose failed, interrupted and blocked nodes are all that this one runs.
RETRY_TAG: Final = "dbt_obs/retry_of"
# On a run started at a terminal: the login name.
FOREGROUND_TAG: Final = "dbt_obs/foreground"
# On a run that is no attempt, such as a refused launch or a dry run: the exit code for it.
NO_ATTEMPT_TAG: Final = "dbt_obs/no_attempt"
# On a run whose load step failed: the manifest's id and the source's.
FAILED_LOAD_TAG: Final = "dbt_obs/failed_load"
ARRIVAL_TAG: Final = "dbt_obs/arrival"
