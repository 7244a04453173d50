"""A failed unit test shows its rows. They are made up, unless its SQL reads a real table."""

from collections.abc import Sequence

from msgspec import structs

from dbt_obs_dagster.domain.records import NodeResult, WholeStatement
from dbt_obs_dagster.domain.row_values.errors import Origin

# The column by which dbt's query tells the rows that it found from those that were expected.
_COMPARISON = "actual_or_expected"


def shows_rows(result: NodeResult) -> bool:
    return result.node_id.startswith("unit_test.") and result.status == "fail"


def without_real_rows(
    result: NodeResult, statements: Sequence[WholeStatement], adapter_type: str | None
) -> NodeResult:
    if not (shows_rows(result) and result.message):
        return result
    # This is imported only here, since it loads sqlglot.
    from dbt_obs_dagster.sql.volatility import may_read_rows

    sent = [s.sql for s in statements if s.node_id == result.node_id and _COMPARISON in s.sql]
    if sent and not any(may_read_rows(sql, adapter_type) for sql in sent):
        return result
    return structs.replace(result, message=Origin("\n".join(sent)).masked(result.message))
