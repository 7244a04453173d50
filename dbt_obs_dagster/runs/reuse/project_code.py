"""Reads the project's code for reuse, and keeps the result until what it rests on changes."""

import hashlib
from collections import defaultdict
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.documents import GZIP, Format
from dbt_obs_dagster.archive.files import safe_name
from dbt_obs_dagster.dbt_io.command import Command
from dbt_obs_dagster.dbt_io.project_files import Fingerprint, ProjectFiles, short_digest
from dbt_obs_dagster.domain.project.graph import Graph
from dbt_obs_dagster.domain.secret_values import is_secret_name
from dbt_obs_dagster.domain.text import digest
from dbt_obs_dagster.runs.reuse.rules.code import ProjectCode, Surroundings, read_code
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile

# dbt's variables that change what a node compiles to, or whether it passes.
_OPTIONS = ("DEFER", "STATE", "STORE_FAILURES", "WARN_ERROR", "WARN_ERROR_OPTIONS")


class _KnownCode(Struct):
    made_from: str
    code: ProjectCode


class CodeReader:
    def __init__(self, settings: Settings, archive: Archive) -> None:
        self._settings = settings
        self._profile = profile = Profile.of(settings)
        self._known = archive.documents("reuse", Format(_KnownCode, packing=GZIP))
        self.name = f"{settings.project_name or profile.project_name}.{profile.target_name}"

    def code(
        self, manifest: bytes, graph: Graph, fingerprint: Fingerprint, command: Command
    ) -> ProjectCode:
        around = self._surroundings(graph, fingerprint, command)
        file = self._known[safe_name(f"{self.name}.code.{self._settings.job or ''}")]
        made_from = digest(hashlib.sha256(manifest).digest(), around)
        known = file.get()
        if not known or known.made_from != made_from:
            scrub = self._profile.scrubber().text
            code = read_code(msgspec.json.decode(manifest), graph, around, scrub)
            file.put(known := _KnownCode(made_from, code))
        return known.code

    def _surroundings(
        self, graph: Graph, fingerprint: Fingerprint, command: Command
    ) -> Surroundings:
        profile, values = self._profile, defaultdict(list)
        for name, value in [*command.vars.items(), *ProjectFiles(profile).declared_vars()]:
            values[name].append(value)
        environment = {name: profile.environ.get(name) for name in fingerprint.variables}
        # A digest of a whole secret would let a weak one be guessed.
        found_in = self._profile.scrubber().found_in
        environment |= {n: short_digest(v) for n, v in environment.items() if found_in(v or "")}
        options = sorted(
            (name, value)
            for name, value in profile.environ.items()
            if name.startswith("DBT_") and name.endswith(_OPTIONS)
        )
        target = _without_secrets(profile.output() | {"threads": None})
        return Surroundings(
            command.name,
            profile.project,
            dict(values),
            environment,
            (profile.target_name, target, profile.dbt.known_version(), options),
            self._seeds(graph),
            profile.dbt.is_wrapper,
        )

    def _seeds(self, graph: Graph) -> dict[str, str]:
        seeds = {}
        for node in graph.nodes.values():
            if node.resource_type != "seed":
                continue
            if node.package == graph.project_name:
                with (
                    suppress(OSError),
                    (self._profile.project_dir / (node.path or "")).open("rb") as file,
                ):
                    seeds[node.node_id] = hashlib.file_digest(file, "sha256").hexdigest()
            # For a file over 1 MB, dbt's checksum is only its path.
            elif node.checksum and node.checksum != node.path:
                seeds[node.node_id] = node.checksum
        return seeds


def _without_secrets(value: Any) -> Any:
    if isinstance(value, dict):
        return {k: _without_secrets(v) for k, v in value.items() if not is_secret_name(str(k))}
    return list(map(_without_secrets, value)) if isinstance(value, list) else value
