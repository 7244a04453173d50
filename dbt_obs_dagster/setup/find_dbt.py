"""Finds the dbt installations on this machine from their files. None of them is started."""

import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from dbt_obs_dagster.settings.installation import Installation
from dbt_obs_dagster.settings.profile import mapping_in
from dbt_obs_dagster.setup.rules.choice_of_dbt import FoundDbt

_PROGRAM = Path("bin", "dbt")
_LEVELS_UP = 2


def find_dbts(project_dir: Path, folder: Path, environ: Mapping[str, str]) -> list[FoundDbt]:
    """Lists each installation once, the likeliest to be the project's own first."""
    near = folders_near(project_dir)
    conda = _conda_environments()
    named = {str(mapping_in(place / "environment.yml").get("name")) for place in near}
    own = [
        *(environment for place in near for environment in _environments_in(place)),
        *(environment for environment in conda if environment.name in named),
    ]
    active = [Path(environ[name]) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if environ.get(name)]
    on_path = [shutil.which("dbt", path=place) for place in os.get_exec_path(environ) if place]
    others = [
        *(environment / _PROGRAM for environment in (*_environments_in(folder), *active)),
        *(Path(program).absolute() for program in on_path if program),
        *(environment / _PROGRAM for environment in _tool_environments(environ)),
    ]
    ours = Path(sys.prefix).resolve()
    # Our own environment is often the active one, which does not make its dbt the project's.
    programs = [
        *(environment / _PROGRAM for environment in own),
        *(program for program in others if _environment_of(program) != ours),
        ours / _PROGRAM,
        *(environment / _PROGRAM for environment in conda),
    ]
    found: dict[Path, FoundDbt] = {}
    for program in programs:
        environment = _environment_of(program)
        if environment == ours:
            found.setdefault(ours, _described(None, sys.path))
        elif shutil.which(program):
            packages = map(str, environment.glob("lib/python*/*-packages"))
            found.setdefault(environment, _described(program, list(packages)))
    return list(found.values())


def _environment_of(program: Path) -> Path:
    return Path(os.path.realpath(program)).parent.parent


def _described(program: Path | None, packages: list[str]) -> FoundDbt:
    version = Installation(str(program) if program else None).known_version()
    adapters = (path.name for place in packages for path in Path(place).glob("dbt/adapters/*"))
    return FoundDbt(program, version, frozenset(adapters))


def folders_near(project_dir: Path) -> list[Path]:
    """The project's folder, and those above it as far as its repository's top."""
    places = [project_dir.resolve(), *project_dir.resolve().parents]
    top = next((n for n, place in enumerate(places) if (place / ".git").exists()), _LEVELS_UP)
    return places[: top + 1]


def _environments_in(folder: Path) -> list[Path]:
    with suppress(OSError):
        return sorted(child for child in folder.iterdir() if _is_own_environment(child))
    return []


def _is_own_environment(folder: Path) -> bool:
    # In a shared folder such as /tmp, another user's program must not become what we run.
    with suppress(OSError):
        is_environment = (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()
        return is_environment and folder.stat().st_uid in (0, os.getuid())
    return False


def _tool_environments(environ: Mapping[str, str]) -> Iterator[Path]:
    """The environments of `pipx install` and `uv tool install`."""
    home = Path.home()
    data = Path(environ.get("XDG_DATA_HOME") or home / ".local/share")
    usual = [data / "pipx", home / ".local/pipx", home / "Library/Application Support/pipx"]
    for place in [Path(environ["PIPX_HOME"])] if environ.get("PIPX_HOME") else usual:
        yield from sorted(place.glob("venvs/dbt*"))
    yield from sorted(Path(environ.get("UV_TOOL_DIR") or data / "uv/tools").glob("dbt*"))


def _conda_environments() -> list[Path]:
    with suppress(OSError):
        listed = (Path.home() / ".conda/environments.txt").read_text(errors="replace")
        return [Path(line) for line in listed.splitlines() if line.strip()]
    return []
