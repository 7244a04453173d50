"""Settings for reading the state of tables, and for reusing builds that would change nothing."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, model_validator

from dbt_obs_dagster.settings.fields import Count, DbtSelection, OneOrMany, Section

Mode = Literal["never", "measure", "skip"]
Selections = Annotated[list[DbtSelection], OneOrMany]


class TableStateOptions(Section):
    enabled: bool = True
    # DuckDB and Postgres show a change only to a scan. A larger table is not scanned.
    max_scan_rows: NonNegativeInt = 1_000_000
    # One read's scans are stopped after this long.
    max_scan_seconds: Count = 30


class Reuse(Section):
    mode: Mode = "measure"
    # The models that have a mode of their own, whatever their job's is.
    never: Selections = Field(default_factory=list)
    measure: Selections = Field(default_factory=list)
    skip: Selections = Field(default_factory=list)
    # The models whose result depends only on their code and on what they `ref` and `source`,
    # although that cannot be seen from their SQL.
    vouch_for: Selections = Field(default_factory=list)
    # The project's hooks write only the tables that their statements name.
    vouch_for_hooks: bool = False

    @model_validator(mode="before")
    @classmethod
    def _a_word_is_the_mode(cls, given: Any) -> Any:
        return given if isinstance(given, dict | cls) else {"mode": given}
