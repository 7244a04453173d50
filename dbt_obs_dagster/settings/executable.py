"""The dbt that a deployment runs."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, ValidationInfo


def _program(given: str, info: ValidationInfo) -> str:
    """Resolves a path against the settings file's folder. A bare name is left for PATH."""
    if os.sep not in given:
        return given
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    # Links are kept, because a version manager's shim looks at the name that it was called by.
    return os.path.abspath(folder / os.path.expanduser(given))  # noqa: PTH100, PTH111


Executable = Annotated[str, Field(min_length=1), AfterValidator(_program)]
