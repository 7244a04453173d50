"""Settings for publishing models only once their tests pass."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from dbt_obs_dagster.settings.fields import DbtSelection, OneOrMany, Section
from dbt_obs_dagster.settings.sections.limits import no_yes_or_no


class Audit(Section):
    select: Annotated[list[DbtSelection], OneOrMany] = Field(default_factory=list)
    # How many of a table's earlier versions `rollback` can go back through.
    keep: Annotated[int, BeforeValidator(no_yes_or_no), Field(ge=0, le=100)] = 1
