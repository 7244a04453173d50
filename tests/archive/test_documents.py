"""What every kind of state in the archive gets from being a document."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from dbt_obs_dagster.archive.documents import GZIP, Format
from dbt_obs_dagster.domain.errors import InputError

UPGRADES = {2: lambda old: {"a": old["first"]}, 3: lambda old: old | {"b": 2}}
COUNTS = Format(dict[str, int], 3, UPGRADES)


@pytest.mark.parametrize(
    "stored",
    [
        {"first": 1},
        {"version": 1, "first": 1},
        {"version": 2, "content": {"a": 1}},
        {"version": 3, "content": {"a": 1, "b": 2}},
    ],
)
def test_each_earlier_version_is_upgraded_as_it_is_read(stored):
    assert COUNTS.decode("counts", json.dumps(stored).encode()) == {"a": 1, "b": 2}


@pytest.mark.parametrize("value", ["text", ["a"], 7, None, {"version": "x", "content": 1}])
def test_any_value_comes_back_with_or_without_its_stamp(value):
    assert Format(object).decode("", json.dumps(value).encode()) == value
    packed = Format(object, packing=GZIP)
    assert packed.decode("", packed.encode(value)) == value


def test_a_newer_version_is_refused_and_left_as_it_is(workspace):
    counts = workspace.archive.documents("counts", COUNTS)
    counts.files.put("one", {"version": 4, "content": []})
    with pytest.raises(InputError, match=r"one\.json has version 4.*Upgrade dbt-obs"):
        counts.update("one", lambda _: {})
    assert json.loads(counts.files.read("one"))["version"] == 4


@pytest.mark.parametrize("data", [b"", b'{"vers', b'{"other": 1}', b'{"version":3,"content":[]}'])
def test_what_cannot_be_read_or_upgraded_is_set_aside(workspace, data):
    counts = workspace.archive.documents("counts", COUNTS)
    counts.files.put("one", data)
    assert (counts.get("one"), counts.names()) == (None, [])
    assert [item.file for item in workspace.archive.set_aside.all()] == ["counts/one.json"]


def test_updates_at_once_lose_nothing(workspace):
    def add(name):
        workspace.archive.documents("counts", COUNTS).update("one", lambda c: (c or {}) | {name: 1})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, "abcd"))
    assert sorted(workspace.archive.documents("counts", COUNTS).get("one")) == list("abcd")
