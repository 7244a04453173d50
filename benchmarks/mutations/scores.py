"""Holds what dbt-obs said against what plain dbt did."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from benchmarks.mutations.judge import Verdict

UNNAMED = "nodes that failed or changed, and were not named"
FAILURES = "mutations that fail"
NOT_BREAKING = "failures not called breaking"
HARMLESS = "harmless mutations"
CRIED_WOLF = "harmless mutations called breaking"
NO_ANSWER = "mutations with no answer"
NAMED_WITH_NO_EDIT = "nodes named with no edit"
TABLES_DIFFER = "tables that differ under reuse"
STEADY = "models with no clock in or above them"
STEADY_REBUILT = "of those, not reused"

# DuckDB raises these for a value in a row, so no check without a scan could find them.
_FROM_ROWS = re.compile(r"(Conversion|Constraint|Out of Range|Invalid Input) Error(?!.*sniffing)")
_CLOCK = re.compile(
    r"(?i)\b(current_(date|time|timestamp)|localtime(stamp)?|"
    r"(now|today|get_current_time\w*|random|uuid\w*|gen_random_uuid)\s*\(|run_started_at|invocation_id)"
)
_TABLES = ("model.", "seed.", "snapshot.")


@dataclass
class Score:
    counts: Counter[str] = field(default_factory=Counter)
    # What went wrong, for a reader.
    misses: list[str] = field(default_factory=list)

    def miss(self, name: str, details: dict[str, str], count: int = 1) -> None:
        self.counts[name] += count
        self.misses += [f"{name}:", *(f"  {k}: {_line(v)}" for k, v in details.items())]


def _line(message: str) -> str:
    return " ".join(message.split())[:500]


def _ids(answer: dict[str, Any], *keys: str) -> set[str]:
    return {item.get("node_id") or "" for key in keys for item in answer.get(key, [])}


def score_impact(verdict: Verdict, answer: dict[str, Any] | str) -> Score:
    """The answer is impact's JSON, or what it printed instead."""
    score = Score()
    if isinstance(answer, str):
        if not re.search(r"does not (parse|compile)", answer):
            score.miss(NO_ANSWER, {"impact": answer[-500:], "dbt": verdict.refusal})
            return score
        answer = {"is_breaking": True, "refusal": answer}
    if not verdict.refusal and "refusal" not in answer:
        _score_names(score, verdict, answer)
    if verdict.refusal or verdict.errors:
        score.counts[FAILURES] += 1
        if not answer["is_breaking"]:
            errors = verdict.errors or {"dbt": verdict.refusal}
            score.miss(NOT_BREAKING, errors)
            score.counts[f"{NOT_BREAKING}: {_excuse(errors, answer)}"] += 1
    elif verdict.outcome.startswith("harmless"):
        score.counts[HARMLESS] += 1
        if answer["is_breaking"]:
            warnings = [w for w in answer.get("warnings", []) if w["severity"] == "breaking"]
            said = {str(w.get("node_id")): str(w) for w in warnings} or {"impact": str(answer)}
            score.miss(CRIED_WOLF, said | verdict.changed)
            for kind in {w.get("kind", "no kind") for w in warnings} or {"does not parse"}:
                score.counts[f"{CRIED_WOLF}: {kind}"] += 1
    else:
        score.counts[
            f"{verdict.outcome}, {'' if answer['is_breaking'] else 'not '}called breaking"
        ] += 1
    return score


def _score_names(score: Score, verdict: Verdict, answer: dict[str, Any]) -> None:
    named, warned = _ids(answer, "affected", "changes"), _ids(answer, "warnings")
    real = verdict.changed | verdict.later_errors | verdict.failed_tests | verdict.errors
    # A test is named with what it tests, since a build of that runs it.
    unnamed = {
        node_id: message
        for node_id, message in real.items()
        if node_id not in named
        and not (
            node_id in verdict.tested and {node_id, *verdict.tested[node_id]} & (named | warned)
        )
    }
    if unnamed:
        score.miss(UNNAMED, unnamed, len(unnamed))
    score.counts["tables and views named"] += sum(n.startswith(_TABLES) for n in named)
    score.counts["tables and views that failed or changed"] += sum(
        n.startswith(_TABLES) for n in real
    )


def _excuse(errors: dict[str, str], answer: dict[str, Any]) -> str:
    if all(_FROM_ROWS.search(message) for message in errors.values()):
        return "only from rows' values"
    return "said to be not checked" if errors.keys() & answer.get("not_checked", {}) else "unseen"


def score_no_edit(answer: dict[str, Any] | str) -> Score:
    score = Score()
    if isinstance(answer, str):
        score.miss(NO_ANSWER, {"impact": answer[-500:]})
    elif named := _ids(answer, "affected", "changes", "warnings"):
        score.miss(NAMED_WITH_NO_EDIT, dict.fromkeys(sorted(named), "is named"), len(named))
    return score


def score_share(manifest: dict[str, Any], statuses: dict[str, str]) -> Score:
    """How much a run reused with nothing changed."""
    nodes, score = manifest["nodes"], Score()
    texts = {k: f"{n.get('compiled_code')} {n.get('raw_code')}" for k, n in nodes.items()}
    clocks = {k for k, text in texts.items() if _CLOCK.search(re.sub("--.*", "", text))}
    below, waiting = set(clocks), list(clocks)
    while waiting:
        children = set(manifest["child_map"][waiting.pop()]) - below
        below |= children
        waiting += children
    models = {k: status == "reused" for k, status in statuses.items() if k.startswith("model.")}
    for name, left_out in (("models", set()), ("models with no clock in them", clocks)):
        score.counts[name] = len(models.keys() - left_out)
        score.counts[f"{name}: reused"] = sum(models[k] for k in models.keys() - left_out)
    score.counts[STEADY] = len(steady := sorted(models.keys() - below))
    if rebuilt := {k: statuses[k] for k in steady if not models[k]}:
        score.miss(STEADY_REBUILT, rebuilt, len(rebuilt))
    return score
