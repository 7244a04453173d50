"""The user's project as it is now, or as it last was when it still parsed."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import msgspec
from msgspec import structs

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.contents.dagster_facts import shown_assets, unscheduled_jobs
from dbt_obs_dagster.dbt_io import events
from dbt_obs_dagster.dbt_io.command import Selection
from dbt_obs_dagster.dbt_io.manifests.fingerprints import Surroundings
from dbt_obs_dagster.dbt_io.manifests.manifest import decode_graph, disabled_nodes
from dbt_obs_dagster.dbt_io.project_files import Fingerprint, ProjectFiles, short_digest
from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.domain.project.graph import Graph, node_from_id
from dbt_obs_dagster.domain.records import Policy, Translated
from dbt_obs_dagster.runs.packages import install_missing_packages
from dbt_obs_dagster.runs.parses import (
    LastGoodParse,
    StoredParse,
    last_parse_id,
    last_parses,
    parse_key,
    stored_parses,
)
from dbt_obs_dagster.runs.parsing import parse
from dbt_obs_dagster.runs.reuse.request import reuse_selections
from dbt_obs_dagster.runs.rules.audit_groups import AUDIT
from dbt_obs_dagster.runs.rules.borders import Border, borders, built_elsewhere, upstream_first
from dbt_obs_dagster.runs.rules.cadences import Cadences
from dbt_obs_dagster.runs.rules.holds import HOLD
from dbt_obs_dagster.runs.rules.launch import COMMANDS
from dbt_obs_dagster.settings import Settings

# Labels for the selections in the settings. No lane can have such a name.
PROTECTED = "manual.protected"
SELECTOR = "the deployment's selector"
DEFAULT = "the project's default selector"
IGNORED = "check.ignore"

_NO_VARS: Mapping[str, Any] = {}
_REQUIRED_VAR = re.compile(r"Required var '(\w+)' not found")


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
    # The vars of a job or a launch that it was parsed with, because it does not parse without them.
    # They reach no run that was not given them.
    borrowed_vars: Mapping[str, Any] = field(default_factory=dict)
    # The nodes that stand for a model of another project, which is told by its `project_name`.
    borders: Mapping[str, Border[str | None]] = field(default_factory=dict)
    # What the translator of the project's code location says, where dbt says otherwise.
    translated: Mapping[str, Translated] = field(default_factory=dict)
    # The jobs whose schedule is off in that code location.
    unscheduled: tuple[str, ...] = ()

    @property
    def variables(self) -> dict[str, str]:
        """Returns a short digest of each var, environment variable and setting of the project."""
        given = self.settings.vars | dict(self.extra_vars)
        in_files = self.fingerprint.variables if self.fingerprint else {}
        # An environment variable may have the name of a given var.
        values = {n: (v, os.environ[n]) if n in os.environ else v for n, v in given.items()}
        return in_files | {name: short_digest(value) for name, value in values.items()}

    @cached_property
    def surroundings(self) -> Surroundings:
        files, values = ProjectFiles.of(self.settings), defaultdict(list)
        given = self.settings.vars | dict(self.extra_vars)
        for name, value in [*given.items(), *files.declared_vars()]:
            values[name].append(value)
        return Surroundings(self.variables, dict(values), files.profile.project)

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

    @property
    def audit_problem(self) -> str | None:
        """A model that only some job's vars enable is no mistake in `audit.select`."""
        if not ((listed := self.selections.get(AUDIT)) and listed.problem and self.manifest):
            return None
        disabled = {node_from_id(node_id).name for node_id in disabled_nodes(self.manifest)}
        words = {word.strip("+@") for word in listed.unmatched}
        return None if words and words <= disabled and not listed.error else listed.problem

    @cached_property
    def policy(self) -> Policy:
        def assets_of(job: str) -> tuple[str, ...]:
            return tuple(sorted(self.selected(job) & self.graph.assets))

        policy, cadences = self.settings.policy, self.settings.schedules.cadences
        return structs.replace(
            policy,
            lanes={lane: assets_of(lane) for lane in self.settings.lanes},
            cadences=policy.cadences | {n: assets_of(n) for n in cadences if cadences[n].select},
            built_elsewhere=tuple(built_elsewhere(self.graph, self.borders))
            if self.borders
            else (),
            automated=tuple(filter(self._has_condition, sorted(self.graph.assets))),
            translated={i: t for i, t in self.translated.items() if t.owners or t.group},
            only=tuple(sorted(self.selected(SELECTOR))) if self.settings.selector else None,
            left_out=tuple(sorted(self._left_out())),
            unscheduled=self.unscheduled,
        )

    def _has_condition(self, node_id: str) -> bool:
        theirs = self.translated.get(node_id, Translated()).has_condition
        return self.graph.nodes[node_id].has_condition if theirs is None else theirs

    def _left_out(self) -> Iterator[str]:
        if DEFAULT in self.selections:
            chosen = self.selected(DEFAULT)
            built = filter(COMMANDS["build"], self.graph.nodes.values())
            yield from (node.node_id for node in built if node.node_id not in chosen)

    @cached_property
    def cadences(self) -> Cadences:
        return Cadences(self.graph, self.policy)

    def may_have_work(self, job: str) -> bool:
        """Whether the job has nodes, or may find some once its own vars or target are given."""
        # Until a project has parsed once, any of its jobs may have something to build.
        if not self.manifest or self.cadences.nodes(job):
            return True
        schedule = self.settings.scheduled[job]
        return bool((schedule.vars or schedule.target) and disabled_nodes(self.manifest))

    @cached_property
    def deployed_assets(self) -> frozenset[str]:
        """The assets that this project builds in this deployment."""
        return frozenset(filter(self.cadences.is_ours, self.graph.assets - self.borders.keys()))


