"""The CPU time that the monitors add to one `record`."""

import json
import tempfile
import time
from collections import Counter
from datetime import timedelta
from pathlib import Path

import numpy as np

from benchmarks.monitors import simulated, site
from dbt_obs_dagster.archive.archive import Archive, Bundle
from dbt_obs_dagster.archive.contents.table_states import TABLE_STATES
from dbt_obs_dagster.domain.memory import collect_rarely
from dbt_obs_dagster.domain.project.graph import Column
from dbt_obs_dagster.monitors import stored
from dbt_obs_dagster.monitors.alerting import watch_tables
from dbt_obs_dagster.monitors.rules.measurements import Measurements
from dbt_obs_dagster.monitors.rules.results import Standing
from dbt_obs_dagster.monitors.rules.tables.history import Series, TableHistory
from dbt_obs_dagster.monitors.rules.values.figures import Figures, Slice, Values
from dbt_obs_dagster.settings import Settings

_DAYS = 43
_COLUMNS = tuple(Column(f"column_{n}", "VARCHAR") for n in range(20))


def seconds_to_judge(tables: int, runs: int = 3) -> list[float]:
    """Every table has six weeks of hourly history, and has just gained rows.

    One in four has value monitors on its 20 columns, and all of those were measured. That is more
    than one attempt's budget for scans would allow.
    """
    collect_rarely()
    ends = site.runs(0, _DAYS + 1)[: _DAYS * 24 + runs]
    times = np.array([int(end.timestamp()) for end in ends], dtype=float)
    rates = np.array([simulated.daily(end) * simulated.weekly(end) for end in ends])
    random, ids = np.random.default_rng(0), [f"model.shop.m{n}" for n in range(tables)]
    counts = {i: random.poisson(rates * random.uniform(500, 50_000)).cumsum() for i in ids}
    nodes = {
        node_id: {"name": f"m{n}", "schema": "main", "depends_on": {"nodes": ids[n // 2 : n][:1]}}
        for n, node_id in enumerate(ids)
    }
    histories = {
        node_id: {
            f"None.main.m{n}": TableHistory(
                counts=Series.of(times[:-runs], counts[node_id][:-runs]),
                changes=Series.of(times[:-runs], np.array([])),
            )
        }
        for n, node_id in enumerate(ids)
    }
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(state_dir=Path(folder))
        archive, spent = Archive(settings), []
        manifest = archive.put_manifest(json.dumps({"metadata": {}, "nodes": nodes}).encode())
        stored.save(archive, Standing(project_name="shop", target_name="prod"), histories)
        for place in range(-runs, 0):
            at = ends[place]
            states = {i: site.state(at, int(counts[i][place]), columns=_COLUMNS) for i in ids}
            record = site.record(at + timedelta(seconds=1), ids, manifest)
            measured = Measurements(values=dict.fromkeys(ids[::4], _values(at.timestamp(), random)))
            files = TABLE_STATES.holding(states) | stored.MEASUREMENTS.holding(measured)
            archive.seal(Bundle(record, files))
            start = time.process_time()
            watch_tables(settings, archive, [record])
            spent.append(time.process_time() - start)
        results = stored.standing_of(archive, ("shop", "prod")).results.values()
        judged = Counter(r.is_of_values for own in results for r in own if r.status != "learning")
        assert judged == {False: 3 * tables, True: 51 * len(ids[::4])}
    return spent


def _values(at: float, random: np.random.Generator) -> Values:
    """Three hours of rows. Five columns are numbers, and the others text."""

    def hour(end: int) -> Slice:
        logs = 3000 + random.normal(0, 30)
        texts = {c.name: Figures(int(random.binomial(1000, 0.9)), 40) for c in _COLUMNS[5:]}
        numbers = {c.name: Figures(1000, 700, 990, 990, logs, 10_500) for c in _COLUMNS[:5]}
        return Slice(1000, texts | numbers, 0, end - 3600, end, str(end))

    return Values("loaded_at", [hour(int(at) - 3600 * age) for age in (2, 1, 0)])
