"""Runs `dbt deps` if the installed packages are not those that the project declares."""

import logging
from collections.abc import Callable

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.dbt_io.command import Command
from dbt_obs_dagster.dbt_io.package_files import PackageFiles
from dbt_obs_dagster.dbt_io.process import DbtProcess
from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.runs.attempts.work_folders import leased_folder
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile

_log = logging.getLogger("dagster.dbt_obs")


def install_missing_packages(
    settings: Settings, archive: Archive, on_wait: Callable[[str], None] | None = None
) -> None:
    profile, resource = Profile.of(settings), f"packages of {settings.project_dir}"
    packages = PackageFiles(profile)
    if not (declared := packages.declared()):
        return
    # While another process installs them, they can look complete before they are.
    if packages.state() == "installed" and not archive.leases.is_held(resource):
        packages.note_installed(declared)
        return
    profile.require()
    with leased_folder(settings, archive, "installing dbt packages") as (lease, folder):
        lease.acquire([resource], on_wait)
        if (state := packages.state()) == "installed":
            return
        declared, locked = packages.declared(), packages.locked()
        if state == "in_doubt":
            # dbt empties the folder before it fetches anything.
            packages.copy_to(folder / "packages")
        dbt = DbtProcess.of(Command("deps", vars=settings.vars), profile, folder)
        lease.cover(dbt)
        error = dbt.run()
        if not error:
            packages.note_installed(declared)
        elif state == "in_doubt" and packages.locked() == locked:
            # An image that was built with its packages may have no network to fetch them again.
            packages.restore(folder / "packages")
            _log.warning(
                "`dbt deps` failed, so the packages installed in %s are used, although the files "
                "that declare them are newer:\n%s",
                packages.folder,
                error,
            )
            return
    if error and dbt.version and not dbt.refusal:
        raise InputError(
            "The project's packages are missing or out of date, and `dbt deps` failed:\n"
            f"{error}\n"
            f"Put that right, or run `dbt deps` in {settings.project_dir} when you deploy."
        )
    if error:
        raise InputError(error)
