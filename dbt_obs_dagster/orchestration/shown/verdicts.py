"""What the commands say of each asset, in the form of a check's result. It reads the archive."""

import shlex
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import dagster as dg

from dbt_obs_dagster.answers.health import arranged, health_in_archive
from dbt_obs_dagster.answers.on_call import OnCallLookup
from dbt_obs_dagster.answers.rules.explain import STATES, Explainer, Explanation
from dbt_obs_dagster.answers.rules.notes import hold_note, retry_notes
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.contents.dagster_facts import KeyPath
from dbt_obs_dagster.domain.text import code_block, shortened
from dbt_obs_dagster.monitors.rules.results import Check, Gap, Result, check_of
from dbt_obs_dagster.monitors.stored import standing_of
from dbt_obs_dagster.orchestration.names import STATUS_CHECK
from dbt_obs_dagster.orchestration.shown.metadata import paragraph
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.store.marts.rows import NodeHealth, TargetHealth

BLAMED_RUN = "run"
# In these states nothing has happened to the node that a check could speak of.
_UNTRIED = ("never_built", "unknown")
_GRAVEST_FIRST = (*(state for state in STATES if state != "ok"), "unknown", "ok")
_LONGEST_TEXT = 1500


@dataclass(frozen=True)
class Verdict:
    key: dg.AssetCheckKey
    target: TargetHealth
    explanation: Explanation
    monitors: Check | None
    gaps: list[Gap]
    # In Markdown. Whenever the verdict changes, so does this or `blamed_run`.
    description: str

    @property
    def row(self) -> NodeHealth:
        return self.target.health[self.explanation.node_id]

    @property
    def has_anomaly(self) -> bool:
        return self.monitors is not None and not self.monitors.passed

    @property
    def is_known(self) -> bool:
        return self.explanation.state not in _UNTRIED or self.monitors is not None

    @property
    def passed(self) -> bool:
        return self.explanation.state in ("ok", "unknown") and not self.has_anomaly

    @property
    def is_at_fault(self) -> bool:
        """Only this turns an asset red. One that waits for another only warns."""
        return self.explanation.state in ("failing", "rejected")

    @property
    def blamed_run(self) -> str | None:
        """The Dagster run in which the root cause showed."""
        root = next(iter(self.explanation.reasons), None)
        attempt = root and (root.elsewhere or self.target).attempts.get(root.attempt_id or "")
        return attempt.dagster_run_id if attempt else None

    @property
    def failed_in(self) -> str | None:
        """The Dagster run of the node's last build, if that began and did not succeed."""
        row = self.row
        # Canceling a later build does not end a failure.
        attempt = self.target.attempts.get(row.failure_attempt_id or row.last_attempt_id or "")
        has_failed = row.last_outcome in ("failure", "interrupted")
        return attempt.dagster_run_id if attempt and has_failed else None


class Verdicts:
    def __init__(self, settings: Settings, archive: Archive) -> None:
        self._archive = archive
        found = arranged(settings, health_in_archive(settings, archive)[0])
        self._targets = {own.scope: own for own in found}

    def of(self, project: Settings, paths: Mapping[str, KeyPath]) -> list[Verdict]:
        """Returns one for each asset whose node is recorded, with the problems first."""
        profile, now = Profile.of(project), datetime.now(UTC)
        if (target := self._targets.get((profile.project_name, profile.target_name))) is None:
            return []
        explainer, standing = Explainer(target), standing_of(self._archive, target.scope)
        # Several sources can be one asset.
        nodes = defaultdict(list)
        for node_id in sorted(paths.keys() & target.health.keys()):
            nodes[paths[node_id]].append(node_id)
        verdicts = []
        for path, ids in nodes.items():
            worst = min(map(explainer.explain, ids), key=lambda e: _GRAVEST_FIRST.index(e.state))
            results = [result for i in ids for result in standing.results.get(i, ())]
            monitors = check_of(results)
            paragraphs = [
                worst.sentence,
                *retry_notes(target, worst.node_id, now),
                hold_note(target, worst.node_id),
                _of_monitors(results, monitors, worst.sentence),
            ]
            verdicts.append(
                Verdict(
                    dg.AssetCheckKey(dg.AssetKey(path), project.dagster_name(STATUS_CHECK)),
                    target,
                    worst,
                    monitors,
                    [gap for i in ids for gap in standing.gaps.get(i, ())],
                    "\n\n".join(paragraph(text) for text in paragraphs if text),
                )
            )
        return sorted(verdicts, key=lambda verdict: verdict.passed)

    def check_fields(self, verdict: Verdict) -> dict[str, Any]:
        severity = (
            dg.AssetCheckSeverity.ERROR if verdict.is_at_fault else dg.AssetCheckSeverity.WARN
        )
        metadata = {"state": verdict.explanation.state} | self._of_cause(verdict) | _watch(verdict)
        return {
            "asset_key": verdict.key.asset_key,
            "check_name": verdict.key.name,
            "passed": verdict.passed,
            "severity": severity,
            "description": verdict.description,
            "metadata": {label: value for label, value in metadata.items() if value},
        }

    def _of_cause(self, verdict: Verdict) -> dict[str, Any]:
        if not verdict.explanation.reasons:
            return {}
        root = verdict.explanation.reasons[0]
        at_root = root.elsewhere or verdict.target
        culprit = at_root.health.get(root.culprit or root.root)
        change = self._on_call.of(verdict.target, verdict.row.node_id, root, []).change
        has_rows = culprit and culprit.resource_type == "test" and culprit.last_status == "fail"
        return {
            "cause": verdict.explanation.cause,
            "error": root.error and shortened(root.error.strip(), _LONGEST_TEXT),
            BLAMED_RUN: verdict.blamed_run and dg.MetadataValue.dagster_run(verdict.blamed_run),
            "what changed": change and change.summary,
            "edit": change and change.diff and dg.MetadataValue.md(code_block(change.diff, "diff")),
            "data above": change and "; ".join(change.data),
            "commit": change and change.commit,
            "failing rows": culprit
            and has_rows
            and f"dbt-obs show {shlex.quote(culprit.name)} --rows",
            "repair": f"{root.remedy}, then: {root.command}" if root.remedy else root.command,
        }

    @cached_property
    def _on_call(self) -> OnCallLookup:
        # What is behind a slowdown would take the store, and is no cause of a failure.
        return OnCallLookup(self._archive, lambda *_: None)


def _of_monitors(results: list[Result], monitors: Check | None, said: str) -> str | None:
    if monitors:
        return None if monitors.description == said else f"Monitors: {monitors.description}"
    return "Its monitors are still learning, and have no verdict yet." if results else None


def _watch(verdict: Verdict) -> dict[str, Any]:
    """Figures that pass change with every look, and a result is reported only on a new verdict."""
    shown = {"not watched": "; ".join(f"{gap.what}: {gap.why}" for gap in verdict.gaps)}
    figures = verdict.monitors.metadata if verdict.monitors and verdict.has_anomaly else {}
    # Dagster sorts the labels, so the prefix keeps them together.
    return {f"monitors: {label}": words for label, words in figures.items()} | shown
