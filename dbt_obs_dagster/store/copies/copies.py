"""Keeps a group of raw tables the same in the archive and in the store.

New rows go to the archive first. A store that was not the last to be written with this archive is
compared with it, and each is given what it lacks. That fills a new store, and it archives the rows
of a store of version 1 or 2, whose archive has no copy.
"""

import uuid
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from typing import TYPE_CHECKING

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.contents.row_files import RowFile, RowFiles
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import scrubber_for
from dbt_obs_dagster.settings.sections.store import retention_start
from dbt_obs_dagster.store.tables.copied import CopiedTable, TableGroup
from dbt_obs_dagster.store.tables.table import Row
from dbt_obs_dagster.store.writer import RowsByTime, Writer

if TYPE_CHECKING:
    import pyarrow as pa

# What a store's mark may say. A store that has never been compared with this archive has none.
_SAME, _IN_DOUBT = "same", "in doubt"
_ROWS_A_STEP = 100_000


def compare_again(archive: Archive, writer: Writer, group: TableGroup) -> None:
    """Makes the next writer of these tables compare them with the archive."""
    if (mark := _mark(archive, group)) and writer.setting(mark):
        writer.set(mark, _IN_DOUBT)


def _mark(archive: Archive, group: TableGroup) -> str | None:
    """The name of the setting that only the last store to be compared with this archive has."""
    return archive.cursor(f"{group.folder}_in", str).get()


class Copies:
    def __init__(self, settings: Settings, archive: Archive, group: TableGroup) -> None:
        self._settings = settings
        self._archive = archive
        self._group = group
        self._files = RowFiles(archive, group.folder)

    def append(
        self,
        writer: Writer,
        rows: Mapping[str, "Sequence[Row] | pa.Table"],
        setting: tuple[str, str] | None = None,
    ) -> None:
        """Adds rows to the archive, and then to the store as `Writer.append` does."""
        for copied in self._group.tables:
            if len(some := rows.get(copied.table.name, ())):
                self._keep(copied, some)
        writer.append(rows, setting=setting)

    def make_whole(self, writer: Writer) -> None:
        """Call this before relying on the store's rows. Usually it sends no statement."""
        mark = _mark(self._archive, self._group)
        state = writer.setting(mark) if mark else None
        if state == _SAME:
            return
        files = self._files.all()
        for copied in self._group.tables:
            own = [file for file in files if file.table == copied.table.name]
            self._compare(writer, copied, own, was_same=state is not None)
        if not (mark and state):
            mark = f"{self._group.folder}_{uuid.uuid4().hex}"
            self._archive.cursor(f"{self._group.folder}_in", str).put(mark)
        writer.set(mark, _SAME)

    def _compare(
        self, writer: Writer, copied: CopiedTable, files: Sequence[RowFile], *, was_same: bool
    ) -> None:
        name = copied.table.name
        stored = writer.rows_by_day(name, copied.time)
        # Rows lose their time when its column is dropped, and the archive has them whole.
        if was_same and None in stored:
            self._restore(writer, {}, [RowsByTime(name, copied.time, None)])
        sizes = Counter({_start(day): count for day, count in stored.items() if day})
        for file in files:
            sizes[_start(file.day)] += file.row_count
        for start, end in _steps(sizes, timedelta(days=1)):
            from dbt_obs_dagster.store.copies.differences import differences

            archived = (self._files.read(file) for file in files if start <= _start(file.day) < end)
            in_store = writer.read(RowsByTime(name, copied.time, (start, end)))
            with differences(copied, archived, in_store) as found:
                # A busy day is compared on disk, and only some of its hours fit in memory.
                for span in _steps(found.rows_by_hour(), timedelta(hours=1)):
                    self._keep(copied, found.only_stored(span))
                    if found.store_is_wrong(span):
                        wrong = RowsByTime(name, copied.time, span)
                        self._restore(writer, {name: found.whole(span)}, [wrong])
                    elif len(missing := found.only_archived(span)):
                        self._restore(writer, {name: missing}, [])

    def _restore(
        self, writer: Writer, rows: Mapping[str, "pa.Table"], replacing: Sequence[RowsByTime]
    ) -> None:
        # These are cleared first, so that an interruption leaves nothing that looks worked out.
        for name in self._group.derived:
            if writer.setting(name):
                writer.set(name, "")
        # A row that another deployment has added since the comparison must not be replaced.
        guard = self._group.guard
        unchanged = writer.setting(guard) if guard and replacing else None
        setting = (guard, unchanged) if guard and unchanged else None
        writer.append(rows, replacing=replacing, setting=setting)

    def _keep(self, copied: CopiedTable, rows: "Sequence[Row] | pa.Table") -> None:
        from dbt_obs_dagster.store.tables.arrow import (
            by_day,
            to_arrow,
            without_nul,
            without_secrets,
        )

        if not len(rows):
            return
        days = self._settings.retention.archive_days if self._group.is_pruned else None
        start = retention_start(datetime.now(UTC), days)
        typed = without_nul(to_arrow(copied.table, rows))
        for day, some in by_day(without_secrets(typed, scrubber_for(self._settings)), copied.time):
            if start is None or day >= start.date():
                self._files.add(copied.table.name, day, some)


def _start(day: date) -> datetime:
    return datetime.combine(day, time.min, UTC)


def _steps(sizes: Mapping[datetime, int], length: timedelta) -> Iterator[tuple[datetime, datetime]]:
    """Joins periods of this length, given by their starts, into spans of a bounded row count."""
    starts, size = list[datetime](), 0
    for start in sorted(sizes):
        if starts and size + sizes[start] > _ROWS_A_STEP:
            yield starts[0], starts[-1] + length
            starts, size = [], 0
        starts.append(start)
        size += sizes[start]
    if starts:
        yield starts[0], starts[-1] + length
