from decimal import Decimal

import pytest

from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.runs.landed_files.column_types import portable_type
from dbt_obs_dagster.warehouses.session import plain
from dbt_obs_dagster.warehouses.sql_text import is_one_select, with_markers

DIALECTS = ("postgres", "snowflake", "bigquery")


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(
    ("sql", "allowed"),
    [
        ("/* a; note */ SELECT 'drop table t;' as a; -- done", True),
        ("with a as (select 1 as x) select * from a where x = ?", True),
        ("(select 1) union all (select 2)", True),
        ("select 1; commit; drop table t", False),
        ("with gone as (delete from t returning *) select * from gone", False),
        ("with a as (select 1) insert into t select * from a", False),
        ("select * into copy from t", False),
        ("call tidy_up()", False),
        ("-- nothing", False),
    ],
)
def test_only_one_select_is_a_read(sql, allowed, dialect):
    assert is_one_select(sql, dialect) is allowed


@pytest.mark.parametrize("sql", ["select 'open", "select (1", "select 1 ->> drop table t"])
def test_sql_that_cannot_be_read_is_not_sent(sql):
    with pytest.raises(InputError, match="cannot be read as snowflake SQL"):
        is_one_select(sql, "snowflake")


def test_only_a_bare_question_mark_is_a_parameter():
    sql = """select '?', "?", ?, $$?$$, ?::int /* ? */ where a in (?,?) -- ?"""
    assert with_markers(sql, "postgres", "@{}".format) == (
        """select '?', "?", @0, $$?$$, @1::int /* ? */ where a in (@2,@3) -- ?"""
    )


@pytest.mark.parametrize(
    ("dialect", "declared", "kind"),
    [
        ("postgres", "timestamp without time zone", "TIMESTAMP"),
        ("postgres", "timestamp(3) with time zone", "TIMESTAMPTZ"),
        ("postgres", "numeric(12,2)", "DECIMAL(12,2)"),
        ("postgres", "numeric", "DECIMAL(38,9)"),
        ("postgres", "double precision", "DOUBLE"),
        ("postgres", "smallint", "BIGINT"),
        ("postgres", "uuid", "VARCHAR"),
        ("postgres", "bit(3)", "VARCHAR"),
        ("postgres", "no such type", None),
        ("snowflake", "NUMBER(38,0)", "BIGINT"),
        ("snowflake", "NUMBER(5)", "DECIMAL(5,0)"),
        ("snowflake", "TIMESTAMP_NTZ(9)", "TIMESTAMP"),
        ("snowflake", "TIMESTAMP_LTZ(9)", "TIMESTAMPTZ"),
        ("snowflake", "VARCHAR(16777216)", "VARCHAR"),
        ("bigquery", "TIMESTAMP", "TIMESTAMPTZ"),
        ("bigquery", "DATETIME", "TIMESTAMP"),
        ("bigquery", "FLOAT", "DOUBLE"),
        ("bigquery", "INTEGER", "BIGINT"),
    ],
)
def test_column_types(dialect, declared, kind):
    assert portable_type(declared, dialect) == kind


def test_decimals_become_plain_numbers():
    found = [plain(Decimal(text)) for text in ("9007199254740993", "2.00", "Infinity")]
    assert list(map(repr, found)) == ["9007199254740993", "2.0", "inf"]
