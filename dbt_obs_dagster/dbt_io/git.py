"""Asks git which commit a dbt project is at, and for the files of an earlier one."""

import os
import subprocess
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.domain.project.revisions import Commit, Revision
from dbt_obs_dagster.domain.secrets import Scrubber

# Names the commit where there is no repository, as in most container images.
COMMIT_VARIABLE = "DBT_OBS_GIT_COMMIT"

_TIMEOUT_S = 5
_MOST_COMMITS = 10
_MOST_FILES = 30
# A file that git does not track yet makes the project dirty only if dbt would read it.
_CODE_SUFFIXES = (".sql", ".yml", ".yaml", ".py", ".csv")
_OUTPUT = [f":(exclude){name}" for name in ("target", "logs", "dbt_packages", ".*")]

# A git hook that starts us sets these for its own repository.
_PLACES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
# Each would run a program, or write beside the real index.
_PLAIN = (
    f"core.hooksPath={os.devnull}",
    *("core.fsmonitor=false", "core.splitIndex=false", "submodule.recurse=false"),
)
_SUBMODULE = "160000"
_WHOLE_HISTORY = (
    "This clone is shallow: run `git fetch --unshallow`, or set `fetch-depth: 0` in CI's checkout."
)


def read_revision(project_dir: Path, scrubber: Scrubber) -> Revision | None:
    """Returns None if the project has no commit, or git cannot say. That never stops a run."""

    def git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", "-C", str(project_dir), *arguments]
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=_TIMEOUT_S
        )
        return done.stdout.decode(errors="replace")

    try:
        head, _, prefix = git("rev-parse", "HEAD", "--show-prefix").partition("\n")
        status = git("status", "--porcelain", "-z", "--no-renames", "-uall", "--", ".", *_OUTPUT)
        # The first commit of a shallow clone would seem to have changed every file.
        log = git(
            *("-c", "log.showRoot=false"),
            *("log", f"-{_MOST_COMMITS}", "-z", "--name-only", "--relative", "--no-show-signature"),
            *("--format=%x01%H%x00%an%x00%s", "--", "."),
        )
    except (OSError, subprocess.SubprocessError):
        named = os.environ.get(COMMIT_VARIABLE, "").strip()
        return Revision(named) if named else None
    uncommitted = [
        entry[3:].removeprefix(prefix.removesuffix("\n"))
        for entry in filter(None, status.split("\0"))
        if not entry.startswith("??") or entry.endswith(_CODE_SUFFIXES)
    ]
    history = [_commit(entry, scrubber) for entry in log.split("\x01") if entry.count("\0") >= 2]
    return Revision(head, bool(uncommitted), tuple(history), tuple(uncommitted[:_MOST_FILES]))


def _commit(entry: str, scrubber: Scrubber) -> Commit:
    commit_id, author, subject, *files = entry.split("\0")
    named = tuple(filter(None, (file.strip("\n") for file in files[:_MOST_FILES])))
    return Commit(commit_id, author, scrubber.text(subject)[:100], named)


def _git(
    folder: Path, *arguments: str, given: Iterable[str] = (), **variables: str
) -> subprocess.CompletedProcess[bytes]:
    options = [f for setting in _PLAIN for f in ("-c", setting)]
    environ = {name: value for name, value in os.environ.items() if name not in _PLACES}
    try:
        return subprocess.run(
            ["git", "--no-optional-locks", *options, "-C", str(folder), *arguments],
            input=b"".join(os.fsencode(path) + b"\0" for path in given),
            capture_output=True,
            env=environ | {"GIT_TERMINAL_PROMPT": "0"} | variables,
        )
    except OSError as error:
        raise InputError(f"--base needs git: {error.strerror}. Install it, on the PATH.") from None


def _answer(done: subprocess.CompletedProcess[bytes], problem: str) -> str:
    if done.returncode:
        cause = " ".join(done.stderr.decode(errors="replace").split())
        raise InputError(f"{problem}\ngit says: {cause}" if cause else problem)
    return os.fsdecode(done.stdout).removesuffix("\n")


def repository_of(folder: Path) -> Path:
    problem = f"--base needs {folder} to be in a git repository. Run it in a clone, or use --state."
    return Path(_answer(_git(folder, "rev-parse", "--show-toplevel"), problem)).resolve()


def merge_base(root: Path, ref: str) -> str:
    """The last commit that `ref` and HEAD have in common."""
    if not ref or ref.startswith(("-", "^")) or not ref.isprintable():
        raise InputError(f"--base takes a branch, tag or commit, such as origin/main, not {ref!r}.")
    is_shallow = _git(root, "rev-parse", "--is-shallow-repository").stdout.strip() == b"true"
    commit = _answer(
        _git(root, "rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}"),
        f"git knows no branch, tag or commit {ref!r} here. Check the name, or run `git fetch`."
        + f" {_WHOLE_HISTORY}" * is_shallow,
    )
    fix = _WHOLE_HISTORY if is_shallow else "Name the branch that this one started from."
    problem = f"{ref!r} and HEAD have no commit in common here. {fix}"
    return _answer(_git(root, "merge-base", commit, "HEAD"), problem)


