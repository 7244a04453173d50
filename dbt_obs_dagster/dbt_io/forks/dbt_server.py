"""The process that is forked for each start of the bundled dbt. It only imports."""

import sys
from contextlib import suppress
from importlib import import_module

from dbt_obs_dagster.dbt_io.forks.server import serve
from dbt_obs_dagster.dbt_io.supervisor import bundled


def _warm_up() -> None:
    # A warehouse's client library may start threads, which a fork would not have.
    for module in ("dbt.cli.main", "dbt.task.build"):
        # The fork meets the same error, and reports it.
        with suppress(Exception):
            import_module(module)


def _be_dbt(arguments: list[str]) -> int:
    sys.argv = ["dbt", *arguments]
    return bundled.main()


if __name__ == "__main__":
    serve(_warm_up, _be_dbt)
