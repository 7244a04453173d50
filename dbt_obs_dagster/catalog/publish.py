"""Publishes the catalog files for OpenMetadata to the `latest` folder.

Publishing reads only the archive, and changes no attempt.
"""

import os
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.contents.publications import Publications
from dbt_obs_dagster.archive.files import Folder, open_location
from dbt_obs_dagster.catalog import workflow
from dbt_obs_dagster.catalog.ingestion import run_ingestion
from dbt_obs_dagster.catalog.rules import files as catalog_files
from dbt_obs_dagster.catalog.rules.latest import Latest, NothingToPublishError, choose_state
from dbt_obs_dagster.dbt_io.manifests.manifest import decode_graph
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.domain.project.domains import Domains
from dbt_obs_dagster.domain.project.graph import Graph
from dbt_obs_dagster.domain.state.target import TargetState
from dbt_obs_dagster.domain.statuses import KEPT_BACK
from dbt_obs_dagster.runs.states import States
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile, scrubber_for
from dbt_obs_dagster.settings.projects import dbt_name


@dataclass(frozen=True)
class Request:
    """What to publish and where. The settings supply whatever is left as None."""

    # Where to write a separate copy, which is not ingested and causes no alert.
    location: str | None = None
    project: str | None = None
    target: str | None = None
    dagster_run_id: str | None = None


@dataclass(frozen=True)
class Published:
    label: str
    folder: str
    workflow: str
    models: int
    test_results: int
    has_catalog: bool


def publish_all(
    settings: Settings, archive: Archive, request: Request, say: Callable[[str], None]
) -> list[Published]:
    """Publishes each of the deployment's projects that has run, or the one that is asked for."""
    several = settings.projects if len(settings.projects) > 1 else []
    chosen = [own for own in several if request.project in (None, own.project_name, dbt_name(own))]
    done = []
    for own in chosen:
        with suppress(NothingToPublishError):
            done.append(publish(own, archive, replace(request, project=None), say))
    return done or [publish(settings, archive, request, say)]


def publish(
    settings: Settings, archive: Archive, request: Request, say: Callable[[str], None]
) -> Published:
    publications, scrubber = Publications(archive), scrubber_for(settings)
    with publications.turn(say) as holder:
        state = choose_state(States(archive).targets.values(), *_scope(settings, request))
        latest = _latest(archive, state, say)
        noted = publications.noted(holder, request.dagster_run_id, scrubber)
        with nullcontext() if request.location else noted:
            if not (state.manifest_seen and (data := archive.manifest(state.manifest_id))):
                raise ObsError(
                    f"The archive has lost the last manifest of {latest.label}. "
                    "The next run stores it again."
                )
            graph = decode_graph(data)
            documents = catalog_files.documents(
                msgspec.json.decode(data),
                graph,
                latest,
                state.manifest_seen.at,
                _domain_of(settings, graph),
            )
            done = _write(settings, request.location, latest, documents)
            say(f"Published {done.label} to {done.folder}")
            if settings.catalog.executable and not request.location:
                say(f"Running `metadata ingest` for {settings.catalog.server}")
                say(run_ingestion(settings.catalog, done.workflow, scrubber))
    return done


def _domain_of(settings: Settings, graph: Graph) -> Callable[[str], str | None]:
    names = {tag: tag for tag in settings.domains} | settings.catalog.domains
    domains = Domains(graph, list(names), settings.domain_fallback)
    return lambda node_id: names.get(domains.of(node_id) or "")


def _scope(settings: Settings, request: Request) -> tuple[str | None, str | None]:
    profile = Profile.of(settings) if settings.project_dir else None
    if profile and request.project in (None, profile.project_name):
        return profile.project_name, request.target or profile.target_name
    return request.project, request.target


def _latest(archive: Archive, state: TargetState, say: Callable[[str], None]) -> Latest:
    """Opens the bundles in which the nodes' state says that their last results and SQL are."""
    latest = Latest(project=state.project_name, target=state.target_name)
    for attempt_id in sorted(set().union(*(n.attempt_ids() for n in state.in_project().values()))):
        try:
            bundle = archive.bundle(attempt_id, files=(catalog_files.CATALOG,))
            catalog = msgspec.json.decode(bundle.files.get(catalog_files.CATALOG, b"{}"))
        except ObsError as error:
            say(f"Leaving out attempt {attempt_id}. {error}")
        else:
            latest.add(bundle.record, catalog)
    for node_id, node in state.in_project().items():
        if (last := node.last) and last.status in KEPT_BACK:
            latest.kept_back[node_id] = {"status": last.status, "reason": last.message or ""}
    return latest


def _write(
    settings: Settings, location: str | None, latest: Latest, documents: dict[str, dict[str, Any]]
) -> Published:
    default = f"{settings.archive_location.rstrip('/')}/catalog"
    top = location or settings.catalog.location or default
    below = "/".join(filter(None, (settings.project_name, workflow.LATEST)))
    root = open_location(top) / below
    # A bucket's path, written out again, would lack the account that an Azure URL names.
    address = str(root) if isinstance(root, Path) else f"{top.rstrip('/')}/{below}"
    service = settings.catalog.service or latest.project or "dbt"
    text = workflow.workflow_yaml(settings.catalog, service, address, documents, os.environ)
    folder = Folder(root, suffix="")
    try:
        for name, document in documents.items():
            folder.put(name, document)
        folder.put(workflow.FILE_NAME, text.encode())
        for name in {catalog_files.CATALOG, catalog_files.SOURCES} - documents.keys():
            folder.delete(name)
    except OSError as error:
        raise ObsError(
            f"{address}: cannot write the catalog files: {error.strerror or error}. "
            "Choose a folder or bucket that can be written to."
        ) from None
    return Published(
        label=latest.label,
        folder=address,
        workflow=text,
        models=sum(i.startswith("model.") for i in documents[catalog_files.MANIFEST]["nodes"]),
        test_results=len(documents[catalog_files.RUN_RESULTS]["results"]),
        has_catalog=catalog_files.CATALOG in documents,
    )
