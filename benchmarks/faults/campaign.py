"""Strikes, waits for the daemon to clear up, and audits."""

import math
import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from benchmarks.faults.audit import Audit, audit, settle
from benchmarks.faults.injection import SERIES, Injector
from benchmarks.faults.site import JOB, Site, can_mount

_TRIES = 10
# A query whose worker was killed waits for the daemon, which may have been killed too.
_HUNG_S = 300


def campaign(
    site: Site,
    seed: int,
    each: int,
    settle_s: float,
    most_s: float = math.inf,
    most_faults: float = math.inf,
) -> tuple[Counter[str], Audit]:
    """Strikes up to `each` times with every kind of fault. Only root can fill a disk of its own."""
    struck: Counter[str] = Counter()
    began, counting = time.monotonic(), threading.Lock()
    hung_for_s: list[float] = []

    def goes_on() -> bool:
        with counting:
            return time.monotonic() < began + most_s and struck.total() < most_faults

    def strike(series: Sequence[Callable[[Injector], bool]]) -> None:
        kinds = [fault for fault in series if fault is not Injector.full_disk or can_mount()]
        name = f"{seed} {series[0].__name__}"
        injector = Injector(site, name)
        for fault in random.Random(f"{name} order").sample(
            kinds, each * len(kinds), counts=[each] * len(kinds)
        ):
            site.supervise()
            if any(goes_on() and fault(injector) for _ in range(_TRIES)):
                with counting:
                    struck[fault.__name__] += 1
                    print(f"{time.monotonic() - began:6.0f} s  {fault.__name__}", flush=True)
        hung_for_s.extend(injector.hung_for_s)

    with ThreadPoolExecutor(len(SERIES)) as pool:
        list(pool.map(strike, SERIES))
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
