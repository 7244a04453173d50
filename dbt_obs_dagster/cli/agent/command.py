"""The mcp command."""

from importlib.util import find_spec

from dbt_obs_dagster.domain.errors import InputError


def mcp() -> None:
    if not find_spec("mcp"):
        raise InputError('This needs the mcp extra. Run: pip install "/path/to/dbt-obs[mcp]"')
    from dbt_obs_dagster.cli.agent.server import server  # noqa: PLC0415

    server.run("stdio")
