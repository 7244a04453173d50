"""Takes the measures that a table's columns are given by name, in one query."""

from collections.abc import Iterator, Mapping
from math import isfinite

from dbt_obs_dagster.monitors.rules.values.query import is_number
from dbt_obs_dagster.monitors.scans.table import MASKED, Table
from dbt_obs_dagster.settings.sections.monitors import Measure

_WHAT = "the measures that were asked for"
_MEASURES: dict[Measure, str] = {
    "null_rate": "count({})",
    "distinct_count": "count(distinct {})",
    "min": "min({})",
    "max": "max({})",
    "mean": "avg({})",
}


def take_measures(table: Table) -> None:
    node, scans, asked = table.node, table.scans, table.measures
    if not asked:
        return
    values: dict[str, dict[Measure, float | None]] = {n: dict.fromkeys(m) for n, m in asked.items()}
    scans.found.columns[node.node_id] = values
    if why := table.why_paused(_WHAT):
        table.leave_out(_WHAT, why)
    else:
        with table.trying(_WHAT):
            table.require_size()
            wanted = list(_measurable(table, asked))
            selected = ", ".join(["count(*)", *(sql for _, _, sql in wanted)])
            [(rows, *figures)] = table.scan(f"select {selected} from {table.rows.source()}")
            for (name, measure, _), figure in zip(wanted, figures, strict=True):
                if rows and figure is not None and isfinite(figure):
                    is_rate = measure == "null_rate"
                    values[name][measure] = (rows - figure) / rows if is_rate else float(figure)
    if why := scans.found.gaps.get(node.node_id, {}).get(_WHAT):
        scans.warn(f"The columns of {node.label} were not measured: {why}.")


def _measurable(
    table: Table, asked: Mapping[str, list[Measure]]
) -> Iterator[tuple[str, Measure, str]]:
    scans = table.scans
    for name, measures in asked.items():
        if not (column := table.column(name)):
            table.leave_out(f"the column {name}", "there is no such column")
            continue
        for measure in measures:
            # Unlike a count, these are a row's value, or give one away in a small table.
            is_value = measure in ("min", "max", "mean")
            if is_value and not is_number(column.data_type):
                why = "it is not a number"
            elif is_value and scans.masked(table.node_id, [column.name]):
                why = MASKED
            else:
                quoted = scans.run.session.quote(column.name)
                yield name, measure, _MEASURES[measure].format(quoted)
                continue
            table.leave_out(f"the {measure} of {name}", why)
            scans.warn(f"{table.node.label}: the {measure} of {name} is not taken, as {why}.")
