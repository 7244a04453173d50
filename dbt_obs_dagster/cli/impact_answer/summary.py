"""What a reviewer reads first. It fits on one screen, however large the change is."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from dbt_obs_dagster.domain.project.graph import node_from_id
from dbt_obs_dagster.domain.text import counted, listed, printable
from dbt_obs_dagster.lineage.rules.impact.answer import Affected, Hazard, Impact

TESTS = ("test", "unit_test")
TABLES = ("model", "seed", "snapshot")

_MOST_CAUSES = 6
_MOST_REASONS = 3
_NAME_WIDTH = 48
_MESSAGE_WIDTH = 190


class Cause(NamedTuple):
    """The warnings that say the same."""

    severity: str
    nodes: str
    whose: str
    message: str


class Table(NamedTuple):
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    # Whether an option asked for it, so that it is shown even if it does not fit on the screen.
    was_asked_for: bool = False


class Summary(NamedTuple):
    headline: str
    causes: list[Cause]
    # A sentence that counts the warnings that `causes` leaves out, or "".
    other_causes: str
    not_checked: list[str]
    exposures: str
    # Whether each warning and each reason is here in full.
    has_all_warnings: bool
    has_all_reasons: bool


def summary_of(impact: Impact) -> Summary:
    groups = _grouped(impact.warnings)
    causes = [
        Cause(
            group[0].severity,
            some(one.name for one in group),
            _whose(group),
            clipped(group[0].message, _MESSAGE_WIDTH),
        )
        for group in groups[:_MOST_CAUSES]
    ]
    reasons, has_all_reasons = _not_checked(impact)
    return Summary(
        _headline(impact),
        causes,
        _other_causes([one for group in groups[_MOST_CAUSES:] for one in group]),
        reasons,
        _exposures([one for one in impact.affected if one.resource_type == "exposure"]),
        len(causes) == len(impact.warnings)
        and all(len(one.message) <= _MESSAGE_WIDTH for one in impact.warnings),
        has_all_reasons,
    )


def clipped(text: str, width: int) -> str:
    """The text as one line of at most this many characters."""
    line = " ".join(printable(text).split())
    return line if len(line) <= width else f"{line[: width - 1]}…"


def some(names: Iterable[str], most: int = 3, width: int = 80) -> str:
    """Lists the first names, as many as fit, and counts the rest."""
    short = tuple(clipped(name, _NAME_WIDTH) for name in dict.fromkeys(names))
    while most > 1 and len(listed(short, most)) > width:
        most -= 1
    return listed(short, most)


def labels(node_ids: Iterable[str]) -> list[str]:
    return [node_from_id(node_id).label for node_id in node_ids]


def _headline(impact: Impact) -> str:
    if not (impact.changes or impact.affected or impact.warnings or impact.not_checked):
        return "Nothing has changed."
    kinds = [one.resource_type for one in impact.affected]
    counts = {
        "model": sum(kind in TABLES for kind in kinds),
        "test": sum(kind in TESTS for kind in kinds),
        "exposure": kinds.count("exposure"),
    }
    reached = ", ".join(counted(count, noun) for noun, count in counts.items() if count)
    verb = "affects" if len(impact.changes) == 1 else "affect"
    sentences = [f"{counted(len(impact.changes), 'change')} {verb} {reached or 'no model'}."]
    warnings = counted(len(impact.warnings), "warning")
    if breaking := [one.name for one in impact.warnings if one.severity == "breaking"]:
        sentences.append(f"It breaks {some(breaking)}.")
    elif impact.warnings and impact.not_checked:
        sentences.append(f"See {warnings}.")
    elif impact.warnings:
        sentences.append(f"Nothing is sure to break, but see {warnings}.")
    elif not impact.not_checked:
        sentences.append("Nothing breaks.")
    if count := len(impact.not_checked):
        sentences.append(f"{counted(count, 'node')} {'was' if count == 1 else 'were'} not checked.")
    return " ".join(sentences)


def _grouped(warnings: Sequence[Hazard]) -> list[list[Hazard]]:
    """Breaks come first. The kinds take turns, so that a frequent one hides no rare one."""
    groups: dict[tuple[str, str, str], list[Hazard]] = defaultdict(list)
    for one in warnings:
        groups[one.severity, one.kind, one.message].append(one)
    turns, ranked = Counter[tuple[str, str]](), []
    by_weight = sorted(groups.items(), key=lambda item: (-len(item[1]), not _whose(item[1])))
    for (severity, kind, _), group in by_weight:
        turns[severity, kind] += 1
        ranked.append(((severity != "breaking", turns[severity, kind]), group))
    return [group for _, group in sorted(ranked, key=lambda pair: pair[0])]


def _whose(nodes: Sequence[Hazard | Affected], most: int = 3) -> str:
    """The owners who have the most of these nodes come first. A domain stands in for none."""
    owners = Counter(owner for one in nodes for owner in one.owners or filter(None, [one.domain]))
    return some((owner for owner, _ in owners.most_common()), most, 20 * most)


def _other_causes(rest: Sequence[Hazard]) -> str:
    breaks = [one for one in rest if one.severity == "breaking"]
    counts = {"more break": len(breaks), "more warning": len(rest) - len(breaks)}
    text = " and ".join(counted(count, noun) for noun, count in counts.items() if count)
    whose = _whose(breaks or rest, 5)
    return text and (f"{text}, among them those of {whose}." if whose else f"{text}.")


def _not_checked(impact: Impact) -> tuple[list[str], bool]:
    by_reason: dict[str, list[str]] = defaultdict(list)
    for node_id, reason in impact.not_checked.items():
        by_reason[reason].append(node_id)
    groups = sorted(by_reason.items(), key=lambda item: -len(item[1]))
    shown, rest = groups[:_MOST_REASONS], groups[_MOST_REASONS:]
    lines = [f"{some(labels(ids), 3, 60)}: {clipped(reason, 130)}" for reason, ids in shown]
    if rest:
        count = sum(len(ids) for _, ids in rest)
        lines.append(f"{count:,} more, for {counted(len(rest), 'other reason')}.")
    whole = [f"{', '.join(labels(ids))}: {reason}" for reason, ids in groups]
    return lines, lines == whole


def _exposures(exposures: Sequence[Affected]) -> str:
    named = tuple(
        clipped(one.name, _NAME_WIDTH) + (f" ({whose})" if (whose := _whose([one], 2)) else "")
        for one in exposures
    )
    return listed(named, 4)
