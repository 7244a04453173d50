"""A diff on the stand-ins for Snowflake and BigQuery, and with the oldest and the newest dbt."""

import pytest

from tests.diff.cases import INCREMENTAL, NEW_ROWS, RAISED, REFACTORED, child, model
from tests.diff.site import Site, by_name, counts

pytestmark = pytest.mark.e2e

ROWS = " union all ".join(f"select {n} as id, {10 * n} as amount" for n in range(6, 10))
FILES = (
    model("base", ROWS)
    | child(
        "sales", "base", "id, amount, amount / 3 as third, 'a' as kind, current_timestamp as seen"
    )
    | child("keyless", "sales", "amount, third, kind", "")
    | model(
        "grown",
        f"{INCREMENTAL} select id, amount, sqrt(id) as root from {{{{ ref('base') }}}} {NEW_ROWS}",
    )
)


def edited(workspace, files=FILES, **settings):
    site = Site(workspace, files, **settings)
    assert workspace.cli("run", "all").code == 0
    workspace.edit("models/sales.sql", *RAISED)
    workspace.edit("models/grown.sql", *REFACTORED)
    return site


def check(site):
    done = site.diff("--base", "HEAD", "--json", "--rows")
    assert done.code == 0, done.err
    assert done.json()["not_compared"] == {}
    diffs = by_name(done.json()["diffs"])
    assert (counts(diffs["sales"]), counts(diffs["keyless"])) == ((0, 0, 2), (2, 2, 0))
    assert [
        row["values"]["id" if "id" in row["values"] else "ID"] for row in diffs["sales"]["samples"]
    ] == [8, 8, 9, 9]
    assert diffs["grown"]["status"] == "identical"
    assert "copy of production's table" in diffs["grown"]["start"]
    assert site.stages() == []


@pytest.mark.parametrize("kind", ["snowflake", "bigquery"])
def test_on_a_stand_in(workspace_on, kind):
    site = edited(workspace_on(kind))
    check(site)
    site.workspace.record()
    sent = (
        "select count(*), count(node_id), count(attempt_id) from fct_queries where used_by = 'diff'"
    )
    [(count, *named)] = site.workspace.query(sent)
    assert (count > 0, named) == (True, [0, 0])


@pytest.mark.repeat
@pytest.mark.parametrize("version", ["1.8", "1.9", "1.10", "1.12"])
def test_with_another_dbt(workspace_on, installed_dbt, version):
    check(edited(workspace_on("duckdb"), dbt_executable=str(installed_dbt(version))))
