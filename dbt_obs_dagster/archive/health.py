"""Reports what in the archive is set aside or not loaded yet, and discards damaged files.

`status`, `doctor` and the alerts show the report.
"""

from msgspec import Struct

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.set_aside import Item
from dbt_obs_dagster.domain.text import counted, moment

# What the user loses with a damaged file, by its folder. A file in any other folder is made again,
# or is no longer needed.
_CONSEQUENCES = {
    "attempts": "its attempt is not loaded. Restore the file, and run `dbt-obs record --retry`",
    "manifests": "the next run of the same project makes it again. Attempts loaded before then "
    "have no lineage or domains until `dbt-obs rebuild`",
    "deliveries": "fct_alerts may lack that alert",
    "history": "`dbt-obs rebuild` writes it again, if the store still has that query history",
    "launches": "fct_launches may lack that launch",
    "phrases": "that phrase no longer confirms anything",
}
_SHOWN = 5


class ArchiveHealth(Struct, frozen=True):
    set_aside: list[Item]
    unloaded_attempts: int

    @classmethod
    def of(cls, archive: Archive) -> "ArchiveHealth":
        return cls(archive.set_aside.all(), len(archive.waiting(archive.to_load)))

    def warnings(self) -> list[str]:
        lines = [
            f"{item.file} in the archive was set aside at {moment(item.at)}: {consequence(item)}."
            for item in self.set_aside[-_SHOWN:]
        ]
        if (older := len(self.set_aside) - _SHOWN) > 0:
            lines.append(f"Also set aside: {counted(older, 'older file')}.")
        if self.set_aside:
            lines.append(
                "`dbt-obs record --discard` deletes the damaged files, and ends this warning."
            )
        if self.unloaded_attempts:
            lines.append(
                f"The store lacks {counted(self.unloaded_attempts, 'attempt')}, so costs, the "
                "report and the marts may be out of date. `dbt-obs record` loads what is missing."
            )
        return lines


def consequence(item: Item) -> str:
    return _CONSEQUENCES.get(item.file.partition("/")[0], "work went on without it")


def discard_damaged(archive: Archive) -> list[str]:
    """Deletes the damaged files and bundles that were set aside, and returns their names.

    An intact bundle that only failed to load is kept, since a later release may load it.
    """
    before = archive.set_aside.all()
    archive.set_aside.discard_files()
    for attempt_id in archive.set_aside.attempt_ids():
        if archive.record(attempt_id) is None:
            archive.delete_bundle(attempt_id)
            archive.to_load.delete(attempt_id)
            archive.to_alert.delete(attempt_id)
            archive.set_aside.forget_bundle(attempt_id)
    kept = archive.set_aside.attempt_ids()
    return [item.file for item in before if item.attempt_id not in kept]
