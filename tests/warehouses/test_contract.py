"""What every store does, on each of the four."""

from datetime import UTC, date, datetime, timedelta, timezone

import pyarrow as pa
import pytest

from dbt_obs_dagster.domain.errors import InputError, ObsError
from dbt_obs_dagster.setup.trial import write_and_read
from dbt_obs_dagster.store.store import open_store
from dbt_obs_dagster.store.tables.arrow import to_arrow
from dbt_obs_dagster.store.tables.raw import EDGES, RAW_TABLES
from dbt_obs_dagster.store.writer import read_settings
from dbt_obs_dagster.warehouses.session import SCHEMA, ConflictError, Relation
from tests.support.warehouses import KINDS

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
AWKWARD = [
    "",
    " ",
    "NULL",
    "\\N",
    "a\n\\.\nb\r\n",
    "\\.",
    'it\'s "quoted", `ticked`; -- /* ? %s @p0 $$ {{ x }} \\',
    "Café 日本 🙂",
    "x" * 200_000,
]


@pytest.fixture(scope="module", params=KINDS)
def store(request, workspace_on):
    store = open_store(workspace_on(request.param).settings)
    assert store.adapter.name == request.param
    with pytest.raises(ObsError, match="nothing has been recorded yet"):
        store.query("select 1")
    with store.writer() as writer:
        assert writer.row_counts() == dict.fromkeys(RAW_TABLES, 0)
    return store


def edges(snapshot, *children):
    return {"raw_edges": [{"snapshot_id": snapshot, "child_id": child} for child in children]}


def children(store, snapshot):
    _, rows = store.query("select child_id from raw_edges where snapshot_id = ?", [snapshot])
    return sorted(child for (child,) in rows)


def test_each_type_comes_back_as_it_went_in(store):
    local = datetime(2026, 3, 1, 13, 0, 0, 123456, timezone(timedelta(hours=1)))
    row = {"started_at": local, "duration_s": 0.1 + 0.2, "threads": 2**63 - 1, "is_ingested": True}
    with store.writer() as writer:
        writer.append({"raw_attempts": [row | {"job_name": "types"}, {"job_name": "nulls"}]})
    sql = "select STARTED_AT, duration_s, threads, is_ingested from raw_attempts where job_name = ?"
    with store.reader() as reader:
        columns, [found] = reader.query(sql, ["types"])
        assert reader.query(sql, ["nulls"])[1] == [(None,) * 4]
        by_values = f"{sql} and started_at = ? and is_ingested = ? and threads > ? and ? < 1"
        assert reader.query(by_values, ["types", local, True, 7, 0.5])[1] == [found]
    assert columns == list(row)
    assert found == (NOON.replace(microsecond=123456, tzinfo=None), 0.1 + 0.2, 2**63 - 1, True)
    assert list(map(type, found)) == [datetime, float, int, bool]


def test_computed_values_have_the_same_types(store):
    with store.writer() as writer:
        writer.append({"raw_statements": [{"statement_index": n} for n in (1, 2)]})
    _, [row] = store.query(
        """select count(*) as a, sum(statement_index) as b, avg(statement_index) as c, 2.5 as d,
        date '2026-03-01' as e, current_timestamp as f from raw_statements"""
    )
    assert row[:5] == (2, 3, 1.5, 2.5, date(2026, 3, 1))
    assert list(map(type, row)) == [int, int, float, float, date, datetime]
    assert abs(row[5].replace(tzinfo=UTC) - datetime.now(UTC)) < timedelta(hours=1)
    assert row[5].tzinfo is None


def test_text_stays_text(store):
    with store.writer() as writer:
        writer.append(edges("awkward", *AWKWARD, "nul\0"))
        assert writer.held("raw_edges", "child_id", [*AWKWARD[:-1], "?"]) == set(AWKWARD[:-1])
        writer.set(AWKWARD[6], "first")
        writer.set(AWKWARD[6], AWKWARD[4])
    with store.writer() as writer:
        assert (writer.setting(AWKWARD[6]), writer.setting("unset")) == (AWKWARD[4], None)
    assert children(store, "awkward") == sorted([*AWKWARD, "nul\ufffd"])
    assert store.query("select '?%s' as a, ? as b -- ?", ["%"])[1] == [("?%s", "%")]


