"""The state of Snowflake's tables, from the information schema. No table is scanned."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import Any

from msgspec import structs

from dbt_obs_dagster.domain.errors import DeniedError
from dbt_obs_dagster.domain.project.graph import Column
from dbt_obs_dagster.domain.project.session_states import Definition, SessionState
from dbt_obs_dagster.domain.project.table_states import TableState
from dbt_obs_dagster.domain.text import digest
from dbt_obs_dagster.warehouses.remote import RemoteSession
from dbt_obs_dagster.warehouses.scans import ScanBudget
from dbt_obs_dagster.warehouses.session import StatementError, quoted
from dbt_obs_dagster.warehouses.table_states import Table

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
_HARMLESS_PARAMETERS = re.compile(r"(CLIENT|JDBC|ODBC)_.*|.*TIMEOUT.*|QUERY_TAG|.*_LEVEL")
_REQUESTS_AT_ONCE = 8
_PLANS_AT_ONCE = 50
_REFUSALS = (DeniedError, StatementError)


class Tables:
    def __init__(self, session: RemoteSession, database: str) -> None:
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
        plain = {name: table for name, table in tables.items() if table.state.token}
        commits = self._commits([table.path for table in plain.values()])
        for name, (path, state) in plain.items():
            token = digest(state.token, commits[path]) if path in commits else None
            tables[name] = Table(path, structs.replace(state, token=token))
        return tables

    def _commits(self, paths: Sequence[str]) -> dict[str, int]:
        """LAST_ALTERED is when a write began, so it does not move when that is committed."""
        calls = ", ".join(f"system$last_change_commit_time({literal(path)})" for path in paths)
        try:
            [row] = self.session.fetch(f"select {calls}")[1] if paths else [()]
        except _REFUSALS:
            # A table that we may not read keeps no other from having a token.
            half = len(paths) // 2
            return self._commits(paths[:half]) | self._commits(paths[half:]) if half else {}
        return dict(zip(paths, row, strict=True))

    def _spellings(self, name: str) -> list[str]:
        """A project may have dbt quote its names. If both tables exist, neither is taken."""
        return list(dict.fromkeys((self.session.fold(name), name)))

    def _list(self, names: Sequence[str]) -> str:
        spellings = (spelling for name in names for spelling in self._spellings(name))
        return ", ".join(map(literal, spellings))

    def session_state(self, environ: Mapping[str, str]) -> SessionState:
        """A function of the team's cannot have the name of one of Snowflake's own."""
        # Our own sessions are set to UTC, and dbt's start with the user's parameters.
        given = {row[0]: row[1] for row in self.session.fetch("show parameters in user")[1]}
        counted = sorted(own for own in given.items() if not _HARMLESS_PARAMETERS.fullmatch(own[0]))
        functions = self.session.fetch("show user functions in account")[1]
        return SessionState(
            settings=digest(counted, self.session.identity()),
            time_zone=given.get("TIMEZONE"),
            definitions={row[1].lower(): [Definition("", None)] for row in functions},
        )

    def policies(self, tables: Sequence[Table]) -> dict[str, str]:
        """POLICY_REFERENCES shows only the policies that the role may apply, so it is not asked."""
        paths = [table.path for table in tables]
        batches = [paths[n : n + _PLANS_AT_ONCE] for n in range(0, len(paths), _PLANS_AT_ONCE)]
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            found = [*pool.map(self._masking, paths), *pool.map(self._row_access, batches)]
        return {path: policy for own in found for path, policy in own.items()}

    def _masking(self, path: str) -> dict[str, str]:
        try:
            names, rows = self.session.fetch(f"describe table {path}")
        except _REFUSALS:
            return {path: "policies that could not be read"}
        place = [name.lower() for name in names].index("policy name")
        return {path: "a masking policy"} if any(row[place] for row in rows) else {}

    def _row_access(self, paths: Sequence[str]) -> dict[str, str]:
        reads = " union all ".join(f"select hash(*) from {path}" for path in paths)
        try:
            if "RowAccessPolicy" not in repr(self.session.fetch(f"explain {reads}")[1]):
                return {}
            policy = "a row access policy"
        except _REFUSALS:
            policy = "policies that could not be read"
        if half := len(paths) // 2:
            return self._row_access(paths[:half]) | self._row_access(paths[half:])
        return {paths[0]: policy}


def literal(value: str) -> str:
    return "'" + value.replace("\\", "\\\\").replace("'", "''") + "'"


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
