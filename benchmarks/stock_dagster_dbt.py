"""The baseline: dagster-dbt with its defaults, on a manifest that is already parsed."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dagster as dg
from dagster_dbt import DbtCliResource, dbt_assets

PROJECT = Path(os.environ["BENCHMARK_PROJECT"])


@dbt_assets(manifest=PROJECT / "target" / "manifest.json")
def models(context: dg.AssetExecutionContext, dbt: DbtCliResource) -> Iterator[Any]:
    yield from dbt.cli(["build"], context=context).stream()


defs = dg.Definitions(
    assets=[models],
    jobs=[dg.define_asset_job("everything")],
    resources={"dbt": DbtCliResource(project_dir=PROJECT)},
)
