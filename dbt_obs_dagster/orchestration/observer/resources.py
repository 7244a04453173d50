"""The Dagster resources through which the observer reaches the warehouse and Slack.

The defaults show their address in Dagster's UI, and read their secrets only when they connect.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, Final

import dagster as dg

from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import scrubber_for
from dbt_obs_dagster.settings.sections.channels import TOKEN_VARIABLE
from dbt_obs_dagster.store.store import store_warehouse
from dbt_obs_dagster.warehouses.adapters import ADAPTERS
from dbt_obs_dagster.warehouses.remote import RemoteWarehouse

# The keys are ours alone, so that they never clash with a team's own when definitions are merged.
PREFIX: Final = "dbt_obs_"
SLACK: Final = f"{PREFIX}slack"
_CLASSES = {a.dagster_resource: a.name for a in ADAPTERS if a.dagster_resource}
_CLASSES["SlackResource"] = "slack"


def observer_resources(settings: Settings, given: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the resources by key. One of a kind among the team's replaces our default."""
    own: dict[str, dict[int, Any]] = {kind: {} for kind in _CLASSES.values()}
    for resource in given.values():
        # Classes are told by name, since each one's package is an extra that takes long to import.
        for name in _CLASSES.keys() & {base.__name__ for base in type(resource).__mro__}:
            own[_CLASSES[name]][id(resource)] = resource
    resources = {}
    for kind, default in _defaults(settings):
        found = [given[PREFIX + kind]] if PREFIX + kind in given else list(own[kind].values())
        if len(found) > 1:
            raise InputError(
                f"Several resources are for {kind}. Give the one to use the key {PREFIX}{kind}."
            )
        if resource := found[0] if found else default:
            resources[PREFIX + kind] = resource
    return resources


def with_resources(settings: Settings, resources: Any) -> Settings:
    """Hands the resources of an op's or a sensor's context to whatever connects."""
    # As attributes, Snowflake's and BigQuery's resources are older objects of other classes.
    found = {
        kind: resources.original_resource_dict.get(PREFIX + kind) for kind in _CLASSES.values()
    }
    return settings.with_resources({kind: found[kind] for kind in found if found[kind]})


def _defaults(settings: Settings) -> Iterator[tuple[str, Any]]:
    yield "slack", _slack() if os.environ.get(TOKEN_VARIABLE, "").strip() else None
    # A broken profile or a missing extra is explained by `record`, and must not stop the alerts.
    with suppress(InputError, ModuleNotFoundError):
        warehouse = store_warehouse(settings)
        if isinstance(warehouse, RemoteWarehouse) and warehouse.adapter.dagster_resource:
            scrubber = scrubber_for(settings)
            shown = {key: scrubber.text(str(v)) for key, v in warehouse.output.items() if v}
            yield warehouse.adapter.name, warehouse.default_resource(shown)


def _slack() -> Any:
    from dagster_slack import SlackResource

    return SlackResource(token=dg.EnvVar(TOKEN_VARIABLE))
