"""Measures what a table's state does not say, at the end of an attempt.

The warehouse is still awake then. All the queries share one budget, so the most telling go first.
"""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.domain.project.graph import Graph
from dbt_obs_dagster.monitors import stored
from dbt_obs_dagster.monitors.behind import data_behind
from dbt_obs_dagster.monitors.failing_rows import Sampler
from dbt_obs_dagster.monitors.rules.measurements import Measurements
from dbt_obs_dagster.monitors.rules.tables.gaps import EVERYTHING
from dbt_obs_dagster.monitors.scans.counts import count_rows, read_past
from dbt_obs_dagster.monitors.scans.named import take_measures
from dbt_obs_dagster.monitors.scans.table import Scans, Table
from dbt_obs_dagster.monitors.scans.values import measure_values
from dbt_obs_dagster.runs.attempts.inspection import Inspection
from dbt_obs_dagster.runs.attempts.tables import touched

# Where the warehouse's time is billed, a short budget has to go further.
_SCANS_AT_ONCE = 4


def measure_tables(run: Inspection) -> Mapping[str, bytes]:
    found = measure(run)
    return stored.MEASUREMENTS.holding(found) | data_behind(run, found)


def measure(run: Inspection) -> Measurements:
    scans, graph = Scans(run), run.graph
    tables = [Table(scans, graph.node(node_id)) for node_id in run.paths]
    tables = [table for table in tables if table.options.enabled]
    built = {result.node_id for result in run.record.results if result.outcome == "success"}
    by_default = _with_value_monitors(graph)
    valued = [
        table
        for table in tables
        if (table.node_id in by_default if table.options.values is None else table.options.values)
    ]
    for table in sorted(tables, key=lambda table: table.state.row_count or 0):
        if table.options.volume or table.options.freshness or table in valued or table.measures:
            count_rows(table)
    for table in tables:
        if table.node.is_source or table.node_id in built:
            take_measures(table)
    if run.settings.failing_rows.keep:
        _sample_failures(scans)
    # The tables take turns, and a source's trouble is the cause of its models'.
    valued.sort(key=lambda table: (table.bookmark.tried_at, not table.node.is_source))
    if scans.bills_time:
        with ThreadPoolExecutor(_SCANS_AT_ONCE) as threads:
            list(threads.map(_past_and_values, valued))
    else:
        list(map(_past_and_values, valued))
    for table in (table for table in tables if table.node_id not in scans.found.values):
        read_past(table)
    for node_id in touched(run.record, graph) - run.states.keys():
        scans.found.gaps[node_id] = {EVERYTHING: "the warehouse did not tell its state"}
    return scans.found


def _past_and_values(table: Table) -> None:
    read_past(table)
    measure_values(table)


def _with_value_monitors(graph: Graph) -> set[str]:
    """Of a view that an exposure reads, the tables beneath it are measured."""
    exposures = [i for i, node in graph.nodes.items() if node.resource_type == "exposure"]
    read = (graph.node(node_id) for node_id in graph.tables_seen(*exposures))
    tables = (n for n in read if n.materialized != "view" and n.resource_type != "seed")
    return {node.node_id for node in (*graph.sources, *tables)}


def _sample_failures(scans: Scans) -> None:
    run = scans.run
    for result in run.record.results:
        test, sql = result.node_id, run.unmasked_sql.get(result.node_id)
        if result.status in ("fail", "warn") and sql:
            table = scans.details.of(test).failures_table(run.record.envelope.arguments)
            # The warehouse's error may quote a row's values, so it is left out.
            try:
                sampler = Sampler(
                    run.session, scans.details, scans.masking, run.scrubber, scans.budget
                )
                limit = run.settings.failing_rows.limit
                scans.found.samples[test] = sampler.sample(test, sql, table, limit, run.staged)
            except ObsError:
                label = run.graph.node(test).label
                scans.warn(f"No rows of {label} were kept. See `dbt-obs show {label} --rows`.")
