"""Executables that are wrong, and wrappers that get in the way."""

import json
import os
import shutil
import signal
import threading
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dbt_obs_dagster.archive.files import Folder
from dbt_obs_dagster.dbt_io import events, refusals
from dbt_obs_dagster.dbt_io.command import Command, ProjectPaths, deferral
from dbt_obs_dagster.dbt_io.process import LOST_LEASE, DbtProcess, version_of
from dbt_obs_dagster.dbt_io.project_files import ProjectFiles
from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.domain.secrets import Scrubber
from dbt_obs_dagster.settings.installation import Installation
from tests.support.workspace import Workspace, is_gone, wait_for


@pytest.fixture
def team(tmp_path):
    team = Workspace(tmp_path)
    shutil.copytree(Path(__file__).parents[1] / "support" / "tiny_project", team.project)
    return team


def logs(name, level="info", **data):
    """A shell command that prints one of dbt's events, as the process that runs it."""
    line = json.dumps({"data": data, "info": {"name": name, "level": level, "pid": "PID"}})
    return f"echo '{line}'".replace('"PID"', "'$$'")


def claims(version):
    return logs("MainReportVersion", version=f"={version}")


def process_of(team, executable, command=None):
    paths = ProjectPaths(team.project, dbt=Installation(executable, team.root / ".dbt_obs"))
    return DbtProcess(command or Command("run"), paths, team.root / "work", Scrubber())


def test_what_is_not_a_supported_dbt_gets_one_message_with_the_fix(team):
    moved = team.root / "moved"
    moved.write_text("#!/nowhere/python\n")
    moved.chmod(0o755)
    for executable, cause in {
        "no-such-dbt": "it is not on PATH",
        str(team.root / "absent"): "there is no such file",
        str(team.project): "Permission denied",
        str(moved): "the interpreter in its first line is gone",
        team.script("quiet", "true"): "It printed nothing",
        team.script("other", "echo 'dbt Cloud CLI' >&2; exit 2"): "It printed:\ndbt Cloud CLI",
        team.script("old", claims("1.7.19")): "is dbt 1.7.19, which is too old",
        team.script("new", claims("2.0.0-beta.2")): "from which dbt 2 selects nothing",
        team.script("odd", claims("next")): "could not read its version, 'next'",
    }.items():
        with pytest.raises(InputError, match="Set dbt_executable") as raised:
            version_of(Installation(executable))
        assert cause in str(raised.value)


def test_a_version_is_read_from_the_installed_files(installed_dbt, monkeypatch):
    monkeypatch.delattr("subprocess.Popen")
    assert version_of(Installation(str(installed_dbt("1.8")))).startswith("1.8.")


def test_an_upgrade_behind_a_wrapper_changes_the_fingerprint_and_what_dotenv_does(team):
    team.script("inner", claims("1.11.0"))
    team.configure(dbt_executable=team.script("outer", f'exec "{team.root}/inner"'))
    (team.root / ".env").write_text("DBT_TARGET=prod\nURL=postgres://me:open-sesame@host/db\n")
    before = ProjectFiles.of(team.settings).fingerprint()
    files = ProjectFiles.of(team.settings)
    assert (files.profile.target_name, files.profile.scrubber().text("open-sesame")) == (
        "dev",
        "*****",
    )

    team.script("inner", claims("1.12.0"))
    process_of(team, team.settings.dbt_executable).run()
    files = ProjectFiles.of(team.settings)
    assert (files.profile.target_name, files.fingerprint() == before) == ("prod", False)


def test_vars_yml_and_dotenv_are_part_of_the_fingerprint(team):
    team.configure(dbt_executable=team.script("dbt", claims("1.12.0")))
    team.write("models/fourth.sql", "{{ config(full_refresh=env_var('REBUILD', none)) }}")
    seen = {ProjectFiles.of(team.settings).fingerprint().digest}
    for path, text in (("vars.yml", "vars: {rebuild: true}"), (".env", "REBUILD=1")):
        team.write(path, text)
        seen.add(ProjectFiles.of(team.settings).fingerprint().digest)
    assert len(seen) == 3


def test_a_helper_that_the_wrapper_leaves_behind_is_not_waited_for_and_does_not_survive(team):
    ends = f"{claims('1.12.0')}\n{logs('CommandCompleted', 'debug', success=True)}"
    wrapper = team.script("dbt", f"sleep 600 & echo $! > ../helper\n{ends}")
    assert process_of(team, wrapper).run() is None
    with suppress(psutil.NoSuchProcess):
        helper = psutil.Process(int((team.root / "helper").read_text()))
        wait_for(lambda: is_gone(helper), "the helper to end", 10)


def test_the_signal_that_killed_dbt_behind_a_wrapper_is_reported(team):
    inner = team.script("inner", f"{claims('1.12.0')}\nsleep 600 & wait")
    dbt = process_of(team, team.script("outer", f"{inner}\nexit $?"))
    for event in dbt.follow():
        if isinstance(event, events.DbtWrapped):
            os.kill(event.pid, signal.SIGKILL)
    assert dbt.stop() == -signal.SIGKILL


def test_a_wrapper_that_hides_the_debug_log_is_refused(team):
    adapter = logs("AdapterRegistered", adapter_name="duckdb", adapter_version="=1.12.0")
    wrapper = team.script("dbt", f"{claims('1.12.0')}\n{adapter}\nexec sleep 600")
    assert "hides dbt's debug log" in process_of(team, wrapper).run()


