"""Job names and run tags that the two code locations share."""

from typing import Final

RECORD: Final = "record"
DOCS: Final = "docs"
CATALOG: Final = "catalog"
REPORT: Final = "report"
LOADED_SOURCES: Final = "loaded_sources"
MANUAL_OP: Final = "dbt_command"
STATUS_CHECK: Final = "dbt_obs_status"
# The job name under which a click on Materialize is recorded.
AD_HOC: Final = "ad_hoc"

# dbt's own output is what a person at the terminal wants, and we report errors ourselves.
QUIET_CONSOLE: Final = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}

# Dagster's tags for a run's one partition, and for the first and last of a range.
PARTITION_TAGS: Final = (
    "dagster/partition",
    "dagster/asset_partition_range_start",
    "dagster/asset_partition_range_end",
)
# This tag is on the runs that earlier releases made only to correct what the UI shows.
SHOWS_TAG: Final = "dbt_obs/shows"
# This tag is on our runs and ops. It names the deployment, as one Dagster may serve several.
DEPLOYMENT_TAG: Final = "dbt_obs/deployment"
JOB_TAG: Final = "dbt_obs/job"
WORKER_TAG: Final = "dbt_obs/worker"
SELECTOR_TAG: Final = "dbt_obs/selector"
# The project's name under `projects`, in a deployment that has several.
PROJECT_TAG: Final = "dbt_obs/project"
# The time of the tick that started the run, in ISO 8601. Vars can use it.
SCHEDULED_TIME_TAG: Final = "dbt_obs/scheduled_time"
# The id of the run that this one retries. Only that run's failed, interrupted and blocked nodes run
# again.
RETRY_TAG: Final = "dbt_obs/retry_of"
# This tag is on a run started at a terminal, and holds the user's login name.
FOREGROUND_TAG: Final = "dbt_obs/foreground"
# This tag is on a run that made no attempt, such as a refused launch or a dry run. It holds the
# exit code. It is also on a step of ours that never makes one.
NO_ATTEMPT_TAG: Final = "dbt_obs/no_attempt"
# This tag is on a run whose load step failed. It holds the manifest's id and the source's id.
FAILED_LOAD_TAG: Final = "dbt_obs/failed_load"
# With this tag set to `true`, a run builds everything, whatever `reuse` says.
NO_REUSE_TAG: Final = "dbt_obs/no_reuse"
# With this tag set to `true`, a run builds what `hold` would keep back.
NO_HOLD_TAG: Final = "dbt_obs/no_hold"
ARRIVAL_TAG: Final = "dbt_obs/arrival"
