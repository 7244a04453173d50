"""Strikes, waits for the daemon to clear up, and audits."""

import math
import random
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from benchmarks.faults.audit import Audit, audit, settle
from benchmarks.faults.injection import (
    IN_THE_WAREHOUSE,
    KILLS_OF_RUNS,
    OTHER_KILLS,
    OUTAGES,
    Injector,
)
from benchmarks.faults.site import JOB, Site, can_mount

_TRIES = 10
# A query whose worker was killed waits for the daemon, which may have been killed too.
_HUNG_S = 300


def campaign(
    site: Site, seed: int, each: int, settle_s: float, most_s: float = math.inf
) -> tuple[Counter[str], Audit]:
    """Strikes `each` times with every kind of fault. Only root can fill a disk of its own."""
    struck: Counter[str] = Counter()
    began = time.monotonic()
    hung_for_s: list[float] = []

    def strike(kinds: Sequence[Callable[[Injector], bool]], name: str) -> None:
        injector = Injector(site, f"{seed} {name}")
        for fault in random.Random(f"{seed} {name} order").sample(
            kinds, each * len(kinds), counts=[each] * len(kinds)
        ):
            site.supervise()
            if any(time.monotonic() < began + most_s and fault(injector) for _ in range(_TRIES)):
                struck[fault.__name__] += 1
                print(f"{time.monotonic() - began:6.0f} s  {fault.__name__}", flush=True)
        hung_for_s.extend(injector.hung_for_s)

    outages = [fault for fault in OUTAGES if fault is not Injector.full_disk or can_mount()]
    lists = {"kills": KILLS_OF_RUNS, "other kills": OTHER_KILLS, "outages": outages}
    lists |= {f.__name__: [f] for f in IN_THE_WAREHOUSE}
    with ThreadPoolExecutor(len(lists)) as pool:
        list(pool.map(strike, lists.values(), lists))
    Injector(site, "").disarm()
    ended = time.monotonic()
    site.supervise()
    site.finish(last := site.launch(JOB))
    left = settle(site, settle_s)
    found = audit(site)
    found.counts["seconds from the last fault until all was settled"] = int(
        time.monotonic() - ended
    )
    found.counts["seconds of the longest hung query"] = round(max(hung_for_s, default=0))
    found.require_none("Hung queries that were not ended", [s for s in hung_for_s if s > _HUNG_S])
    for what, which in left.items():
        found.require_none(f"Left over, {what}", which)
    summary = site.sql(
        "select nodes.status from dbt_obs.fct_node_executions as nodes "
        "join dbt_obs.fct_invocations using (attempt_id) "
        f"where dagster_run_id = '{last}' and name = 'summary'"
    )
    found.require_none("The run after the faults did not build", summary != [("success",)] and last)
    return struck, found
