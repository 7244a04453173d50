"""Puts into words what changed between a node's last good build and a bad one."""

from collections.abc import Sequence
from difflib import unified_diff

from dbt_obs_dagster.alerts.rules.problems import Change
from dbt_obs_dagster.domain.project.graph import node_from_id
from dbt_obs_dagster.domain.project.revisions import Commit, Edit, Revision
from dbt_obs_dagster.domain.records import Record
from dbt_obs_dagster.domain.text import counted, listed, shortened, tidy_sql

_DIFF_LINES = 14
_LINE_LENGTH = 120
# Comparing takes time that grows with the square of the lines that differ.
_MOST_COMPARED = 500
_VARS_FILES = ("dbt_project.yml", "vars.yml")


def describe(
    node_id: str, edits: Sequence[Edit], good: Record, bad: Record, *, is_rollout: bool = False
) -> Change:
    """`edits` has the node's own first. With `is_rollout`, some may be older than `good`."""
    revision = bad.envelope.revision
    if not edits:
        knows_vars = None not in (good.envelope.variables, bad.envelope.variables)
        summary = (
            "No change to its code, macros, vars or parents' code since its last good build, "
            "which points to the data or the warehouse"
            if knows_vars
            else "No change to its code, macros or parents' code since its last good build. "
            "Its vars were not recorded"
        )
        return Change(False, summary, commit_id=revision.commit_id if revision else None)
    names = listed(tuple(dict.fromkeys(_name(edit, node_id) for edit in edits)), 4)
    commit = _commit_of(edits, None if is_rollout else good.envelope.revision, revision)
    words = _commit_words(edits, commit, revision)
    if revision and not commit and any(edit.kind == "var" for edit in edits):
        words = _change_of_vars(good.envelope.revision, revision) or words
    return Change(
        True,
        f"Changed since its last good build: {names}",
        words,
        _diff(edits) or _compiled_diff(node_id, good, bad),
        commit.commit_id if commit else revision.commit_id if revision else None,
    )


def describe_failed_run(good: Record, bad: Record) -> Change | None:
    """A project that does not parse has no manifest to compare, so only git can say anything."""
    before, revision = good.envelope.revision, bad.envelope.revision
    if not (before and revision):
        return None
    new = _new_commits(before, revision)
    edited = dict.fromkeys([*revision.uncommitted, *(file for c in new for file in c.files)])
    edits = [Edit("code", file, file) for file in edited if file in (bad.error_message or "")]
    if not (edits or new):
        return None
    commit = _commit_of(edits, before, revision) if edits else new[0]
    return Change(
        True,
        f"Changed since the last good build: {listed(tuple(e.name for e in edits), 4)}"
        if edits
        else "The project has new commits since the last good build",
        _commit_words(edits, commit, revision),
        commit_id=commit.commit_id if commit else revision.commit_id,
    )


def _new_commits(good: Revision | None, bad: Revision) -> list[Commit]:
    known = {good.commit_id, *(commit.commit_id for commit in good.history)} if good else set()
    return [commit for commit in bad.history if commit.commit_id not in known]


def _name(edit: Edit, node_id: str) -> str:
    if edit.kind == "dbt":
        return f"dbt itself, {edit.name}"
    if edit.kind in ("macro", "var"):
        return f"the {edit.kind} {edit.name}"
    node = node_from_id(edit.name)
    what = "rows" if (node.resource_type, edit.kind) == ("seed", "code") else edit.kind
    return f"its {what}" if edit.name == node_id else f"the {what} of {node.label} (upstream)"


def _commit_of(edits: Sequence[Edit], good: Revision | None, bad: Revision | None) -> Commit | None:
    """Finds the latest new commit that touched the first edited file that any touched."""
    if bad is None:
        return None
    new = _new_commits(good, bad)
    files = [edit.file for edit in edits if edit.file not in bad.uncommitted]
    return next((commit for file in files for commit in new if file in commit.files), None)


def _commit_words(edits: Sequence[Edit], commit: Commit | None, bad: Revision | None) -> str | None:
    if bad is None:
        return None
    uncommitted = tuple(file for file in bad.uncommitted if any(e.file == file for e in edits))
    words = _named(commit) if commit else f"the project was at {bad.commit_id[:7]}"
    if uncommitted:
        return f"{words}; {listed(uncommitted, 3)} had uncommitted changes"
    return words + ", with uncommitted changes" * bool(bad.is_dirty and not commit)


def _change_of_vars(good: Revision | None, bad: Revision) -> str | None:
    """A var's value may come from elsewhere too, so this says only what happened to the file."""
    if edited := [file for file in _VARS_FILES if file in bad.uncommitted]:
        return f"the project was at {bad.commit_id[:7]}; {edited[0]} had uncommitted changes"
    for commit in _new_commits(good, bad):
        if edited := [file for file in _VARS_FILES if file in commit.files]:
            return f"{edited[0]} was last changed in {_named(commit)}"
    return None


def _named(commit: Commit) -> str:
    return f"{commit.commit_id[:7]} by {commit.author}, {commit.subject}"


def _diff(edits: Sequence[Edit]) -> str | None:
    lines: list[str] = []
    for edit in edits:
        if len(lines) <= _DIFF_LINES and (changed := _changed_lines(edit.before, edit.after)):
            lines += [edit.file or f"config of {node_from_id(edit.name).label}", *changed]
    return _cut(lines)


def _compiled_diff(node_id: str, good: Record, bad: Record) -> str | None:
    """A variable's value is never stored, but the compiled SQL shows what it did."""
    before, after = good.compiled_sql.get(node_id), bad.compiled_sql.get(node_id)
    changed = _changed_lines(tidy_sql(before), tidy_sql(after)) if before and after else []
    return _cut(["compiled SQL", *changed]) if changed else None


def _changed_lines(before: str, after: str) -> list[str]:
    old, new = before.splitlines(), after.splitlines()
    pairs = enumerate(zip(old, new, strict=False))
    first = next((place for place, (a, b) in pairs if a != b), min(len(old), len(new)))
    start = max(first - 1, 0)
    old, new = old[start : start + _MOST_COMPARED], new[start : start + _MOST_COMPARED]
    lines = list(unified_diff(old, new, n=1, lineterm=""))[3:]
    return ["…" if line.startswith("@@") else line.rstrip() for line in lines]


def _cut(lines: list[str]) -> str | None:
    kept = [shortened(line, _LINE_LENGTH) for line in lines[:_DIFF_LINES]]
    rest = [f"… and {counted(len(lines) - _DIFF_LINES, 'more line')}"] if lines[len(kept) :] else []
    return "\n".join(kept + rest) or None
