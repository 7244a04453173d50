"""dbt-obs as a Dagster component, for a defs.yaml."""

import pkgutil
from pathlib import Path
from typing import Any

import dagster as dg
from pydantic import BaseModel, Field

from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.orchestration.definitions import build_definitions
from dbt_obs_dagster.settings import FILE_NAME
from dbt_obs_dagster.setup.init import initialise


class ScaffoldParams(BaseModel):
    project_dir: str | None = Field(
        None, description=f"A dbt project, for which {FILE_NAME} is written if there is none."
    )


class DbtObsScaffolder(dg.Scaffolder[ScaffoldParams]):
    @classmethod
    def get_scaffold_params(cls) -> type[ScaffoldParams]:
        return ScaffoldParams

    def scaffold(self, request: dg.ScaffoldRequest[ScaffoldParams]) -> None:
        root = request.project_root or Path.cwd()
        if request.params.project_dir:
            initialise(root, Path(request.params.project_dir), with_workspace=False)
        dg.scaffold_component(request, {"settings": FILE_NAME})


@dg.scaffold_with(DbtObsScaffolder)
class DbtObsComponent(dg.Component, dg.Model, dg.Resolvable):
    """Runs a dbt project as assets, and records, prices and alerts on every run."""

    settings: str = Field(FILE_NAME, description="The settings file, from the project's root.")
    translator: str | None = Field(
        None, description="A DagsterDbtTranslator or its class, as package.module.Name."
    )
    resources: str | None = Field(
        None,
        description="A mapping, as package.module.name, whose Snowflake, BigQuery or Slack "
        "resource replaces the default.",
    )
    observer: bool = Field(
        True, description="Whether to record and alert here, and not in another code location."
    )

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        translator = _imported("translator", self.translator)
        return build_definitions(
            context.project_root / self.settings,
            translator=translator() if isinstance(translator, type) else translator,
            resources=_imported("resources", self.resources),
            observer=self.observer,
        )


def _imported(attribute: str, name: str | None) -> Any:
    try:
        return pkgutil.resolve_name(name) if name else None
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"{attribute}: {name} cannot be imported: {error}.") from error
