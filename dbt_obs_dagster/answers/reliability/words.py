"""The reliability figures in words, so that the command, the report and the digest agree."""

from collections.abc import Callable
from math import floor

from dbt_obs_dagster.answers.rules.reliability import Cause, FailingModel, Figures, SlowedModel
from dbt_obs_dagster.domain.text import counted, span

UNKNOWN = "-"


def on_time(figures: Figures | None) -> str:
    if not (figures and figures.builds_due):
        return UNKNOWN
    # It is rounded down, so that one miss in thousands is never shown as 100%.
    return f"{floor(1000 * figures.builds_on_time / figures.builds_due) / 10:g}%"


def incidents(figures: Figures | None) -> str:
    return UNKNOWN if not figures or figures.incidents is None else f"{figures.incidents:,}"


def recovery(figures: Figures | None) -> str:
    seconds = figures.median_recovery_s if figures else None
    return UNKNOWN if seconds is None else span(seconds)


def manual(figures: Figures | None) -> str:
    return f"{figures.manual_runs:,}" if figures else UNKNOWN


def manual_trouble(figures: Figures | None) -> str:
    """Returns '' if manual runs had none."""
    failures, opened = (figures.manual_failures, figures.manual_incidents) if figures else (0, 0)
    parts = [failures and f"{failures:,} failed", opened and counted(opened, "incident")]
    return ", ".join(part for part in parts if part)


def against(say: Callable[[Figures | None], str], now: Figures | None, then: Figures | None) -> str:
    return say(now) if say(then) == UNKNOWN else f"{say(now)} (was {say(then)})"


def failing(model: FailingModel) -> str:
    before = "" if model.failures_before is None else f" (was {model.failures_before:,})"
    return f"failed in {model.failures:,} of {counted(model.builds, 'build')}{before}"


def slowed(model: SlowedModel) -> str:
    return f"takes {span(model.median_s)} (was {span(model.median_before_s)})"


def cause(found: Cause) -> str:
    return f"had {counted(found.incidents, 'incident')} (was {found.incidents_before:,})"
