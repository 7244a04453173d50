"""What an edited config does to stored rows, and which edits break a contract."""

import pytest

from dbt_obs_dagster.lineage.impact.seeds import read_seed
from dbt_obs_dagster.lineage.rules.impact.comparison import Comparison
from dbt_obs_dagster.lineage.rules.impact.hazards import hazards_in, not_checked_in
from dbt_obs_dagster.lineage.rules.impact.recorded_sql import may_branch_by_var
from tests.lineage.versions import ref, version

FILTERED = "select id, a from @t {% if is_incremental() %} where id > 0 {% endif %}"
KEYED = {"materialized": "incremental", "unique_key": "id"}
SNAPSHOT = {"materialized": "snapshot", "unique_key": "id", "strategy": "check"}


def compared(old, new, sql=FILTERED, dialect="duckdb", entries=({}, {})):
    kind = {"resource_type": "snapshot"} if old.get("materialized") == "snapshot" else {}
    sides = (
        version(
            {"m": ref(sql)},
            {"t": ("id", "a")},
            dialect=dialect,
            configs={"m": config},
            entries={"m": kind | entry},
        )
        for config, entry in zip((old, old | new), entries, strict=True)
    )
    return Comparison(*sides)


def hazards(*given, protected=(), **options):
    return {f"{h.severity} {h.kind}" for h in hazards_in(compared(*given, **options), protected)}


LOSES, REFRESH = "breaking stored_rows", "warning full_refresh"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (KEYED, {"unique_key": "a"}, {LOSES, REFRESH}),
        (KEYED, {"unique_key": None}, {LOSES, REFRESH}),
        (KEYED | {"unique_key": None}, {"unique_key": "id"}, {LOSES, REFRESH}),
        (KEYED | {"unique_key": ["id", "a"]}, {"unique_key": "id"}, {LOSES, REFRESH}),
        (KEYED, {"unique_key": ["id", "a"]}, {"warning stored_rows", REFRESH}),
        (KEYED, {"unique_key": ["id"]}, set()),
        (KEYED, {"incremental_strategy": "delete+insert"}, set()),
        (KEYED | {"incremental_strategy": "append"}, {"unique_key": "a"}, set()),
        (KEYED, {"incremental_strategy": "append"}, {LOSES, REFRESH}),
        (KEYED, {"incremental_strategy": "merge"}, {REFRESH}),
        (KEYED, {"incremental_strategy": "microbatch"}, {LOSES, REFRESH}),
        (KEYED, {"on_schema_change": "fail"}, set()),
        (KEYED, {"indexes": [{"columns": ["a"]}]}, {REFRESH}),
        (KEYED, {"materialized": "table"}, {"warning history"}),
        (KEYED, {"full_refresh": True}, {"warning history"}),
        (KEYED, {"full_refresh": False}, set()),
        (KEYED, {"alias": "other"}, {"warning history"}),
        (SNAPSHOT, {"unique_key": "a"}, {"breaking snapshot"}),
        (SNAPSHOT, {"strategy": "timestamp"}, {"breaking snapshot"}),
        (SNAPSHOT, {"alias": "other"}, {"breaking snapshot"}),
        (SNAPSHOT, {"hard_deletes": "new_record"}, {"breaking snapshot"}),
        (SNAPSHOT, {"snapshot_meta_column_names": {"dbt_scd_id": "k"}}, {"breaking snapshot"}),
        (SNAPSHOT, {"check_cols": ["a"]}, {"warning snapshot"}),
    ],
)
def test_what_a_config_does_to_stored_rows(old, new, expected):
    assert hazards(old, new) == expected


def test_other_partitions_make_an_overwrite_delete_other_rows():
    old = KEYED | {"incremental_strategy": "insert_overwrite", "partition_by": {"field": "id"}}

    assert LOSES in hazards(old, {"partition_by": {"field": "a"}}, dialect="bigquery")


@pytest.mark.parametrize("sql", ["select current_date as day, a from @t", "select a from @t"])
def test_history_that_no_build_gives_back_is_never_dropped_in_silence(sql):
    appending = {"materialized": "incremental"}

    assert hazards(appending, {"materialized": "table"}, sql) == {"breaking history"}
    assert hazards(appending, {"of_next_year": 1}, sql) == {REFRESH, "warning history"}


def test_a_protected_model_may_not_be_replaced_by_a_config():
    found = hazards(KEYED, {"materialized": "view"}, protected={"model.p.m"})

    assert "breaking protected" in found


@pytest.mark.parametrize(
    ("new", "words"),
    [
        ({"of_next_year": 1}, "does not know what the config of_next_year does"),
        ({"post-hook": [{"sql": "delete from t"}]}, "runs only during a build"),
        ({"grants": {"select": ["bi"]}}, "the warehouse was not asked"),
    ],
)
def test_what_was_not_checked_is_said(new, words):
    assert words in not_checked_in(compared({}, new))["model.p.m"]


def column(data_type="varchar(3)", *constraints):
    own = {"data_type": data_type, "constraints": [{"type": kind} for kind in constraints]}
    return {"columns": {"id": {"data_type": "int"}, "a": own}}


@pytest.mark.parametrize(
    ("old", "new", "config", "dialect", "breaks"),
    [
        (column(), column("VARCHAR (8)"), {}, "duckdb", False),
        (column(), column("text"), {}, "duckdb", True),
        (column(), column("varchar(3)", "not_null"), {}, "duckdb", False),
        (column("int", "not_null"), column("int"), {}, "snowflake", True),
        (column("int", "unique"), column("int"), {}, "postgres", True),
        (column("int", "unique"), column("int"), {}, "snowflake", False),
        (column() | {"constraints": [{"type": "check"}]}, column(), {}, "duckdb", True),
        (column(), column(), {"materialized": "view"}, "duckdb", False),
        (*[column("int", "not_null")] * 2, {"materialized": "view"}, "duckdb", True),
        (column(), column(), {"contract": {"enforced": False}}, "duckdb", True),
    ],
)
def test_a_contract_breaks_where_dbt_says_so(old, new, config, dialect, breaks):
    found = hazards({"contract": {"enforced": True}}, config, dialect=dialect, entries=(old, new))

    assert found == ({"breaking contract"} if breaks else set())


@pytest.mark.parametrize(
    ("branch", "may"),
    [
        ("where a > (select max(a) from {{ this }})", False),
        ("where a > {{ var('days') }}", True),
        ("where a > {{ lookback() }}", True),
        ("{% if var('all') %} limit 1 {% endif %}", True),
        ("{% else %} limit {{ var('n') }}", True),
    ],
)
def test_a_var_may_hide_in_the_branch_that_a_state_has_no_sql_of(branch, may):
    code = f"select {{{{ var('a') }}}} {{% if is_incremental() %}} {branch} {{% endif %}}"

    assert may_branch_by_var(code) == may


@pytest.mark.parametrize(("delimiter", "columns"), [(";", ["id", "n"]), (";;", [])])
def test_a_seed_is_read_with_its_delimiter_or_refused(tmp_path, delimiter, columns):
    (path := tmp_path / "a.csv").write_bytes(b"\xef\xbb\xbfid;n\r\n1;2\r\n")

    seed = read_seed(path, {"delimiter": delimiter})

    assert (list(seed.values), bool(seed.problem)) == (columns, not columns)


def test_a_column_of_a_seed_with_no_name_is_named_as_dbt_names_it(tmp_path):
    (path := tmp_path / "a.csv").write_text("id,,n,\n1,2,3,\n")

    assert list(read_seed(path, {}).values) == ["id", "b", "n", "d"]
