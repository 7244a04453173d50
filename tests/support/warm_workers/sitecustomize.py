"""On the PYTHONPATH of Dagster's daemon, this makes code servers fork their run workers.

Most of a small run goes on imports. A forked worker is still a process of its own, which loads its
location afresh.
"""

import sys

if "grpc" in sys.orig_argv:
    import multiprocessing

    _forking = multiprocessing.get_context("forkserver")
    _location = [word for word in sys.orig_argv if word.startswith("dbt_obs_dagster.")]
    _location = _location or ["dbt_obs_dagster.orchestration.definitions"]
    _storage = ["dagster._core.storage.event_log", "dagster._core.storage.runs"]
    _forking.set_forkserver_preload(["dagster._grpc.server", *_storage, *_location])
    multiprocessing.get_context = lambda _method=None: _forking