def test_arrow_goes_in_and_streams_out(store):
    rows = to_arrow(EDGES, edges("arrow", *map(str, range(10_001)))["raw_edges"])
    with store.writer() as writer:
        writer.append({"raw_edges": rows, "raw_nodes": []})
    sql = "select child_id from raw_edges where snapshot_id = ?"
    streamed = pa.Table.from_batches(store.stream(sql, ["arrow"]))
    assert sorted(streamed.column(0).to_pylist()) == sorted(rows["child_id"].to_pylist())
    assert sum(map(len, store.stream(sql, ["none"]))) == 0


def test_an_append_that_fails_halfway_leaves_nothing_and_a_missing_table_is_made(store):
    with store.writer() as writer, store.warehouse.connect() as other:
        other.define(f"drop table {other.path(Relation(SCHEMA, 'raw_node_tags'))}")
        rows = edges("halfway", "a") | {"raw_node_tags": [{"tag_name": "t"}]}
        with pytest.raises(ObsError, match=r"(?i)raw_node_tags"):
            writer.append(rows)
    assert children(store, "halfway") == []
    with store.writer() as writer:
        writer.append(rows)
        assert writer.distinct("raw_node_tags", "tag_name") == {"t"}
    assert children(store, "halfway") == ["a"]


def test_of_two_writers_that_saw_the_same_state_only_one_appends(store):
    with store.writer() as first, store.writer() as second:
        first.append(edges("race", "first"))
        with pytest.raises(ConflictError):
            second.append(edges("race", "second"))
        first.append(edges("race", "first again"))
    assert children(store, "race") == ["first", "first again"]


def test_delete_takes_only_the_values_named(store, monkeypatch):
    monkeypatch.setattr("dbt_obs_dagster.store.writer._MOST_VALUES", 2)
    with store.writer() as writer:
        writer.append(edges("delete", "d1", "d1", "d2", "d'3", "d4"))
        writer.delete([("raw_edges", "child_id", [])])
        assert writer.held("raw_edges", "child_id", ["d0", "d1", "d2", "d4"]) == {"d1", "d2", "d4"}
        writer.delete([("raw_edges", "child_id", {"d0", "d1", "d2", "d'3", "' or '' = '"})])
        assert writer.held("raw_edges", "child_id", ["d1", "d'3", "d4"]) == {"d4"}
        writer.append(edges("delete", "d4", "d5"), replacing=[("raw_edges", "child_id", ["d4"])])
    assert children(store, "delete") == ["d4", "d5"]


def test_delete_before_keeps_the_moment_itself_and_unknown_times(store):
    times = {"before": NOON - timedelta(microseconds=1), "at": NOON, "unknown": None}
    with store.writer() as writer:
        writer.append({"raw_bundles": [{"bundle_id": k, "seen_at": t} for k, t in times.items()]})
        in_tokyo = NOON.astimezone(timezone(timedelta(hours=9)))
        writer.delete_before("raw_bundles", "seen_at", in_tokyo)
        assert writer.distinct("raw_bundles", "bundle_id") == {"at", "unknown"}


def test_a_reader_refuses_to_write_and_outlives_a_bad_query(store):
    with store.reader() as reader:
        for sql in ("delete from raw_edges where true", "select 1; drop table raw_edges", ""):
            with pytest.raises(InputError, match="give one SELECT"):
                reader.query(sql)
        with pytest.raises(InputError, match=r"(?is)The query failed.*no_such_mart"):
            reader.query("select * from no_such_mart")
        assert reader.query("select ';' as a;") == (["a"], [(";",)])


def test_a_store_from_a_newer_version_is_refused(store):
    with store.writer() as writer:
        version = writer.setting("schema_version")
        writer.set("schema_version", "99")
        try:
            with pytest.raises(InputError, match="Upgrade dbt-obs"), store.writer():
                pass
        finally:
            writer.set("schema_version", version)


def test_doctors_trial_of_a_store_in_use_changes_nothing(store):
    def contents():
        with store.warehouse.connect() as session:
            return session.relations(SCHEMA), read_settings(session)

    before = contents()
    write_and_read(store.warehouse)
    assert contents() == before
