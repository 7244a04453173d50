"""Reads all that pricing needs from the store, for one span of time, in one statement."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from dbt_obs_dagster.costs.pricing.pending import WITH_HISTORY, literal
from dbt_obs_dagster.costs.rules.spans import LONGEST_RUN, Span
from dbt_obs_dagster.store.store import Store
from dbt_obs_dagster.store.tables import costs, raw
from dbt_obs_dagster.store.tables.arrow import to_arrow
from dbt_obs_dagster.store.tables.table import Kind, Table, define
from dbt_obs_dagster.store.writer import TYPES
from dbt_obs_dagster.warehouses.facts import Adapter
from dbt_obs_dagster.warehouses.history_columns import chunks

# A dynamic table's refreshes go to its model for this long after dbt last ran.
_REFRESHES_FOR = timedelta(days=35)
_DYNAMIC_TABLES = define(
    "dynamic_tables",
    "One row for each dynamic table in each manifest, with the manifest's first use.",
    relation_name="text",
    node_id="text",
    project_name="text",
    target_name="text",
    snapshot_id="text",
    first_at="timestamp",
)


class Part(NamedTuple):
    """Some rows to read. `table` names them and their columns, and `source` follows FROM."""

    table: Table
    source: str


def _some(table: Table, columns: str, where: str) -> Part:
    kept = {name: table.columns[name] for name in columns.split() or table.columns}
    return Part(Table(table.name, table.description, kept), f"{table.name} where {where}")


def parts_for(span: Span, adapter: Adapter) -> list[Part]:
    """Each part is bounded by the time that its table is clustered by."""
    start, end = map(literal, span)
    earliest, latest = map(literal, span.widened(LONGEST_RUN, LONGEST_RUN))
    started = f"started_at >= {start} and started_at < {end}"
    overlaps = f"finished_at >= {start} and started_at < {end}"
    return [
        _some(costs.QUERIES, "", f"{overlaps} and finished_at < {latest}"),
        _some(costs.METERING, "", started),
        _some(costs.QUERY_READINGS, "", started),
        _some(costs.QUERY_USAGE, "query_id started_at version digest", started),
        _some(
            raw.ATTEMPTS,
            "attempt_id invocation_id target_name job_target started_at finished_at",
            f"{overlaps} and started_at >= {earliest} and {WITH_HISTORY}",
        ),
        _some(
            raw.STATEMENTS,
            "query_id attempt_id node_id started_at duration_s",
            f"{started} and query_id is not null",
        ),
        _some(
            raw.NODE_RESULTS,
            "query_id attempt_id node_id started_at outcome bytes_processed bytes_billed slot_ms",
            f"reported_at >= {start} and reported_at < {end}",
        ),
        # A warehouse that bills reads has no dynamic tables, and would bill for finding that out.
        Part(_DYNAMIC_TABLES, "" if adapter.bills_reads else _dynamic_tables(span)),
    ]


def _dynamic_tables(span: Span) -> str:
    start, end = map(literal, span.widened(_REFRESHES_FOR, timedelta()))
    return f"""(
        select upper(n.database_name || '.' || n.schema_name || '.' || n.identifier)
                as relation_name,
            n.node_id, a.project_name, a.target_name, a.snapshot_id, min(a.started_at) as first_at
        from raw_nodes as n
        inner join raw_attempts as a on n.snapshot_id = a.snapshot_id
        where n.materialized = 'dynamic_table' and a.started_at >= {start} and a.started_at < {end}
        group by 1, 2, 3, 4, 5
    ) as dynamic_tables"""


def read_together(store: Store, parts: Sequence[Part]) -> dict[str, pa.Table]:
    """Returns each part's rows by its table's name.

    The parts are one UNION ALL, in which they share a few columns of each type.
    """
    places = [_places(part.table) for part in parts]
    shared = {place: kind for own in places for place, (_, kind) in own.items()}
    types = {kind: store.adapter.column_type(TYPES[kind]) for kind in shared.values()}
    selects = [
        f"select {number} as part, {_values(own, shared, types)} from {part.source}"
        for number, (part, own) in enumerate(zip(parts, places, strict=True))
        if part.source
    ]
    found: dict[int, list[pa.Table]] = defaultdict(list)
    for batch in chunks(store.stream("\nunion all\n".join(selects))):
        numbers = batch["part"].cast(pa.int64())
        for number in pc.unique(numbers).to_pylist():
            rows = batch.select(list(places[number])).filter(pc.equal(numbers, number))
            schema = to_arrow(parts[number].table, []).schema
            named = pa.table(rows).rename_columns(schema.names)
            found[number].append(named.cast(schema, safe=False))
    return {
        part.table.name: pa.concat_tables(found[number] or [to_arrow(part.table, [])])
        for number, part in enumerate(parts)
    }


def _places(table: Table) -> dict[str, tuple[str, Kind]]:
    """The table's columns, by the name of the shared column that carries each."""
    seen: Counter[Kind] = Counter()
    places = {}
    for name, kind in table.columns.items():
        seen[kind] += 1
        places[f"{kind}_{seen[kind]}"] = (name, kind)
    return places


def _values(
    own: Mapping[str, tuple[str, Kind]], shared: Mapping[str, Kind], types: Mapping[Kind, str]
) -> str:
    return ", ".join(
        f"{own[place][0] if place in own else f'cast(null as {types[kind]})'} as {place}"
        for place, kind in shared.items()
    )
