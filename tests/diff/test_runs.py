"""A diff's limits, its options, and what happens around it, on a real Postgres."""

import json
import signal

import pytest

from dbt_obs_dagster.settings.installation import BUNDLED_DBT_VARIABLE
from dbt_obs_dagster.warehouses.choose import stage_schemas
from tests.diff.cases import KEYED, PLAIN, RAISED, child, model
from tests.diff.site import Site, by_name, counts
from tests.support.workspace import is_gone, wait_for

pytestmark = pytest.mark.e2e

# It waits for as long as the table `gate` has a row, but only in the stage of the edited side.
GATED = "{% if this.render().count('after') %} cross join raw.passed() as passed {% endif %}"
PASSED = """create function raw.passed() returns int language plpgsql as $$ begin
    while exists (select from raw.gate) loop perform pg_sleep(0.1); end loop; return 1; end $$"""
WAITING = """select count(*) from pg_stat_activity
    where datname = current_database() and wait_event = 'PgSleep'"""
FILES = (
    model("sales", f"{KEYED} {PLAIN}")
    | child("totals", "sales", "sum(amount) as total", "")
    | model("fresh", f"{{{{ config(materialized='view') }}}} {PLAIN.replace('orders', 'late')}")
    | model("opener", f"{KEYED} select id, amount from {{{{ ref('fresh') }}}} {GATED}")
    | model(
        "follower",
        KEYED + "select id, fresh.amount + coalesce(opener.amount, 0) as amount from "
        "{{ ref('fresh') }} left join {{ ref('opener') }} using (id)",
    )
    | {"models/schema.yml": "models: [{name: sales, columns: [{name: id, data_tests: [unique]}]}]"}
)
SETTINGS = {"default_cadence": "hourly", "costs": {"hourly_rate": 3600}}


@pytest.fixture(scope="module")
def built(workspace_on):
    site = Site(workspace_on("postgres"), FILES, costs=SETTINGS["costs"])
    site.load_sources()
    site.sql("create table raw.gate (n int)", PASSED)
    assert site.workspace.cli("run", "all").code == 0
    return site


@pytest.fixture
def site(built):
    yield built
    built.sql("delete from raw.gate")
    built.workspace.configure(**SETTINGS)
    for path, text in FILES.items():
        built.workspace.write(path, text)


def at_the_gate(site, *options):
    site.workspace.edit("models/opener.sql", *RAISED)
    site.sql("insert into raw.gate values (1)")
    process = site.workspace.fork("impact", "--diff", *options)
    wait_for(lambda: site.sql(WAITING) == [(1,)], "the edited side's build")
    return process


def test_an_up_to_date_table_is_the_base_and_a_selection_is_kept(site):
    site.workspace.edit("models/sales.sql", *RAISED)
    done = site.diff("--select", "sales", "--keep", "--markdown")
    assert done.out.splitlines()[1:4] == [
        "### The data changes in 1 model.",
        "",
        "- `sales`: 3 of 10 rows change; `amount` rises 0.5%.",
    ]
    assert "--select leaves out 1 affected model" in done.out
    assert "Sample rows" not in done.out
    assert done.err.startswith("Building 1 model for the diff, with 1 test, takes about")
    assert "before: sales" not in done.err
    [kept] = site.stages()
    assert site.sql(f"select sum(amount) from {kept}.sales") == [(553,)]
    assert kept.replace("_", "") in done.out.replace("_", "")
    site.sql(f"drop schema {kept} cascade")


@pytest.mark.parametrize("limit", ["max_cost", "max_minutes"])
def test_it_refuses_above_a_limit_and_builds_nothing(site, limit):
    site.workspace.configure(**SETTINGS, diff={limit: 0.00001})
    site.workspace.edit("models/sales.sql", *RAISED)
    done = site.diff("--json")
    assert done.code == 1
    assert f"more than diff.{limit}, 1e-05, so nothing was built" in done.err
    assert set(done.json()["not_compared"]) == {"model.tiny.sales", "model.tiny.totals"}
    assert site.stages() == []


def test_it_is_stopped_at_its_time_limit(site):
    site.workspace.configure(**SETTINGS, diff={"max_minutes": 0.15})
    site.workspace.edit("models/opener.sql", *RAISED)
    site.sql("insert into raw.gate values (1)")
    done = site.diff("--json")
    assert (done.code, done.json()["data_differs"]) == (1, True)
    assert "stopped after diff.max_minutes" in done.err
    assert (site.sql(WAITING), site.stages()) == ([(0,)], [])


def test_a_killed_diff_is_swept_and_rows_that_arrive_meanwhile_are_no_difference(
    site, monkeypatch, tmp_path_factory
):
    before, scratch = site.production(), tmp_path_factory.mktemp("t")
    monkeypatch.setenv("TMPDIR", str(scratch))
    with monkeypatch.context() as as_users_run_it:
        # It then forks dbt from a server of its own, which must end with it.
        as_users_run_it.delenv(BUNDLED_DBT_VARIABLE)
        killed = at_the_gate(site)
    [server] = (own for own in killed.children() if "dbt_server" in " ".join(own.cmdline()))
    killed.kill()
    wait_for(lambda: site.sql(WAITING) == [(0,)], "dbt to cancel its query")
    wait_for(lambda: is_gone(server), "the server of forks to end")
    left = site.stages()
    assert left
    folders = list(scratch.glob("dbt_obs_impact_*"))
    assert folders
    site.sql("delete from raw.gate")
    assert site.production() == before

    site.workspace.write("models/opener.sql", FILES["models/opener.sql"])
    process = at_the_gate(site, "--json")
    assert not set(left) & set(site.stages())
    site.sql("insert into raw.late (id, amount) values (0, 5)", "delete from raw.gate")
    assert process.wait() == 0
    progress, _, answer = site.workspace.console.rpartition("\n{\n")
    assert "raw.late changed meanwhile. Both sides are built again" in progress
    diffs = by_name(json.loads("{" + answer)["diffs"])
    assert [counts(diffs[name]) for name in ("opener", "follower")] == [(0, 0, 3)] * 2
    assert diffs["follower"]["rows_before"] == 11
    assert not any(folder.exists() for folder in folders)
    assert site.stages() == []


@pytest.mark.repeat
def test_a_canceled_job_drops_its_schemas(site):
    process = at_the_gate(site)
    process.send_signal(signal.SIGTERM)
    assert process.wait() != 0
    assert (site.sql(WAITING), site.stages()) == ([(0,)], [])


@pytest.mark.repeat
def test_a_second_interrupt_names_the_schemas_that_it_leaves(site):
    process = at_the_gate(site)
    first, *_ = left = site.stages()
    with stage_schemas(site.workspace.settings) as reader:
        reader.session.connection.cursor().execute(f"select * from {first}.dbt_obs_mark")
        process.send_signal(signal.SIGTERM)
        blocked = WAITING.replace("PgSleep", "relation")
        wait_for(lambda: site.sql(blocked) == [(1,)], "the drop to wait for the reader")
        process.send_signal(signal.SIGTERM)
        assert process.wait() != 0
    assert f"the next diff will drop {first}" in site.workspace.console
    site.sql(*(f"drop schema {name} cascade" for name in left))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--keep"], "--keep needs --diff"),
        (["--fail-on", "data"], "--fail-on data needs --diff"),
        (["--diff", "--select", " "], "--select needs a dbt selection"),
        (["--diff", "--select=a --full-refresh"], "looks like a flag"),
    ],
)
def test_bad_options_are_named(built, options, message):
    done = built.workspace.cli("impact", *options)
    assert (done.code, message in done.err) == (2, True)
