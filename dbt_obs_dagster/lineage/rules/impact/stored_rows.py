"""What a change does to the rows that an incremental model, a snapshot or a seed has stored."""

from collections.abc import Iterator, Set
from dataclasses import dataclass

from dbt_obs_dagster.domain.project.fingerprints import NodeFingerprint
from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.domain.text import listed
from dbt_obs_dagster.lineage.rules.impact.answer import Finding
from dbt_obs_dagster.lineage.rules.impact.edits import STORES_NO_ROWS, Edit
from dbt_obs_dagster.lineage.rules.impact.effects import Effect
from dbt_obs_dagster.lineage.rules.impact.kept_tables import (
    BY_KEY,
    INCREMENTAL_BRANCH,
    KEEP_THEIR_QUERY,
    keeps_table,
    keys_of,
    on_schema_change,
    snapshot_columns,
    strategy_of,
)
from dbt_obs_dagster.lineage.rules.impact.versions import NEEDS_REFRESH, Bound, types_of
from dbt_obs_dagster.sql.words import volatile_word
from dbt_obs_dagster.warehouses.facts import Builds


@dataclass(frozen=True)
class StoredRows:
    """A table that both versions have."""

    node: Node
    old: NodeFingerprint
    new: NodeFingerprint
    edit: Edit
    effect: Effect
    bound: Bound
    builds: Builds
    # The names that the models above it give to values from the clock.
    clock_columns: Set[str]

    @property
    def _was(self) -> str | None:
        return self.old.config.get("materialized")

    def _edited(self, *keys: str) -> list[str]:
        return [p.name for p in self.edit.parts if p.kind == "config" and p.name in keys]

    @property
    def needs_full_refresh(self) -> bool:
        """Whether an ordinary build would leave it with old rows or old columns."""
        effect = self.effect
        if self.edit.moves or not keeps_table(self.node):
            return False
        if self.node.resource_type == "seed":
            is_shifted = effect.is_reordered and self.builds.loads_seeds_by_position
            return bool(
                effect.added or effect.removed or is_shifted or self._edited("column_types")
            )
        # dbt matches an incremental table's columns by name, so their order alone does not count.
        differs = effect.rows or effect.changed or effect.added or effect.removed
        is_kept = self.node.materialized == "incremental" and self._was in ("incremental", "table")
        if self.node.materialized == self._was and self._was in KEEP_THEIR_QUERY:
            return bool(effect and self.edit.what) or bool(effect.added or effect.removed)
        return is_kept and bool(differs or self._edited(*self.builds.layout_configs))

    @property
    def is_replaced(self) -> bool:
        """Whether the next ordinary run does to its rows what a full refresh would."""
        had_history = self._was == "incremental" and not self.old.config.get("full_refresh")
        return had_history and (
            self.edit.moves
            or self.node.materialized in STORES_NO_ROWS
            or bool(self.node.full_refresh)
        )

    @property
    def history(self) -> str | None:
        """Why a build from nothing cannot give the rows that it has, if its code shows that."""
        if self._was != "incremental":
            return None
        if any(read.kind == "run" for read in self.old.reads):
            return "each run writes its own time into the rows"
        # A filter for the latest rows may read the clock, and a full build leaves that filter out.
        macros = [str(text) for part, text in self.old.parts.items() if part.kind == "macro"]
        if word := volatile_word(INCREMENTAL_BRANCH.sub("", "\n".join([self.old.code, *macros]))):
            return f"its rows depend on {word} at the time of each run"
        if (
            days := (keys_of(self.old.config) or types_of(self.bound.found).keys())
            & self.clock_columns
        ):
            return f"its {listed(days)} is the time of each run"
        if strategy_of(self.old.config, self.builds) == "append" and not self.old.asks("own_table"):
            return "each run appends what its parents hold at that time"
        return None

    def findings(self) -> Iterator[Finding]:
        if self.node.resource_type == "snapshot":
            yield from self._of_snapshot()
        elif self.node.resource_type == "seed":
            yield from self._of_seed()
        elif self.node.materialized in KEEP_THEIR_QUERY and self.needs_full_refresh:
            yield "warning", "full_refresh", "It keeps its old query until a full refresh."
        elif self.is_replaced:
            does = "starts a new table, and its rows stay behind in the old one"
            does = does if self.edit.moves else "replaces the rows that it has gathered"
            lost = f" They cannot be rebuilt: {self.history}." if self.history else ""
            yield "breaking" if lost else "warning", "history", f"The next run {does}.{lost}"
        elif self.node.materialized == "incremental" and self._was in ("incremental", "table"):
            if self.edit.moves or self.node.full_refresh:
                return
            yield from self._of_keys()
            yield from self._of_columns()

    def _of_keys(self) -> Iterator[Finding]:
        was, now = (strategy_of(side.config, self.builds) for side in (self.old, self.new))
        old_keys, keys = keys_of(self.old.config), keys_of(self.new.config)
        if self._was == "table":
            if now == "append" and not self.new.asks("own_table"):
                yield "warning", "stored_rows", "Each run will append all of its rows once more."
        elif now in BY_KEY and was in BY_KEY and keys > old_keys:
            message = (
                f"Its key gains {listed(keys - old_keys)}, so a run may add a row that it would"
            )
            yield "warning", "stored_rows", f"{message} have replaced."
        elif now in BY_KEY and (keys != old_keys or was not in BY_KEY):
            message = (
                f"The next run replaces stored rows by {listed(keys)}, and may lose all but one"
            )
            yield "breaking", "stored_rows", f"{message} of those that share it."
        elif now == "append" and was != now:
            message = (
                "The next run appends the rows that it would have replaced, which doubles them."
            )
            yield "breaking", "stored_rows", message
        elif now not in (*BY_KEY, "append") and (
            was != now or self._edited("partition_by", "event_time", "batch_size")
        ):
            message = f"The next run deletes stored rows by other bounds than before ({now})."
            yield "breaking", "stored_rows", message

    def _of_columns(self) -> Iterator[Finding]:
        effect, mode = self.effect, on_schema_change(self.new.config)
        added, removed = effect.added, effect.removed
        only_stored = types_of(self.bound.found).keys() - types_of(self.bound.columns).keys()
        if any(failure.kind == NEEDS_REFRESH for failure in self.bound.failures):
            return
        is_refused = (mode == "fail" and (added or removed)) or (mode == "ignore" and removed)
        if is_refused and not self.bound.is_checked:
            change = f"loses {listed(removed)}" if removed else f"gains {listed(added)}"
            message = (
                f"It {change}, so with on_schema_change: {mode} it fails until a full refresh."
            )
            yield "breaking", "full_refresh", message
        elif mode == "sync_all_columns" and self.bound.is_checked and only_stored - removed:
            message = f"The next run drops {listed(only_stored)} from its table, with their values."
            yield "breaking", "stored_rows", message
        elif self.needs_full_refresh:
            left = self._left(mode, added, removed, set(effect.retyped))
            yield "warning", "full_refresh", f"It is incremental: until a full refresh, {left}."

    def _left(self, mode: str, added: set[str], removed: set[str], retyped: set[str]) -> str:
        if added and mode == "ignore":
            return f"its table lacks {listed(added)}, since on_schema_change is ignore"
        if retyped and mode != "sync_all_columns":
            return f"its table keeps the old type of {listed(retyped)}"
        if self.effect.rows or "*" in self.effect.changed:
            return "its stored rows are those of the old code"
        if self.effect.changed:
            return f"its earlier rows keep the old {listed(self.effect.changed)}"
        if added:
            return f"its earlier rows have no {listed(added)}"
        if removed and mode == "sync_all_columns":
            return f"its earlier rows stay, and the next run drops their {listed(removed)}"
        return f"its earlier rows keep {listed(removed)}" if removed else "it keeps its old layout"

    def _of_seed(self) -> Iterator[Finding]:
        effect = self.effect
        is_shifted = self.builds.loads_seeds_by_position and (effect.removed or effect.is_reordered)
        if self.bound.failures:
            return
        if self.needs_full_refresh and (effect.added or is_shifted):
            message = "Its columns change, so it needs a full refresh to load as it is written."
            yield "breaking", "full_refresh", message
        elif self.needs_full_refresh:
            yield "warning", "full_refresh", "Its table keeps its old columns until a full refresh."

    def _of_snapshot(self) -> Iterator[Finding]:
        if self.edit.moves:
            message = "It starts a new table, and its history stays behind in the old one."
        elif keys_of(self.old.config) != keys_of(self.new.config):
            message = "Its unique_key changes, so new rows no longer meet the history that it has."
        elif self._edited("strategy"):
            message = "Its strategy changes, and its history was written by the old one."
        elif (
            not self.bound.is_checked
            and snapshot_columns(self.new.config).keys() - snapshot_columns(self.old.config).keys()
        ):
            message = "It will fail: its table lacks a column that dbt now expects of a snapshot."
        else:
            if self.effect:
                yield (
                    "warning",
                    "snapshot",
                    "Its history keeps the old values, and cannot be rebuilt.",
                )
            return
        yield "breaking", "snapshot", message
