"""A dbt executable that starts at once, because it forks a process that has already imported dbt.

Four of the six seconds of a small dbt run go on imports, and on code that dbt generates the first
time that it parses. The fork is still real dbt, with its caller's arguments, environment, folder
and output. The product runs it as it runs any executable, also from programs that a test starts.
"""

from tests.support import forking


def serving():
    """Yields the executable. The server imports dbt only when that is first run."""
    return forking.serving(f"{__name__}.server", "dbt")
