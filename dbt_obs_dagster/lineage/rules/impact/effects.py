"""What becomes different in one node's table, and which of its inputs makes it so."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from dbt_obs_dagster.domain.project.column_lineage import ANY
from dbt_obs_dagster.lineage.rules.impact.versions import Table
from dbt_obs_dagster.sql.analysis import NAMELESS, ROWS, Analysis, Input


@dataclass
class Effect:
    # Why any value in any row may differ, or None if the same rows stay.
    rows: str | None = None
    # `ANY` among these stands for all the columns whose names are unknown.
    changed: set[str] = field(default_factory=set)
    added: set[str] = field(default_factory=set)
    removed: set[str] = field(default_factory=set)
    is_reordered: bool = False
    # The changed columns whose type differs, each with the two types in words.
    retyped: dict[str, str] = field(default_factory=dict)
    # The parents' columns through which the changed ones change.
    through: set[Input] = field(default_factory=set)

    def __bool__(self) -> bool:
        return bool(self.rows) or self.changes_columns

    @property
    def changes_columns(self) -> bool:
        return bool(self.changed or self.added or self.removed or self.is_reordered)

    def touches(self, column: str) -> bool:
        if self.rows or column == ROWS:
            return bool(self.rows)
        if column == ANY:
            return self.changes_columns
        differing = (self.changed, self.added, self.removed)
        return ANY in self.changed or any(column in names for names in differing)


def touched(inputs: Iterable[Input], effects: Mapping[str, Effect]) -> list[Input]:
    return [(i, column) for i, column in inputs if i in effects and effects[i].touches(column)]


def difference(old: Analysis, new: Analysis) -> Effect:
    """What differs between two analyses of a node, even if all its inputs hold the same values."""
    effect = Effect(
        rows="its joins, filters, grouping or order changed" if old.rows != new.rows else None,
        changed={n for n, formula in new.columns.items() if old.columns.get(n, formula) != formula},
        added=new.columns.keys() - old.columns.keys(),
        removed=old.columns.keys() - new.columns.keys(),
    )
    kept = [[n for n in a.columns if n in b.columns] for a, b in ((old, new), (new, old))]
    effect.is_reordered = kept[0] != kept[1]
    unnamed = [[(rest.node_id, rest.formula) for rest in one.rest] for one in (old, new)]
    if unnamed[0] != unnamed[1]:
        effect.changed.add(ANY)
        return effect
    for was, now in zip(old.rest, new.rest, strict=True):
        effect.removed |= set(now.hidden) - set(was.hidden) - new.columns.keys()
        effect.added |= set(was.hidden) - set(now.hidden) - old.columns.keys()
        # A name that goes from the unknown columns to the listed ones, or back, was there before.
        replaced = (effect.added & set(now.hidden)) - set(was.hidden)
        replaced |= (effect.removed & set(was.hidden)) - set(now.hidden)
        effect.changed |= replaced
        effect.added -= replaced
        effect.removed -= replaced
    return effect


def inherit(effect: Effect, new: Analysis, effects: Mapping[str, Effect]) -> list[Input]:
    """Adds the columns that change with their inputs. Returns the inputs that change the rows."""
    for name, formula in new.columns.items():
        if (found := touched(formula.inputs, effects)) and name not in effect.added:
            effect.changed.add(name)
        effect.through.update(found)
    for rest in new.rest:
        if found := touched(rest.formula.inputs, effects):
            effect.changed.add(ANY)
            effect.through.update(found)
        if rest.node_id and (parent := effects.get(rest.node_id)):
            effect.is_reordered |= parent.is_reordered
            for own, theirs in (
                (effect.changed, parent.changed | ({ANY} if parent.rows else set())),
                (effect.added, parent.added),
                (effect.removed, parent.removed),
            ):
                own.update(passed := theirs - set(rest.hidden))
                effect.through.update((rest.node_id, name) for name in passed)
    return touched(new.rows.inputs, effects)


def with_bound_columns(effect: Effect, old: Table, new: Table) -> None:
    """Puts the warehouse's word on which columns come and go in the place of ours."""
    was, now = ({column.name.lower(): column for column in table} for table in (old, new))
    if (len(was), len(now)) != (len(old), len(new)):
        # Some names differ only in their case, and only our analysis keeps those apart.
        effect.changed |= {ANY} if old != new else set()
        return
    kept = [name for name in now if name in was]
    effect.changed |= (effect.added | effect.removed).intersection(kept)
    effect.changed |= {name for name in kept if was[name] != now[name]}
    # An incremental model above it may hold a column back until it is fully refreshed.
    later = {name for name in effect.added - now.keys() if not name.startswith(NAMELESS)}
    effect.added, effect.removed = (now.keys() - was.keys()) | later, was.keys() - now.keys()
    effect.is_reordered |= kept != [name for name in was if name in now]
    effect.retyped = {
        name: f"{was[name].data_type} to {now[name].data_type}"
        for name in kept
        if was[name].data_type != now[name].data_type
    }
