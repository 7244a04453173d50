"""The user's project as it is now, or as it last was when it still parsed."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import msgspec
from msgspec import structs

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.files import safe_name
from dbt_obs_dagster.dbt_io import events
from dbt_obs_dagster.dbt_io.command import Selection
from dbt_obs_dagster.dbt_io.manifest import decode_graph
from dbt_obs_dagster.dbt_io.project_files import Fingerprint, ProjectFiles, short_digest
from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.domain.graph import Graph
from dbt_obs_dagster.domain.records import Policy
from dbt_obs_dagster.runs.parses import LastGoodParse, StoredParse
from dbt_obs_dagster.runs.parsing import parse
from dbt_obs_dagster.runs.rules.cadences import Cadences
from dbt_obs_dagster.runs.rules.launch import COMMANDS
from dbt_obs_dagster.settings import Settings

# Labels for the selections in the settings. No lane can have such a name.
PROTECTED = "manual.protected"
SELECTOR = "the deployment's selector"
DEFAULT = "the project's default selector"


@dataclass(frozen=True)
class Project:
    """A parsed project. With a `parse_error`, its data is from the last good parse, if any."""

    settings: Settings
    parse_id: str | None = None
    parsed: StoredParse | None = None
    manifest: bytes | None = None
    parse_error: str | None = None
    # The fingerprint of the project's files when they were read. It is None for a project that was
    # only looked up in the archive.
    fingerprint: Fingerprint | None = None
    # The vars that the project was parsed with, in addition to those in the settings.
    extra_vars: Mapping[str, Any] = field(default_factory=dict)

    @property
    def variables(self) -> dict[str, str]:
        """Returns a short digest of each var and environment variable that the project reads."""
        given = self.settings.vars | dict(self.extra_vars)
        in_files = self.fingerprint.variables if self.fingerprint else {}
        return in_files | {name: short_digest(value) for name, value in given.items()}

    @property
    def manifest_id(self) -> str | None:
        return self.parsed.manifest_id if self.parsed else None

    @property
    def selections(self) -> Mapping[str, events.ListResult]:
        return self.parsed.selections if self.parsed else {}

    @cached_property
    def graph(self) -> Graph:
        return decode_graph(self.manifest) if self.manifest else Graph({})

    def selected(self, label: str) -> frozenset[str]:
        listed = self.selections.get(label)
        return frozenset(listed.node_ids if listed else ())

    @cached_property
    def policy(self) -> Policy:
        assets = self.graph.assets
        return structs.replace(
            self.settings.policy,
            lanes={
                lane: tuple(sorted(self.selected(lane) & assets)) for lane in self.settings.lanes
            },
            only=tuple(sorted(self.selected(SELECTOR))) if self.settings.selector else None,
            left_out=tuple(sorted(self._left_out())),
        )

    def _left_out(self) -> Iterator[str]:
        if DEFAULT in self.selections:
            chosen = self.selected(DEFAULT)
            built = filter(COMMANDS["build"], self.graph.nodes.values())
            yield from (node.node_id for node in built if node.node_id not in chosen)

    @cached_property
    def cadences(self) -> Cadences:
        return Cadences(self.graph, self.policy)


def stored_project(settings: Settings, archive: Archive, parse_id: str | None) -> Project | None:
    """Returns a stored parse, or None if it or its manifest is no longer in the archive."""
    parsed = archive.parses.get(parse_id, StoredParse) if parse_id else None
    manifest = archive.manifest(parsed.manifest_id) if parsed else None
    return Project(settings, parse_id, parsed, manifest) if manifest else None


def current_project(settings: Settings, archive: Archive) -> Project:
    """Returns the project, parsing it only if something has changed since the last good parse."""
    found = ProjectFiles.of(settings).fingerprint()
    return replace(_stored_or_parsed(settings, archive, found), fingerprint=found)


def _stored_or_parsed(settings: Settings, archive: Archive, files: Fingerprint) -> Project:
    key, selections = _parse_key(settings), _selections(settings)
    fingerprint = _digest(repr((files.digest, selections, settings.vars)).encode())
    last = archive.last_parses.get(key, LastGoodParse)
    # The same files in another folder, as on another worker, give the same manifest.
    others = (
        archive.last_parses.get(other, LastGoodParse) for other in archive.last_parses.names()
    )
    for good in [last, *others]:
        if not good or good.fingerprint != fingerprint:
            continue
        if project := stored_project(settings, archive, good.parse_id):
            if good != last:
                archive.last_parses.put(key, good)
            return project
    try:
        manifest, listed = parse(settings, archive, selections)
        if settings.selector and (problem := listed[SELECTOR].problem):
            raise InputError(f"The deployment's selector {settings.selector!r} is wrong: {problem}")
        if default := listed.get(DEFAULT):
            if default.error:
                raise InputError(f"The default selector is wrong: {default.problem}")
            # dbt lets a selector name nodes that do not exist, so its unmatched words are dropped
            # and `dbt-obs check` does not report them.
            listed[DEFAULT] = events.ListResult(default.node_ids)
    except InputError as error:
        last_good = stored_project(settings, archive, last.parse_id if last else None)
        return replace(last_good or Project(settings), parse_error=str(error))
    parsed = StoredParse(archive.put_manifest(manifest), listed)
    parse_id = _digest(msgspec.json.encode(parsed))
    archive.parses.put(parse_id, parsed)
    archive.last_parses.put(key, LastGoodParse(fingerprint, parse_id))
    return Project(settings, parse_id, parsed, manifest)


def with_vars(
    project: Project,
    archive: Archive,
    extra_vars: Mapping[str, Any],
    selections: Mapping[str, Selection],
) -> Project:
    """Parses the project with one launch's vars and selections. The parse is not stored."""
    manifest, listed = parse(project.settings, archive, selections, extra_vars)
    parsed = StoredParse(_digest(manifest), dict(project.selections) | listed)
    return replace(project, parsed=parsed, manifest=manifest, extra_vars=extra_vars)


def restore_last_parse(settings: Settings, archive: Archive) -> None:
    """Parses again if the last manifest is lost, so that attempts are not loaded without it."""
    last = (
        archive.last_parses.get(_parse_key(settings), LastGoodParse)
        if settings.project_dir
        else None
    )
    if last and stored_project(settings, archive, last.parse_id) is None:
        current_project(settings, archive)


def _parse_key(settings: Settings) -> str:
    return safe_name(repr((str(settings.project_dir), settings.target, settings.selector)))


def _selections(settings: Settings) -> dict[str, Selection]:
    selections = {
        name: Selection(lane.select, lane.exclude) for name, lane in settings.lanes.items()
    }
    if settings.manual.protected:
        selections[PROTECTED] = Selection(" ".join(settings.manual.protected))
    if settings.selector:
        selections[SELECTOR] = selections.get(settings.selector) or Selection(settings.selector)
    elif settings.project_dir and (settings.project_dir / "selectors.yml").exists():
        selections[DEFAULT] = Selection("")
    return selections


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
