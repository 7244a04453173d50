"""Settings for further tries, time limits, and holding models back from bad input."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from dbt_obs_dagster.settings.fields import DbtSelection, OneOrMany, Section

MOST_RETRIES = 8


def no_yes_or_no(given: Any) -> Any:
    if isinstance(given, bool):
        raise ValueError("it must be a number")
    return given


Retries = Annotated[int, BeforeValidator(no_yes_or_no), Field(ge=0, le=MOST_RETRIES)]
Limit = Annotated[float, BeforeValidator(no_yes_or_no), Field(gt=0, allow_inf_nan=False)]
Wait = Annotated[float, BeforeValidator(no_yes_or_no), Field(ge=0, le=3600)]


class Hold(Section):
    select: Annotated[list[DbtSelection], OneOrMany] = Field(default_factory=list)
