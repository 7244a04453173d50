"""What an edit does to the rows, in a reviewer's words."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from math import isfinite
from typing import Any, NamedTuple

from dbt_obs_dagster.cli.impact_answer.summary import Table, clipped, labels
from dbt_obs_dagster.diff.rules.answer import ColumnDiff, Figures, ImpactOnData, ModelDiff
from dbt_obs_dagster.domain.statuses import outcome_of
from dbt_obs_dagster.domain.text import counted, listed
from dbt_obs_dagster.monitors.rules.values.query import has_a_level

_MOST_MODELS = 6
_MOST_REASONS = 3
_MOST_COLUMNS = 2
_MOST_SAMPLE_COLUMNS = 8


class Style(NamedTuple):
    """How a name, and any other text of the user's, is written."""

    name: Callable[[str], str] = lambda name: clipped(name, 60)
    text: Callable[[str], str] = lambda text: clipped(text, 200)


def headline(found: ImpactOnData) -> str:
    differing = sum(diff.status in ("differs", "new", "removed") for diff in found.diffs)
    unknown = len(found.not_compared) + sum(diff.status == "unproven" for diff in found.diffs)
    same = len(found.below_identical) + sum(diff.status == "identical" for diff in found.diffs)
    if differing:
        text = f"The data changes in {counted(differing, 'model')}."
    elif unknown:
        text = "No change of the data was seen." if found.diffs else "No data was compared."
    else:
        text = f"The data is identical in {counted(same, 'model')}." if same else "No data changes."
    if unknown and found.diffs:
        text += f" {counted(unknown, 'model')} could not be compared in full."
    return text


def lead(found: ImpactOnData, style: Style) -> Iterator[str]:
    """One line for each of the models that matter most, and for what else a reviewer must know."""
    shown = [diff for diff in found.diffs if diff.status != "identical"]
    yield from (sentence(diff, style) for diff in shown[:_MOST_MODELS])
    if rest := shown[_MOST_MODELS:]:
        yield f"Also: {listed((style.name(diff.name) for diff in rest), 5)}."
    if passing := [t.name for t in found.test_changes if outcome_of(t.after) == "success"]:
        yield f"Now passing: {listed(map(style.name, passing))}."
    for title, reasons in (("Not compared", found.not_compared), ("Not run", found.tests_not_run)):
        by_reason = defaultdict(list)
        for name, reason in zip(labels(reasons), reasons.values(), strict=True):
            by_reason[reason].append(style.name(name))
        groups = list(by_reason.items())
        for reason, names in groups[:_MOST_REASONS]:
            yield f"{title}: {listed(names, 3)}, because {style.text(reason).rstrip('.')}."
        if count := sum(len(names) for _, names in groups[_MOST_REASONS:]):
            yield f"{title}: {count:,} more, for other reasons."
    same = [diff.name for diff in found.diffs if diff.status == "identical"]
    if same and (shown or found.not_compared or found.below_identical):
        count = len(found.below_identical)
        spared = f", which spares {counted(count, 'model')} below" if count else ""
        yield f"Identical: {listed(map(style.name, same))}{spared}."


def sentence(diff: ModelDiff, style: Style) -> str:
    if diff.status == "new":
        clauses = [f"it is new, with {counted(diff.rows_after, 'row')}"]
    elif diff.status == "removed":
        clauses = [f"it is no longer built, and had {counted(diff.rows_before, 'row')}"]
    else:
        clauses = [_rows(diff), *_values(diff, style), *_shape(diff, style)]
    text = f"{style.name(diff.name)}: {'; '.join(clauses)}."
    if diff.exposures:
        names = listed(map(style.text, diff.exposures), 3)
        text += f" {names} {'reads' if len(diff.exposures) == 1 else 'read'} it."
    return " ".join([text, *map(style.text, diff.doubts)])


