"""Makes the copy of the project for one set of nodes, proves it, and keeps it for the next run.

Its macros differ from the project's, so without its own partial parse dbt would parse it all anew.
"""

import fcntl
import shutil
from collections.abc import Iterator, Set
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from msgspec import Struct

from dbt_obs_dagster.audit.models import Member, Models
from dbt_obs_dagster.audit.overlay import AuditOverlay
from dbt_obs_dagster.dbt_io.process import PARTIAL_PARSE
from dbt_obs_dagster.dbt_io.project_files import ProjectFiles
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.domain.text import digest
from dbt_obs_dagster.runs.attempts.attempt import Plan
from dbt_obs_dagster.runs.rules.audit_groups import Group, groups_of, left_out
from dbt_obs_dagster.runs.rules.publications import Staging
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.staging.drafts import Draft
from dbt_obs_dagster.staging.project_copy import linked_copy

PROJECT, MANIFEST, _LAYOUT = "project", "manifest.json", "layout.json"
_MOST_COPIES = 8


class Layout(Struct, frozen=True):
    groups: list[Group]
    # Why each node that cannot be audited cannot.
    refused: dict[str, str]
    # These two leave out the groups that a refusal reaches.
    members: dict[str, Member] = {}
    staging: Staging | None = None


@contextmanager
def laid_out(settings: Settings, plan: Plan, planned: Set[str]) -> Iterator[tuple[Layout, Path]]:
    """Also yields the folder that has the copy, its partial parse and the real manifest."""
    files, selected = ProjectFiles.of(settings).fingerprint(), plan.audit.selected
    place = settings.project_dir, settings.working_dir
    key = digest(files, settings.vars, place, sorted(planned), sorted(selected), _release())
    folder = settings.state_dir / "audited_projects" / key
    folder.parent.mkdir(parents=True, exist_ok=True)
    with _locked(folder):
        try:
            layout = msgspec.json.decode((folder / _LAYOUT).read_bytes(), type=Layout)
        except (FileNotFoundError, msgspec.DecodeError):
            _delete_old_copies(folder.parent)
            with TemporaryDirectory() as scratch:
                draft = Draft(settings, Path(scratch))
                # The project may have been edited while the run waited.
                if plan.reuse.manifest and plan.reuse.fingerprint == files:
                    draft.take(plan.reuse.manifest, files)
                layout = _made(draft, selected, planned, folder)
            (folder / _LAYOUT).write_bytes(msgspec.json.encode(layout))
        folder.touch()
        yield layout, folder


def _made(draft: Draft, selected: Set[str], planned: Set[str], folder: Path) -> Layout:
    graph, models = draft.parsed.graph, Models(draft.parsed, selected)
    groups = groups_of(graph, selected, planned)
    refused = models.refusals(groups)
    while True:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        gone = {r.node_id for r in left_out(graph, groups, refused, planned, datetime.now(UTC))}
        if not (left := [group for group in groups if gone.isdisjoint(group.members)]):
            return Layout(groups, refused)
        overlay = AuditOverlay(draft, models, left)
        try:
            copy = linked_copy(draft.profile.project_dir, folder / PROJECT, overlay.files())
            moved = draft.at(copy, is_alike=False)
            mistakes = overlay.proof(moved.parsed)
        except (ObsError, OSError, UnicodeError) as error:
            raise ObsError(f"the project could not be moved to the stage:\n{error}") from None
        if not mistakes:
            with suppress(FileNotFoundError):
                shutil.copyfile(moved.cache, folder / PARTIAL_PARSE)
            (folder / MANIFEST).write_bytes(draft.parsed.project.manifest or b"")
            return Layout(groups, refused, overlay.members, overlay.staging)
        refused |= mistakes


def _release() -> list[int]:
    """A copy that another release of dbt-obs has made may have other macros."""
    package = Path(__file__).parents[1]
    own = (file for name in ("audit", "staging") for file in (package / name).glob("*.*"))
    return [file.stat().st_mtime_ns for file in sorted(own)]


@contextmanager
def _locked(folder: Path, *, waits: bool = True) -> Iterator[None]:
    """Folders share a few hundred locks, so that no lock ever has to be deleted."""
    with (folder.parent / f".lock{folder.name[:2]}").open("w") as file:
        fcntl.flock(file, (fcntl.LOCK_SH if waits else fcntl.LOCK_EX | fcntl.LOCK_NB))
        yield


def _delete_old_copies(top: Path) -> None:
    with suppress(FileNotFoundError):
        folders = sorted(filter(Path.is_dir, top.iterdir()), key=lambda own: -own.stat().st_mtime)
        for folder in folders[_MOST_COPIES:]:
            with suppress(BlockingIOError), _locked(folder, waits=False):
                (folder / _LAYOUT).unlink(missing_ok=True)
                shutil.rmtree(folder, ignore_errors=True)
