"""The process that is forked for each start of dbt. It keeps no database open."""

import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from dbt_obs_dagster.dbt_io.forks.server import serve
from dbt_obs_dagster.dbt_io.supervisor import bundled
from tests.support.warm_dbt import shortcuts

# dbt generates code for each kind of node and of artifact, the first time that it meets one.
_PROJECT = Path(__file__).with_name("project")
_PROFILES = Path(__file__).parents[1] / "tiny_project"
_MARTS = Path(bundled.__file__).parents[2] / "store/marts/project/models"
# A parse makes no connection.
_ON_POSTGRES = """tiny: {target: dev, outputs: {dev: {
    type: postgres, host: 127.0.0.1, port: 1, user: a, password: a, dbname: a, schema: a}}}"""


def warm_up():
    from dbt.adapters.duckdb.connections import DuckDBConnectionManager
    from dbt.cli.main import dbtRunner
    from dbt_common.clients.jinja import template_cache
    from dbt_common.tests import enable_test_caching

    # As in dbt's own tests, each macro's text is then parsed only once.
    enable_test_caching()
    shortcuts.name_callers_without_source()
    shortcuts.dump_json_at_once()
    shortcuts.compile_each_text_once(_MARTS.glob("*.sql"))
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        options = [f"--project-dir={_PROJECT}", f"--profiles-dir={_PROFILES}"]
        options += [f"--{name}-path={folder}" for name in ("target", "log")]
        options += ["--log-level=none", "--log-level-file=none", "--no-send-anonymous-usage-stats"]
        # The static parser starts threads, which a fork would not have and would wait on for ever.
        options.append("--no-static-parser")
        # dbt compiles each macro when that is first called, and keeps the result by its text.
        Path("profiles.yml").write_text(_ON_POSTGRES)
        for profiles in (folder, _PROFILES):
            parsed = dbtRunner().invoke(["parse", *options, f"--profiles-dir={profiles}"])
            for macro in parsed.result.macros.values() if parsed.success else ():
                template_cache.get_node_template(macro)
        # These read the partial parse, which takes other generated code.
        planned = ["ls", "--select=result:success", f"--state={folder}", "--defer"]
        for command in (["build"], planned, ["source", "freshness"]):
            dbtRunner().invoke([*command, *options])
        # DuckDB's threads end with this.
        DuckDBConnectionManager.close_all_connections()


def be_dbt(arguments):
    sys.argv = ["dbt", *arguments]
    return bundled.main()


if __name__ == "__main__":
    serve(warm_up, be_dbt)
