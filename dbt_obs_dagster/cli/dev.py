"""The dev command. Run as a program, it opens the UI in a browser once its server answers."""

import os
import socket
import subprocess
import sys
import time
import webbrowser
from typing import Annotated

import typer

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.cli.output import note
from dbt_obs_dagster.cli.state import project_settings
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.orchestration.instance import dagster_home
from dbt_obs_dagster.settings import settings_path
from dbt_obs_dagster.settings.reading import CONFIG_VARIABLE
from dbt_obs_dagster.settings.schema import UI_VARIABLE
from dbt_obs_dagster.setup.init import WORKSPACE, WORKSPACE_FILE

LOOPBACK = "127.0.0.1"


def dev(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The UI's port.")] = 3000,
    build_first: Annotated[
        bool, typer.Option("--build-first", help="Run `all` first if nothing has ever run.")
    ] = False,
    open_browser: Annotated[
        bool, typer.Option("--open", help="Open the UI in a browser once it is up.")
    ] = False,
) -> None:
    settings = project_settings()
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError as error:
        raise ObsError(
            f"Port {port} cannot be used: {error.strerror}. Choose another with --port."
        ) from None
    python = [sys.executable, "-P", "-m"]
    if build_first and not Archive(settings).sealed_ids():
        note("Nothing has run yet, so the project is built once first.")
        subprocess.run([*python, "dbt_obs_dagster.cli.main", "run", "all"], check=False)

    home = dagster_home(settings)
    workspace = settings_path().with_name(WORKSPACE_FILE)
    if not workspace.exists():
        workspace = settings.state_dir / WORKSPACE_FILE
        workspace.write_text(WORKSPACE, encoding="utf-8")
    note(f"Dagster's UI will be at http://{LOOPBACK}:{port}. Ctrl-C stops it.")
    if open_browser:
        subprocess.Popen([*python, "dbt_obs_dagster.cli.dev", LOOPBACK, str(port)])
    os.execve(
        sys.executable,
        [
            *python,
            "dagster",
            "dev",
            f"--workspace={workspace}",
            f"--host={LOOPBACK}",
            f"--port={port}",
        ],
        os.environ
        | {
            "DAGSTER_HOME": str(home),
            CONFIG_VARIABLE: str(settings_path()),
            UI_VARIABLE: f"http://{LOOPBACK}:{port}",
        },
    )


def open_when_up(host: str, port: int) -> None:
    parent = os.getppid()
    while os.getppid() == parent:
        try:
            socket.create_connection((host, port), timeout=1).close()
        except OSError:
            time.sleep(1)
        else:
            # With no screen, Python would start a text browser on top of the server's log.
            if sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & set(
                os.environ
            ):
                webbrowser.open(f"http://{host}:{port}/asset-groups")
            return


if __name__ == "__main__":
    open_when_up(sys.argv[1], int(sys.argv[2]))
