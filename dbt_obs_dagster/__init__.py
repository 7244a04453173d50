"""Runs dbt under Dagster and accounts for every run."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dbt_obs_dagster.orchestration.component import DbtObsComponent
    from dbt_obs_dagster.orchestration.definitions import build_definitions, dbt_assets_in

__all__ = ["DbtObsComponent", "build_definitions", "dbt_assets_in"]


def __getattr__(name: str) -> Any:
    """Imports Dagster only when it is asked for, since that takes seconds."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "component" if name == "DbtObsComponent" else "definitions"
    return getattr(import_module(f"{__name__}.orchestration.{module}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
