"""Runs OpenMetadata's `metadata ingest`, which lives in an environment of its own."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

from dbt_obs_dagster.catalog.workflow import FILE_NAME
from dbt_obs_dagster.domain.errors import InputError, UnavailableError
from dbt_obs_dagster.domain.secrets import Scrubber
from dbt_obs_dagster.settings.catalog import TOKEN_VARIABLE, Catalog

_COLOURS = re.compile(r"\x1b\[[\d;]*m")
# The frames of a Python traceback. Its last line, the error itself, is not indented.
_FRAMES = re.compile(r"^Traceback \(most recent call last\):\n(?: .*\n)+", re.MULTILINE)
_ERROR = re.compile(r"^\[[^]]+\] ERROR ", re.MULTILINE)
_KEPT = 2000


def run_ingestion(settings: Catalog, workflow: str, scrubber: Scrubber) -> str:
    """Gives the end of what it printed. A failure's message starts at its last error."""
    if not (token := os.environ.get(TOKEN_VARIABLE, "").strip()):
        raise InputError(f"Set {TOKEN_VARIABLE} to the token of OpenMetadata's ingestion bot.")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, FILE_NAME)
        path.write_text(workflow, encoding="utf-8")
        try:
            done = subprocess.run(
                [str(settings.executable), "ingest", "-c", path],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                cwd=folder,
                env=os.environ | {TOKEN_VARIABLE: token},
                timeout=settings.timeout_minutes * 60,
            )
        except OSError as error:
            raise InputError(
                f"{settings.executable}: {error.strerror}. Set catalog.executable to the "
                "`metadata` command of an environment that has openmetadata-ingestion[dbt]."
            ) from None
        except subprocess.TimeoutExpired:
            raise UnavailableError(
                f"`metadata ingest` was stopped after {settings.timeout_minutes:g} minutes. "
                f"Check {settings.server}, or raise catalog.timeout_minutes."
            ) from None
    said = _FRAMES.sub("", _COLOURS.sub("", done.stdout.decode(errors="replace")))
    errors = [found.start() for found in _ERROR.finditer(said)] if done.returncode else []
    said = said[errors[-1] :] if errors else said
    tail = Scrubber([*scrubber.secrets, token]).text(said).strip()[-_KEPT:]
    if done.returncode:
        raise UnavailableError(
            f"`metadata ingest` exited with code {done.returncode}. Check that {settings.server} "
            f"is up and has the service that catalog.service names.\n{tail}"
        )
    return tail
