"""What the process that dbt is forked from does first. It opens no database."""

import gc
import tempfile
from pathlib import Path

from dbt.cli.main import dbtRunner

import dbt_obs_dagster.dbt_io.entry  # noqa: F401

gc.disable()
_PROJECT = Path(__file__).with_name("tiny_project")
with tempfile.TemporaryDirectory() as folder:
    _OPTIONS = [f"--{name}-dir={_PROJECT}" for name in ("project", "profiles")]
    _OPTIONS += [f"--{name}-path={folder}" for name in ("target", "log")]
    _OPTIONS += ["--log-level=none", "--log-level-file=none", "--no-send-anonymous-usage-stats"]
    # The static parser starts threads, which a fork would not have and would wait on for ever.
    _OPTIONS.append("--no-static-parser")
    # The second time it reads its partial parse, which takes other generated code.
    for _ in range(2):
        dbtRunner().invoke(["parse", *_OPTIONS])
gc.freeze()
gc.enable()
