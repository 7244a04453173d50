"""The project on stock dagster-dbt. Run it with `dagster dev -f before.py`."""

from collections.abc import Iterator
from typing import Any

import dagster as dg
from dagster_dbt import DbtCliResource, DbtProject, dbt_assets
from team import HERE, ShopTranslator, team_definitions

project = DbtProject(HERE / "shop")
project.prepare_if_dev()


@dbt_assets(manifest=project.manifest_path, dagster_dbt_translator=ShopTranslator())
def shop_models(context: dg.AssetExecutionContext, dbt: DbtCliResource) -> Iterator[Any]:
    yield from dbt.cli(["build"], context=context).stream()


defs = dg.Definitions.merge(
    team_definitions(),
    dg.Definitions(assets=[shop_models], resources={"dbt": DbtCliResource(project)}),
)
