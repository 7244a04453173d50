"""What two full builds with plain dbt and an outer join say of a mutation's rows."""

import math
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

from benchmarks.mutations.edits.subject import Mutation
from benchmarks.mutations.judge import load, save
from benchmarks.mutations.plain import copy_folder, database_of, dbt
from benchmarks.mutations.scores import Score

WRONG_COUNTS = "tables for which a count of the diff is wrong"
WRONG_FIGURES = "tables for which a sum, null rate or range is wrong"
UNSEEN = "tables that differ, and that the diff calls unchanged"
WRITES = "diffs that changed production or left a schema"
NO_DIFF = "diffs that gave no answer"
DOES_NOT_PARSE, CHANGES_ROWS = "does not parse", "changes rows"
_WHOLE = ("build", "--full-refresh", "--exclude=resource_type:test resource_type:unit_test")
_BUILT = ("model.", "seed.", "snapshot.")


@dataclass(frozen=True)
class Full:
    """One build. Its file has a copy of each node's rows, under the node's id."""

    file: Path
    nodes: set[str]
    built: set[str]


class Joins:
    def __init__(self, base: Path, work: Path) -> None:
        self._base, self._work = base, work
        self._hour = -1
        self._last: tuple[str, Full] | None = None

    def _build(self, name: str, mutation: Mutation | None, *, refresh: bool = True) -> Full:
        # The base's partial parse has the paths of its seeds in this folder.
        site, file = self._work / "plain", self._work / f"{name}.duckdb"
        copy_folder(self._base, site)
        is_local = mutation is None or mutation.kind.startswith(("sql", "seed"))
        if mutation:
            mutation.apply(site)
        command = [word for word in _WHOLE if refresh or word != "--full-refresh"]
        build = dbt(site, *command, f"--{'' if is_local else 'no-'}partial-parse")
        relations = build.relations() if build.manifest and not build.refusal else {}
        nodes, built = {i for i in relations if i.startswith(_BUILT)}, set()
        file.unlink(missing_ok=True)
        with duckdb.connect(database_of(site), config={"threads": 1}) as db:
            db.execute(f"attach '{file}' as copies; set file_search_path = '{site}'")
            for node_id in nodes:
                if build.results.get(node_id, ("",))[0] == "success":
                    name = build.manifest["nodes"][node_id]["relation_name"]
                    try:
                        db.execute(f"create table copies.{_quoted(node_id)} as from {name}")
                        built.add(node_id)
                    except duckdb.Error:
                        # A view can be made, and still fail on a row.
                        continue
        return Full(file, nodes, built)

    def _before(self) -> tuple[Full, dict[str, set[str]]]:
        """The base, and the columns that differ between two builds of it."""
        if self._hour != (hour := int(time.time() // 3600)):
            self._hour, self._old, self._last = hour, self._build("before", None), None
            assert self._old.built, "Plain dbt builds nothing of the base."
            with _attached(self._old, self._build("after", None)) as db:
                self._noise = {
                    i: {c for c in _columns(db, "before", i) if any(_whole_rows(db, i, [c]))}
                    for i in self._old.built
                }
        return self._old, self._noise

    def _after(self, mutation: Mutation) -> Full:
        if not self._last or self._last[0] != mutation.id:
            self._last = mutation.id, self._build("after", mutation)
        return self._last[1]

    def effect(self, mutation: Mutation) -> str:
        """What the mutation does to plain dbt's tables, in a few words. It is kept on disk."""
        if not (effect := load(file := self._work / "effects" / f"{mutation.id}.json", str)):
            save(file, effect := _effect(*self._before(), self._after(mutation)))
            print(f"{mutation.id} ({mutation.kind}): {effect}", flush=True)
        return effect

    def score(self, mutation: Mutation, answer: dict[str, Any]) -> Score:
        (old, noise), new, score = self._before(), self._after(mutation), Score()
        diffs = {diff["node_id"]: diff for diff in answer["diffs"]}
        with _attached(old, new) as db:
            for node_id in sorted(old.nodes | new.nodes):
                if reason := answer["not_compared"].get(node_id):
                    builds = all(
                        node_id in side.built or node_id not in side.nodes for side in (old, new)
                    )
                    kind = " ".join(reason.split()[:2]) if builds else "plain dbt does not build it"
                    kind = (
                        "it reads a table by name" if builds and "without ref" in reason else kind
                    )
                    score.counts[f"tables not compared: {kind}"] += 1
                elif diff := diffs.get(node_id):
                    score.counts[f"tables compared: {diff['status']}"] += 1
                    wrong = _wrong(db, diff, old, new, noise.get(node_id, set()))
                    is_rerun = "identical when built from nothing" in (diff["start"] or "")
                    if wrong and is_rerun and not _unseen(db, node_id, new, noise[node_id]):
                        self._score_next_run(score, mutation, diff, noise[node_id])
                    elif wrong:
                        score.miss(WRONG_COUNTS, {node_id: wrong})
                    elif node_id in old.built & new.built:
                        _score_columns(score, db, diff, noise[node_id])
                elif node_id in old.built:
                    score.counts["tables called unchanged with no comparison"] += 1
                    if unseen := _unseen(db, node_id, new, noise[node_id]):
                        score.miss(UNSEEN, {node_id: unseen})
                elif node_id in new.built:
                    score.miss(UNSEEN, {node_id: "it is built only after the change"})
        score.counts["diffs"] += 1
        score.counts["diffs that compared a table"] += bool(diffs)
        score.counts[f"diffs that compared a table: it {self.effect(mutation)}"] += bool(diffs)
        return score

    def _score_next_run(
        self, score: Score, mutation: Mutation, diff: dict[str, Any], noise: set[str]
    ) -> None:
        """A full build never takes the branch of `is_incremental()`, but an ordinary one does."""
        old = self._build("next_before", None, refresh=False)
        new = self._build("next_after", mutation, refresh=False)
        score.counts["tables that differ only in their next incremental run"] += 1
        with _attached(old, new) as db:
            if wrong := _wrong(db, diff, old, new, noise):
                score.miss(WRONG_COUNTS, {diff["node_id"]: wrong})
            else:
                _score_columns(score, db, diff, noise)


def _effect(old: Full, noise: dict[str, set[str]], new: Full) -> str:
    if not new.nodes:
        return DOES_NOT_PARSE
    if (old.built & new.nodes) - new.built:
        return "fails to build"
    is_reshaped = old.built != new.built
    with _attached(old, new) as db:
        for node_id in sorted(old.built & new.built):
            before, after = (_columns(db, side, node_id) for side in ("before", "after"))
            if any(_whole_rows(db, node_id, sorted((before.keys() & after) - noise[node_id]))):
                return CHANGES_ROWS
            is_reshaped |= list(before.items()) != list(after.items())
    return "changes only columns or tables" if is_reshaped else "changes nothing"


def _score_columns(
    score: Score, db: duckdb.DuckDBPyConnection, diff: dict[str, Any], noise: set[str]
) -> None:
    """Of a table whose counts are right, given what the diff has left out."""
    node_id, wrong = diff["node_id"], []
    for column in (column for column in diff["columns"] if column["name"].lower() not in noise):
        name = column["name"].lower()
        if column["left_out"]:
            score.counts["columns left out that plain dbt builds alike twice"] += 1
            if diff["status"] == "identical" and any(_whole_rows(db, node_id, [name])):
                score.miss(UNSEEN, {node_id: f"{name} differs, and is left out"})
            continue
        for side in (side for side in ("before", "after") if column[side]):
            table = f"{side}.{_quoted(node_id)}"
            for figure, right in _figures(db, table, column, column[side]["type"]).items():
                if not _is_near(given := column[side][figure], right):
                    wrong.append(f"the {figure} of {name} {side} is {right}, not {given}")
    if wrong:
        score.miss(WRONG_FIGURES, {node_id: "; ".join(wrong)})


def _figures(
    db: duckdb.DuckDBPyConnection, table: str, column: dict[str, Any], kind: str
) -> dict[str, object]:
    value = _quoted(column["name"])
    asked = {"null_rate": f"avg(({value} is null)::int)"}
    if _is_number(kind) and not column["is_masked"]:
        asked |= {name: f"{name}({value}::double)" for name in ("sum", "min", "max")}
    elif kind in ("DATE", "TIMESTAMP") and not column["is_masked"]:
        asked |= {name: f"{name}({value})::varchar" for name in ("min", "max")}
    [row] = db.execute(f"select {', '.join(asked.values())} from {table}").fetchall()
    return dict(zip(asked, row, strict=True))


def _is_near(given: Any, right: object) -> bool:
    if given is None or not isinstance(right, float):
        return bool(given == right)
    return str(float(given)) == str(right) or math.isclose(float(given), right, abs_tol=1e-9)


def _is_number(kind: str) -> bool:
    return kind.endswith(("INT", "INTEGER", "FLOAT", "DOUBLE")) or kind.startswith("DECIMAL")


def _attached(old: Full, new: Full) -> duckdb.DuckDBPyConnection:
    db = duckdb.connect(config={"threads": 1})
    db.execute(
        f"attach '{old.file}' as before (read_only); attach '{new.file}' as after (read_only)"
    )
    return db


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _columns(db: duckdb.DuckDBPyConnection, side: str, node_id: str) -> dict[str, str]:
    rows = db.execute(f"describe {side}.{_quoted(node_id)}").fetchall()
    return {row[0].lower(): row[1] for row in rows}


def _one(db: duckdb.DuckDBPyConnection, sql: str) -> Any:
    return db.execute(sql).fetchall()[0][0]


def _value(db: duckdb.DuckDBPyConnection, node_id: str, name: str) -> str:
    """Numbers are compared as numbers, whatever their types, and all else as text."""
    types = [_columns(db, side, node_id)[name] for side in ("before", "after")]
    are_numbers = all(map(_is_number, types))
    return f"{_quoted(name)}::{'double' if are_numbers and types[0] != types[1] else 'varchar'}"


def _whole_rows(db: duckdb.DuckDBPyConnection, node_id: str, names: list[str]) -> tuple[int, int]:
    values = ", ".join(["1", *(_value(db, node_id, name) for name in names)])
    before, after = (
        f"select {values} from {side}.{_quoted(node_id)}" for side in ("before", "after")
    )
    return (
        _one(db, f"select count(*) from ({after} except all {before})"),
        _one(db, f"select count(*) from ({before} except all {after})"),
    )


def _unseen(db: duckdb.DuckDBPyConnection, node_id: str, new: Full, noise: set[str]) -> str:
    if node_id not in new.built:
        return "it is not built after the change"
    before, after = (_columns(db, side, node_id) for side in ("before", "after"))
    if list(before.items()) != list(after.items()):
        return "its columns differ"
    added, removed = _whole_rows(db, node_id, [name for name in before if name not in noise])
    return f"{added} rows come and {removed} go" if added or removed else ""


def _wrong(
    db: duckdb.DuckDBPyConnection, diff: dict[str, Any], old: Full, new: Full, noise: set[str]
) -> str:
    node_id, table = diff["node_id"], _quoted(diff["node_id"])
    sizes = [
        _one(db, f"select count(*) from {name}.{table}") if node_id in side.built else 0
        for name, side in (("before", old), ("after", new))
    ]
    right: dict[str, object] = {"rows_before": sizes[0], "rows_after": sizes[1]}
    right |= {"rows_added": sizes[1], "rows_removed": sizes[0], "rows_changed": 0}
    given = {name: diff[name] for name in right}
    if node_id in old.built & new.built:
        before, after = (_columns(db, side, node_id) for side in ("before", "after"))
        columns = {column["name"].lower(): column for column in diff["columns"]}
        left_out = noise | {name for name, column in columns.items() if column["left_out"]}
        names = [name for name in before if name in after and name not in left_out]
        for side, own in (("before", before), ("after", after)):
            right[side] = own
            given[side] = {n: c[side]["type"] for n, c in columns.items() if c[side]}
        if key := [name.lower() for name in diff["key"]]:
            right |= _joined(db, node_id, key, names)
            given |= {f"changes of {name}": columns[name]["changed"] for name in names}
        else:
            right["rows_added"], right["rows_removed"] = _whole_rows(db, node_id, names)
    return "; ".join(f"{n} is {right[n]}, not {given[n]}" for n in right if right[n] != given[n])


def _joined(
    db: duckdb.DuckDBPyConnection, node_id: str, key: list[str], names: list[str]
) -> dict[str, int]:
    values = ", ".join(
        f"{_value(db, node_id, n)} as {_quoted(n)}" for n in dict.fromkeys(key + names)
    )
    b, a = (
        f'(select true as "is there", {values} from {s}.{_quoted(node_id)})'
        for s in ("before", "after")
    )
    differs = {name: f"b.{_quoted(name)} is distinct from a.{_quoted(name)}" for name in names}
    both = 'b."is there" and a."is there"'
    conditions = {
        "rows_added": 'b."is there" is null',
        "rows_removed": 'a."is there" is null',
        "rows_changed": f"{both} and ({' or '.join(differs.values())})",
        "rows_before": 'b."is there"',
        "rows_after": 'a."is there"',
        **{f"changes of {name}": f"{both} and {test}" for name, test in differs.items()},
    }
    counts = ", ".join(f"count(*) filter ({condition})" for condition in conditions.values())
    on = " and ".join(f"b.{_quoted(name)} = a.{_quoted(name)}" for name in key)
    [row] = db.execute(f"select {counts} from {b} as b full outer join {a} as a on {on}").fetchall()
    return dict(zip(conditions, row, strict=True))
