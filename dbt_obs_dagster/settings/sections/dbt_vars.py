"""The dbt vars in the settings, which may use the time at which a run was scheduled."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from dbt_obs_dagster.domain.errors import InputError, did_you_mean
from dbt_obs_dagster.settings.fields import Section
from dbt_obs_dagster.settings.yaml_text import map_leaves

SCHEDULED_TIME = "scheduled_time"
# Stands in for the scheduled time where no run is meant, as when a code location loads. It is
# fixed so that the project is not parsed again each time.
ANY_TIME = datetime(2000, 1, 1, tzinfo=UTC)


def vars_at(given: Mapping[str, Any], scheduled_time: datetime) -> dict[str, Any]:
    """Fills in the scheduled time. Any other Jinja is left for dbt, which renders vars itself."""
    return {
        name: map_leaves(value, partial(_filled, name, scheduled_time))
        for name, value in given.items()
    }


def _filled(name: str, scheduled_time: datetime, _key: str, value: Any) -> Any:
    if not isinstance(value, str) or not ("{{" in value or "{%" in value):
        return value
    try:
        return _rendered(value, scheduled_time)
    except Exception as error:
        raise InputError(f"the var {name} cannot be rendered: {error}") from None


def _rendered(template: str, scheduled_time: datetime) -> Any:
    from jinja2 import StrictUndefined, nodes
    from jinja2.sandbox import SandboxedEnvironment

    jinja = SandboxedEnvironment(undefined=StrictUndefined)
    names = {node.name for node in jinja.parse(template).find_all(nodes.Name)}
    if SCHEDULED_TIME not in names:
        # dbt would render a mistyped name as an empty text.
        for name in names:
            if hint := did_you_mean(name, [SCHEDULED_TIME], cutoff=0.65):
                raise ValueError(f"{name!r} is undefined.{hint}")
        return template
    return jinja.from_string(template).render(scheduled_time=scheduled_time, timedelta=timedelta)


def _checked(given: dict[str, Any]) -> dict[str, Any]:
    if glued := next((name for name in given if given[name] is None and ":" in name), None):
        raise ValueError(f"a space is needed after the colon in {glued!r}")
    try:
        vars_at(given, ANY_TIME)
    except InputError as error:
        raise ValueError(str(error)) from None
    return given


Vars = Annotated[dict[str, Any], AfterValidator(_checked)]
_Name = Annotated[str, Field(pattern=r"^\w+$")]


class PartitionVars(Section):
    """The names of the vars that tell a model which of Dagster's partitions a run is for."""

    start: _Name | None = None
    end: _Name | None = None
    keys: _Name | None = None

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if bool(self.start) != bool(self.end):
            raise ValueError("give both start and end, or neither.")
        names = list(filter(None, (self.start, self.end, self.keys)))
        if len(set(names)) < len(names):
            raise ValueError("start, end and keys must name different vars.")
        return self
