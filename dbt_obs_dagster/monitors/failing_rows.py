"""Fetches a sample of the rows that fail a test, with the sensitive columns masked."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from math import isfinite
from typing import Any

from dbt_obs_dagster.dbt_io.manifests.node_details import Details
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.domain.secrets import MASK, Scrubber
from dbt_obs_dagster.domain.text import shortened
from dbt_obs_dagster.monitors.rules.masking import Masking
from dbt_obs_dagster.monitors.rules.measurements import Sample
from dbt_obs_dagster.warehouses.scans import ScanBudget
from dbt_obs_dagster.warehouses.session import Session

_LONGEST_VALUE = 200
_NOT_NULL = re.compile(r"select ([^\n]+)(\s+from .+\swhere \1 is null\s*)\Z", re.DOTALL)


@dataclass(frozen=True)
class Sampler:
    session: Session
    details: Details
    masking: Masking
    scrubber: Scrubber
    # With none, as when a person asks for the rows, the query takes as long as it needs.
    budget: ScanBudget | None = None

    def sample(
        self, test_id: str, sql: str, table: str | None, limit: int, moved: Mapping[str, str] = {}
    ) -> Sample:
        """Reads the table that dbt stored the failures in, or else runs the test's SQL again.

        `moved` has the table to read in place of each of some that the SQL names.
        """
        if self.details.of(test_id).is_not_null_test:
            # dbt selects only the column that is null, which would not say which rows they are.
            sql = _NOT_NULL.sub(r"select *\2", sql)
        # The line breaks end a comment on the query's last line.
        source = table or f"(\n{sql.strip().removesuffix(';')}\n) as failing"
        for name, other in moved.items():
            source = other.join(name_in(name).split(source))
        query, session = f"select * from {source} limit {limit}", self.session
        try:
            columns, rows = (
                session.scan(query, self.budget) if self.budget else session.fetch(query)
            )
        except ObsError:
            if not self.masking.is_needed:
                raise
            raise ObsError(
                "the warehouse's error is left out, as it may quote a sensitive value. "
                "`dbt-obs show` without --rows prints the SQL to run there."
            ) from None
        masked = self.masking.masked(test_id, columns, sql)
        shown = [
            [
                MASK
                if column in masked and value is not None
                else shown_value(value, self.scrubber)
                for column, value in zip(columns, row, strict=True)
            ]
            for row in rows
        ]
        names = {column: column for column in columns}
        made = self.masking.may_be_values(test_id, masked, sql) if masked else []
        names |= {column: f"{MASK}{place}" for place, column in enumerate(made, start=1)}
        return Sample([names[c] for c in columns], shown, [names[c] for c in masked])


def name_in(relation: str) -> re.Pattern[str]:
    """A project's own `ref` may leave the database out."""
    *database, schema, name = map(re.escape, re.findall(r'(?:"[^"]*"|`[^`]*`|[^.])+', relation))
    start = "".join(rf"(?:{part}\.)?" for part in database)
    return re.compile(rf"(?<![\w$.]){start}{schema}\.{name}(?![\w$])")


def shown_value(value: Any, scrubber: Scrubber) -> Any:
    """A row's value that is not sensitive, fit for JSON and with no secret in it."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int) or (isinstance(value, float) and isfinite(value)):
        return MASK if scrubber.found_in(str(value)) else value
    return shortened(scrubber.text(str(value)), _LONGEST_VALUE)
