"""The sql command."""

from collections import Counter
from typing import Annotated

import typer

from dbt_obs_dagster.cli.output import AsJson, print_json
from dbt_obs_dagster.cli.store_reading import settings_for_reading
from dbt_obs_dagster.cli.tables import print_table
from dbt_obs_dagster.store.store import read_store


def sql(query: Annotated[str, typer.Argument(help="One SELECT.")], as_json: AsJson = False) -> None:
    columns, rows = read_store(settings_for_reading()).query(query)
    if as_json:
        keys = _distinct(columns)
        print_json([dict(zip(keys, row, strict=True)) for row in rows])
    else:
        print_table(columns, rows)


def _distinct(columns: list[str]) -> list[str]:
    """Numbers repeated column names, as from a join, since a JSON object would keep only one."""
    seen: Counter[str] = Counter()
    keys = []
    for column in columns:
        keys.append(f"{column}_{seen[column]}" if seen[column] else column)
        seen[column] += 1
    return keys
