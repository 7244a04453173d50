"""The monitors' files in the archive. Reading where they stand needs no NumPy."""

from typing import TYPE_CHECKING, Final

import msgspec

from dbt_obs_dagster.archive.archive import Archive, BundleFile
from dbt_obs_dagster.archive.documents import Documents, Format, Packing
from dbt_obs_dagster.archive.files import file_key, unzipped, zipped
from dbt_obs_dagster.domain.targets import ProjectTarget
from dbt_obs_dagster.monitors.rules.measurements import Measurements
from dbt_obs_dagster.monitors.rules.results import Standing

if TYPE_CHECKING:
    from dbt_obs_dagster.monitors.rules.tables.attempt import Histories

MEASUREMENTS: Final = BundleFile("monitors.json", Format(Measurements))
# The lease of whoever changes the files.
LEASE: Final = "monitors"
_STANDING = Format(Standing, packing=Packing(".standing.gz", zipped, unzipped, msgspec.msgpack))


def standing_of(archive: Archive, scope: ProjectTarget) -> Standing:
    found = archive.documents("monitors", _STANDING).get(file_key(scope))
    return found or Standing(project_name=scope[0], target_name=scope[1])


def standings(archive: Archive) -> list[Standing]:
    stored = archive.documents("monitors", _STANDING)
    return list(filter(None, map(stored.get, stored.names())))


def histories_of(archive: Archive, scope: ProjectTarget) -> "Histories":
    return _histories(archive).get(file_key(scope)) or {}


def save(archive: Archive, standing: Standing, histories: "Histories") -> None:
    """The histories say which reads were judged, so they are written last."""
    archive.documents("monitors", _STANDING).put(file_key(standing.scope), standing)
    _histories(archive).put(file_key(standing.scope), histories)


def _histories(archive: Archive) -> "Documents[Histories]":
    import pyarrow as pa

    from dbt_obs_dagster.monitors.rules.tables.attempt import Histories

    # Thousands of tables hold tens of megabytes, for which gzip would take a second.
    def pack(data: bytes) -> bytes:
        return bytes(pa.compress(data, "zstd", asbytes=True))

    def unpack(data: bytes) -> bytes:
        try:
            return bytes(pa.input_stream(pa.py_buffer(data), compression="zstd").read())
        except OSError as error:
            raise msgspec.DecodeError(str(error)) from None

    packing = Packing(".history.zst", pack, unpack, msgspec.msgpack)
    return archive.documents("monitors", Format(Histories, packing=packing))
