"""`dbt-obs mcp`, through the SDK's own client, on a project whose error quotes a row."""

import json
import os
import random

import anyio
import psutil
import pytest
from mcp import Client, StdioServerParameters

from dbt_obs_dagster.cli.agent.cutting import bounded
from tests.support.workspace import EXECUTABLE

VALUE = "zyx.private@example.com"
READING = ["status", "why", "runs", "logs", "show", "lineage", "impact", "monitor"]
READING += ["cost", "reliability", "alerts"]
ARGUMENTS = {"why": {"model": "broken"}, "show": {"node": "broken"}, "lineage": {"name": "people"}}


@pytest.fixture(scope="module")
def served(module_workspace):
    workspace = module_workspace
    workspace.warehouse(f"create table raw_people as select '{VALUE}' as email")
    config = "{{ config(materialized='table', tags=['hourly', 'finance']) }}"
    printing = "{% if execute %}{{ log(run_query('from raw_people')[0][0], true) }}{% endif %}"
    workspace.write("models/people.sql", f"{config} {printing} select email from raw_people")
    workspace.write("models/broken.sql", f"{config} select email::int from {{{{ ref('people') }}}}")
    assert workspace.cli("run", "hourly").code == 1
    found = {"archive": archived(workspace)}

    async def ask():
        environ = {**os.environ, "DBT_OBS_CONFIG": str(workspace.root / "dbt_obs.yml")}
        where = StdioServerParameters(command=str(EXECUTABLE), args=["mcp"], env=environ, cwd="/")
        async with Client(where) as client:
            found["tools"] = (await client.list_tools()).tools
            for name in READING:
                found[name] = await client.call_tool(name, ARGUMENTS.get(name, {}))
            found["an option"] = await client.call_tool("why", {"model": "--help"})
            [own] = (p for p in psutil.Process().children() if p.cmdline()[-1:] == ["mcp"])
            found["ports"] = own.net_connections("inet")

    anyio.run(ask)
    return workspace, found


def archived(workspace):
    files = (workspace.settings.state_dir / "archive").rglob("*")
    return {
        file: file.read_bytes() for file in files if file.is_file() and "lease" not in str(file)
    }


def answer(result):
    assert not result.is_error, result.content
    return json.loads(result.content[0].text)


@pytest.mark.e2e
def test_its_tools_are_the_reading_commands_and_give_their_json(served):
    workspace, found = served
    assert [tool.name for tool in found["tools"]] == READING
    assert all(tool.annotations.read_only_hint for tool in found["tools"])
    for name in ("runs", "show", "lineage", "impact", "monitor", "cost", "alerts"):
        given = ARGUMENTS.get(name, {}).values()
        assert answer(found[name]) == workspace.cli(name, *given, "--json").json(), name
    # These hold the time at which they were asked.
    why, status = (
        workspace.cli(*words, "--json").json() for words in (["why", "broken"], ["status"])
    )
    assert answer(found["why"])["sentence"] == why["sentence"]
    assert answer(found["status"])["problems"] == status["problems"]
    assert answer(found["reliability"])["total"]["current"]["incidents"] == 1


@pytest.mark.e2e
def test_it_returns_no_rows_value_changes_nothing_and_opens_no_port(served):
    workspace, found = served
    assert workspace.cli("logs").out.count(VALUE) >= 2
    assert [name for name in READING if "zyx" in str(found[name].content)] == []
    lines = [line["text"] for line in answer(found["logs"])[0]["lines"]]
    assert any("ERROR creating sql table model main.broken" in line for line in lines)
    assert any("Could not convert string '*****' to INT32" in line for line in lines)
    assert (archived(workspace), found["ports"]) == (found["archive"], [])
    offered = {name for tool in found["tools"] for name in tool.input_schema.get("properties", ())}
    assert not offered & {"rows", "diff", "accept", "replay", "state"}


@pytest.mark.e2e
def test_an_argument_is_never_an_option_and_a_mistake_has_the_commands_message(served):
    result = served[1]["an option"]
    assert result.is_error
    assert "'--help'" in result.content[0].text


def test_a_long_answer_keeps_its_shape_and_says_what_was_cut():
    lines = [{"text": f"line {n}"} for n in range(5000)]

    text, note = bounded([{"error": "short", "lines": lines, "sql": "x" * 90_000}])

    [cut] = json.loads(text)
    assert (cut["error"], cut["lines"][-1]) == ("short", lines[-1])
    assert f"$[0].lines has the last {len(cut['lines']):,} of its 5,000 items." in note
    assert f"$[0].sql has the first {len(cut['sql']):,} of its 90,000 characters." in note


@pytest.mark.parametrize("seed", range(20))
def test_any_answer_fits_and_is_whole_unless_it_says_otherwise(seed):
    draw = random.Random(seed)

    def value(depth):
        size = int(draw.expovariate(0.15))
        if not depth or draw.random() < 0.3:
            return draw.choice([size, None, "é" * size * 40])
        items = [value(depth - 1) for _ in range(size)]
        return items if draw.random() < 0.5 else {f"k{n}": own for n, own in enumerate(items)}

    text, note = bounded(given := value(4), 3000)

    assert len(text) <= 3000
    assert (json.loads(text) == given) == (note is None)
