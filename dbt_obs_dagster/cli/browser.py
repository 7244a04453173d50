"""Opens the UI in a browser once its server answers. `dbt-obs dev --open` starts this."""

import os
import socket
import sys
import time
import webbrowser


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
