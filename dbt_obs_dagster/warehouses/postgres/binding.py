"""Binding on Postgres, by a cursor that is opened in a read-only transaction and never read."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, cast

from dbt_obs_dagster.domain.project.graph import Column
from dbt_obs_dagster.warehouses.binding import TIMEOUT_S, NotBoundError, RefusedError
from dbt_obs_dagster.warehouses.remote_binding import RemoteBinder

if TYPE_CHECKING:
    from psycopg2.extensions import cursor as Cursor

    from dbt_obs_dagster.warehouses.postgres.session import PostgresSession

_LOCK_TIMEOUT_S = 5
# The query travels as a value, and a cursor takes only one statement, so no COMMIT in it can end
# the read-only transaction. Fetching no row gives the columns.
_DESCRIBE = """select set_config('dbt_obs.query', %s, true);
do $$ declare bound refcursor := 'bound';
begin open bound for execute current_setting('dbt_obs.query'); end $$;
fetch forward 0 from bound"""
_TYPES = """select format_type(oid, case when typlen < 0 then modifier else -1 end), typtype = 'p'
from unnest(%s::oid[], %s::int[]) with ordinality as given(id, modifier, place)
inner join pg_catalog.pg_type on oid = id order by place"""
# Bad data in a constant, an unsupported construct, no such schema, and syntax or a name.
_REFUSALS = ("22", "0A", "3F", "42")
# No privilege, and several statements.
_NO_REFUSALS = ("42501", "42P11")
_NUMERIC = 1700
_NO_PRECISION = 0xFFFF
_NOT_ROLES = ("public", "current_user", "current_role", "session_user")


class PostgresBinder(RemoteBinder):
    def _describe(self, select: str) -> list[Column]:
        if "\0" in select:
            raise NotBoundError("It holds a NUL character.")
        with self._transaction() as cursor:
            cursor.execute(_DESCRIBE, [f"{select}\nlimit 0"])
            fields = list(cursor.description or ())
            ids = [field.type_code for field in fields]
            cursor.execute(_TYPES, [ids, list(map(_modifier, fields))])
            types = cursor.fetchall()
        columns = []
        for field, (data_type, is_pseudo) in zip(fields, types, strict=True):
            if is_pseudo:
                raise RefusedError(f'column "{field.name}" has pseudo-type {data_type}')
            self._client_types[data_type] = field.type_code
            columns.append(Column(field.name, data_type))
        return columns

    def _has_database(self, name: str) -> bool:
        # A connection reaches one database, and dbt refuses to build in another.
        return name.strip('"').lower() == str(self._warehouse.output.get("database")).lower()

    def _has_role(self, name: str) -> bool:
        if name.lower() in _NOT_ROLES:
            return True
        with self._transaction() as cursor:
            # dbt writes the name into GRANT as it is, and this reads its case and quotes alike.
            cursor.execute("select to_regrole(%s) is not null", [name])
            return bool(cursor.fetchall()[0][0])

    def _contract_type(self, data_type: str) -> object:
        """dbt goes by psycopg2's converters, of which `text` and `varchar(3)` share one."""
        from psycopg2.extensions import string_types

        type_id = self._client_type(data_type)
        return string_types[type_id].name if type_id in string_types else type_id

    @contextmanager
    def _transaction(self) -> Iterator["Cursor"]:
        connection = cast("PostgresSession", self._session).connection
        import psycopg2

        output = self._warehouse.output
        settings = {"statement_timeout": f"{TIMEOUT_S}s", "lock_timeout": f"{_LOCK_TIMEOUT_S}s"}
        if output.get("search_path"):
            settings["search_path"] = output["search_path"]
        is_set_up = False
        try:
            with connection.cursor() as cursor:
                cursor.execute(
                    "select set_config(key, value, true) from unnest(%s, %s) as given(key, value)",
                    [list(settings), list(settings.values())],
                )
                if role := output.get("role"):
                    cursor.execute(f"set local role {role}")
                is_set_up = True
                yield cursor
        except psycopg2.Error as error:
            code, message = error.pgcode or "", error.diag.message_primary or str(error)
            is_refusal = is_set_up and code.startswith(_REFUSALS) and code not in _NO_REFUSALS
            raise (RefusedError if is_refusal else NotBoundError)(message) from None
        finally:
            with suppress(psycopg2.Error):
                connection.rollback()
            if connection.closed:
                self.close()


def _modifier(field: Any) -> int:
    """Puts back together the type's modifier, which psycopg2 takes apart.

    It drops that of a type of fixed size, which is the precision of a time.
    """
    if field.type_code == _NUMERIC:
        if field.precision in (None, _NO_PRECISION):
            return -1
        return int(field.precision << 16 | field.scale) + 4
    return -1 if field.internal_size in (None, -1) else int(field.internal_size) + 4
