"""Why an executable may not run as dbt. Each message names the cause and the fix."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from dbt_obs_dagster.domain.dbt_versions import OLDEST, dotenv_in, is_before, reads_dotenv
from dbt_obs_dagster.domain.secrets import MASK

# dbt does not inherit these variables, because each would silently change which nodes run or what
# becomes of their tables.
WITHHELD = frozenset(
    f"{prefix}{name}"
    for prefix in ("DBT_", "DBT_ENGINE_")
    for name in (
        "FULL_REFRESH",
        "EMPTY",
        "SAMPLE",
        "EVENT_TIME_START",
        "EVENT_TIME_END",
        "RESOURCE_TYPES",
        "EXCLUDE_RESOURCE_TYPES",
        "PARTIAL_PARSE_FILE_PATH",
        # This old name for DBT_STATE would win over the `--state` that holds the planned nodes.
        "ARTIFACT_STATE_PATH",
    )
)
_OFF = ("", "0", "f", "false", "n", "no", "off")
# The options that do the same. Short ones can be joined, as in `-xf`.
_RISKY_FLAG = re.compile(
    r"--(full-refresh|empty|sample|event-time-(start|end)|select|selector|models?|exclude|state"
    r"|(exclude-)?resource-types?|indirect-selection|vars)(=.*)?|-[dqx]*[fsm].*"
)
_OLDEST = ".".join(map(str, OLDEST))
_FIX = (
    f"Set dbt_executable to dbt-core {_OLDEST} or newer, such as .venv/bin/dbt, or remove the "
    "setting to run the bundled dbt."
)
_WHY = "which changes what dbt builds without the guard seeing it, so nothing was run."


def cannot_start(program: str, error: OSError) -> str:
    cause = error.strerror
    if isinstance(error, FileNotFoundError):
        cause = "it is not on PATH" if "/" not in program else "there is no such file"
        if Path(program).is_file():
            cause = "the interpreter in its first line is gone, as when an environment is moved"
    return f"{program} cannot be started: {cause}. {_FIX}"


def not_dbt(program: str, printed: str) -> str:
    output = f"It printed:\n{printed}" if printed else "It printed nothing."
    return f'{program} did not write dbt\'s JSON log. {_FIX} A wrapper must pass on "$@". {output}'


def too_old(program: str, version: str) -> str | None:
    if is_before(version, OLDEST):
        return f"{program} is dbt {version}, which is too old. {_FIX}"
    return None


def added_flags(program: str, sent: Sequence[str], received: str) -> str | None:
    """Compares the arguments that we sent with the command line that dbt says it got."""
    added = Counter(received.split()) - Counter(" ".join(sent).split())
    risky = [w.partition("=")[0] for w in added if _RISKY_FLAG.fullmatch(w) and MASK not in w]
    if risky:
        return f"{program} adds {' and '.join(risky)}, {_WHY} Take it out of that script."
    return None


def added_variables(
    program: str, version: str, environ: Mapping[str, str], folder: Path
) -> str | None:
    """Looks for withheld variables in the environment and the folder that dbt really runs in."""
    if reads_dotenv(version):
        environ = {**dotenv_in(folder, environ), **environ}
    if risky := sorted(n for n in WITHHELD if environ.get(n, "").strip().lower() not in _OFF):
        return (
            f"{program} sets {' and '.join(risky)}, {_WHY} Take it out of that script, or of the "
            ".env file that it leads dbt to."
        )
    return None
