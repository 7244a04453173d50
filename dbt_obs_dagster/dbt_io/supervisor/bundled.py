"""The dbt that is installed with dbt-obs: its own command line, with less garbage collection."""

from dbt_obs_dagster.domain.memory import collect_rarely

if __name__ == "__main__":
    collect_rarely()
    from dbt.cli.main import cli

    cli(prog_name="dbt")
