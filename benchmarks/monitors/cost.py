"""The CPU time that the monitors add to one `record`."""

import json
import tempfile
import time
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
from dbt_obs_dagster.monitors.rules.results import Standing
from dbt_obs_dagster.monitors.rules.tables.history import Series, TableHistory
from dbt_obs_dagster.settings import Settings

_DAYS = 43
_COLUMNS = tuple(Column(f"column_{n}", "VARCHAR") for n in range(20))


def seconds_to_judge(tables: int, runs: int = 3) -> list[float]:
    """The worst case: every table has six weeks of hourly history, and has just gained rows."""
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
            archive.seal(Bundle(record, {TABLE_STATES.name: TABLE_STATES.form.encode(states)}))
            start = time.process_time()
            watch_tables(settings, archive, [record])
            spent.append(time.process_time() - start)
        results = stored.standing_of(archive, ("shop", "prod")).results.values()
        assert sum(r.status != "learning" for own in results for r in own) == 3 * tables
    return spent