@pytest.mark.parametrize(
    "added", ["-f", "-xf", "--full-refresh", "--empty", "--sample=3", "-s a", "--vars {a: 1}"]
)
def test_an_added_flag_is_refused_even_if_a_value_of_ours_has_the_same_word(added):
    sent = ["build", f"--vars={{note: {added} }}"]
    assert "adds " in refusals.changed_flags("w", sent, f"dbt {' '.join(sent)} {added}")


@given(st.lists(st.sampled_from(["-f", "--empty", " ", "\n", "a", "=", "é"])).map("".join))
def test_our_own_arguments_and_harmless_ones_are_never_refused(text):
    sent = ["run", "--full-refresh", f"--vars={text}"]
    assert not refusals.changed_flags(
        "w", sent, f"dbt {' '.join(sent)} --target prod -x --no-empty"
    )


@pytest.mark.parametrize(
    ("received", "refusal"),
    [
        ("build --select=result:***** --vars={key: *****}", None),
        ("build --*****=result:success --vars={key: a b} --target *****", None),
        ("build --select=result:success --vars={key: a b} --*****-refresh", "could not read"),
        ("build --select=result:success --vars={key: a b} --select=*****", "adds --select"),
        ("build --vars={key: a b}", "drops --select"),
        ("", "drops --select and --vars"),
    ],
)
def test_a_flag_cannot_hide_behind_a_secret_or_go_missing(received, refusal):
    sent = ["build", "--select=result:success", "--vars={key: a b}"]
    found = refusals.changed_flags("w", sent, f"dbt {received}")
    assert found is None if refusal is None else refusal in found


ARGUMENTS = logs("MainReportArgs", "debug", args={"invocation_command": "dbt run"})
UNSEEN = claims("1.12.0").replace("'$$'", "null")
PARSED = "touch ../work/manifest.json"


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ([claims("1.12.0"), logs("MainReportArgs", "debug", args={})], "its MainReportArgs line"),
        ([claims("1.12.0"), logs("MainReportArgs", "debug", args="-f")], "its MainReportArgs line"),
        ([logs("MainReportVersion", number="1.12.0")], "its MainReportVersion line"),
        ([claims("1.12.0"), logs("Arguments", "debug"), logs("FoundStats")], "the command line"),
        ([logs("Version"), ARGUMENTS, logs("AdapterRegistered")], "had not begun"),
        ([UNSEEN, ARGUMENTS, logs("AdapterRegistered")], "environment"),
        (["echo Running with dbt=1.12.0", PARSED], "must not change --log-format"),
        ([claims("1.12.0"), ARGUMENTS, "DBT_EMPTY=1 exec ../again"], "sets DBT_EMPTY"),
    ],
)
def test_a_dbt_that_cannot_be_checked_is_stopped(team, lines, cause):
    team.script("again", f"{claims('1.12.0')}\nexec sleep 600")
    wrapper = team.script("dbt", "\n".join([*lines, "exec sleep 600"]))
    assert cause in process_of(team, wrapper).run()


def test_dbt_is_found_although_it_masks_a_secret_in_its_process_id(team):
    starts = claims("1.12.0").replace("'$$'", "'${$%?}'*****")
    ends = logs("CommandCompleted", "debug", success=True)
    lines = [starts, "sleep 2", ARGUMENTS, logs("AdapterRegistered"), ends]
    inner = team.script("inner", "\n".join(lines))
    assert process_of(team, team.script("outer", f"{inner}\nexit $?")).run() is None


def test_dbt_is_stopped_before_a_lease_that_is_not_renewed_can_pass_to_another(team, monkeypatch):
    team.configure(lease_seconds=4)
    stubborn = f"trap '' INT\n{claims('1.12.0')}\n{ARGUMENTS}\nexec sleep 600"
    dbt, leases = process_of(team, team.script("dbt", stubborn)), team.archive.leases
    back = threading.Event()
    with leases.hold("database", "a run") as lease:
        lease.cover(dbt)
        dbt.begin()
        first = leases.all()[0].beat_at
        wait_for(lambda: (leases.all()[0].beat_at - first).total_seconds() > 4, "heartbeats")
        assert not is_gone(psutil.Process(dbt.pid))
        monkeypatch.setattr(Folder, "put", lambda *_: back.wait())
        error = dbt.run()
        [state] = leases.all()
        back.set()
    assert error == LOST_LEASE
    told = events.decode((team.root / "work" / events.FILE_NAME).read_bytes().splitlines())
    [stopped] = [event.at for event in told if isinstance(event, events.Interrupted)]
    assert stopped < state.beat_at + timedelta(seconds=state.lifetime_s)


def test_dbt_never_starts_under_a_lease_that_has_lapsed(team, monkeypatch):
    team.configure()
    dbt = process_of(team, team.script("dbt", "touch ../started"))
    with team.archive.leases.hold("database", "a run") as lease:
        with monkeypatch.context() as patch:
            later = time.monotonic() + 121
            patch.setattr(time, "monotonic", lambda: later)
            lease.update()
        lease.cover(dbt)
        assert dbt.run() == LOST_LEASE
    assert not (team.root / "started").exists()


def test_the_users_state_goes_on_serving_deferral():
    assert deferral({}) == {}
    assert deferral({"DBT_STATE": "prod"}) == {"DBT_DEFER_STATE": "prod"}
    assert deferral({"DBT_STATE": "prod", "DBT_DEFER_STATE": "ci"}) == {"DBT_DEFER_STATE": "ci"}
