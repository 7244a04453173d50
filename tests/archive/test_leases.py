import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from dbt_obs_dagster.archive import processes
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.leases import LeaseState
from dbt_obs_dagster.archive.processes import Process
from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.settings import Settings


@pytest.fixture
def archive(tmp_path):
    return Archive(Settings(state_dir=tmp_path))


def test_holders_take_turns(archive):
    inside, most = [], []

    def work(_):
        with archive.leases.hold("database", "a test"):
            inside.append(1)
            time.sleep(0.01)
            most.append(len(inside))
            inside.pop()

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(12)))
    assert most == [1] * 12
    assert archive.leases.all() == []


def test_other_resources_do_not_wait(archive):
    with archive.leases.hold("a", "one"), archive.leases.hold("b", "two", pytest.fail):
        assert len(archive.leases.all()) == 2


def test_a_lease_lasts_until_its_child_is_gone_too(archive):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as child:
        gone = subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE)
        holders = (Process.of(gone.pid), Process.of(child.pid))
        gone.kill()
        gone.communicate()
        long_ago = datetime.now(UTC) - timedelta(days=1)
        state = LeaseState("old", "the old run", holders, long_ago, 1, frozenset({"database"}), 1)
        archive.folder("leases").put("old", state)
        waited = []

        def on_wait(message):
            waited.append(message)
            child.kill()

        with archive.leases.hold("database", "a test", on_wait):
            assert waited == ["Waiting for the old run to finish."]


@pytest.mark.parametrize(("age_s", "is_live"), [(5, True), (500, False)])
def test_a_holder_on_another_machine_is_judged_by_its_heartbeat(age_s, is_live):
    beat = datetime.now(UTC) - timedelta(seconds=age_s)
    assert LeaseState("x", "", (Process("elsewhere", 1, 0),), beat, 120).is_live() is is_live


@pytest.mark.parametrize("location", ["{tmp}/folder", "memory://{tmp}"])
def test_of_racing_claims_one_wins(tmp_path, location):
    folder = Archive(Settings(archive=location.format(tmp=tmp_path))).folder("claims")
    start = threading.Barrier(8)

    def claim(number):
        start.wait()
        return folder.create("../a b/c", number)

    with ThreadPoolExecutor(8) as pool:
        won = list(pool.map(claim, range(8)))
    assert won.count(True) == 1
    assert int(folder.read("../a b/c")) == won.index(True)
    assert folder.names() == ["../a b/c"]


def test_an_archive_from_a_newer_version_is_refused(tmp_path):
    (tmp_path / "format.json").write_text('{"version": 99}')
    with pytest.raises(InputError, match=r"version 99.*Upgrade"):
        Archive(Settings(archive=str(tmp_path)))


def test_another_machine_with_the_same_host_name_is_not_taken_for_dead(tmp_path, monkeypatch):
    with subprocess.Popen([sys.executable, "-c", ""]) as gone:
        here = Process.of(gone.pid)
    (tmp_path / "boot_id").write_text("another boot")
    with monkeypatch.context() as patch:
        patch.setattr(processes, "_BOOT_ID", tmp_path / "boot_id", raising=False)
        there = Process(Process.of().host, here.pid, here.created)
    assert (here.is_alive(), there.is_alive()) == (False, None)
