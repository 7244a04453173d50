"""The monitors' own queries, on each warehouse."""

import json
from datetime import UTC, datetime, timedelta
from math import log

import msgspec
import pytest
from msgspec.structs import astuple

from benchmarks.monitors.site import record
from dbt_obs_dagster.dbt_io.manifests.manifest import decode_graph
from dbt_obs_dagster.domain.project.graph import Column
from dbt_obs_dagster.domain.records import NodeResult
from dbt_obs_dagster.monitors import stored
from dbt_obs_dagster.monitors.measuring import measure_tables
from dbt_obs_dagster.monitors.rules.measurements import Measurements
from dbt_obs_dagster.monitors.rules.results import Standing
from dbt_obs_dagster.runs.attempts.inspection import Inspection
from dbt_obs_dagster.settings.sections.monitors import FailingRows, Monitors
from dbt_obs_dagster.warehouses.adapters import adapter_for
from dbt_obs_dagster.warehouses.choose import table_reader
from dbt_obs_dagster.warehouses.scans import ScanBudget
from tests.support.warehouses import KINDS
from tests.warehouses.test_table_states import Site

CARTS, TEST = "source.shop.app.carts", "test.shop.cheap"
EVERY_MEASURE = ["null_rate", "distinct_count", "min", "max", "mean"]


@pytest.fixture(
    scope="module",
    params=[pytest.param(k, marks=[pytest.mark.repeat] * (k in KINDS[2:])) for k in KINDS],
)
def measure(request, workspace_on):
    site, now = Site(workspace_on(request.param), request.param), datetime.now(UTC)
    rows = [*[(0.5, "1")] * 4, (2.5, "32"), (2.5, "-1"), (2.5, "null"), (24 * 200, "null")]
    name = site.table(
        " union all ".join(
            f"select cast('{now - timedelta(hours=age):%Y-%m-%d %H:%M:%S}' as timestamp)"
            f" as made_at, {price} as price, 'ann@example.com' as email,"
            f" '{now - timedelta(hours=age):%Y-%m-%d %H:%M:%S}+00:00' as _said_at"
            for age, price in rows
        )
    )

    def run(keep=False, marked="email", state=None, bookmark=None, source=None, **monitors):
        columns = {marked: {"tags": ["pii"]}}
        carts = {"name": "carts", "source_name": "app", "identifier": name, "columns": columns}
        document = {
            "metadata": {"adapter_type": site.kind},
            "nodes": {TEST: {"name": "cheap", "depends_on": {"nodes": [CARTS]}}},
            "sources": {CARTS: carts | {"loaded_at_field": "made_at"} | (source or {})},
        }
        manifest, archive, warnings = json.dumps(document).encode(), site.workspace.archive, []
        settings = site.settings.model_copy(
            update={"monitors": Monitors(**monitors), "failing_rows": FailingRows(keep=keep)}
        )
        bookmarks = {CARTS: {f"None.None.{name}": bookmark}} if bookmark else {}
        stored.save(
            archive, Standing(project_name="shop", target_name="prod", bookmarks=bookmarks), {}
        )
        with table_reader(settings) as reader:
            table = reader.read(site.database, "shop", [name], ScanBudget(100, 60))[name]
            attempt = msgspec.structs.replace(
                record(now, [], archive.put_manifest(manifest)),
                results=[NodeResult(node_id=TEST, status="fail")],
                compiled_sql={
                    TEST: f"select price, email as who from {table.path}\n"
                    "where price = 32 and email like '%@%' -- why?"
                },
            )
            states = {CARTS: msgspec.structs.replace(table.state, **state or {})}
            paths, graph = {CARTS: table.path}, decode_graph(manifest)
            inspection = Inspection(
                settings,
                archive,
                attempt,
                graph,
                states,
                paths,
                reader.session,
                adapter_for(site.kind),
                warnings.append,
                unmasked_sql=attempt.compiled_sql,
            )
            data = measure_tables(inspection)[stored.MEASUREMENTS.name]
        return msgspec.json.decode(data, type=Measurements), warnings

    run.kind = site.kind
    return run


def test_it_reads_the_past_the_measures_and_a_masked_sample(measure):
    found, warnings = measure(
        keep=True, tables={"app.carts": {"columns": {"Price": EVERY_MEASURE}}}
    )
    assert warnings == []
    past = found.pasts[CARTS]
    assert (past.rows_by_age, past.has_older_rows) == ({0: 4, 2: 3}, True)
    assert past.minutes[1] - past.minutes[0] == 120
    assert list(found.columns[CARTS]["Price"].values()) == pytest.approx(
        [0.25, 3, -1, 32, 35 / 6], 1e-4
    )
    [recent] = found.values[CARTS].slices
    assert (recent.rows, recent.repeats, recent.newest - recent.after) == (7, 3, 2 * 3600 + 1)
    assert astuple(list(recent.columns.values())[-1]) == pytest.approx(
        (6, 3, 5, 6, log(32), log(32) ** 2)
    )
    assert found.samples[TEST].rows == [[32, "*****"]]