def stored_project(settings: Settings, archive: Archive, parse_id: str | None) -> Project | None:
    """Returns a stored parse, or None if it or its manifest is no longer in the archive."""
    parsed = stored_parses(archive).get(parse_id) if parse_id else None
    manifest = archive.manifest(parsed.manifest_id) if parsed else None
    return Project(settings, parse_id, parsed, manifest) if manifest else None


def current_project(
    settings: Settings, archive: Archive, run_vars: Mapping[str, Any] = _NO_VARS
) -> Project:
    """Returns the project, parsing it only if something has changed since the last good parse."""
    project = parsed_project(settings, archive, run_vars)
    if len(settings.projects) < 2:
        return project
    # The other projects count as they last parsed, so that an edit to one delays no other's run.
    others = [
        last_good_project(other, archive) or parsed_project(other, archive)
        for other in settings.projects
        if other.project_name != settings.project_name
    ]
    return with_borders([project, *others])[0]


def current_projects(
    settings: Settings, archive: Archive, run_vars: Mapping[str, Any] = _NO_VARS
) -> list[Project]:
    """Returns every project of the deployment, each after those that it reads."""
    projects = with_borders([parsed_project(own, archive, run_vars) for own in settings.projects])
    by_name = {project.settings.project_name: project for project in projects}
    return [by_name[name] for name in upstream_first({n: p.borders for n, p in by_name.items()})]


def with_borders(projects: Sequence[Project]) -> list[Project]:
    if len(projects) < 2:
        return list(projects)
    found = borders({project.settings.project_name: project.graph for project in projects})
    return [replace(project, borders=found[project.settings.project_name]) for project in projects]


