import gc
import os
import shutil
import sys
from contextlib import ExitStack, nullcontext
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings as hypothesis_settings

from dbt_obs_dagster.domain.memory import collect_rarely
from dbt_obs_dagster.settings.installation import BUNDLED_DBT_VARIABLE
from tests.support import dagster_shortcuts, warehouses, warm_dbt, warm_python, warm_supervisor
from tests.support.postgres_server import PostgresServer, find_programs
from tests.support.slack_server import serving_slack
from tests.support.workspace import REPOSITORY, Workspace

collect_rarely()
hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")

for name in [
    name for name in os.environ if name.startswith(("DBT_", "DAGSTER_", "SLACK_", "AWS_"))
]:
    if name != "DBT_OBS_TEST_ARTIFACTS":
        del os.environ[name]
os.environ.update(
    DO_NOT_TRACK="1",
    DAGSTER_DISABLE_TELEMETRY="yes",
    SNOWFLAKE_DISABLE_PLATFORM_DETECTION="true",
    AWS_EC2_METADATA_DISABLED="true",
    NO_GCE_CHECK="true",
    # Otherwise each DuckDB connection gives its memory back, and the next one faults it in again.
    MALLOC_TRIM_THRESHOLD_=str(2**28),
    MALLOC_MMAP_THRESHOLD_=str(2**25),
)

# Dagster's SQLite waits for the disk after every event, so the tests work in memory if there is
# room. A container's /dev/shm is usually tiny, and runs no programs.
_MEMORY = "/dev/shm"
if sys.platform == "linux":
    _room = os.statvfs(_MEMORY)
    if _room.f_bavail * _room.f_frsize > 8 * 2**30 and not _room.f_flag & os.ST_NOEXEC:
        os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", _MEMORY)

_SERVICES = {"template", "workspace_on", "chromium", "openmetadata", "installed_dbt"}
_WARM_DBT = "TESTS_WARM_DBT"


def pytest_configure(config):
    """Starts the servers that fork dbt and Python. xdist's workers inherit them."""
    if not hasattr(config, "workerinput"):
        folders = [str(REPOSITORY / "tests/support/startup"), os.environ.get("PYTHONPATH")]
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
        servers = ExitStack()
        config.add_cleanup(servers.close)
        os.environ[_WARM_DBT] = str(servers.enter_context(warm_dbt.serving()))
        os.environ[warm_python.VARIABLE] = str(servers.enter_context(warm_python.serving()))
        os.environ[warm_supervisor.VARIABLE] = str(servers.enter_context(warm_supervisor.serving()))
    os.environ[BUNDLED_DBT_VARIABLE] = os.environ[_WARM_DBT]


def pytest_collection_finish():
    """What is imported lasts, so no later collection of garbage need scan it."""
    gc.freeze()


def pytest_collection_modifyitems(items):
    """The slowest files start first, so that no worker is left alone with one at the end."""
    slow = [item.path for item in items if item.get_closest_marker("e2e")]
    rank = {path: 0 if path.parent.name == "deployment" else 1 for path in slow}
    items.sort(key=lambda item: rank.get(item.path, 2))


def pytest_itemcollected(item):
    uses = [name for name in item.fixturenames if name in _SERVICES or name.endswith("_server")]
    if not uses and not any(map(item.get_closest_marker, ("e2e", "repeat"))):
        item.add_marker("quick")


@pytest.fixture(scope="module", autouse=True)
def sqlite_setup(request):
    """Tests stand for our own processes, except those of a host project, where Dagster is stock."""
    if "dagster" not in sys.modules or request.node.get_closest_marker("host_project"):
        yield
        return
    from dbt_obs_dagster.orchestration.sqlite import reuse_sqlite_setup

    with reuse_sqlite_setup():
        yield


@pytest.fixture(scope="module", autouse=True)
def forked_supervisor(request):
    """The tests of how dbt is started and stopped have true processes."""
    is_true = request.path.parent.name == "dbt_io"
    with nullcontext() if is_true else warm_supervisor.over(os.environ[_WARM_DBT]):
        yield


