"""Tables on a narrow terminal."""

import io
import re
from contextlib import redirect_stdout

import pytest

from dbt_obs_dagster.cli.tables import print_table

COLUMNS = ["job", "last run", "when", "took", "SLA", "last success", "overdue"]
ROWS = [
    ["source_freshness", "success", "14 min ago", "9.06 s", "20 min, breached", "3 days ago", 12],
    ["hourly", "none yet", "-", "-", "-", "-", 0],
]


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("width", [30, 60, 66, 72, 80, 120])
def test_no_word_is_split_or_lost(monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    monkeypatch.setenv("TERM", "xterm")
    with redirect_stdout(Terminal()) as terminal:
        print_table(COLUMNS, ROWS)
    shown = re.sub(r"\x1b\[[0-9;]*m", "", terminal.getvalue())
    assert max(map(len, shown.splitlines())) <= width
    assert set(re.findall(r"\w+", shown)) == set(re.findall(r"\w+", str([COLUMNS, ROWS])))
    assert ("─" in shown) == (width > 60)
