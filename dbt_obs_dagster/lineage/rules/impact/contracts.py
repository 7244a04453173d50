"""Which edits break a contract. The rules are those of dbt's `state:modified`."""

import time
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from dbt_obs_dagster.domain.project.fingerprints import NodeFingerprint
from dbt_obs_dagster.domain.text import listed
from dbt_obs_dagster.warehouses.facts import Builds

Json = Mapping[str, Any]
_HAVE_CONSTRAINTS = ("table", "incremental")


def contract_of(node: NodeFingerprint) -> Mapping[str, Json] | None:
    """Its columns by name, or None if no contract is enforced."""
    is_enforced = (node.config.get("contract") or {}).get("enforced")
    is_model = node.entry.get("resource_type") == "model"
    return (node.entry.get("columns") or {}) if is_enforced and is_model else None


def constraints_of(node: NodeFingerprint) -> list[tuple[str | None, Json]]:
    """Each with its column, or with None if it is the whole model's."""
    if (columns := contract_of(node)) is None:
        return []
    owners: dict[str | None, Json] = {None: node.entry}
    owners.update(columns)
    return [
        (name, {key: value for key, value in constraint.items() if value not in (None, [])})
        for name, owner in owners.items()
        for constraint in owner.get("constraints") or ()
    ]


def enforced(node: NodeFingerprint, builds: Builds) -> list[tuple[str | None, Json]]:
    if node.config.get("materialized") not in _HAVE_CONSTRAINTS:
        return []
    return [own for own in constraints_of(node) if own[1].get("type") in builds.enforces]


def broken_promises(old: NodeFingerprint, new: NodeFingerprint, builds: Builds) -> Iterator[str]:
    if (was := contract_of(old)) is None:
        return
    if (now := contract_of(new)) is None:
        yield "Its contract is no longer enforced."
        return
    if lost := [name for name in was if name not in now]:
        yield f"Its contract drops {listed(lost)}."
    if retyped := [name for name in was if name in now and _type(was[name]) != _type(now[name])]:
        yield f"Its contract changes the type of {listed(retyped)}."
    kept = constraints_of(new)
    if gone := [own for own in enforced(old, builds) if own not in kept and own[0] not in lost]:
        names = (
            f"{c['type']} on {column or ', '.join(c.get('columns', ()))}" for column, c in gone
        )
        yield f"Its contract loses {listed(name.removesuffix(' on ') for name in names)}."
    kinds = [side.config.get("materialized") for side in (old, new)]
    if constraints_of(old) and kinds[0] in _HAVE_CONSTRAINTS and kinds[1] not in _HAVE_CONSTRAINTS:
        yield f"Its contract has constraints, which nothing enforces on a {kinds[1]}."


def is_past_deprecation(node: NodeFingerprint) -> bool:
    given = node.entry.get("deprecation_date")
    return bool(given) and datetime.fromisoformat(str(given)).timestamp() < time.time()


def _type(column: Json) -> str:
    """A size, a precision or a scale is no part of the promise."""
    return str(column.get("data_type") or "").partition("(")[0].strip().lower()
