"""What is watched in the tables, and whether samples of failing rows are kept."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from dbt_obs_dagster.settings.fields import OneOrMany, Section

Sensitivity = Literal["low", "medium", "high"]
Measure = Literal["null_rate", "distinct_count", "min", "max", "mean"]
Measures = Annotated[list[Measure], OneOrMany]


class Switches(Section):
    """A key that is not given comes from the next more general place."""

    enabled: bool = True
    volume: bool = True
    freshness: bool = True
    # Pydantic's models already have an attribute named `schema`.
    schema_changes: bool = Field(True, alias="schema")
    # If it is not given, sources and the tables that exposures read have value monitors.
    values: bool | None = None
    sensitivity: Sensitivity = "medium"
    learn_from_past: bool = True
    # A larger table is not scanned for its past or for its values.
    max_scan_rows: NonNegativeInt = 10_000_000
    # The columns that get no value monitors. `*` stands for any text.
    ignore_columns: Annotated[list[str], OneOrMany] = Field(default_factory=list)

    @model_validator(mode="before")
    @classmethod
    def _yes_or_no(cls, given: Any) -> Any:
        return {"enabled": given} if isinstance(given, bool) else given


class TableMonitors(Switches):
    """One table's monitors, in the settings or under `meta.dbt_obs.monitors`."""

    timestamp_column: str | None = None
    columns: dict[str, Measures] = Field(default_factory=dict)


class Monitors(Switches):
    alert: bool = True
    # For all the scans of one attempt together. The default time depends on the warehouse.
    max_scan_seconds: PositiveFloat | None = None
    max_scan_bytes: PositiveInt = 1_000_000_000
    # By a table's name, in which `*` stands for any text.
    tables: dict[str, TableMonitors] = Field(default_factory=dict)

    def scan_seconds(self, *, is_billed: bool) -> float:
        return self.max_scan_seconds or (5 if is_billed else 30)


class FailingRows(Section):
    keep: bool = False
    limit: Annotated[int, Field(ge=1, le=1000)] = 10
    # Names of columns, in which `*` stands for any text.
    sensitive_columns: Annotated[list[str], OneOrMany] = Field(default_factory=list)
