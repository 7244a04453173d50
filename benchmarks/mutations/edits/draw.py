"""Draws mutations of a project, from a mix of everything that a pull request can edit."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from random import Random
from typing import Any

from benchmarks.mutations.edits import configs, properties, sql
from benchmarks.mutations.edits.subject import PROJECT_FILE, Mutation, Node, NoPlaceError, Subject

_TRIES = 40


def _edited(subject: Subject, code: str, columns: list[str]) -> tuple[str, str]:
    edit = subject.pick(sql.EDITS)
    return edit.__name__, edit(sql.Sql(code, columns, subject.chance))


def _replace(subject: Subject, node: Node, old: str, new: str) -> None:
    path = subject.file_of(node)
    subject.write(path, subject.read(path).replace(old, new))


def _sql(subject: Subject) -> str:
    node = subject.node("model", "snapshot")
    if node["language"] != "sql":
        raise NoPlaceError
    name, code = _edited(subject, node["raw_code"], list(subject.columns_of(node)))
    _replace(subject, node, node["raw_code"], code)
    return name


def _graph(subject: Subject) -> str:
    node, other = subject.node("model"), subject.node("model")
    path, ref = Path(subject.file_of(node)), f"ref('{other['name']}')"
    text = subject.read(str(path))
    match name := subject.pick(("delete", "move", "add", "change_ref")):
        case "delete":
            subject.write(str(path), None)
        case "move":
            subject.write(str(path), None)
            subject.write(str(Path(subject.file_of(other)).with_name(path.name)), text)
        case "add":
            query = f"select {subject.column(subject.pick((other, node)))} from {{{{ {ref} }}}}\n"
            subject.write(str(path.with_name("added.sql")), query)
        case "change_ref":
            subject.write(str(path), re.sub(r"\bref\([^)]*\)", ref, text, count=1))
    return name


def _macro(subject: Subject) -> str:
    """Mostly of a macro that some node reaches. One of dbt's own is overridden in the project."""
    macros = subject.manifest["macros"]
    node = subject.node(*subject.pick((("model", "snapshot"),) * 4 + (("test",),)))
    macro = macros[subject.pick(node["depends_on"]["macros"])]
    while macro["depends_on"]["macros"] and subject.chance.random() < 0.6:
        macro = macros[subject.pick(macro["depends_on"]["macros"])]
    if subject.chance.random() < 0.25:
        macro = subject.pick(
            [
                macro
                for _, macro in sorted(macros.items())
                if macro["package_name"] == subject.name or macro["name"].endswith("_alias_name")
            ]
        )
    name, code = _edited(subject, macro["macro_sql"], list(subject.columns_of(node)))
    if code == macro["macro_sql"]:
        raise NoPlaceError
    if macro["package_name"] in ("dbt", f"dbt_{subject.manifest['metadata']['adapter_type']}"):
        folder = subject.load(PROJECT_FILE).get("macro-paths", ["macros"])[0]
        subject.write(f"{folder}/overriding.sql", code, macro["macro_sql"])
        return f"override {name}"
    _replace(subject, macro, macro["macro_sql"], code)
    return name if macro["package_name"] == subject.name else f"package {name}"


def _seed(subject: Subject) -> str:
    path = subject.file_of(subject.node("seed"))
    header, *rows = csv.reader(io.StringIO(subject.read(path)))
    row, at = subject.pick([row for row in rows if row]), subject.chance.randrange(len(header))
    edits = ("value", "text", "drop_row", "repeat_row", "add_column", "drop_column", "rename")
    match name := subject.pick(edits):
        case "value":
            row[at : at + 1] = subject.pick(rows)[at : at + 1]
        case "text":
            row[at : at + 1] = [subject.pick(("other", "", "1.5"))]
        case "drop_row":
            rows.remove(row)
        case "repeat_row":
            rows.append(row)
        case "add_column":
            header, rows = [*header, "added"], [[*row, "1"] for row in rows]
        case "drop_column":
            header, *rows = ([*row[:at], *row[at + 1 :]] for row in (header, *rows))
        case "rename":
            header[at] += "_new"
    if [header, *rows] == list(csv.reader(io.StringIO(subject.read(path)))):
        raise NoPlaceError
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows([header, *rows])
    subject.write(path, text.getvalue())
    return name


def _var(subject: Subject) -> str:
    """Changes or removes a var that is set, or sets one that is read with a default."""
    content = subject.load(PROJECT_FILE)
    level = content["vars"] = content.get("vars") or {}
    if subject.chance.random() < 0.5:
        while isinstance(level[name := subject.pick(list(level))], dict):
            level = level[name]
        old = level.pop(name)
        if subject.chance.random() < 0.7:
            level[name] = properties.other_value(subject, old)
    else:
        nodes, macros = subject.nodes("model"), subject.manifest["macros"]
        called = sorted({macro for node in nodes for macro in node["depends_on"]["macros"]})
        texts = [n["raw_code"] for n in nodes] + [macros[macro]["macro_sql"] for macro in called]
        reads = re.findall(r"\bvar\(\s*['\"](\w+)['\"]\s*,\s*([^,()]*)", "".join(texts))
        name, default = subject.pick(sorted(set(reads)))
        known = {"true": True, "false": False, "[]": []}
        old = known.get(default.strip().lower(), int(default) if default.isdigit() else "other")
        level[name] = properties.other_value(subject, old)
    subject.dump(PROJECT_FILE, content)
    return name


def _properties(subject: Subject) -> str:
    (edit := subject.pick(properties.EDITS))(subject)
    return edit.__name__


_MIX: dict[str, tuple[int, Callable[[Subject], str]]] = {
    "sql": (32, _sql),
    "graph": (4, _graph),
    "macro": (11, _macro),
    "seed": (6, _seed),
    "var": (6, _var),
    "yaml": (13, _properties),
    "config in file": (11, configs.in_file),
    "config in yaml": (5, configs.in_properties),
    "config in project": (7, configs.in_project),
    "project": (5, configs.project_setting),
}


def draw(
    name: str, folder: Path, manifest: dict[str, Any], columns: dict[str, dict[str, str]]
) -> Iterator[Mutation]:
    """Yields mutations without end, and none twice. Each one's id is its seed."""
    seen = set()
    for mutation_id in ids(name):
        chance, kind = Random(mutation_id), None
        while kind is None:
            family = chance.choices(list(_MIX), [weight for weight, _ in _MIX.values()])[0]
            for _ in range(_TRIES):
                subject = Subject(folder, manifest, columns, chance)
                with suppress(NoPlaceError):
                    edit = _MIX[family][1](subject)
                    if subject.diff not in seen:
                        kind = f"{family}: {edit}"
                        break
        seen.add(subject.diff)
        yield Mutation(mutation_id, kind, subject.files, subject.diff)


def ids(name: str) -> Iterator[str]:
    return (f"{name}-{number:03}" for number in count(1))
