"""The monitors' own queries, on each warehouse."""

import json
from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from benchmarks.monitors.site import record
from dbt_obs_dagster.dbt_io.manifests.manifest import decode_graph
from dbt_obs_dagster.domain.records import NodeResult
from dbt_obs_dagster.monitors.measuring import measure_tables
from dbt_obs_dagster.monitors.rules.measurements import Measurements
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
    rows = [(0.5, "1"), (0.5, "1"), (2.5, "4"), (24 * 200, "null")]
    name = site.table(
        " union all ".join(
            f"select cast('{now - timedelta(hours=age):%Y-%m-%d %H:%M:%S}' as timestamp)"
            f" as made_at, {price} as price, 'ann@example.com' as email"
            for age, price in rows
        )
    )

    def run(keep=False, loaded_at_field="made_at", marked="email", **monitors):
        columns = {marked: {"tags": ["pii"]}}
        carts = {"name": "carts", "source_name": "app", "identifier": name, "columns": columns}
        document = {
            "metadata": {"adapter_type": site.kind},
            "nodes": {TEST: {"name": "cheap", "depends_on": {"nodes": [CARTS]}}},
            "sources": {CARTS: carts | {"loaded_at_field": loaded_at_field}},
        }
        manifest, archive, warnings = json.dumps(document).encode(), site.workspace.archive, []
        settings = site.settings.model_copy(
            update={"monitors": Monitors(**monitors), "failing_rows": FailingRows(keep=keep)}
        )
        with table_reader(settings) as reader:
            table = reader.read(site.database, "shop", [name], ScanBudget(100, 60))[name]
            attempt = msgspec.structs.replace(
                record(now, [], archive.put_manifest(manifest)),
                results=[NodeResult(node_id=TEST, status="fail")],
                compiled_sql={
                    TEST: f"select price, email as who from {table.path}\n"
                    "where price = 4 and email like '%@%' -- why?"
                },
            )
            states, paths, graph = {CARTS: table.state}, {CARTS: table.path}, decode_graph(manifest)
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
            [data] = measure_tables(inspection).values()
        return msgspec.json.decode(data, type=Measurements), warnings

    return run


def test_it_reads_the_past_the_measures_and_a_masked_sample(measure):
    found, warnings = measure(
        keep=True, tables={"app.carts": {"columns": {"Price": EVERY_MEASURE}}}
    )
    assert warnings == []
    past = found.pasts[CARTS]
    assert (past.rows_by_age, past.has_older_rows) == ({0: 2, 2: 1}, True)
    assert list(found.columns[CARTS]["Price"].values()) == [0.25, 2, 1, 4, 2]
    assert found.samples[TEST].rows == [[4, "*****"]]


def test_no_value_of_a_sensitive_column_is_measured(measure):
    found, warnings = measure(marked="price", tables={"*": {"columns": {"price": EVERY_MEASURE}}})
    assert list(found.columns[CARTS]["price"].values()) == [0.25, 2, None, None, None]
    assert "the min of price is not taken" in warnings[0]


def test_by_default_no_row_is_kept_and_a_large_table_is_not_scanned(measure):
    found, warnings = measure(max_scan_rows=3, tables={"*": {"columns": {"price": "max"}}})
    assert (found.pasts, found.samples, found.columns) == (
        {},
        {},
        {CARTS: {"price": {"max": None}}},
    )
    assert "more than max_scan_rows" in warnings[0]


def test_a_mistake_is_told_and_costs_no_other_measure(measure):
    columns = {"prize": "max", "email": ["mean", "distinct_count"]}
    found, warnings = measure(loaded_at_field="nothing", tables={"*": {"columns": columns}})
    assert found.columns[CARTS]["email"] == {"mean": None, "distinct_count": 1}
    assert "Did you mean 'price'?" in warnings[0] and "not a number" in warnings[1]
    assert "The past of app.carts was not read" in warnings[2]