@pytest.fixture
def true_supervisor(monkeypatch):
    """For a test that looks for dbt's supervisor, or for dbt, among its own child processes."""
    monkeypatch.delenv(warm_supervisor.VARIABLE)


@pytest.fixture(scope="session", autouse=True)
def quicker_dagster():
    with pytest.MonkeyPatch.context() as patch:
        dagster_shortcuts.start_no_idle_tails(patch)
        dagster_shortcuts.copy_empty_event_logs(patch)
        yield


def missing(reason):
    if os.environ.get("CI"):
        pytest.fail(f"CI must provide this: {reason}")
    pytest.skip(reason)


@pytest.fixture(scope="session")
def public_artifacts():
    folder = os.environ.get("DBT_OBS_TEST_ARTIFACTS")
    if not folder:
        missing("DBT_OBS_TEST_ARTIFACTS does not name a folder of real dbt artifacts.")
    return Path(folder)


@pytest.fixture(scope="session")
def chromium():
    return shutil.which("chromium") or missing("chromium is not on PATH.")


@pytest.fixture(scope="session")
def s3_server():
    from tests.support.s3_server import S3Server

    server = S3Server()
    server.start()
    yield server
    server.stop()


@pytest.fixture(scope="session")
def openmetadata():
    """The folder with the programs of OpenMetadata's own environment."""
    environment = REPOSITORY / ".venv" / "openmetadata"
    if not (environment / "installed").exists():
        missing("OpenMetadata is not installed: run `make openmetadata`.")
    return environment / "bin"


@pytest.fixture(scope="session")
def installed_dbt():
    """Finds the executable of a dbt version that has an environment of its own."""

    def find(version):
        environment = REPOSITORY / ".venv" / f"dbt-{version}"
        if not (environment / "installed").exists():
            missing(f"dbt {version} is not installed: run `make .venv/dbt-{version}/installed`.")
        return environment / "bin" / "dbt"

    return find


@pytest.fixture(scope="session")
def postgres_server():
    if not find_programs():
        missing("PostgreSQL's server is not installed.")
    with PostgresServer() as server:
        yield server


@pytest.fixture(scope="session")
def snowflake_server(tmp_path_factory):
    with warehouses.SnowflakeStandIn(tmp_path_factory.mktemp("snowflake")) as server:
        yield server


@pytest.fixture(scope="session")
def bigquery_server(tmp_path_factory):
    if not warehouses.BIGQUERY_PYTHON.exists():
        missing("The BigQuery stand-in is not installed: run `make bigquery-stand-in`.")
    with warehouses.BigQueryStandIn(tmp_path_factory.mktemp("bigquery")) as server:
        yield server


@pytest.fixture(scope="session")
def workspace_on(request, tmp_path_factory):
    """Makes a workspace on an empty database of a kind. It has `server` and `target`."""

    def make(kind):
        server = None if kind == "duckdb" else request.getfixturevalue(f"{kind}_server")
        return warehouses.workspace_on(server, tmp_path_factory.mktemp(kind))

    return make


@pytest.fixture(scope="session")
def template(tmp_path_factory):
    """The tiny project, parsed, beside an empty store that has its marts. Workers share it."""
    top = tmp_path_factory.getbasetemp()
    root = (top.parent if "PYTEST_XDIST_WORKER" in os.environ else top) / "template"
    workspace, built = Workspace(root), root.with_suffix(".built")
    with FileLock(root.with_suffix(".lock")):
        if not built.exists():
            shutil.copytree(Path(__file__).parent / "support" / "tiny_project", workspace.project)
            workspace.configure()
            assert workspace.cli("check").code == 0
            workspace.record()
            built.touch()
    return workspace


@pytest.fixture
def workspace(template, tmp_path):
    with template.copy_to(tmp_path / "workspace") as workspace:
        yield workspace


@pytest.fixture(scope="module")
def module_workspace(template, tmp_path_factory):
    with template.copy_to(tmp_path_factory.mktemp("module") / "workspace") as workspace:
        yield workspace


@pytest.fixture
def slack():
    with serving_slack() as server:
        yield server
