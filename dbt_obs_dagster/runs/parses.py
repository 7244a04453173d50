"""The parses of the user's project that the archive keeps."""

from collections.abc import Container

from msgspec import Struct

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.documents import Documents, Format
from dbt_obs_dagster.archive.files import safe_name
from dbt_obs_dagster.dbt_io import events
from dbt_obs_dagster.dbt_io.manifests.manifest import decode_graph
from dbt_obs_dagster.domain.project.graph import Graph
from dbt_obs_dagster.settings import Settings


class StoredParse(Struct, frozen=True):
    manifest_id: str
    selections: dict[str, events.ListResult]


class LastGoodParse(Struct):
    fingerprint: str
    parse_id: str


def stored_parses(archive: Archive) -> Documents[StoredParse]:
    return archive.documents("parses", Format(StoredParse))


def last_parses(archive: Archive) -> Documents[LastGoodParse]:
    return archive.documents("last_parses", Format(LastGoodParse))


def parse_key(settings: Settings) -> str:
    job = (settings.job,) if settings.job else ()
    return safe_name(repr((str(settings.project_dir), settings.target, settings.selector, *job)))


def last_parse_id(settings: Settings, archive: Archive) -> str | None:
    last = last_parses(archive).get(parse_key(settings))
    return last.parse_id if last else None


def last_good_graphs(settings: Settings, archive: Archive) -> list[Graph]:
    """Returns the graph of each of the deployment's projects that has ever parsed."""
    parse_ids = filter(None, (last_parse_id(own, archive) for own in settings.projects))
    parses = filter(None, (stored_parses(archive).get(parse_id) for parse_id in parse_ids))
    manifests = filter(None, (archive.manifest(parsed.manifest_id) for parsed in parses))
    return list(map(decode_graph, manifests))


def last_good_manifests(archive: Archive) -> set[str]:
    last = filter(None, (last_parses(archive).get(k) for k in last_parses(archive).names()))
    parses = filter(None, (stored_parses(archive).get(good.parse_id) for good in last))
    return {parsed.manifest_id for parsed in parses}


def forget_parses(archive: Archive, of_manifests: Container[str]) -> None:
    for parse_id in stored_parses(archive).names():
        if (parsed := stored_parses(archive).get(parse_id)) and parsed.manifest_id in of_manifests:
            stored_parses(archive).delete(parse_id)