def _rows(diff: ModelDiff) -> str:
    total, changed = counted(diff.rows_before, "row"), diff.rows_changed
    if not diff.rows_touched:
        return f"none of {total} changes"
    if not diff.key and diff.rows_added and diff.rows_removed:
        verb = "is" if diff.rows_removed == 1 else "are"
        others = counted(diff.rows_added, "different row")
        return f"{diff.rows_removed:,} of {total} {verb} replaced by {others}"
    counts = {"change": changed, "added": diff.rows_added, "removed": diff.rows_removed}
    clauses: list[str] = []
    for what, count in ((what, count) for what, count in counts.items() if count):
        if what == "change":
            verb = "changes" if count == 1 else "change"
        else:
            verb = f"{'is' if count == 1 else 'are'} {what}"
        if clauses:
            clauses.append(f"{count:,} {verb}")
        elif what == "added":
            clauses.append(f"{counted(count, 'row')} {verb} to {diff.rows_before:,}")
        else:
            clauses.append(f"{count:,} of {total} {verb}")
    return ", ".join(clauses)


def _values(diff: ModelDiff, style: Style) -> Iterator[str]:
    """The sums that move most come first, and then the columns with the most changes."""
    both = [c for c in diff.columns if c.before and c.after and not c.left_out]
    moves = {c.name: move for c in both if diff.rows_touched and (move := _move(diff, c))}
    ranked = sorted(both, key=lambda c: (-abs(moves.get(c.name, 0)), -(c.changed or 0)))
    told = [column for column in ranked if column.changed or column.name in moves]
    for column in told[:_MOST_COLUMNS]:
        assert column.before
        assert column.after
        name, was, now = style.name(column.name), column.before, column.after
        if (now.null_rate or 0) > (was.null_rate or 0) and column.changed:
            yield f"{name} is null in {_share(now.null_rate)}, up from {_share(was.null_rate)}"
        elif move := moves.get(column.name, 0):
            size = _share(abs(move)) if isfinite(move) else f"from 0 to {_number(now.sum)}"
            yield f"{name} {'rises' if move > 0 else 'falls'} {size}"
        else:
            yield f"{name} changes in {column.changed:,}"
    if rest := told[_MOST_COLUMNS:]:
        yield f"{counted(len(rest), 'more column')} {'differs' if len(rest) == 1 else 'differ'}"


def _move(diff: ModelDiff, column: ColumnDiff) -> float:
    """By what share of itself the column's sum moves."""
    assert column.before
    assert column.after
    is_steady = column.changed == 0 and not (diff.rows_added or diff.rows_removed)
    if is_steady or column.is_masked or column.name in diff.key:
        return 0
    if not all(has_a_level(column.name, own.type) for own in (column.before, column.after)):
        return 0
    was, now = (float(own.sum or 0) for own in (column.before, column.after))
    if not (isfinite(was) and isfinite(now)) or abs(now - was) <= 1e-9 * abs(was):
        return 0
    return (now - was) / abs(was) if was else now * float("inf")


def _shape(diff: ModelDiff, style: Style) -> Iterator[str]:
    def names(columns: list[ColumnDiff]) -> str:
        return listed((style.name(column.name) for column in columns), 3)

    if added := [column for column in diff.columns if not column.before]:
        yield f"it gains {names(added)}"
    if removed := [column for column in diff.columns if not column.after]:
        yield f"it loses {names(removed)}"
    retyped = [column for column in diff.columns if column.is_retyped]
    if len(retyped) == 1:
        yield f"{names(retyped)} goes from {style.text(_both(retyped[0], lambda f: f.type))}"
    elif retyped:
        yield f"{names(retyped)} have other types"
    if renamed := [column for column in diff.columns if column.was_named]:
        yield f"the case of {names(renamed)} is another"
    if diff.is_reordered:
        yield "its columns are in another order"
    if diff.moves:
        old, new = (style.text(re.sub(r'["`]', "", name)) for name in diff.moves)
        yield f"it moves to {new}, and {old} is no longer built"


def _share(share: float | None) -> str:
    if share is None:
        return ""
    percent = 100 * share
    return f"{percent:,.1f}%".replace(".0%", "%") if percent >= 0.1 else f"{percent:.1g}%"


def _number(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.12g}"
    return "" if value is None else f"{value:,}" if isinstance(value, int) else str(value)


def _both(column: ColumnDiff, text: Callable[[Figures], str], link: str = " to ") -> str:
    texts = [text(own) for own in (column.before, column.after) if own]
    return link.join(text or "none" for text in dict.fromkeys(texts)) if any(texts) else ""


