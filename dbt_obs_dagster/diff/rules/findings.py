"""What the counts of one table mean, given the columns and rows that follow the clock."""

from collections.abc import Sequence, Set

from msgspec import structs

from dbt_obs_dagster.diff.rules.answer import ModelDiff
from dbt_obs_dagster.diff.rules.unsteady import Unsteady
from dbt_obs_dagster.domain.project.column_lineage import ANY
from dbt_obs_dagster.domain.text import listed
from dbt_obs_dagster.lineage.rules.impact.effects import Effect

_WHY = {
    "schema": "it holds the name of a schema, which is another on each side",
    "clock": "it is made from the clock or a random value",
}


def asked_of(sides: Sequence[Unsteady]) -> tuple[dict[str, str], set[str]]:
    """The columns to leave out, each with its reason, and those to compare in any order.

    If only one side leaves the order open, that is a part of the edit.
    """
    left_out = {
        name: why
        for cause, why in _WHY.items()
        for side in sides
        for own, names in side.columns.items()
        for name in (names if own == cause else ())
    }
    return left_out, set.intersection(*(side.columns["order"] for side in sides))


def with_doubts(
    diff: ModelDiff, sides: Sequence[Unsteady], reached: Set[str], of_the_build: Sequence[str]
) -> ModelDiff:
    """`reached` are the columns that the edit may change, by lineage."""
    doubts, notes = list(of_the_build), list(diff.notes)
    hidden = [
        column.name
        for column in diff.columns
        if column.left_out and column.changed != 0 and reached & {column.name.lower(), ANY}
    ]
    if hidden and (diff.rows_before or diff.rows_after):
        doubts.append(f"The edit may change {listed(hidden)}, which cannot be compared.")
    if diff.rows_touched and any(side.has_rows for side in sides):
        doubts.append("Its rows follow the clock or chance, so some may differ with no edit.")
    unordered = asked_of(sides)[1]
    if names := [name for name in diff.inexact if name.lower() in unordered]:
        doubts.append(
            f"The characters of {listed(names)} are in another order, which may be chance."
        )
    if names := [c.name for c in diff.columns if c.name.lower() in unordered and not c.left_out]:
        notes.append(f"No order is given for {listed(names)}, so order does not count there.")
    if names := [name for name in diff.inexact if name.lower() not in unordered]:
        notes.append(f"Equal, but not to the last digit or character: {listed(names)}.")
    return _doubted(structs.replace(diff, notes=notes), list(dict.fromkeys(doubts)))


def with_earlier(diff: ModelDiff, first: ModelDiff) -> ModelDiff:
    """Keeps what was seen from nothing, which a run on a copy of production's rows would hide."""
    columns = [
        structs.replace(column, is_inexact=column.is_inexact or column.name in first.inexact)
        for column in diff.columns
    ]
    return structs.replace(diff, columns=columns)


def below(diff: ModelDiff, windowed: Set[str], partial: Set[str]) -> ModelDiff:
    """Takes the names of the tables above it that were built in part, or not as they would be."""
    doubts = list(diff.doubts)
    if windowed:
        doubts.append(f"It was built from only the last batches of {listed(sorted(windowed))}.")
    if partial:
        doubts.append(f"The edit may do more to {listed(sorted(partial))} above it than was built.")
    return _doubted(diff, doubts)


def _doubted(diff: ModelDiff, doubts: list[str]) -> ModelDiff:
    status = "unproven" if doubts and diff.status == "identical" else diff.status
    return structs.replace(diff, status=status, doubts=doubts)


def effect_of(diff: ModelDiff) -> Effect:
    """What was seen to differ, or cannot be ruled out, for the models below."""
    if diff.status == "new" or diff.rows_added or diff.rows_removed:
        return Effect(rows="its rows differ")
    return Effect(
        changed={
            column.name.lower()
            for column in diff.columns
            if column.is_reshaped
            or column.is_inexact
            or (column.changed != 0 and (diff.doubts or not column.left_out))
        }
    )
