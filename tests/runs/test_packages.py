import os
import shutil
import subprocess

import pytest

from dbt_obs_dagster.dbt_io.package_files import PackageFiles
from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.runs.packages import install_missing_packages
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile

UTILS = "packages: [{package: dbt-labs/dbt_utils, version: 1.3.0}]"
BY_VARIABLES = """
packages:
  - git: "https://{{ env_var('DBT_ENV_SECRET_GIT') }}@git.example/kit.git"
    revision: "{{ env_var('KIT') }}{{ var('patch', '') }}"
"""


def installed_by_the_team(root, declared=UTILS):
    (root / "packages.yml").write_text(declared)
    (root / "package-lock.yml").write_text(declared)
    (root / "dbt_packages" / "kit").mkdir(parents=True)
    (root / "dbt_packages" / "kit" / "dbt_project.yml").touch()
    for name in ("packages.yml", "package-lock.yml"):
        os.utime(root / name, (0, 0))


def packages_in(root, dbt_vars=None, **environ):
    return PackageFiles(Profile.of(Settings(project_dir=root, vars=dbt_vars or {}), environ))


@pytest.mark.parametrize(
    ("file", "text", "never_seen", "seen_before"),
    [
        ("packages.yml", UTILS.replace("1.3.0", "1.4.0"), "outdated", "outdated"),
        ("packages.yml", UTILS.replace("dbt_utils", "codegen"), "outdated", "outdated"),
        ("packages.yml", UTILS.replace("1.3.0", "'>=1.4'"), "in_doubt", "outdated"),
        ("package-lock.yml", UTILS.replace("1.3.0", "1.3.1"), "outdated", "outdated"),
        ("package-lock.yml", UTILS.replace("]", ", {package: a/b}]"), "outdated", "outdated"),
        ("dependencies.yml", "packages: [{local: ../kit}]", "outdated", "outdated"),
        ("packages.yml", f"{UTILS}  # A comment.", "in_doubt", "installed"),
        ("packages.yml", "packages: [{local: dbt_packages/kit}]", "installed", "installed"),
    ],
)
def test_which_edits_outdate_the_packages(tmp_path, file, text, never_seen, seen_before):
    for is_seen, expected in ((False, never_seen), (True, seen_before)):
        (root := tmp_path / str(is_seen)).mkdir()
        installed_by_the_team(root)
        packages = packages_in(root)
        assert packages.state() == "installed"
        if is_seen:
            packages.note_installed(packages.declared())
        os.utime(root / "dbt_packages", (1, 1))
        (root / file).write_text(text)
        assert packages.state() == expected


def test_a_variable_outdates_the_packages_unless_it_is_a_secret(tmp_path):
    installed_by_the_team(tmp_path, BY_VARIABLES)
    packages = packages_in(tmp_path, KIT="v1", DBT_ENV_SECRET_GIT="one")
    packages.note_installed(packages.declared())
    assert packages_in(tmp_path, KIT="v1", DBT_ENV_SECRET_GIT="two").state() == "installed"
    assert packages_in(tmp_path, KIT="v2").state() == "outdated"
    assert packages_in(tmp_path, {"patch": ".1"}, KIT="v1").state() == "outdated"


@pytest.mark.e2e
def test_a_new_git_revision_is_installed_and_a_mere_doubt_loses_nothing(workspace, caplog):
    kit = workspace.root / "kit"
    for version in ("v1", "v2"):
        workspace.write("../kit/dbt_project.yml", f"name: kit  # {version}")
        for words in ("init", "add .", f"commit -m {version}", f"tag {version}"):
            author = ["-c", "user.name=Ana", "-c", "user.email=ana@example.com"]
            subprocess.run(["git", *author, *words.split()], cwd=kit, check=True)
    installed = workspace.project / "dbt_packages"

    def version_in_use():
        install_missing_packages(workspace.settings, workspace.archive)
        return (installed / "kit" / "dbt_project.yml").read_text()[-2:]

    for version in ("v1", "v2"):
        workspace.write("packages.yml", f"packages: [{{git: '{kit}', revision: {version}}}]")
        assert version_in_use() == version

    # As in an image: the team installed them, the files were copied in later, and git is far away.
    (installed / ".dbt_obs_installed").unlink()
    os.utime(installed, (1, 1))
    shutil.rmtree(kit)
    assert version_in_use() == version_in_use() == "v2"
    assert caplog.text.count("`dbt deps` failed") == 1


@pytest.mark.e2e
def test_packages_are_installed_once_and_a_failure_says_what_to_do(workspace):
    workspace.write("dependencies.yml", "packages: [{local: ../kit}]")
    with pytest.raises(InputError, match=r"(?s)`dbt deps` failed.*kit.*run `dbt deps` in"):
        install_missing_packages(workspace.settings, workspace.archive)

    workspace.write("../kit/dbt_project.yml", "name: kit")
    install_missing_packages(workspace.settings, workspace.archive)
    assert (workspace.project / "dbt_packages" / "kit" / "dbt_project.yml").exists()

    workspace.configure(dbt_executable="a-dbt-that-would-fail")
    install_missing_packages(workspace.settings, workspace.archive)
