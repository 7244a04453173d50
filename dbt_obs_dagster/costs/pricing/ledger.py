"""Writes collected rows, the usage that follows from them, and the progress, in one commit."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.costs.pricing.pending import PENDING, pending_source
from dbt_obs_dagster.costs.progress import Progress
from dbt_obs_dagster.costs.rules.spans import (
    HOUR,
    MARGIN,
    Span,
    around,
    first_step,
    next_step_hours,
)
from dbt_obs_dagster.domain.errors import UnavailableError
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.store.copies.copies import Copies
from dbt_obs_dagster.store.load import write_in_turn
from dbt_obs_dagster.store.store import Store, Writer
from dbt_obs_dagster.store.tables.copied import HISTORY, HISTORY_PROGRESS
from dbt_obs_dagster.store.tables.costs import QUERIES, QUERY_USAGE

if TYPE_CHECKING:
    import pyarrow as pa

# Raise this when the rules of pricing change, and all of history is priced again.
_RULES_VERSION = "1"
_LONGEST_JOINED = timedelta(days=1)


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
        # The times that still have to be priced. None until the store has been asked.
        self._pending: list[Span] | None = None
        self._last_loaded = self.progress.priced_through

    def enter(self, step: Span, collected: Mapping[str, "pa.Table"]) -> None:
        """Stores what is new in the rows collected for a step, and prices the times they change."""
        self._price(step, collected, [])

    def catch_up(self) -> None:
        """Prices the attempts that no step has covered, or after an upgrade, everything."""
        if self._pending is None:
            columns = ", ".join(PENDING.columns)
            self._note(self._store.query(f"select {columns} from {self._pending_source()}")[1])
        while self._pending:
            step, self._pending = first_step(self._pending, self.progress.step_hours)
            self._price(step, None, [step])
        if self._is_outdated:
            write_in_turn(
                self._archive, self._store, lambda w: w.set(QUERY_USAGE.name, _RULES_VERSION)
            )
        self.progress.keep_in(self._archive)

    def _price(
        self, step: Span, collected: Mapping[str, "pa.Table"] | None, changes: list[Span]
    ) -> None:
        from dbt_obs_dagster.costs.pricing.worksheet import worksheet

        read = step.whole_hours().widened(MARGIN, MARGIN)
        while True:
            stored = self._read(read)
            if collected is not None:
                changes += self._take_pending(step)
            with worksheet(stored) as sheet:
                rows = {name: sheet.add(name, some) for name, some in (collected or {}).items()}
                if not (changed := around([*changes, *_spans_of(rows.values())])):
                    break
                # A warehouse's idle time, and so its prices, change into the next hour.
                changed = changed.widened(timedelta(), HOUR).whole_hours()
                if read.holds(needed := sheet.needed_for(changed)):
                    rows[QUERY_USAGE.name] = sheet.new_usage(changed)
                    break
            read = Span(min(read.start, needed.start), max(read.end, needed.end))
        self.progress.step_hours = next_step_hours(
            self.progress.step_hours,
            step,
            new_rows=len(rows.get(QUERIES.name, ())),
            stored_rows=len(stored[QUERIES.name]),
        )
        self._commit(rows)

    def _read(self, span: Span) -> dict[str, "pa.Table"]:
        from dbt_obs_dagster.costs.pricing.stored import Part, parts_for, read_together

        parts = parts_for(span, self._store.adapter)
        if self._pending is None:
            parts.append(Part(PENDING, self._pending_source()))
        stored = read_together(self._store, parts)
        if (pending := stored.pop(PENDING.name, None)) is not None:
            self._note([tuple(row.values()) for row in pending.to_pylist()])
        return stored

    def _pending_source(self) -> str:
        return pending_source(self.progress.priced_through, everything=self._is_outdated)

    def _note(self, rows: Sequence[tuple[Any, ...]]) -> None:
        self._pending = [Span(_aware(start), _aware(end)) for start, end, _ in rows]
        loaded = [_aware(at) for *_, at in rows if at]
        self._last_loaded = max(loaded, default=self._last_loaded)

    def _take_pending(self, step: Span) -> list[Span]:
        """Takes the attempts that ran during a step, which is where routine ones are."""
        taken, left = list[Span](), list[Span]()
        for span in self._pending or ():
            is_near = span.overlaps(step) and span.end - span.start <= _LONGEST_JOINED
            (taken if is_near else left).append(span)
        self._pending = left
        return taken

    def _commit(self, rows: Mapping[str, "pa.Table"]) -> None:
        if not self._pending:
            self.progress.priced_through = self._last_loaded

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
