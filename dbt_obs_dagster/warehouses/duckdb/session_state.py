"""The settings, functions and types that dbt's sessions have in DuckDB."""

import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any

import duckdb

from dbt_obs_dagster.domain.project.session_states import Definition, SessionState
from dbt_obs_dagster.domain.secret_values import is_secret_name
from dbt_obs_dagster.domain.text import digest
from dbt_obs_dagster.warehouses.session import Session, StatementError, quoted

# These follow the machine, and change no result.
_HARMLESS_SETTINGS = re.compile(r"thread|memory|director|progress_bar|http_proxy|duckdb_api")
# DuckDB says nothing of what a table function reads, and these read only their arguments. The last
# two it does not call consistent, since one follows the time zone and the other raises.
_STEADY = "range generate_series unnest repeat json_each json_tree make_timestamptz error".split()  # noqa: SIM905
# Where one overload is consistent, the others differ from it only by following the time zone.
_FUNCTIONS = """select lower(function_name), internal, function_type, stability,
    database_name, schema_name, parameters, parameter_types, macro_definition
from system.main.duckdb_functions() where function_type <> 'pragma'"""
_TYPES = """select database_name, schema_name, type_name, labels
from system.main.duckdb_types() where not internal"""
_RELATIONS = """select lower(table_catalog), lower(table_schema), lower(table_name),
    table_type = 'VIEW' from system.information_schema.tables"""


def session_state(
    session: Session, output: Mapping[str, Any], environ: Mapping[str, str]
) -> SessionState:
    """`output` is the profile's target, whose own settings are a part of each node's code."""
    reported = _default_settings()
    settings = sorted(
        (name, value)
        for name, value in reported.items()
        if not (_HARMLESS_SETTINGS.search(name) or is_secret_name(name))
    )
    given = (output.get("config_options") or {}) | (output.get("settings") or {})
    zones = [value for name, value in given.items() if name.lower() == "timezone"]
    # A process reads TZ only once, so ours may report another zone than dbt's will have.
    zone = [*zones[-1:], environ.get("TZ", "").removeprefix(":"), reported.get("TimeZone")]
    for extension in output.get("extensions") or ():
        name = extension.get("name") if isinstance(extension, dict) else extension
        # The functions of one that cannot be loaded stay unknown.
        with suppress(StatementError):
            session.define(f"load {quoted(str(name))}")
    stabilities, definitions = defaultdict(set), defaultdict(list)
    for name, is_builtin, kind, stability, *macro in session.fetch(_FUNCTIONS)[1]:
        if kind.endswith("macro"):
            defaults = "" if is_builtin else _defaults(session, kind, *macro[:2], name)
            query = macro[-1] if kind == "table_macro" else f"select {macro[-1]}"
            definitions[name].append(Definition(repr((macro, defaults)), (query,)))
        else:
            stabilities[name].add(stability)
    for *path, labels in session.fetch(_TYPES)[1]:
        [(shape,)] = session.fetch(f"select typeof(cast(null as {quoted(*path)}))")[1]
        definitions[path[-1].lower()].append(Definition(repr((path, labels, shape)), (), True))
    return SessionState(
        settings=digest(duckdb.__version__, settings, environ.get("TZ")),
        time_zone=next(filter(None, zone), None),
        builtins={name: _trust(name, own) for name, own in stabilities.items()},
        definitions=dict(definitions),
        relations={(row[0], row[1], row[2]): row[3] for row in session.fetch(_RELATIONS)[1]},
    )


@cache
def _default_settings() -> Mapping[str, str]:
    """They take a database of their own, since our other connections are set to UTC."""
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as plain:
        return dict(plain.execute("select name, value from duckdb_settings()").fetchall())


def _trust(name: str, stabilities: set[str | None]) -> Any:
    if name in _STEADY or ("CONSISTENT" in stabilities and not stabilities & {None, "VOLATILE"}):
        return "steady"
    return "volatile" if "VOLATILE" in stabilities else "unknown"


def _defaults(session: Session, kind: str, *path: str) -> str:
    """The catalog leaves a parameter's default out. DuckDB shows it when it refuses a call."""
    call = f"{quoted(*path)}(no_such_parameter := 0)"
    try:
        session.fetch(f"describe select {'* from' if kind == 'table_macro' else ''} {call}")
    except StatementError as error:
        return str(error)
    return ""
