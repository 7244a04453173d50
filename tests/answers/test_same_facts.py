"""A failure, an anomaly, a hold and a week's cost read the same on all four surfaces."""

import json
import os
import subprocess

import anyio
import pytest
from mcp import Client, StdioServerParameters

from dbt_obs_dagster.domain.text import amount
from tests.support.browser import open_browser, tile, visiting
from tests.support.dagster_ui import dagster_ui
from tests.support.workspace import EXECUTABLE

pytestmark = [pytest.mark.e2e, pytest.mark.browser]

QUESTIONS = {
    "failure": ("why", {"model": "third"}),
    "hold": ("why", {"model": "mart"}),
    "anomaly": ("monitor", {}),
    "cost": ("cost", {}),
}
EMPTIED = "was emptied: it had 30 rows"


def commit(workspace, subject):
    git = ["git", "-C", workspace.project, "-c", "user.name=ana", "-c", "user.email=a@example.com"]
    for words in (["init"], ["add", "models"], ["commit", "--no-gpg-sign", "-m", subject]):
        subprocess.run([*git, *words], check=True, capture_output=True)


def have_a_bad_night(workspace):
    """`second` is broken by an edit, and the source of `mart` is emptied. A second costs 1 USD."""
    workspace.configure(hold={"select": "mart"}, costs={"hourly_rate": 3600})
    config = "{{ config(materialized='table', tags=['hourly', 'finance']) }}"
    workspace.write("models/mart.sql", f"{config} from {{{{ source('raw', 'orders') }}}}")
    workspace.write(
        "models/raw.yml", "sources: [{name: raw, schema: main, tables: [name: orders]}]"
    )
    workspace.warehouse("create table orders as select range as id from range(30)")
    commit(workspace, "Start")
    assert workspace.cli("run", "hourly").code == 0
    workspace.warehouse("delete from orders")
    workspace.edit("models/second.sql", "    id,", "    id, tax,")
    commit(workspace, "Add the tax")
    assert workspace.cli("run", "hourly").code == 1
    assert workspace.cli("run", "report").code == 0


def facts_in(answers):
    failure, [anomaly] = answers["failure"], answers["anomaly"]
    return {
        "failure": failure["sentence"],
        "edit": failure["on_call"]["change"]["summary"],
        "commit": failure["on_call"]["change"]["commit"],
        "hold": answers["hold"]["sentence"],
        "anomaly": f"{anomaly['name']} {anomaly['detail']}",
        "cost": f"{amount(sum(line['cost'] for line in answers['cost']))} USD",
    }


def in_the_commands(workspace):
    return facts_in(
        {
            topic: workspace.cli(command, *given.values(), "--json").json()
            for topic, (command, given) in QUESTIONS.items()
        }
    )


def in_the_server(workspace):
    async def ask():
        environ = {**os.environ, "DBT_OBS_CONFIG": str(workspace.root / "dbt_obs.yml")}
        where = StdioServerParameters(command=str(EXECUTABLE), args=["mcp"], env=environ)
        async with Client(where) as client:
            return {
                topic: json.loads((await client.call_tool(*question)).content[0].text)
                for topic, question in QUESTIONS.items()
            }

    return facts_in(anyio.run(ask))


def in_the_report(workspace, chromium):
    file = workspace.settings.state_dir / "report.html"
    with open_browser(chromium) as browser, visiting(browser) as visit:
        page = visit(file)
        edit, commit = page.locator(".change > p").all_inner_texts()
        return {
            "edit": edit,
            "commit": commit.removeprefix("Commit: "),
            "anomaly": page.inner_text("#anomalies h3"),
            "cost": tile(page, "Cost")[0],
            "failure": visit(file, "models/model.tiny.third").inner_text(".lead"),
            "hold": visit(file, "models/model.tiny.mart").inner_text(".lead"),
        }


def in_dagster(workspace):
    with dagster_ui(workspace) as ui:
        third, mart, source = (ui.asset(key).why for key in ("third", "mart", "raw/orders"))
        cost = ui.asset("dbt_obs/report").metadata["week_cost"]
    return {
        "failure": third.description.splitlines()[0],
        "edit": third.metadata["what changed"],
        "commit": third.metadata["commit"],
        "hold": mart.description.splitlines()[0],
        "anomaly": source.description.splitlines()[0].removesuffix("."),
        "cost": cost.removesuffix(" in the last 7 days"),
    }


def test_the_commands_the_report_dagster_and_the_server_tell_the_same_facts(workspace, chromium):
    have_a_bad_night(workspace)

    facts = in_the_commands(workspace)

    assert facts["failure"].startswith("third is not up to date: its ancestor second failed at")
    assert facts["edit"] == "Changed since its last good build: its code"
    assert facts["commit"].endswith(" by ana, Add the tax")
    assert facts["hold"].endswith(f"because raw.orders {EMPTIED}.")
    assert facts["anomaly"] == f"raw.orders {EMPTIED}"
    [(seconds,)] = workspace.query("select sum(duration_s) from raw_statements")
    assert facts["cost"] == f"{amount(seconds)} USD"
    assert in_the_server(workspace) == facts
    assert in_the_report(workspace, chromium) == facts
    assert in_dagster(workspace) == facts
