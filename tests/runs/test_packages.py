import pytest

from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.runs.packages import install_missing_packages

pytestmark = pytest.mark.e2e


def test_packages_are_installed_once_and_a_failure_says_what_to_do(workspace):
    workspace.write("dependencies.yml", "packages: [{local: ../kit}]")
    with pytest.raises(InputError, match=r"(?s)`dbt deps` failed.*kit.*run `dbt deps` in"):
        install_missing_packages(workspace.settings, workspace.archive)

    workspace.write("../kit/dbt_project.yml", "name: kit")
    install_missing_packages(workspace.settings, workspace.archive)
    assert (workspace.project / "dbt_packages" / "kit" / "dbt_project.yml").exists()

    workspace.configure(dbt_executable="a-dbt-that-would-fail")
    install_missing_packages(workspace.settings, workspace.archive)
