"""The settings, functions and types that dbt's sessions have in Postgres."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from dbt_obs_dagster.domain.project.session_states import Definition, SessionState
from dbt_obs_dagster.domain.text import digest
from dbt_obs_dagster.warehouses.session import SCHEMA, Session

# A session starts with `reset_val`, which follows the server, the database, the role and PGOPTIONS.
_SETTINGS = """select name, reset_val from pg_settings
where category !~ '^(Autovacuum|Connections|File Locations|Lock|Query Tuning|Replication|Reporting)'
    and category !~ '^(Resource Usage|Statistics|Vacuuming|Write-Ahead Log)'
    and name !~ 'timeout$|^transaction_|^shared_memory_size|^in_hot_standby$'
union all select extname, extversion from pg_extension
union all select 'cast', concat_ws(' ', castsource::regtype, casttarget::regtype, castfunc::regproc,
    castcontext) from pg_cast where oid >= 16384
union all select 'operator', concat_ws(' ', oid::regoperator, oprcode) from pg_operator
    where oid >= 16384
union all select 'collation', (to_jsonb(c) - 'oid')::text from pg_collation as c where oid >= 16384
order by 1, 2"""
# Each object with a lower id came with the server.
_IS_THE_TEAMS = """{0}.oid >= 16384
    and not exists (select from pg_depend where objid = {0}.oid and deptype = 'e')"""
_BUILTINS = f"""select lower(proname), string_agg(provolatile::text, '') from pg_proc as p
where not ({_IS_THE_TEAMS.format("p")}) group by 1"""
_FUNCTIONS = f"""select lower(proname), lanname = 'sql' and prokind = 'f', provolatile = 'v',
    prosrc, case when prokind <> 'a' then pg_get_functiondef(p.oid) else p.oid::text end,
    pg_get_expr(proargdefaults, 0),
    p.oid in (select oprcode from pg_operator union all select castfunc from pg_cast)
from pg_proc as p inner join pg_language as l on prolang = l.oid
where {_IS_THE_TEAMS.format("p")} and prorettype <> 'trigger'::regtype"""
_TYPES = f"""select lower(typname), concat_ws(' ', t.oid::regtype, typtype, typnotnull, typdefault,
        format_type(typbasetype, typtypmod),
        array(select enumlabel from pg_enum where enumtypid = t.oid order by enumsortorder),
        array(
            select attname || ' ' || format_type(atttypid, atttypmod) from pg_attribute
            where attrelid = typrelid and not attisdropped order by attnum
        ),
        (select rngsubtype::regtype from pg_range where rngtypid = t.oid)),
    array(select pg_get_expr(conbin, 0) from pg_constraint where contypid = t.oid order by 1)
from pg_type as t left join pg_class as c on typrelid = c.oid
where {_IS_THE_TEAMS.format("t")} and typelem = 0 and coalesce(relkind, 'c') = 'c'"""
_RELATIONS = f"""select lower(current_database()), lower(nspname), lower(relname), relkind = 'v',
    relhastriggers or relhasrules or relispartition or relhassubclass
        or exists (select from pg_inherits where inhrelid = c.oid)
from pg_class as c inner join pg_namespace as n on relnamespace = n.oid
where c.oid >= 16384 and relkind in ('r', 'p', 'm', 'v', 'f') and relpersistence <> 't'
    and nspname <> '{SCHEMA}'"""
# Postgres calls these stable, and not immutable, only because they follow the session's settings.
# The same holds for a function of which another overload is immutable.
_FOLLOW_SETTINGS = re.compile(
    r"""to_(char|date|number|jsonb?)|concat(_ws)?|format|array_to_(string|json)|row_to_json
    |jsonb?_(build_\w+|agg|object_agg|to_record(set)?|populate_record(set)?)|make_timestamptz
    |convert(_from|_to)?|pg_typeof|date_(add|subtract)|unaccent""",
    re.VERBOSE,
)
_MAY_WRITE = re.compile(
    r"\b(insert|update|delete|merge|truncate|copy|create|alter|drop|refresh|execute|call)\b", re.I
)
_FROM_LIBPQ = ("PGTZ", "PGDATESTYLE", "PGOPTIONS")


def session_state(session: Session, environ: Mapping[str, str]) -> SessionState:
    settings = session.fetch(_SETTINGS)[1]
    zone = next(value for name, value in settings if name == "TimeZone")
    definitions, implicit, bodies = defaultdict(list), set(), defaultdict[str, str](str)
    functions = session.fetch(_FUNCTIONS)[1]
    for name, is_sql, is_volatile, source, text, defaults, is_implicit in functions:
        queries = (_as_query(source or text), f"select {defaults or 1}")
        definitions[name].append(Definition(text, queries if is_sql else None))
        implicit.update([name] * is_implicit)
        if is_volatile:
            bodies[name] += f" {source or _as_query(text)}"
    for name, text, checks in session.fetch(_TYPES)[1]:
        queries_of_type = tuple(f"select {check}" for check in checks if check)
        definitions[name].append(Definition(f"{text} {checks}", queries_of_type, True))
    relations = session.fetch(_RELATIONS)[1]
    return SessionState(
        settings=digest(settings, [environ.get(name) for name in _FROM_LIBPQ]),
        time_zone=environ.get("PGTZ") or zone,
        builtins={name: _trust(name, kinds) for name, kinds in session.fetch(_BUILTINS)[1]},
        definitions=dict(definitions),
        implicit=implicit,
        writers=_writers(bodies),
        spreading={row[2] for row in relations if row[4]},
        relations={(row[0], row[1], row[2]): row[3] for row in relations},
    )


def _trust(name: str, kinds: str) -> Any:
    if "v" in kinds:
        return "volatile"
    return "steady" if "i" in kinds or _FOLLOW_SETTINGS.fullmatch(name) else "unknown"


def _as_query(source: str) -> str:
    """A body in the standard's form has no source of its own, and ends the whole definition."""
    if standard := re.search(r"(?s)\n(?:RETURN (.*)|BEGIN ATOMIC\n(.*)END\s*)\Z", source):
        source = f"select {standard[1]}" if standard[1] else standard[2]
    return re.sub(r"\$\d+", "null", source)


def _writers(bodies: Mapping[str, str]) -> set[str]:
    """Only a volatile function can write, itself or through another."""
    words = {name: set(re.findall(r"\w+", body.lower())) for name, body in bodies.items()}
    found = {name for name, body in bodies.items() if _MAY_WRITE.search(body)}
    while callers := {name for name in words.keys() - found if words[name] & found}:
        found |= callers
    return found
