"""A project made of links to another's files, in which some files are replaced."""

import json
import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path, PurePath

from dbt_obs_dagster.settings.profile import PROJECT_FILE

# The new texts by their paths in the project, and None for a file to leave out.
Files = Mapping[PurePath, str | None]


def jinja_value(value: object) -> str:
    """Jinja that gives this value, in which a user's text can be nothing but text."""
    text = re.sub(r"[^\w ,:]", lambda m: f"\\x{ord(m[0]):02x}", json.dumps(value, default=str))
    return f'fromjson("{text}")'


def linked_copy(project: Path, copy: Path, files: Files) -> Path:
    copy.symlink_to(project)
    _make_real(copy)
    for path, text in files.items():
        if path.is_absolute() or ".." in path.parts:
            raise OSError(f"{path} is outside the project.")
        # A write through a link would change the user's own file.
        for folder in reversed(path.parents[:-1]):
            _make_real(copy / folder)
        (copy / path).unlink(missing_ok=True)
        if text is not None:
            (copy / path).write_text(text, encoding="utf-8")
    return copy


def _make_real(folder: Path) -> None:
    if not folder.is_symlink():
        folder.mkdir(exist_ok=True)
        return
    target = folder.resolve()
    folder.unlink()
    entries = list(target.iterdir())
    # dbt follows a link to a package or to its folder of models, and none below that folder.
    if any((own / PROJECT_FILE).exists() for own in (target, *entries)):
        folder.mkdir()
        for entry in entries:
            (folder / entry.name).symlink_to(entry)
    else:
        shutil.copytree(target, folder, copy_function=os.symlink, ignore_dangling_symlinks=True)
        # The copy has the modes of the original, which may be read-only.
        for below, _, _ in os.walk(folder):
            Path(below).chmod(0o700)
