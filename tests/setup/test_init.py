"""What `init` finds and proposes. The environments are folders laid out as installers do."""

import re
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dbt_obs_dagster.setup.labels import read_labels
from dbt_obs_dagster.setup.rules.choice_of_dbt import allows
from dbt_obs_dagster.setup.rules.proposal import cron_for
from tests.support.workspace import Workspace

PROJECT = """
name: shop
profile: shop
models:
  shop:
    +tags: daily
    staging: {+tags: [staging, pii]}
    money: {+group: finance, +tags: "{{ var('computed') }}"}
"""
GROUPS = """
groups:
  - {name: finance, owner: {email: fin@example.com, slack: fin-data}}
  - {name: "no", owner: {name: "Data: platform"}}
models:
  - {name: visits, config: {tags: [growth, every_15m], meta: {owner: "@ann"}}}
"""


@pytest.fixture
def shop(tmp_path, monkeypatch):
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "PIPX_HOME", "XDG_DATA_HOME", "UV_TOOL_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PATH", str(tmp_path / "home/.local/bin"))
    shop = Workspace(tmp_path / "repository")
    (shop.root / ".git").mkdir(parents=True)
    shop.write("dbt_project.yml", PROJECT)
    shop.write("models/groups.yml", GROUPS)
    shop.write("models/staging/visits.sql", "select 1")
    shop.write("models/money/tax.sql", "{{ config(tags=['weekly', 'growth'], x=var('y')) }}")
    shop.write("models/money/pay.sql", "{{ config({'group': 'no', 'tags': 'a\\nb: c'}) }}")
    return shop


def install(environment, version, adapter="duckdb"):
    packages = environment / "lib/python3.12/site-packages"
    (packages / "dbt/adapters" / adapter).mkdir(parents=True)
    (packages / f"dbt_core-{version}.dist-info").mkdir()
    (environment / "pyvenv.cfg").touch()
    (program := environment / "bin/dbt").parent.mkdir()
    program.write_text(f"#!{environment}/bin/python\nfrom dbt.cli.main import cli\n")
    program.chmod(0o755)
    return program


def require(shop, versions):
    shop.write("dbt_project.yml", f"{PROJECT}require-dbt-version: {versions}")


def chosen(shop):
    (shop.root / "dbt_obs.yml").unlink(missing_ok=True)
    outcome = shop.cli("init")
    assert outcome.code == 0, outcome.err
    return shop.settings.dbt_executable, outcome.err


def test_the_likeliest_dbt_wins(shop, tmp_path, monkeypatch):
    home = tmp_path / "home"
    conda = install(tmp_path / "conda/envs/analytics", "1.9.0")
    (home / ".conda").mkdir(parents=True)
    (home / ".conda/environments.txt").write_text(f"{tmp_path}/removed\n{conda.parents[1]}\n")
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    assert chosen(shop)[0] is None

    pipx = install(home / ".local/share/pipx/venvs/dbt-core", "1.9.1")
    assert chosen(shop)[0] == str(pipx)
    (link := home / ".local/bin/dbt").parent.mkdir()
    link.symlink_to(install(tmp_path / "linked", "1.9.2"))
    assert chosen(shop)[0] == str(link)
    active = install(tmp_path / "active", "1.9.3")
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "active"))
    assert chosen(shop)[0] == str(active)
    shop.write("environment.yml", "name: analytics")
    assert chosen(shop)[0] == str(conda)
    for folder in (shop.root / "venv", shop.project / ".venv"):
        program = install(folder, "1.10.0")
        assert chosen(shop)[0] == str(program)
    assert 'dbt_executable: "project/.venv/bin/dbt"' in (shop.root / "dbt_obs.yml").read_text()