def ignored(root: Path, paths: Iterable[Path]) -> set[Path]:
    """Those of the paths below `root` that git ignores. A tracked file is never one."""
    # git answers for a submodule or another clone only as a whole.
    within: dict[Path, list[Path]] = defaultdict(list)
    for path in paths:
        folders = (root / part for part in reversed(path.relative_to(root).parents[:-1]))
        within[next((f for f in folders if (f / ".git").exists()), path)].append(path)
    # The prefix keeps a name that starts with a colon from being read as an option of the path.
    asked = {f"./{path.relative_to(root).as_posix()}": path for path in within}
    answer = os.fsdecode(_git(root, "check-ignore", "--stdin", "-z", given=asked).stdout)
    named, found = {asked[name] for name in answer.split("\0") if name}, set()
    for top, below in within.items():
        if top in named:
            found.update(below)
        elif inner := [path for path in below if path != top]:
            found |= ignored(top, inner)
    return found


class _Entry(NamedTuple):
    path: str
    mode: str
    object_id: str


class Snapshot:
    """Writes parts of a commit to another folder as a checkout would, line endings included.

    It goes through an index of its own, so the repository stays as it is. `git archive` would
    leave out what `export-ignore` names.
    """

    def __init__(
        self, root: Path, commit: str, into: Path, scratch: Path, git_dir: str = ""
    ) -> None:
        self._root, self._commit, self._into, self._scratch = root, commit, into, scratch
        self._problem = f"The files of commit {commit[:12]} cannot be read in {root}."
        self._git_dir = git_dir or _answer(
            _git(root, "rev-parse", "--absolute-git-dir"), self._problem
        )
        self._index = str(Path(mkdtemp(prefix="index_", dir=scratch), "index").absolute())
        self._written: set[str] = set()
        self._submodules: dict[str, Snapshot | None] = {}

    def write(self, part: Path) -> list[Path]:
        """Writes what is at or below a relative path, and returns the symlinks that it made."""
        links, files = [], []
        for entry in self._entries_at(part):
            if entry.mode != _SUBMODULE:
                files += [entry.path] if entry.path not in self._written else []
            elif submodule := self._submodule(entry):
                inner = part.relative_to(entry.path) if part.is_relative_to(entry.path) else Path()
                links += submodule.write(inner)
        self._written.update(files)
        if files:
            self._run("checkout-index", "--force", "-z", "--stdin", given=files)
        return links + [path for file in files if (path := self._into / file).is_symlink()]

    def _entries_at(self, part: Path) -> Iterator[_Entry]:
        entries, start = self._entries, f"{part.as_posix()}/" if part.parts else ""
        # A folder above it may be a symlink or a submodule.
        for name in (path.as_posix() for path in (part, *part.parents)):
            at = bisect_left(entries, (name,))
            yield from (entry for entry in entries[at : at + 1] if entry.path == name)
        at = bisect_left(entries, (start,))
        while at < len(entries) and entries[at].path.startswith(start):
            yield entries[at]
            at += 1

    @cached_property
    def _entries(self) -> list[_Entry]:
        self._into.mkdir(parents=True, exist_ok=True)
        self._run("read-tree", self._commit)
        lines = (
            line.partition("\t") for line in self._run("ls-files", "--stage", "-z").split("\0")
        )
        return sorted(_Entry(path, *facts.split()[:2]) for facts, _, path in lines if path)

    def _submodule(self, entry: _Entry) -> "Snapshot | None":
        """None for one that is not initialised, which is empty in the working tree too."""
        if entry.path not in self._submodules:
            root, into = self._root / entry.path, self._into / entry.path
            is_here, found = (root / ".git").exists(), None
            if is_here or not root.is_dir() or any(root.iterdir()):
                # git keeps the commits of a submodule that has since been removed.
                git_dir = "" if is_here else f"{self._git_dir}/modules/{entry.path}"
                found = Snapshot(root, entry.object_id, into, self._scratch, git_dir)
                found._problem += " Fetch that submodule, or set `fetch-depth: 0` in CI's checkout."
            self._submodules[entry.path] = found
        return self._submodules[entry.path]

    def _run(self, *arguments: str, given: Iterable[str] = ()) -> str:
        places = {"GIT_DIR": self._git_dir, "GIT_WORK_TREE": str(self._into)}
        whole = ("-c", "core.sparseCheckout=false", "-c", "index.sparse=false")
        done = _git(
            self._into, *whole, *arguments, given=given, GIT_INDEX_FILE=self._index, **places
        )
        return _answer(done, self._problem)
