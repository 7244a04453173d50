"""Writes collected rows, the usage that follows from them, and the progress, in one commit."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.costs.pricing.stored import (
    PENDING,
    Part,
    parts_to_compare,
    parts_to_price,
    pending_part,
    read_together,
)
from dbt_obs_dagster.costs.progress import Progress
from dbt_obs_dagster.costs.rules.spans import (
    Span,
    around,
    first_step,
    joined,
    next_step_hours,
)
from dbt_obs_dagster.domain.errors import UnavailableError
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.store.copies.copies import Copies
from dbt_obs_dagster.store.load import write_in_turn
from dbt_obs_dagster.store.store import Store, Writer
from dbt_obs_dagster.store.tables.copied import HISTORY, HISTORY_PROGRESS
from dbt_obs_dagster.store.tables.costs import QUERY_USAGE

if TYPE_CHECKING:
    import pyarrow as pa

# Raise this when the rules of pricing change, and all of history is priced again.
_RULES_VERSION = "1"


class OvertakenError(UnavailableError):
    def __init__(self) -> None:
        super().__init__("Another deployment collected query history at the same moment.")


class Ledger:
    def __init__(self, settings: Settings, archive: Archive, store: Store, writer: Writer) -> None:
        self._copies = Copies(settings, archive, HISTORY)
        self._copies.make_whole(writer)
        self._archive = archive
        self._store = store
        self._stored = writer.setting(HISTORY_PROGRESS)
        self._is_outdated = writer.setting(QUERY_USAGE.name) != _RULES_VERSION
        self.progress = Progress.stored(self._archive, writer)
        self.added: Counter[str] = Counter()
        # The first read of the store also asks for the attempts that have come since the last.
        self._unread = [pending_part(self.progress.priced_through, everything=self._is_outdated)]

    def enter(self, step: Span, collected: Mapping[str, "pa.Table"], *, is_last: bool) -> None:
        """Stores what is new in the rows collected for a step, and notes the hours they change.

        A routine collection is one step, which is priced in the same read and commit. A longer one
        is left to `catch_up`, because each step would change the prices of the one before it.
        """
        from dbt_obs_dagster.costs.pricing.worksheet import worksheet

        progress = self.progress
        read = step.repriced().with_margin(progress.step_hours)
        is_routine = is_last and not progress.unpriced
        adapter = self._store.adapter
        parts = parts_to_price(read, read, adapter) if is_routine else parts_to_compare(step)
        with worksheet(self._read(parts)) as sheet:
            rows = {name: sheet.add(name, some) for name, some in collected.items()}
            self._note(_spans_of(rows.values()))
            progress.step_hours = next_step_hours(progress.step_hours, step, sheet.queries_in(step))
            changed = around(filter(read.holds, progress.unpriced)) if is_routine else None
            if changed and read.holds(sheet.needed_for(changed)):
                rows[QUERY_USAGE.name] = sheet.new_usage(changed)
                progress.unpriced = [span for span in progress.unpriced if not read.holds(span)]
        self._commit(rows)

    def catch_up(self) -> None:
        """Prices the hours that new rows or attempts have changed, or after an upgrade, all."""
        for part in self._unread:
            sql = f"select {', '.join(part.table.columns)} from {part.source}"
            self._note_attempts(self._store.query(sql)[1])
        while self.progress.unpriced:
            step, self.progress.unpriced = first_step(
                self.progress.unpriced, self.progress.step_hours
            )
            self._commit({QUERY_USAGE.name: self._price(step)})
        if self._is_outdated:
            write_in_turn(
                self._archive, self._store, lambda w: w.set(QUERY_USAGE.name, _RULES_VERSION)
            )
        self.progress.keep_in(self._archive)

    def _price(self, step: Span) -> "pa.Table":
        from dbt_obs_dagster.costs.pricing.worksheet import worksheet

        hours = self.progress.step_hours
        read = step.with_margin(hours)
        while True:
            with worksheet(self._read(parts_to_price(step, read, self._store.adapter))) as sheet:
                if read.holds(needed := sheet.needed_for(step)):
                    self.progress.step_hours = next_step_hours(hours, step, sheet.queries_in(step))
                    return sheet.new_usage(step)
            read = Span(min(read.start, needed.start), max(read.end, needed.end))

    def _read(self, parts: list[Part]) -> dict[str, "pa.Table"]:
        stored = read_together(self._store, [*parts, *self._unread])
        if (pending := stored.pop(PENDING.name, None)) is not None:
            self._note_attempts([tuple(row.values()) for row in pending.to_pylist()])
        return stored

    def _note_attempts(self, rows: Sequence[tuple[Any, ...]]) -> None:
        self._unread = []
        self._note(Span(_aware(start), _aware(end)) for start, end, _ in rows)
        loaded = [_aware(at) for *_, at in rows if at]
        self.progress.priced_through = max(loaded, default=self.progress.priced_through)

    def _note(self, changes: Iterable[Span]) -> None:
        self.progress.unpriced = joined([*self.progress.unpriced, *map(Span.repriced, changes)])

    def _commit(self, rows: Mapping[str, "pa.Table"]) -> None:
        def write(writer: Writer) -> None:
            # Prices that were worked out before another deployment's commit may be out of date.
            if writer.setting(HISTORY_PROGRESS) != self._stored:
                raise OvertakenError
            if self._stored is None:
                writer.set(HISTORY_PROGRESS, Progress.stored(self._archive, writer).encoded())
                self._stored = writer.setting(HISTORY_PROGRESS)
            self._copies.append(writer, rows, (HISTORY_PROGRESS, self.progress.encoded()))

        write_in_turn(self._archive, self._store, write)
        self._stored = self.progress.encoded()
        self.added.update({name: len(some) for name, some in rows.items()})


def _aware(moment: datetime) -> datetime:
    return moment.replace(tzinfo=UTC)


def _spans_of(tables: Iterable["pa.Table"]) -> list[Span]:
    import pyarrow.compute as pc

    spans = []
    for rows in filter(len, tables):
        ends = rows["finished_at" if "finished_at" in rows.schema.names else "started_at"]
        spans.append(Span(_aware(pc.min(rows["started_at"]).as_py()), _aware(pc.max(ends).as_py())))
    return spans