def test_a_dbt_that_cannot_run_the_project_is_passed_over(shop):
    shop.write("profiles.yml", "shop: {outputs: {default: {type: postgres}}}")
    require(shop, "'>=1.0.0,<1.10.0'")
    install(shop.project / "a", "1.7.4", "postgres")
    install(shop.project / "b", "1.10.0", "postgres")
    install(shop.project / "c", "1.9.0")
    executable, said = chosen(shop)
    assert executable is None
    for words in ("1.8 or later", "is >=1.0.0,<1.10.0", "lacks dbt-postgres"):
        assert words in said
    assert "pip install 'dbt-core>=1.0.0,<1.10.0' dbt-postgres" in said
    fitting = install(shop.project / "d", "1.9.0", "postgres")
    assert chosen(shop)[0] == str(fitting)
    require(shop, "['1.5.2']")
    assert "Raise require-dbt-version" in chosen(shop)[1]


def test_a_wrapper_is_named_and_never_started(shop, tmp_path):
    (wrapper := tmp_path / "home/.local/bin/dbt").parent.mkdir(parents=True)
    wrapper.write_text(f"#!/bin/sh\n: > {tmp_path}/started")
    wrapper.chmod(0o755)
    assert f"Passed over the dbt at {wrapper}" in chosen(shop)[1]
    assert not (tmp_path / "started").exists()


VERSIONS = st.builds(
    "{}.{}.{}".format, st.integers(1, 2), st.sampled_from([0, 9, 10]), st.integers(0, 1)
)


@given(
    st.builds(str.__add__, st.sampled_from([">=", ">", "<", "<=", "=", ""]), VERSIONS),
    st.builds(str.__add__, VERSIONS, st.sampled_from(["", "rc1"])),
)
def test_a_bound_means_what_it_does_to_dbt(bound, version):
    from dbt_common.semver import versions_compatible

    assert allows([bound], version) == versions_compatible(bound, version)


def test_labels_come_from_folders_properties_and_config_calls(shop):
    labels = read_labels(shop.project)
    assert (labels.tags["daily"], labels.tags["growth"], labels.tags["pii"]) == (3, 2, 1)
    assert labels.groups == {"finance": 1, "no": 1}
    assert labels.owners == {"@ann": 1, "fin@example.com": 1, "Data: platform": 1}


def test_a_tag_suggests_a_cron_only_if_its_ticks_are_even():
    tags = ["every_15m", "every_6_hours", "every_7m", "every_60m", "finance"]
    assert list(map(cron_for, tags)) == ["*/15 * * * *", "0 */6 * * *", None, None, None]


@pytest.mark.parametrize(
    "project",
    ["[", "", "models: [1]\nmodel-paths: [3, models]\nrequire-dbt-version: {a: 1}", PROJECT],
)
def test_a_broken_project_still_gets_settings(shop, project):
    shop.write("dbt_project.yml", project)
    shop.write("models/broken.sql", "{{ config(tags=[")
    shop.write("models/broken.yml", "models: [1, {name: [a], config: 2}]\ngroups: {")
    (shop.project / "models/latin.sql").write_bytes(b"-- caf\xe9")
    executable, said = chosen(shop)
    assert (executable, "Could not read project/" in said) == (None, True)
    assert (shop.settings.project_dir, shop.settings.domains) == (shop.project, {})


def test_the_proposal_loads_once_it_is_uncommented(shop):
    install(shop.project / ".venv", "1.10.0")
    assert "Domains proposed in comments: finance, no, growth." in chosen(shop)[1]
    file = shop.root / "dbt_obs.yml"
    file.write_text(re.sub(r"(?m)^# ", "", file.read_text()))
    settings = shop.settings
    assert {name: (d.groups, d.channels) for name, d in settings.domains.items()} == {
        "finance": (["finance"], ["#fin-data"]),
        "no": (["no"], ["#no"]),
        "growth": ([], ["#growth"]),
    }
    assert {"daily", "weekly", "every_15m"} < settings.timetables.keys()
    assert settings.slack.owners.keys() == {"@ann", "fin@example.com", "Data: platform"}
