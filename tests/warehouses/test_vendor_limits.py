"""Snowflake ends an idle session, and BigQuery limits how often a table is updated."""

import re
import time
from collections import Counter

import pytest

from dbt_obs_dagster.domain.errors import UnavailableError
from dbt_obs_dagster.domain.project.graph import Graph, Node
from dbt_obs_dagster.runs.attempts.tables import Tables
from dbt_obs_dagster.store.migrations import MIGRATIONS, migrate, restore_columns
from dbt_obs_dagster.store.store import open_store
from dbt_obs_dagster.store.tables.raw import EDGES, NODE_RESULTS
from dbt_obs_dagster.warehouses import inline_rows
from dbt_obs_dagster.warehouses.session import SCHEMA, Relation

EDGE = {"snapshot_id": "s", "parent_id": "a", "child_id": "b"}


def with_raw_tables(shop):
    with open_store(shop.settings).writer():
        return shop


@pytest.fixture(scope="module")
def snowflake(workspace_on):
    return with_raw_tables(workspace_on("snowflake"))


@pytest.fixture(scope="module")
def bigquery(workspace_on):
    return with_raw_tables(workspace_on("bigquery"))


def test_tables_are_read_after_a_run_that_outlasts_the_session(snowflake):
    node = Node(node_id="model.a", name=EDGES.name, resource_type="model", schema=SCHEMA)
    graph, notes = Graph({node.node_id: node}, adapter_type="snowflake"), []
    tables = Tables(snowflake.settings, graph, notes.append)
    before = tables.states([node.node_id])[node.node_id]
    tables.before_dbt(set())
    snowflake.server.expire(snowflake.target, ".")
    after = tables.states([node.node_id]).get(node.node_id)
    tables.close()
    assert notes == []
    assert (after.exists, after.columns) == (True, before.columns)
    assert snowflake.server.last_login()["SESSION_PARAMETERS"]["CLIENT_SESSION_KEEP_ALIVE"] is True


@pytest.mark.parametrize(
    ("is_staged", "at"), [(False, "^update"), (False, "^insert"), (True, "^put"), (True, "^copy")]
)
def test_a_load_whose_session_ends_is_made_once(snowflake, monkeypatch, is_staged, at):
    if is_staged:
        monkeypatch.setattr(inline_rows, "_MOST_BYTES", 0)
    with open_store(snowflake.settings).writer() as writer:
        writer.append({EDGES.name: [EDGE]})
        count, sign_ins = writer.row_count(EDGES.name), snowflake.server.sign_ins(snowflake.target)
        snowflake.server.expire(snowflake.target, at)
        writer.append({EDGES.name: [EDGE]})
        assert writer.row_count(EDGES.name) == count + 1
    assert snowflake.server.sign_ins(snowflake.target) == sign_ins + 1


def test_a_commit_that_finds_its_session_ended_is_no_success(snowflake):
    snowflake.server.expire(snowflake.target, "^commit")
    with pytest.raises(UnavailableError), open_store(snowflake.settings).writer() as writer:
        writer.append({EDGES.name: [EDGE]})


def test_a_migration_or_a_repair_alters_each_table_once_for_a_version(bigquery):
    relation = Relation(SCHEMA, NODE_RESULTS.name)
    dropped = list(NODE_RESULTS.columns)[-7:]
    with open_store(bigquery.settings).warehouse.connect() as session:
        steps = (
            (lambda: migrate(session, 1), len(MIGRATIONS)),
            (lambda: restore_columns(session), 1),
        )
        for step, most in steps:
            for column in dropped:
                session.define(f"alter table {session.path(relation)} drop column {column}")
            before = len(bigquery.server.statements(bigquery.target))
            step()
            sent = "\n".join(bigquery.server.statements(bigquery.target)[before:])
            assert max(Counter(re.findall(r"alter table (\S+)", sent)).values()) == most
            assert set(session.declared_types(relation)) == set(NODE_RESULTS.columns)


@pytest.mark.parametrize("refused", ["^alter", "^begin transaction"])
def test_a_statement_over_a_rate_limit_is_sent_again(bigquery, monkeypatch, refused):
    monkeypatch.setattr(time, "sleep", lambda _: None)
    store, before = open_store(bigquery.settings), bigquery.server.statements(bigquery.target)
    bigquery.server.throttle(bigquery.target, refused)
    with store.warehouse.connect() as session:
        session.define(f"alter table {EDGES.name} add column if not exists child_id string")
    with store.writer() as writer:
        count = writer.row_count(EDGES.name)
        writer.append({EDGES.name: [EDGE]})
        assert writer.row_count(EDGES.name) == count + 1
    sent = bigquery.server.statements(bigquery.target)[len(before) :]
    assert sum(bool(re.search(refused, sql)) for sql in sent) == 2
