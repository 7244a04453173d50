"""The names of the jobs that run dbt."""

from typing import Final

HOURLY: Final = "hourly"
NIGHTLY: Final = "nightly"
EXTERNAL: Final = "external"
# The cadence of models that an automation condition, or a job of the team's own, builds.
AUTOMATED: Final = "automated"
# The jobs that do not belong to a cadence.
ALL: Final = "all"
MANUAL: Final = "manual"
SOURCE_FRESHNESS: Final = "source_freshness"
# Stands for the job of an attempt that ran elsewhere.
INGESTED: Final = "ingested"
# The built-in cadences, most frequent first. External is last, as nothing promises that it runs.
CADENCES: Final = (HOURLY, NIGHTLY, EXTERNAL)
