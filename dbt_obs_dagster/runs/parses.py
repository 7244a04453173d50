"""The parses of the user's project that the archive keeps."""

from collections.abc import Container

from msgspec import Struct

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.dbt_io import events


class StoredParse(Struct, frozen=True):
    manifest_id: str
    selections: dict[str, events.ListResult]


class LastGoodParse(Struct):
    fingerprint: str
    parse_id: str


def last_good_manifests(archive: Archive) -> set[str]:
    last = filter(
        None, (archive.last_parses.get(k, LastGoodParse) for k in archive.last_parses.names())
    )
    parses = filter(None, (archive.parses.get(good.parse_id, StoredParse) for good in last))
    return {parsed.manifest_id for parsed in parses}


def forget_parses(archive: Archive, of_manifests: Container[str]) -> None:
    for parse_id in archive.parses.names():
        if (
            parsed := archive.parses.get(parse_id, StoredParse)
        ) and parsed.manifest_id in of_manifests:
            archive.parses.delete(parse_id)