def tables_of(found: ImpactOnData) -> Iterator[Table]:
    rows = [
        [
            diff.name,
            diff.status,
            *map(
                _number, (diff.rows_before, diff.rows_added, diff.rows_removed, diff.rows_changed)
            ),
            ", ".join(diff.key) or ("" if diff.status in ("new", "removed") else "whole rows"),
        ]
        for diff in found.diffs
    ]
    yield Table("Rows", ("model", "result", "before", "added", "removed", "changed", "key"), rows)
    rows = [
        [diff.name, column.name, _changed(column), *_figures(column)]
        for diff in found.diffs
        for column in diff.columns
        if diff.status in ("differs", "unproven") and _is_worth_a_row(diff, column)
    ]
    yield Table("Columns", ("model", "column", "changed", "sum", "nulls", "range"), rows)
    yield from (_samples(diff) for diff in found.diffs if diff.samples)
    rows = [
        [
            test.name,
            _result(test.before, test.failures_before),
            _result(test.after, test.failures_after),
        ]
        for test in found.test_changes
    ]
    yield Table("Tests with another result", ("test", "before", "after"), rows)
    reasons = found.not_compared | found.tests_not_run
    if (
        len(set(reasons.values())) > _MOST_REASONS
        or any(len(why) > 200 for why in reasons.values())
        or len(reasons) > 3
    ):
        rows = [list(pair) for pair in zip(labels(reasons), reasons.values(), strict=True)]
        yield Table("Not compared or not run", ("node", "because"), rows)
    pairs = zip(labels(found.kept), found.kept.values(), strict=True)
    rows = [[name, before or "", after or ""] for name, (before, after) in pairs]
    yield Table("Kept tables", ("model", "before", "after"), rows, was_asked_for=True)


def _is_worth_a_row(diff: ModelDiff, column: ColumnDiff) -> bool:
    if column.is_reshaped or column.left_out:
        return column.is_reshaped or bool(diff.doubts)
    has_other_rows = diff.rows_added or diff.rows_removed
    return bool(column.changed or (has_other_rows and column.before != column.after))


def _changed(column: ColumnDiff) -> str:
    if not (column.before and column.after):
        return f"{'added' if column.after else 'removed'}, {_both(column, lambda f: f.type)}"
    count = "left out" if column.left_out else _number(column.changed)
    if not column.is_retyped:
        return count
    types = f"its type, from {_both(column, lambda f: f.type)}"
    return f"{count}, and {types}" if column.changed or column.left_out else types


def _figures(column: ColumnDiff) -> list[str]:
    def extent(own: Figures) -> str:
        return "" if own.min is None else f"{_number(own.min)} … {_number(own.max)}"

    nulls = _both(column, lambda own: _share(own.null_rate), " → ")
    if column.is_masked:
        return ["masked", nulls, "masked"]
    return [_both(column, lambda own: _number(own.sum), " → "), nulls, _both(column, extent, " → ")]


def _samples(diff: ModelDiff) -> Table:
    """The key and what changed come first."""
    changed = [column.name for column in diff.columns if column.changed]
    names = [
        name
        for name in dict.fromkeys([*diff.key, *changed, *diff.samples[0].values])
        if name in diff.samples[0].values
    ]
    names = names[:_MOST_SAMPLE_COLUMNS]
    rows = [
        [row.change, *("NULL" if row.values[n] is None else str(row.values[n]) for n in names)]
        for row in diff.samples
    ]
    return Table(f"Sample rows of {diff.name}", ("row", *names), rows, was_asked_for=True)


def _result(status: str | None, failures: int | None) -> str:
    return f"{status}, {counted(failures, 'row')}" if failures else status or "not there"


def remarks(found: ImpactOnData) -> Iterator[str]:
    """How it was compared. Models of which the same is to be said share a line."""
    said: dict[str, list[str]] = defaultdict(list)
    for diff in found.diffs:
        left_out = defaultdict(list)
        for column in diff.columns:
            left_out[column.left_out].append(column.name)
        reasons = [f"Left out {listed(names)}, as {why}." for why, names in left_out.items() if why]
        for text in filter(None, (*reasons, diff.start, *diff.notes)):
            said[text].append(diff.name)
    yield from (f"{listed(names, 3)}: {text}" for text, names in said.items())