def test_no_value_of_a_sensitive_column_is_measured(measure):
    found, warnings = measure(marked="price", tables={"*": {"columns": {"price": EVERY_MEASURE}}})
    assert list(found.columns[CARTS]["price"].values()) == [0.25, 3, None, None, None]
    assert {figures.logs for figures in found.values[CARTS].slices[0].columns.values()} == {None}
    assert "the min of price is not taken" in warnings[0]


def test_by_default_no_row_is_kept_and_a_large_table_is_not_scanned(measure):
    found, warnings = measure(max_scan_rows=3, tables={"*": {"columns": {"price": "max"}}})
    assert (found.pasts, found.samples, found.columns) == (
        {},
        {},
        {CARTS: {"price": {"max": None}}},
    )
    assert "more than max_scan_rows" in warnings[0]
    assert found.gaps[CARTS]["values"] == "it has more than max_scan_rows, 3"


def test_a_table_of_unknown_size_is_not_scanned_unless_it_is_asked_for(measure):
    view = {"is_view": True, "row_count": None, "token": None}
    found, _ = measure(state=view)
    assert (found.pasts, found.values) == ({}, {CARTS: None})
    assert "it is a view" in found.gaps[CARTS]["volume and freshness"]
    found, _ = measure(state=view, tables={"*": {"volume": True}})
    assert (found.row_counts, found.gaps) == ({CARTS: 8}, {})
    found, _ = measure(state=view, max_scan_rows=7, tables={"*": {"columns": {"price": "max"}}})
    assert found.columns[CARTS] == {"price": {"max": None}}


def test_an_estimate_is_counted_whatever_its_size_and_a_filter_is_in_every_scan(measure):
    large = {"is_estimate": True, "row_count": 50_000_000, "token": None}
    assert measure(state=large)[0].row_counts == {CARTS: 8}
    filtered = {"freshness": {"filter": "price > 0 -- required"}}
    first, _ = measure(source=filtered, state=large | {"row_count": 900})
    assert first.row_counts == {CARTS: 900} and first.pasts[CARTS].rows_by_age == {0: 4, 2: 1}
    assert [part.rows for part in first.values[CARTS].slices] == [5]
    newest, count = first.bookmarks[CARTS].counted
    earlier = msgspec.structs.replace(first.bookmarks[CARTS], counted=(newest - 60, count))
    later, _ = measure(source=filtered, state=large | {"row_count": 900}, bookmark=earlier)
    assert later.row_counts == {CARTS: 904}
    assert [part.rows for part in later.values[CARTS].slices] == [5]


def test_a_column_that_cannot_be_measured_costs_no_other_and_is_left_for_a_day(measure):
    columns = tuple(Column(name, "integer") for name in ("price", "absent"))
    if measure.kind == "snowflake":
        columns = tuple(Column(column.name.upper(), "integer") for column in columns)
    found, _ = measure(state={"columns": columns})
    assert list(found.values[CARTS].slices[0].columns) == [columns[0].name]
    [(what, why)] = found.gaps[CARTS].items()
    assert what.lower() == "the values of absent" and why.startswith("its scan failed")
    again, _ = measure(state={"columns": columns, "token": None}, bookmark=found.bookmarks[CARTS])
    assert (
        again.gaps == found.gaps and again.bookmarks[CARTS].paused == found.bookmarks[CARTS].paused
    )


def test_a_timestamp_may_be_text(measure):
    found, warnings = measure(source={"loaded_at_field": "_said_at"})
    assert (found.pasts[CARTS].rows_by_age, warnings) == ({0: 4, 2: 3}, [])
    assert found.values[CARTS].slices[0].rows == 7


def test_what_the_budget_has_no_room_for_is_said(measure):
    found, _ = measure(max_scan_seconds=1e-9)
    assert (found.pasts, found.values) == ({}, {CARTS: None})
    assert "used up the budget" in found.gaps[CARTS]["values"]


def test_a_mistake_is_told_and_costs_no_other_measure(measure):
    columns = {"prize": "max", "email": ["mean", "distinct_count"]}
    found, warnings = measure(
        source={"loaded_at_field": "nothing"}, tables={"*": {"columns": columns}}
    )
    assert found.columns[CARTS]["email"] == {"mean": None, "distinct_count": 1}
    assert "Did you mean 'price'?" in warnings[0] and "not a number" in warnings[1]
    assert "The past of app.carts was not read" in warnings[2]
    assert found.values[CARTS].timestamp is None and found.values[CARTS].slices[0].rows == 8
