"""The state of Snowflake's tables, from the information schema. No table is scanned."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from dbt_obs_dagster.domain.project.graph import Column
from dbt_obs_dagster.domain.project.table_states import TableState
from dbt_obs_dagster.domain.text import digest
from dbt_obs_dagster.warehouses.session import Session, quoted
from dbt_obs_dagster.warehouses.table_states import ScanBudget, Table

# For the other kinds of table, LAST_ALTERED need not move with the rows.
_STATES = """select t.table_schema, t.table_name, t.table_type,
    t.table_type = 'BASE TABLE'
        and 'YES' not in (coalesce(t.is_iceberg, ''), coalesce(t.is_dynamic, ''),
            coalesce(t.is_hybrid, '')) as is_plain,
    t.row_count, t.created, t.last_altered,
    c.column_name, c.data_type, c.numeric_precision, c.numeric_scale
from {database}.information_schema.tables as t
inner join {database}.information_schema.columns as c
    on t.table_schema = c.table_schema and t.table_name = c.table_name
where t.table_schema in ({schemas}) and t.table_name in ({names})
    and c.table_schema in ({schemas}) and c.table_name in ({names})
order by c.ordinal_position"""


class Tables:
    def __init__(self, session: Session, database: str) -> None:
        self.session = session
        self._database = database

    def read(
        self, database: str | None, schema: str, names: Sequence[str], budget: ScanBudget
    ) -> dict[str, Table]:
        now, database = datetime.now(UTC), self.session.fold(database or self._database)
        sql = _STATES.format(
            database=quoted(database), schemas=self._list([schema]), names=self._list(names)
        )
        listed: dict[tuple[str, str], list[Sequence[Any]]] = defaultdict(list)
        for row in self.session.fetch(sql)[1]:
            listed[row[0], row[1]].append(row[2:])
        tables = {}
        for name in names:
            places = [(s, n) for s in self._spellings(schema) for n in self._spellings(name)]
            match [place for place in places if place in listed]:
                case []:
                    missing = TableState(read_at=now, exists=False)
                    tables[name] = Table(quoted(database, *places[0]), missing)
                case [place]:
                    tables[name] = Table(quoted(database, *place), _state(listed[place], now))
        return tables

    def _spellings(self, name: str) -> list[str]:
        """A project may have dbt quote its names. If both tables exist, neither is taken."""
        return list(dict.fromkeys((self.session.fold(name), name)))

    def _list(self, names: Sequence[str]) -> str:
        spellings = (spelling for name in names for spelling in self._spellings(name))
        return ", ".join("'" + s.replace("\\", "\\\\").replace("'", "''") + "'" for s in spellings)

    def time_zone(self) -> str:
        # Our own sessions are set to UTC.
        return str(self.session.fetch("show parameters like 'TIMEZONE' in user")[1][0][1])


def _state(rows: Sequence[Sequence[Any]], now: datetime) -> TableState:
    kind, is_plain, count, created, altered = rows[0][:5]
    mark, is_view = digest(created.timestamp(), altered.timestamp(), count), kind == "VIEW"
    return TableState(
        read_at=now,
        is_view=is_view,
        columns=tuple(
            Column(name, f"NUMBER({precision},{scale})" if type_name == "NUMBER" else type_name)
            for *_, name, type_name, precision, scale in rows
        ),
        row_count=None if is_view or count is None else int(count),
        token=mark if is_plain else None,
        definition=mark if is_view else None,
        changed_at=altered.astimezone(UTC) if is_plain else None,
    )
