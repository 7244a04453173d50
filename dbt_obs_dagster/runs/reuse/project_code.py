"""Reads the project's code for reuse, and keeps the result until what it rests on changes."""

import hashlib
from collections import defaultdict
from collections.abc import Set
from contextlib import suppress
from typing import Any

from msgspec import Struct

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.documents import GZIP, Format
from dbt_obs_dagster.archive.files import safe_name
from dbt_obs_dagster.dbt_io.command import Command
from dbt_obs_dagster.dbt_io.manifests.fingerprints import Fingerprints, Surroundings
from dbt_obs_dagster.dbt_io.project_files import Fingerprint, ProjectFiles
from dbt_obs_dagster.domain.project.graph import Graph
from dbt_obs_dagster.domain.secret_values import is_secret_name
from dbt_obs_dagster.domain.text import digest
from dbt_obs_dagster.runs.reuse.code import Setup, read_code
from dbt_obs_dagster.runs.reuse.rules.facts import Code
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile

# dbt's variables that change what a node compiles to, or whether it passes.
_OPTIONS = ("DEFER", "STATE", "STORE_FAILURES", "WARN_ERROR", "WARN_ERROR_OPTIONS")


class _KnownCode(Struct):
    made_from: str
    codes: dict[str, Code] = {}


class CodeReader:
    def __init__(self, settings: Settings, archive: Archive) -> None:
        self._settings = settings
        self._profile = profile = Profile.of(settings)
        self._known = archive.documents("reuse", Format(_KnownCode, packing=GZIP))
        self.name = f"{settings.project_name or profile.project_name}.{profile.target_name}"

    def codes(
        self,
        manifest: bytes,
        graph: Graph,
        fingerprint: Fingerprint,
        command: Command,
        writers: Set[str],
    ) -> dict[str, Code]:
        """`writers` are the functions in the warehouse that may write."""
        profile, values = self._profile, defaultdict(list)
        for name, value in [*command.vars.items(), *ProjectFiles(profile).declared_vars()]:
            values[name].append(value)
        variables, seeds = self._variables(fingerprint, values), self._seeds(graph)
        options = sorted(
            (name, value)
            for name, value in profile.environ.items()
            if name.startswith("DBT_") and name.endswith(_OPTIONS)
        )
        output = _without_secrets(profile.output() | {"threads": None})
        target = (profile.target_name, output, profile.dbt.known_version(), options)
        of_manifest = hashlib.sha256(manifest).digest()
        asked = (command.name, "--full-refresh" in command.flags)
        given = (asked, target, variables, seeds, sorted(writers), profile.dbt.is_wrapper)
        made_from = digest(of_manifest, *given)
        kind = "code_with_writers" if writers else "code"
        file = self._known[safe_name(f"{self.name}.{kind}.{self._settings.job or ''}")]
        known = file.get()
        if not known or known.made_from != made_from:
            around = Surroundings(variables, values, profile.project, seeds)
            hidden = variables.keys() - values.keys() if profile.dbt.is_wrapper else set()
            unread = {i for i, n in graph.nodes.items() if n.resource_type == "seed"} - seeds.keys()
            setup = Setup(*asked, target, values, hidden, unread, writers)
            codes = read_code(Fingerprints.decode(manifest, around), graph, setup)
            file.put(known := _KnownCode(made_from, codes))
        return known.codes

    def _variables(self, fingerprint: Fingerprint, values: dict[str, Any]) -> dict[str, str]:
        """A fingerprint's own digests are so short that two values may have the same."""
        environ, found_in = self._profile.environ, self._profile.scrubber().found_in

        def value_of(name: str) -> object:
            # A digest of a whole secret would let a weak one be guessed.
            is_secret = bool(found_in(environ.get(name, "")))
            return fingerprint.variables.get(name), values.get(name), is_secret or environ.get(name)

        return {name: digest(value_of(name)) for name in sorted({*fingerprint.variables, *values})}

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
