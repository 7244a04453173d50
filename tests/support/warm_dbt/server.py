"""The process that is forked for each start of dbt. It keeps no database open."""

import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from dbt_obs_dagster.dbt_io.supervisor import bundled
from tests.support.forking.server import serve

_PROJECT = Path(__file__).parents[1] / "tiny_project"
# A parse makes no connection.
_ON_POSTGRES = """tiny: {target: dev, outputs: {dev: {
    type: postgres, host: 127.0.0.1, port: 1, user: a, password: a, dbname: a, schema: a}}}"""


def _make_json_schemas():
    """dbt makes one for each kind of YAML entry and of config, the first time that it meets one."""
    from dbt.artifacts import resources
    from dbt.contracts.graph import unparsed

    for kind in ("SourceDefinition", "ModelUpdate", "NodeUpdate", "UnitTest", "Exposure"):
        getattr(unparsed, f"Unparsed{kind}").json_schema()
    for kind in ("Source", "Seed", "Snapshot", "Node", "UnitTest", "Exposure"):
        getattr(resources, f"{kind}Config").json_schema()


def warm_up():
    from dbt.adapters.duckdb.connections import DuckDBConnectionManager
    from dbt.cli.main import dbtRunner
    from dbt_common.clients.jinja import template_cache
    from dbt_common.tests import enable_test_caching

    # As in dbt's own tests, each macro's text is then parsed only once.
    enable_test_caching()
    _make_json_schemas()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        options = [f"--{name}-dir={_PROJECT}" for name in ("project", "profiles")]
        options += [f"--{name}-path={folder}" for name in ("target", "log")]
        options += ["--log-level=none", "--log-level-file=none", "--no-send-anonymous-usage-stats"]
        # The static parser starts threads, which a fork would not have and would wait on for ever.
        options.append("--no-static-parser")
        # dbt compiles each macro when that is first called, and keeps the result by its text.
        Path("profiles.yml").write_text(_ON_POSTGRES)
        for profiles in (folder, _PROJECT):
            parsed = dbtRunner().invoke(["parse", *options, f"--profiles-dir={profiles}"])
            for macro in parsed.result.macros.values() if parsed.success else ():
                template_cache.get_node_template(macro)
        # These read the partial parse, which takes other generated code.
        for command in ("build", "ls"):
            dbtRunner().invoke([command, *options])
        # DuckDB's threads end with this.
        DuckDBConnectionManager.close_all_connections()


def be_dbt(arguments):
    sys.argv = ["dbt", *arguments]
    return bundled.main()


if __name__ == "__main__":
    serve(warm_up, be_dbt)
