"""Every target's state as one document, so that it is either whole or known to be lost."""

from msgspec import Raw, Struct

from dbt_obs_dagster.archive.archive import Archive, BundleFile
from dbt_obs_dagster.archive.documents import GZIP, Document, Format
from dbt_obs_dagster.domain.state.target import TargetState

# The facts that an attempt states for the next one's reuse, by node id.
REUSE_FACTS = BundleFile("reuse_facts.json", Format(dict[str, Raw]))


class StoredStates(Struct, frozen=True):
    # Counts the saves, so that a process can tell that another has saved since it read.
    revision: int = 0
    # While the bundles are still being read, the last id that was. It is None once all were.
    read_until: str | None = ""
    targets: list[TargetState] = []


def stored_states(archive: Archive) -> Document[StoredStates]:
    return archive.documents("state", Format(StoredStates, packing=GZIP))["nodes"]
