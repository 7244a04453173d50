"""Binding on Snowflake, by the connector's `describe`, which only compiles a statement."""

import re
from typing import TYPE_CHECKING, Any, cast

from dbt_obs_dagster.domain.project.graph import Column
from dbt_obs_dagster.warehouses.binding import TIMEOUT_S, NotBoundError, RefusedError
from dbt_obs_dagster.warehouses.remote_binding import RemoteBinder

if TYPE_CHECKING:
    from dbt_obs_dagster.warehouses.snowflake.session import SnowflakeSession

# Bad data in a constant, and syntax or a name.
_REFUSALS = ("22", "42")
# Snowflake gives one answer for an object that is missing and one that is not granted.
_MAY_BE_DENIED = re.compile(r"not authorized|Insufficient privileges|Unknown user-defined")
_NUMBER = re.compile(r"^\d+ \(\w+\): ([0-9a-f-]{36}: )?")
# The connector's names of types, and how each is written in SQL.
_TYPES = {
    "FIXED": "NUMBER({0.precision},{0.scale})",
    "REAL": "FLOAT",
    "TEXT": "VARCHAR({0.internal_size})",
    "BINARY": "BINARY({0.internal_size})",
    **{name: name + "({0.scale})" for name in ("TIME", "TIMESTAMP_LTZ", "TIMESTAMP_NTZ")},
    "TIMESTAMP_TZ": "TIMESTAMP_TZ({0.scale})",
    **{name: name for name in ("DATE", "BOOLEAN", "VARIANT", "OBJECT", "ARRAY")},
    **{name: name for name in ("GEOGRAPHY", "GEOMETRY")},
}


class SnowflakeBinder(RemoteBinder):
    def _describe(self, select: str) -> list[Column]:
        session = cast("SnowflakeSession", self._session)
        from snowflake.connector import errors
        from snowflake.connector.constants import FIELD_ID_TO_NAME

        def describe(cursor: Any) -> Any:
            try:
                return cursor.describe(select, timeout=TIMEOUT_S, num_statements=1)
            except errors.ProgrammingError as error:
                message = _NUMBER.sub("", error.msg or "")
                if (error.sqlstate or "").startswith(_REFUSALS):
                    kind = NotBoundError if _MAY_BE_DENIED.search(message) else RefusedError
                    raise kind(message) from None
                raise

        columns = []
        for field in session.with_cursor(describe):
            name = FIELD_ID_TO_NAME[field.type_code]
            if name not in _TYPES:
                raise NotBoundError(f"Snowflake gives only a part of {field.name}'s type, {name}.")
            data_type = _TYPES[name].format(field).removesuffix("(None)")
            self._client_types[data_type] = name
            columns.append(Column(field.name, data_type))
        return columns

    def _null(self, data_type: str) -> str:
        # As in dbt-snowflake's `cast` macro, these two are made by a function.
        is_shape = data_type in ("GEOGRAPHY", "GEOMETRY")
        return f"to_{data_type.lower()}(null)" if is_shape else super()._null(data_type)

    def _has_database(self, name: str) -> bool | None:
        return self._shows("terse databases", name)

    def _has_role(self, name: str) -> bool | None:
        return self._shows("roles", name)

    def _shows(self, objects: str, name: str) -> bool | None:
        """SHOW leaves out what the role may not see, so it never proves that a name is missing."""
        titles, rows = self._session.fetch(f"show {objects}")
        return self._session.fold(name) in {row[titles.index("name")] for row in rows} or None

    def _contract_type(self, data_type: str) -> object:
        """dbt goes by the connector's name, so it sees no length, precision or scale."""
        return self._client_type(data_type)
