"""dbt's output in the run's event log."""

import logging
import threading

from dbt_obs_dagster.dbt_io.events import ConsoleLine
from dbt_obs_dagster.domain.text import printable

_LEVELS = {"warn": logging.WARNING, "error": logging.ERROR}
# Each event is a write to Dagster's database, so the lines of this long share one.
_GATHER_S = 2


class RunLog:
    def __init__(self, log: logging.Logger) -> None:
        self._log = log
        self._lock = threading.RLock()
        self._level = logging.INFO
        self._lines: list[str] = []
        self._timer: threading.Timer | None = None

    def add(self, line: ConsoleLine) -> None:
        # dbt prints its own Python traceback after an error. It is kept in the bundle, but not
        # shown.
        if line.text.lstrip().startswith("Traceback (most recent call last)"):
            return
        text, level = printable(line.text), _LEVELS.get(line.level, logging.INFO)
        print(f"{line.at:%H:%M:%S}  {text}", flush=True)
        with self._lock:
            if level != self._level:
                self.flush()
            self._level = level
            self._lines.append(text)
            if self._timer is None:
                self._timer = threading.Timer(_GATHER_S, self.flush)
                self._timer.daemon = True
                self._timer.start()

    def flush(self) -> None:
        with self._lock:
            if self._timer:
                self._timer.cancel()
            lines, self._lines, self._timer = self._lines, [], None
            if lines:
                self._log.log(self._level, "\n".join(lines))
