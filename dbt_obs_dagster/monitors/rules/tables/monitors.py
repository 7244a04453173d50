"""Judges one read of one table with each monitor, and adds it to the table's history."""

from dbt_obs_dagster.monitors.rules.results import Result
from dbt_obs_dagster.monitors.rules.tables.past import learn_from_first_load, learn_past
from dbt_obs_dagster.monitors.rules.tables.watch import Watch
from dbt_obs_dagster.monitors.rules.tables.watch_columns import watch_columns
from dbt_obs_dagster.monitors.rules.tables.watch_freshness import watch_freshness
from dbt_obs_dagster.monitors.rules.tables.watch_schema import watch_schema
from dbt_obs_dagster.monitors.rules.tables.watch_values import watch_values
from dbt_obs_dagster.monitors.rules.tables.watch_volume import watch_volume


def judge_read(watch: Watch) -> list[Result]:
    read, history, options = watch.read, watch.history, watch.options
    if read.past and read.rows is not None:
        learn_past(history, read.past, watch.at, read.rows)
    elif read.rows not in (None, history.counts.last_value) and history.past_until:
        learn_from_first_load(history, watch.at, read.rows or 0)
    found = list(watch_schema(watch)) if options.schema_changes else watch.drop("schema")
    if read.state.exists:
        # The values come first, as they may show that a change of the count is a repair.
        of_values = watch_values(watch)
        found += watch_freshness(watch) if options.freshness else watch.drop("freshness")
        found += watch_volume(watch) if options.volume else watch.drop("volume")
        found += [*watch_columns(watch), *of_values]
        if read.rows is not None:
            history.counts = history.counts.plus(watch.at, read.rows)
    history.read_at = read.state.read_at.timestamp()
    return found
