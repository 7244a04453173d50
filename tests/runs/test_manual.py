"""A sentinel row in an incremental table shows whether anything rebuilt it."""

import re

import dagster as dg
import pytest

from tests.support.models import LEDGER

pytestmark = pytest.mark.e2e

MACROS = """
{% macro stamp(text) %}
    {% do run_query("create or replace table stamps as select '" ~ text ~ "' as t") %}
{% endmacro %}
{% macro wipe() %}{% do run_query("delete from ledger") %}{% endmacro %}
"""


@pytest.fixture(scope="module")
def built(module_workspace):
    built = module_workspace
    built.write("models/ledger.sql", LEDGER)
    built.write("models/vault.sql", LEDGER)
    built.write("macros/operations.sql", MACROS)
    built.configure(manual={"protected": "vault", "macros": ["stamp"]})
    assert built.cli("run", "all").code == 0
    built.warehouse("insert into ledger values (-1); insert into vault values (-1)")
    return built


@pytest.fixture
def shop(built, tmp_path):
    with built.copy_to(tmp_path / "shop") as shop:
        yield shop


def has_sentinel(shop, table="ledger"):
    return (-1,) in shop.warehouse(f"from {table}")


def phrase_in(outcome):
    assert outcome.code == 1, outcome
    return re.search(r"^confirm_full_refresh: (\S+)$", outcome.out, re.MULTILINE)[1]


def launches(shop):
    return [row[0] for row in shop.query("select status from fct_launches order by launched_at")]


def test_a_full_refresh_takes_two_steps_and_the_phrase_is_good_once(shop):
    refresh = ["launch", "--select", "ledger", "--full-refresh", "--reason", "it's <wrong>"]
    first = shop.cli(*refresh)
    assert "ledger (incremental), last full build: unknown" in first.err
    assert has_sentinel(shop)
    assert shop.cli(*refresh, "--confirm", phrase_in(first), "--threads", 2).code == 0
    assert not has_sentinel(shop)

    shop.warehouse("insert into ledger values (-1)")
    replay = shop.cli(*refresh, "--confirm", phrase_in(first))
    assert "has been used" in replay.err
    assert re.search(r"last full build: [\d.]+ s", replay.err)
    assert has_sentinel(shop)
    assert launches(shop) == ["needs_confirmation", "started", "needs_confirmation"]
    assert shop.query(
        "select i.full_refresh, threads, reason from fct_invocations i "
        "left join fct_launches using (attempt_id) where job_name = 'manual'"
    ) == [(True, 2, "it's <wrong>")]
    assert shop.query("from fct_alerts") == []


def test_no_variable_gets_through_to_any_job(shop, monkeypatch):
    for name in ("FULL_REFRESH", "EMPTY"):
        monkeypatch.setenv(f"DBT_{name}", "true")
        monkeypatch.setenv(f"DBT_ENGINE_{name}", "true")
    shop.warehouse("delete from ledger where id = 1")
    assert shop.cli("run", "nightly").code == 0
    assert shop.cli("launch", "--select", "ledger first", "--command", "build").code == 0
    assert shop.warehouse("from ledger order by 1") == [(-1,), (1,)]
    with shop.instance() as instance:
        manual = shop.runs("manual")[0].run_id
        assert instance.get_latest_materialization_event(dg.AssetKey("ledger")).run_id == manual
        check = dg.AssetCheckKey(dg.AssetKey("first"), "not_null_first_id")
        assert instance.get_latest_asset_check_evaluation_record(check).run_id == manual


def test_vars_that_would_rebuild_need_the_same_confirmation(shop):
    phrase = phrase_in(shop.cli("launch", "--select", "ledger", "--vars", "{rebuild: true}"))
    other = shop.cli("launch", "-s", "ledger", "--vars", '{"kind": "table"}', "--confirm", phrase)
    assert "another target, command, set of vars" in other.err
    assert has_sentinel(shop)
    protected = shop.cli("launch", "--select", "ledger vault", "--vars", "rebuild: true")
    assert (protected.code, "confirm_full_refresh" in protected.out) == (1, False)
    assert "protect these from any full refresh: vault" in protected.err
    assert has_sentinel(shop, "vault")


def test_retrying_a_failed_full_refresh_does_not_refresh(shop):
    refresh = ["launch", "--select", "second ledger", "--full-refresh"]
    shop.edit("models/ledger.sql", "select 1 as id", "select id from {{ ref('second') }}")
    error = shop.flag("error", "boom")
    failed = shop.cli(*refresh, "--confirm", phrase_in(shop.cli(*refresh)))
    assert "[alert] finance: 1 build failed" in failed.out
    error.unlink()
    assert phrase_in(shop.cli("retry"))
    assert has_sentinel(shop)


def test_bad_input_is_refused_recorded_and_alerts_nobody(shop):
    for arguments, message in [
        (["--select", "first ledgr+"], "Did you mean 'ledger'?"),
        (["--select", "ledger -f"], "looks like a flag"),
        (["--select", "ledger", "--vars", "{a: [}"], "vars is not valid YAML"),
        (["--select", "ledger", "--command", "retry"], "Unknown command"),
        (["--select", "ledger", "--threads", "0"], "positive whole number"),
        (["--command", "run-operation", "--macro", "wipe"], "only the macros listed"),
        ([], "select is required"),
    ]:
        outcome = shop.cli("launch", *arguments)
        assert (outcome.code, message in outcome.err) == (2, True), outcome
    assert launches(shop) == ["refused"] * 7
    assert shop.query("select count(*) from fct_invocations") == [(1,)]
    assert shop.query("from fct_alerts") == []
    assert has_sentinel(shop)


def test_a_dry_run_a_listed_macro_and_a_catalog(shop):
    preview = shop.cli("launch", "--select", "+second", "--command", "build", "--dry-run")
    assert preview.code == 0
    assert re.findall(r"- (\w+) \(\w+\), last run: [\d.]+ s", preview.out) == [
        "first",
        "second",
        "not_null_first_id",
    ]
    operation = ["--command", "run-operation", "--macro", "stamp", "--args", "{text: a --empty}"]
    assert shop.cli("launch", *operation).code == 0
    assert shop.warehouse("from stamps") == [("a --empty",)]
    assert shop.cli("launch", "--command", "docs generate", "--select", "first").code == 0
    assert shop.query("select node_id, column_name from raw_catalog_columns") == [
        ("model.tiny.first", "id")
    ]
    assert shop.query("select count(*) from fct_node_executions where name = 'first'") == [(1,)]
    assert launches(shop) == ["dry_run", "started", "started"]
