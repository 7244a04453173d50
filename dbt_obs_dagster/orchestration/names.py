"""Job names and run tags that the two code locations share."""

from typing import Final

RECORD: Final = "record"
# What a Materialize click is recorded as.
AD_HOC: Final = "ad_hoc"

# On every run that we answer for; it names the deployment, as one Dagster may serve several.
DEPLOYMENT_TAG: Final = "dbt_obs/deployment"
JOB_TAG: Final = "dbt_obs/job"
WORKER_TAG: Final = "dbt_obs/worker"
FOREGROUND_TAG: Final = "dbt_obs/foreground"
# On a run that ended well without needing dbt, or that must not count as an attempt.
NO_ATTEMPT_TAG: Final = "dbt_obs/no_attempt"
# On a run whose load step failed: the manifest's id and the source's.
FAILED_LOAD_TAG: Final = "dbt_obs/failed_load"
ARRIVAL_TAG: Final = "dbt_obs/arrival"
