"""A small project in git on a real warehouse, and a look at all that the warehouse holds."""

import shutil
import subprocess
from datetime import UTC, datetime, timedelta

import yaml

from dbt_obs_dagster.domain.project.session_states import STAGE_PREFIX
from dbt_obs_dagster.warehouses.choose import stage_schemas
from dbt_obs_dagster.warehouses.scans import ScanBudget

SOURCES = """sources:
  - {name: raw, schema: raw, tables: [{name: orders}, {name: late}, {name: other}, {name: fickle}]}
"""
FIRST_DAY = datetime.now(UTC).date() - timedelta(days=12)
ORDERS = f"""select n as id, n % 3 as customer, 10 * n as amount,
    'u' || n || '@example.com' as email,
    timestamp '{FIRST_DAY} 12:00:00' + n * interval '1 day' as placed_at
from generate_series(1, 10) as numbers (n)"""
_LISTED = """select table_schema, table_name from information_schema.tables
where table_schema not in ('pg_catalog', 'information_schema', 'dbt_obs')"""


class Site:
    def __init__(self, workspace, files, project=None, **settings):
        self.workspace = workspace
        for folder in ("models", "macros"):
            shutil.rmtree(workspace.project / folder)
        for path, text in ({"models/sources.yml": SOURCES} | files).items():
            workspace.write(path, text)
        own = yaml.safe_load((workspace.project / "dbt_project.yml").read_text())
        workspace.write("dbt_project.yml", yaml.safe_dump(own | (project or {})))
        workspace.write(".gitignore", "*.duckdb*\ntarget\nlogs\n.user.yml\n")
        workspace.configure(default_cadence="hourly", **settings)
        who = ("-c", "user.name=A", "-c", "user.email=a@example.com")
        for arguments in (("init", "-q"), ("add", "."), (*who, "commit", "-qm", "Start")):
            subprocess.run(["git", *arguments], cwd=workspace.project, check=True)

    def load_sources(self):
        tables = (f"create table raw.{name} as {ORDERS}" for name in ("orders", "late", "fickle"))
        other = "create table raw.other as select * from raw.orders where id <= 4"
        self.sql("create schema raw", *tables, other)

    def sql(self, *statements):
        """Returns the rows of the last."""
        with stage_schemas(self.workspace.settings) as schemas:
            return [schemas.run(sql, ScanBudget(0, 60))[1] for sql in statements][-1]

    def production(self):
        """Every row of every table and view outside the stages."""
        with stage_schemas(self.workspace.settings) as schemas:
            budget = ScanBudget(0, 60)
            names = schemas.run(_LISTED, budget)[1]
            return {
                name: sorted(
                    map(str, schemas.run(f"select * from {schemas.path(*name)}", budget)[1])
                )
                for name in names
                if not name[0].startswith(STAGE_PREFIX) and not name[1].startswith("ticks")
            }

    def stages(self):
        with stage_schemas(self.workspace.settings) as schemas:
            return sorted(name for name in schemas.names() if name.lower().startswith(STAGE_PREFIX))

    def diff(self, *options):
        return self.workspace.cli("impact", "--diff", *options)


def by_name(items):
    return {item["name"]: item for item in items}


def counts(diff):
    return diff["rows_added"], diff["rows_removed"], diff["rows_changed"]
