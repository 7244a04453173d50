"""Reads all that pricing needs from the store, for one span of time, in one statement."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, NamedTuple

from dbt_obs_dagster.costs.rules.spans import HOUR, LONGEST_RUN, Span
from dbt_obs_dagster.store.store import Store
from dbt_obs_dagster.store.tables import costs, raw
from dbt_obs_dagster.store.tables.table import Kind, Table, define
from dbt_obs_dagster.store.writer import TYPES
from dbt_obs_dagster.warehouses.adapters import KEEP_HISTORY_SQL
from dbt_obs_dagster.warehouses.facts import Adapter
from dbt_obs_dagster.warehouses.session import naive_utc

if TYPE_CHECKING:
    import pyarrow as pa

# An attempt with no manifest names no adapter, so it may have run on any.
_WITH_HISTORY = f"(adapter_type is null or adapter_type in ({KEEP_HISTORY_SQL}))"
PENDING = define(
    "pending",
    "One row for each span of time that has to be priced.",
    started_at="timestamp",
    finished_at="timestamp",
    loaded_at="timestamp",
)
# All that another query's price needs of a query on the same warehouse.
_OF_A_NEIGHBOUR = """query_id started_at finished_at from_ms until_ms first_hour last_hour is_ours
    warehouse_name warehouse_size cluster_number credits_per_hour multiplier auto_suspend_s"""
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


def literal(moment: datetime) -> str:
    """Unlike a parameter, a literal always lets a warehouse skip the blocks of other times."""
    return f"'{naive_utc(moment).isoformat(' ')}'"


def _some(table: Table, columns: str, where: str, name: str | None = None) -> Part:
    kept = {name: table.columns[name] for name in columns.split() or table.columns}
    return Part(Table(name or table.name, table.description, kept), f"{table.name} where {where}")


def pending_part(priced_through: datetime | None, *, everything: bool) -> Part:
    """The attempts that were loaded since then, or with `everything`, all of history."""
    select = f"""select a.started_at, a.finished_at, b.loaded_at
        from raw_bundles as b inner join raw_attempts as a on b.bundle_id = a.attempt_id
        where {_WITH_HISTORY}"""
    if everything:
        select += """
            union all select min(started_at), max(finished_at), null from raw_queries
            union all select min(started_at), max(started_at), null from raw_metering"""
    elif priced_through:
        select += f" and b.loaded_at > {literal(priced_through)}"
    known = "started_at is not null and finished_at is not null"
    return Part(PENDING, f"({select}) as pending where {known}")


def parts_to_compare(step: Span) -> list[Part]:
    """What tells whether a row that was collected for a step is new."""
    start, end = map(literal, step.whole_hours())
    started = f"started_at >= {start} and started_at < {end}"
    finished = f"finished_at >= {start} and finished_at < {end}"
    return [
        _some(costs.QUERIES, "query_id history_source finished_at", finished),
        _some(costs.METERING, "", started),
        _some(costs.QUERY_READINGS, "", started),
    ]


def parts_to_price(priced: Span, span: Span, adapter: Adapter) -> list[Part]:
    """The rows of `span`, which holds `priced`. Each part is bounded by its table's clustering."""
    start, end = map(literal, span)
    earliest, latest = map(literal, span.widened(LONGEST_RUN, LONGEST_RUN))
    started = f"started_at >= {start} and started_at < {end}"
    overlaps = f"finished_at >= {start} and started_at < {end}"
    # A query that ended in the hour before counts if its warehouse is still awake because of it.
    awake = f"until_ms + 1000 * coalesce(auto_suspend_s, 600) >= {span.start.timestamp():.0f}000"
    queries = f"""finished_at >= {literal(span.start - HOUR)} and finished_at < {latest}
        and started_at < {end} and (finished_at >= {start} or {awake})"""
    # A call may own a query that outlasts it.
    is_neighbour = f"""warehouse_size is not null and coalesce(statement_type, '') != 'CALL'
        and (finished_at < {literal(priced.start)} or started_at >= {literal(priced.end)})"""
    return [
        _some(costs.QUERIES, "", f"{queries} and not ({is_neighbour})"),
        _some(costs.QUERIES, _OF_A_NEIGHBOUR, f"{queries} and {is_neighbour}", "neighbours"),
        _some(costs.METERING, "", started),
        _some(costs.QUERY_READINGS, "", started),
        _some(costs.QUERY_USAGE, "query_id started_at version digest", started),
        _some(
            raw.ATTEMPTS,
            "attempt_id invocation_id target_name job_target started_at finished_at",
            f"{overlaps} and started_at >= {earliest} and {_WITH_HISTORY}",
        ),
        _some(
            raw.STATEMENTS,
            "query_id attempt_id node_id started_at duration_s is_for_audit",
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


def read_together(store: Store, parts: Sequence[Part]) -> dict[str, "pa.Table"]:
    """Returns each part's rows by its table's name.

    The parts are one UNION ALL, in which they share a few columns of each type.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    from dbt_obs_dagster.store.tables.arrow import to_arrow

    places = [_places(part.table) for part in parts]
    shared = {place: kind for own in places for place, (_, kind) in own.items()}
    types = {kind: store.adapter.column_type(TYPES[kind]) for kind in shared.values()}
    selects = [
        f"select {number} as part, {_values(own, shared, types)} from {part.source}"
        for number, (part, own) in enumerate(zip(parts, places, strict=True))
        if part.source
    ]
    found: dict[int, list[pa.Table]] = defaultdict(list)
    schemas = [to_arrow(part.table, []).schema for part in parts]
    for batch in store.stream("\nunion all\n".join(selects)):
        named = pa.table(batch).rename_columns(["part", *shared])
        numbers = named["part"].cast(pa.int64())
        for number in pc.unique(numbers).to_pylist():
            rows = named.select(list(places[number])).filter(pc.equal(numbers, number))
            schema = schemas[number]
            found[number].append(rows.rename_columns(schema.names).cast(schema, safe=False))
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
