"""What can be learnt from a project's files without starting dbt, which takes seconds."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dbt_obs_dagster.dbt_io.manifests.fingerprints import LARGE_SEED, SETTING
from dbt_obs_dagster.dbt_io.process import version_of
from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.domain.secret_values import is_secret_name
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import PROFILES_FILE as PROFILES_FILE
from dbt_obs_dagster.settings.profile import PROJECT_FILE as PROJECT_FILE
from dbt_obs_dagster.settings.profile import VARS_FILE, Profile, mapping_in

_RESOURCE_FOLDERS = {
    "model-paths": "models",
    "seed-paths": "seeds",
    "snapshot-paths": "snapshots",
    "test-paths": "tests",
    "analysis-paths": "analyses",
    "macro-paths": "macros",
    "function-paths": "functions",
    "docs-paths": "docs",
    "packages-install-path": "dbt_packages",
}
PACKAGE_FILES = ("packages.yml", "dependencies.yml")
LOCK_FILE = "package-lock.yml"
_PROJECT_LEVEL = (
    LOCK_FILE,
    *PACKAGE_FILES,
    PROJECT_FILE,
    VARS_FILE,
    "selectors.yml",
    "catalogs.yml",
    ".dbtignore",
)
# dbt takes no checksum of a larger seed.
_MOST_SEED_BYTES = 2**20
_PARSED_SUFFIXES = (".sql", ".yml", ".yaml", ".md", ".csv", ".py", ".jinja", ".j2")
# Matches a use of `env_var`. It captures the quoted name that starts the argument, and the bracket
# or comma that follows if that is the whole name.
_ENV_VAR = re.compile(r"""\benv_var\b\s*(?:\(\s*(?:\\?['"]+([^'"\\]+)\\?['"]+\s*([,)])?)?)?""")
# Matches a `var` call. It captures the name, and the bracket or comma that follows.
_VAR = re.compile(r"""\bvar\s*\(\s*\\?['"](\w+)\\?['"]\s*([,)])""")
# The keys of dbt_project.yml whose values dbt renders only when it needs them.
_RENDERED_LATER = re.compile(r"vars|query-comment|on-run-(start|end)|\+?(pre|post)[-_]hook")
# The keys of dbt_project.yml that dbt works into the manifest, or that change nothing that it
# builds. Any other is a setting of every node.
_HARMLESS_KEYS = re.compile(
    r"""name|version|config-version|profile|vars|.+-paths?|clean-targets|on-run-(start|end)
    |models|seeds|snapshots|sources|analyses|(data_|unit_)?tests|functions|exposures|metrics
    |semantic-models|saved-queries|query-comment|require-dbt-version|restrict-access|dbt-cloud
    |flags\.(send_anonymous_usage_stats|use_colors.*|log_.+|printer_width|partial_parse
    |version_check|state_modified_.+|validate_macro_args|require_resource_names_without_spaces
    |require_generic_test_arguments_property|source_freshness_run_project_hooks)""",
    re.VERBOSE,
)
_QUOTED_WORD = re.compile(r"""['"](\w+)\\?['"]|: +(\w+)""")


@dataclass(frozen=True)
class Fingerprint:
    # The digest changes with anything that could change the manifest: files, variables, dbt itself.
    digest: str
    # A short digest of each var, environment variable and setting of the project, by its name.
    variables: dict[str, str]


def short_digest(value: object) -> str:
    """Returns a digest that is long enough to show a change, but too short to reveal a secret."""
    return hashlib.sha256(repr(value).encode()).hexdigest()[:5]


@dataclass(frozen=True)
class ProjectFiles:
    """A project's files. Missing or broken values read as unknown, and dbt reports them later."""

    profile: Profile

    @classmethod
    def of(cls, settings: Settings, environ: Mapping[str, str] = os.environ) -> "ProjectFiles":
        return cls(Profile.of(settings, environ))

    @property
    def packages_folder(self) -> Path:
        key = "packages-install-path"
        folder = self.profile.project_text(self.profile.project.get(key)) or _RESOURCE_FOLDERS[key]
        return self.profile.project_dir / folder

    def values_read(self, text: str) -> dict[str, object]:
        """The vars and environment variables that a template reads, but for secret ones."""
        environ, given = self.profile.environ, self.profile.settings.vars
        values: dict[str, object] = {n: environ.get(n) for n in _variables_read([text], environ)}
        values |= {f"var {name}": given.get(name) for name, _ in _VAR.findall(text)}
        return {name: value for name, value in values.items() if not is_secret_name(name)}

    def required_vars(self) -> set[str]:
        """The vars with no default that dbt reads before it parses any model."""
        packages = [mapping_in(self.profile.project_dir / name) for name in PACKAGE_FILES]
        texts = _rendered_at_once([self.profile.project, *packages])
        return {name for text in texts for name, end in _VAR.findall(text) if end == ")"}

    def fingerprint(self) -> Fingerprint:
        dbt, version = self.profile.dbt, None
        # The parse reports an executable that does not work.
        with suppress(InputError, OSError):
            version = version_of(dbt, self.profile.working_dir)
        digest = hashlib.sha256(
            repr((dbt.identity, version, self.profile.name, self.profile.target_name)).encode()
        )
        root, environ = f"{self.profile.project_dir}{os.sep}", self.profile.environ
        texts, declared, seeds = [], defaultdict(list), {}
        for path in filter(Path.is_file, sorted(set(self.parsed_files()), key=str)):
            data = path.read_bytes()
            digest.update(repr((str(path).removeprefix(root), len(data))).encode() + data)
            if path.suffix != ".csv":
                texts.append(data.decode(errors="replace"))
            elif len(data) > _MOST_SEED_BYTES:
                place = str(path).removeprefix(f"{self.packages_folder}{os.sep}").removeprefix(root)
                seeds[LARGE_SEED + place] = hashlib.sha256(data).hexdigest()[:24]
            if self._declares_vars(path):
                for name, value, *scope in _vars_in(mapping_in(path).get("vars")):
                    # A var's value can be a template that reads the environment.
                    read = _variables_read([str(value)], environ)
                    declared[name].append((value, [environ.get(other) for other in read], *scope))
        values = {name: environ.get(name) for name in _variables_read(texts, environ)}
        variables = seeds | {
            name: short_digest((values.get(name), declared.get(name)))
            for name in sorted({*values, *declared})
        }
        for name, value in self._settings():
            read = _variables_read([str(value)], environ)
            variables[SETTING + name] = short_digest((value, list(map(environ.get, read))))
        profile = self.profile.file.read_bytes() if self.profile.file.is_file() else b""
        # A password that is rotated changes no model, so only its presence counts.
        connection = [
            name in environ if is_secret_name(name) else environ.get(name)
            for name in _variables_read([profile.decode(errors="replace")], environ)
        ]
        digest.update(profile + repr((connection, variables)).encode())
        return Fingerprint(digest.hexdigest()[:32], variables)

    def macros_digest(self) -> str:
        """A digest of the project's own macros."""
        files = sorted(filter(Path.is_file, self._files_of("macro-paths")), key=str)
        return hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()

    def declared_vars(self) -> Iterator[tuple[str, object]]:
        """Yields each var that the project or one of its packages declares, with its value."""
        for path in filter(self._declares_vars, sorted(set(self.parsed_files()), key=str)):
            yield from ((name, value) for name, value, *_ in _vars_in(mapping_in(path).get("vars")))

    def _settings(self) -> Iterator[tuple[str, object]]:
        # This one is always there, and so shows that the settings were recorded.
        yield "catalogs", mapping_in(self.profile.project_dir / "catalogs.yml")
        for key, value in self.profile.project.items():
            named = {str(key): value}
            if key == "flags" and isinstance(value, dict):
                named = {f"flags.{flag}": item for flag, item in value.items()}
            elif key == "dispatch" and isinstance(value, list):
                entries = (item for item in value if isinstance(item, dict))
                named = {f"dispatch.{item.get('macro_namespace')}": item for item in entries}
            yield from (item for item in named.items() if not _HARMLESS_KEYS.fullmatch(item[0]))

    def _declares_vars(self, path: Path) -> bool:
        return path.name == PROJECT_FILE or path == self.profile.project_dir / VARS_FILE

    def parsed_files(self) -> Iterator[Path]:
        root = self.profile.project_dir
        yield from (root / name for name in _PROJECT_LEVEL)
        for key in _RESOURCE_FOLDERS:
            yield from self._files_of(key)

    def _files_of(self, key: str) -> Iterator[Path]:
        root, default = self.profile.project_dir, _RESOURCE_FOLDERS[key]
        given = self.profile.project.get(key, default)
        for folder in given if isinstance(given, list) else [given]:
            yield from _files_below(root / (self.profile.project_text(folder) or default))


def _vars_in(given: object) -> Iterator[tuple[Any, ...]]:
    """Yields each var's name and value, and then its package if it is declared for only one.

    A mapping may be one var or a package's vars, so it is both.
    """
    for name, value in given.items() if isinstance(given, dict) else ():
        yield str(name), value
        yield from ((str(k), v, name) for k, v in value.items()) if isinstance(value, dict) else ()


def _rendered_at_once(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        value = [item for key, item in value.items() if not _RENDERED_LATER.fullmatch(str(key))]
    if isinstance(value, list):
        for item in value:
            yield from _rendered_at_once(item)
    elif isinstance(value, str):
        yield value


def _variables_read(texts: list[str], environ: Mapping[str, str]) -> list[str]:
    """The environment variables that the texts may read.

    If an `env_var` call computes its name, the result includes every variable that starts with the
    name's fixed part, and every variable that the texts mention.
    """
    calls = [call for text in texts if "env_var" in text for call in _ENV_VAR.findall(text)]
    names = {name for name, is_whole in calls if is_whole}
    if computed := [start for start, is_whole in calls if not is_whole]:
        starts = tuple(filter(None, computed))
        mentioned = {a or b for text in texts for a, b in _QUOTED_WORD.findall(text)}
        names |= {name for name in environ if name in mentioned or name.startswith(starts)}
    return sorted(names)


def _files_below(top: Path) -> Iterator[Path]:
    seen = set()
    # dbt installs a local package as a link, often to a folder that holds this project.
    for folder, subfolders, names in os.walk(top, followlinks=True):
        real = Path(folder).resolve()
        if real in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(
            s for s in subfolders if not s.startswith(".") and not _is_output(Path(folder), s)
        )
        yield from (Path(folder, name) for name in names if name.endswith(_PARSED_SUFFIXES))


def _is_output(folder: Path, name: str) -> bool:
    return name in ("target", "logs") and (folder / PROJECT_FILE).exists()
