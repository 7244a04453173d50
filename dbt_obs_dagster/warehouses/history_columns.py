"""Arrow helpers that the readers of query history share."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

HOUR_MS = 3_600_000
_CHUNK_ROWS = 5_000
_COMMENT_CHARS = 4000
_COMMENT_KEYS = ("invocation_id", "node_id", "target_name")


def text_end_sql(column: str, side: Literal["left", "right"]) -> str:
    """Returns SQL that selects one end of a query's text, and only for dbt's statements.

    No more is fetched, because anyone's SQL may hold a secret.
    """
    end = f"{side}({column}, {_COMMENT_CHARS})"
    return f"""case when {end} like '%"dbt"%' then {end} end as {side}_text"""


def literal(moment: datetime) -> str:
    return f"'{moment.isoformat(' ', 'seconds')}'"


def chunks(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Splits batches into pieces of a bounded size, and lower-cases Snowflake's column names."""
    for batch in batches:
        renamed = batch.rename_columns([name.lower() for name in batch.schema.names])
        for offset in range(0, renamed.num_rows, _CHUNK_ROWS):
            yield renamed.slice(offset, _CHUNK_ROWS)


def text(column: pa.Array) -> pa.Array:
    return column.cast(pa.large_string())


def integers(column: pa.Array) -> pa.Array:
    """Casts to 64 bits. Snowflake picks each batch's narrowest type, where a sum would overflow."""
    return column.cast(pa.int64())


def times(column: pa.Array) -> pa.Array:
    return column.cast(pa.timestamp("us"), safe=False)


def epoch_ms(column: pa.Array) -> pa.Array:
    return pc.divide(integers(times(column)), 1000)


def seconds(milliseconds: pa.Array) -> pa.Array:
    return pc.divide(milliseconds.cast(pa.float64()), 1000.0)


def _comment_columns(batch: pa.RecordBatch) -> dict[str, pa.Array]:
    """Reads the ids in dbt's query comment, at the end or the start of each statement.

    A comment in the middle is ignored, because someone pasted it there.
    """
    last = pc.split_pattern(text(batch["right_text"]), "/*", max_splits=1, reverse=True)
    ending = pc.list_element(_pairs(last), 1)
    comment = _if_dbt(ending, r"^\s*\{", r"\*/[\s;]*$")
    if "left_text" in batch.schema.names:
        first = pc.split_pattern(text(batch["left_text"]), "*/", max_splits=1)
        start = pc.list_element(_pairs(first), 0)
        comment = pc.coalesce(comment, _if_dbt(start, r"^\s*/\*\s*\{", r"\}\s*$"))
    return {
        f"comment_{key}": _extract(comment, rf'"{key}":\s*"(?P<found>[^"]+)"')
        for key in _COMMENT_KEYS
    }


def _pairs(pieces: pa.Array) -> pa.Array:
    """Keeps the lists of two pieces, and gives null where the text had nothing to split on."""
    return pc.if_else(pc.equal(pc.list_value_length(pieces), 2), pieces, None)


def _if_dbt(column: pa.Array, start: str, end: str) -> pa.Array:
    pattern = rf'(?s){start}.*"app":\s*"dbt".*{end}'
    return pc.if_else(pc.match_substring_regex(column, pattern), column, None)


def _extract(column: pa.Array, pattern: str) -> pa.Array:
    return pc.struct_field(pc.extract_regex(column, pattern), "found")


def with_derived(batch: pa.RecordBatch, derived: Mapping[str, pa.Array]) -> pa.Table:
    """Adds the derived columns and the ids in dbt's comment, and drops the queries' text."""
    given = {name: batch[name] for name in batch.schema.names if not name.endswith("_text")}
    return pa.table(given | dict(derived) | _comment_columns(batch))
