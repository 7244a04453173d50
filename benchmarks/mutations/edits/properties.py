"""Edits to the YAML that describes nodes: tests, columns, contracts, sources and unit tests."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any

from benchmarks.mutations.edits.sql import TYPES
from benchmarks.mutations.edits.subject import Node, NoPlaceError, Subject

Entry = dict[str, Any]


@contextmanager
def described(subject: Subject, node: Node) -> Iterator[Entry]:
    """Yields the node's entry, in a new file if it has none, and then writes the file."""
    own = subject.file_of(node)
    if node.get("patch_path"):
        path = subject.path(*node["patch_path"].split("://"))
    else:
        path = own if own.endswith((".yml", ".yaml")) else str(PurePath(own).with_name("added.yml"))
    content = subject.load(path)
    entries = content.setdefault(f"{node['resource_type']}s", [])
    if node["resource_type"] == "source":
        entries = _named(entries, node["source_name"]).setdefault("tables", [])
    yield _named(entries, node["name"])
    subject.dump(path, content)


def _named(entries: list[Entry], name: str) -> Entry:
    if not any(entry.get("name") == name for entry in entries):
        entries.append({"name": name})
    return next(entry for entry in entries if entry.get("name") == name)


def _tests(entry: Entry) -> list[Any]:
    return entry.setdefault("tests" if "tests" in entry else "data_tests", [])


def other_value(subject: Subject, value: Any) -> Any:
    """A value of the same type that differs in one place."""
    match value:
        case bool():
            return not value
        case int() | float():
            return value + 1
        case dict() if value:
            key = subject.pick(list(value))
            return value | {key: other_value(subject, value[key])}
        case list() if value:
            at = subject.chance.randrange(len(value))
            new = subject.pick(([], [other_value(subject, value[at])]))
            return [*value[:at], *new, *value[at + 1 :]]
        case list():
            return [subject.column(subject.node("seed", "model"))]
    return f"{value}_x"


def add_test(subject: Subject) -> None:
    node, other = subject.node("model", "seed", "snapshot", "source"), subject.node("model")
    to = {"to": f"ref('{other['name']}')", "field": subject.column(other)}
    tests = (
        "unique",
        "not_null",
        {"accepted_values": {"arguments": {"values": ["a", "b"]}}},
        {"relationships": {"arguments": to}},
    )
    column = subject.pick((*4 * [subject.column(node)], "absent"))
    with described(subject, node) as entry:
        _tests(_named(entry.setdefault("columns", []), column)).append(subject.pick(tests))


def change_test(subject: Subject) -> None:
    with described(subject, subject.node("model", "seed", "snapshot")) as entry:
        holders = (entry, *entry.get("columns", []))
        tests = _tests(subject.pick([h for h in holders if h.get("tests") or h.get("data_tests")]))
        test = tests.pop(subject.chance.randrange(len(tests)))
        if isinstance(test, dict):
            tests.append(other_value(subject, test))


def change_column(subject: Subject) -> None:
    with described(subject, subject.node("model", "seed", "snapshot")) as entry:
        column = subject.pick([c for c in entry.get("columns", []) if "name" in c])
        match subject.pick(("remove", "name", "data_type", "quote", "constraints")):
            case "remove":
                entry["columns"].remove(column)
            case "name":
                column["name"] += "_new"
            case "data_type":
                column["data_type"] = subject.pick(TYPES)
            case "quote":
                column["quote"] = not column.get("quote")
            case "constraints":
                column["constraints"] = [{"type": subject.pick(("not_null", "unique"))}]


def describe(subject: Subject) -> None:
    with described(subject, subject.node("model", "seed", "snapshot", "source")) as entry:
        columns = [column for column in entry.get("columns", []) if "name" in column]
        subject.pick([entry, entry, *columns])["description"] = "It's described anew."


def change_contract(subject: Subject) -> None:
    """Ends a contract, or starts one that is true, or nearly so."""
    node = subject.node("model")
    with described(subject, node) as entry:
        is_enforced = node["config"]["contract"]["enforced"]
        entry.setdefault("config", {})["contract"] = {"enforced": not is_enforced}
        if not is_enforced:
            columns = entry.setdefault("columns", [])
            for name, data_type in subject.columns_of(node).items():
                _named(columns, name)["data_type"] = data_type
            if subject.chance.random() < 0.4:
                subject.pick(columns)["data_type"] = subject.pick(TYPES)


def change_source(subject: Subject) -> None:
    node, other = subject.node("source"), subject.node("source")
    with described(subject, node) as entry:
        edits = (
            {"identifier": other["identifier"]},
            {"identifier": "absent"},
            {"name": f"{node['name']}_new"},
            {"quoting": {"identifier": subject.chance.random() < 0.5}},
        )
        entry |= subject.pick(edits)


def change_unit_test(subject: Subject) -> None:
    with described(subject, subject.node("unit_test")) as entry:
        fixture = subject.pick([entry["expect"], *entry["given"]])
        if not isinstance(fixture.get("rows"), list):
            raise NoPlaceError
        fixture["rows"] = other_value(subject, fixture["rows"])


EDITS = (
    *(add_test, change_test, change_column, change_column, describe),
    *(change_contract, change_source, change_unit_test),
)
