"""The one file that reaches into Dagster."""

import re

import dagster as dg
import pytest
from sqlalchemy import text

from dbt_obs_dagster.orchestration.sqlite import TESTED_RELEASES, reuse_sqlite_setup
from tests.support.workspace import REPOSITORY

pytestmark = pytest.mark.host_project

PACKAGE = REPOSITORY / "dbt_obs_dagster"
PRIVATE_MODULE = re.compile(r"\bdagster(_[a-z]+)?\._|dagster_shared|from dagster(_[a-z]+)?\.")
PRIVATE_NAME = re.compile(r"(?<!\bself)(?<!\bcls)\._[a-z]|\b(setattr|vars)\(")


def storage_in(folder):
    """Whether Dagster's storage keeps its connections, and how long each waits for the disk."""
    folder.mkdir()
    with dg.DagsterInstance.local_temp(str(folder)) as instance:
        seen = []
        for connect in (instance.event_log_storage.index_connection, instance.run_storage.connect):
            for _ in range(2):
                with connect() as connection:
                    waits = connection.execute(text("pragma synchronous")).scalar()
                    seen.append((connection.connection.dbapi_connection, waits))
    return len({connection for connection, _ in seen}) < len(seen), [waits for _, waits in seen]


def test_the_pinned_release_is_listed():
    [pinned] = re.findall(r"^dagster==(.+)", (REPOSITORY / "constraints.txt").read_text(), re.M)
    assert pinned in TESTED_RELEASES, "Check sqlite.py against it, list it, and run the tests."


def test_only_a_listed_release_keeps_connections_and_it_stays_as_durable(tmp_path, monkeypatch):
    with reuse_sqlite_setup():
        keeps, waits = storage_in(tmp_path / "ours")
    assert keeps == (dg.__version__ in TESTED_RELEASES)
    assert storage_in(tmp_path / "stock") == (False, waits)
    monkeypatch.setattr(dg, "__version__", "1.999.0")
    with reuse_sqlite_setup():
        assert storage_in(tmp_path / "later") == (False, waits)


def test_no_other_file_reaches_into_dagster():
    found = set()
    for file in PACKAGE.rglob("*.py"):
        path, source = file.relative_to(PACKAGE), file.read_text()
        knows_dagster = re.search(r"^\s*(from|import) dagster", source, re.M)
        if PRIVATE_MODULE.search(source) or (knows_dagster and PRIVATE_NAME.search(source)):
            found.add(str(path))
    assert found == {"orchestration/sqlite.py"}