def parsed_project(
    settings: Settings, archive: Archive, run_vars: Mapping[str, Any] = _NO_VARS
) -> Project:
    """Returns the project by itself, without its borders to other projects.

    `run_vars` are those of the run that asks, if any. A var that the project cannot be parsed
    without is borrowed from a job, or else from them. Only such vars are, so that the guard can
    still see what the others change.
    """
    known = dict(run_vars) | settings.vars_of_jobs
    spare = {name: known[name] for name in sorted(known.keys() - settings.vars.keys())}
    needed = ProjectFiles.of(settings).required_vars() & spare.keys() if spare else set()
    while True:
        borrowed = {name: value for name, value in spare.items() if name in needed}
        project = _installed_and_parsed(settings.with_vars(borrowed), archive, run_vars)
        if not project.parse_error or needed == spare.keys():
            return replace(project, settings=settings, borrowed_vars=borrowed)
        # dbt names a var that a YAML file lacks. The lack of another can cause any error.
        named = set(_REQUIRED_VAR.findall(project.parse_error))
        needed |= (named & spare.keys()) - needed or spare.keys()


def _installed_and_parsed(
    settings: Settings, archive: Archive, run_vars: Mapping[str, Any]
) -> Project:
    try:
        install_missing_packages(settings.with_vars(run_vars), archive)
    except InputError as error:
        last_good = last_good_project(settings, archive) or Project(settings)
        return replace(last_good, parse_error=str(error))
    found = ProjectFiles.of(settings).fingerprint()
    shown = shown_assets(archive, settings.project_name).read()
    return replace(
        _stored_or_parsed(settings, archive, found),
        fingerprint=found,
        translated={i: asset.translated for i, asset in shown.items() if asset.translated},
        unscheduled=unscheduled_jobs(archive, settings.project_name),
    )


def last_good_project(settings: Settings, archive: Archive) -> Project | None:
    return stored_project(settings, archive, last_parse_id(settings, archive))


def _stored_or_parsed(settings: Settings, archive: Archive, files: Fingerprint) -> Project:
    # A job's own parse is mostly only compared with the usual one, which has the selections.
    key, selections = parse_key(settings), {} if settings.job else _selections(settings)
    fingerprint = _digest(repr((files.digest, selections, settings.vars)).encode())
    last = last_parses(archive).get(key)
    # The same files in another folder, as on another worker, give the same manifest.
    others = (last_parses(archive).get(other) for other in last_parses(archive).names())
    for good in [last, *others]:
        if not good or good.fingerprint != fingerprint:
            continue
        if project := stored_project(settings, archive, good.parse_id):
            if good != last:
                last_parses(archive).put(key, good)
            return project
    try:
        manifest, listed = parse(settings, archive, selections)
        if SELECTOR in listed and (problem := listed[SELECTOR].problem):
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
    stored_parses(archive).put(parse_id, parsed)
    last_parses(archive).put(key, LastGoodParse(fingerprint, parse_id))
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


def with_selections(project: Project, archive: Archive) -> Project:
    """Adds what the settings' selections match to a job's or a launch's own parse."""
    selections = _selections(project.settings)
    return with_vars(project, archive, project.extra_vars, selections) if selections else project


def restore_last_parse(settings: Settings, archive: Archive) -> None:
    """Parses again if the last manifest is lost, so that attempts are not loaded without it."""
    for own in settings.projects:
        if last_parse_id(own, archive) and last_good_project(own, archive) is None:
            parsed_project(own, archive)


def _selections(settings: Settings) -> dict[str, Selection]:
    selections = {
        name: Selection(job.select, job.exclude)
        for name, job in (settings.lanes | settings.schedules.cadences).items()
        if job.select
    }
    selections |= {label: Selection(words) for label, words in reuse_selections(settings).items()}
    if settings.hold.select:
        selections[HOLD] = Selection(" ".join(settings.hold.select))
    if settings.audit.select:
        selections[AUDIT] = Selection(" ".join(settings.audit.select))
    if settings.check.ignore:
        selections[IGNORED] = Selection(" ".join(settings.check.ignore))
    if settings.manual.protected:
        selections[PROTECTED] = Selection(" ".join(settings.manual.protected))
    if settings.selector:
        lane = selections[settings.selector] if settings.selector in settings.lanes else None
        selections[SELECTOR] = lane or Selection(settings.selector)
    elif settings.project_dir and (settings.project_dir / "selectors.yml").exists():
        selections[DEFAULT] = Selection("")
    return selections


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
