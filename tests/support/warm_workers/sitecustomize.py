"""On the PYTHONPATH of `dbt-obs dev`, this makes code servers fork their run workers.

Most of a small run goes on importing Dagster and dagster-dbt. A forked worker is still a process of
its own, which imports dbt-obs and loads its location afresh.
"""

import sys

if "grpc" in sys.orig_argv:
    import multiprocessing

    _forking = multiprocessing.get_context("forkserver")
    _for_dbt = ["dagster_dbt"] if "pipelines" in sys.orig_argv else []
    _forking.set_forkserver_preload(["dagster._grpc.server", *_for_dbt])
    multiprocessing.get_context = lambda _method=None: _forking
