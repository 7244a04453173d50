"""Each adapter's facts are in its own folder, and nothing else needs to know its name."""

import ast
import re
import subprocess
import sys
import tomllib

from dbt_obs_dagster.warehouses.adapters import ADAPTERS, adapter_for
from dbt_obs_dagster.warehouses.facts import Adapter
from tests.support.warehouses import KINDS
from tests.support.workspace import REPOSITORY

PACKAGE = REPOSITORY / "dbt_obs_dagster"
NAMES = "|".join(adapter.name for adapter in ADAPTERS)
# A name as code would compare it. In a message it has a capital, or is a part of a file's name.
IN_TEXT = re.compile(rf"(?<![\w./])(?:{NAMES})(?![a-z.])")
# DuckDB is also our own engine, so anything may import its folder.
IMPORTED = re.compile(rf"warehouses\.(?!duckdb)(?:{NAMES})\b")
ALLOWED = {
    "lineage/rules/impact/edits.py": "It lists the harmless configs of all adapters together.",
    "runs/landed_files/into_warehouse.py": "Our own DuckDB reads the file.",
}


def names_in(path):
    text = path.read_text()
    if path.suffix == ".sql":
        return IN_TEXT.findall(text)
    nodes = list(ast.walk(ast.parse(text)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    texts = [str(n.value) for n in nodes if isinstance(n, ast.Constant) and n not in docstrings]
    return IN_TEXT.findall("\n".join(texts)) + IMPORTED.findall(text)


def test_no_file_outside_warehouses_branches_on_a_name():
    found = {
        name: names
        for path in [*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.sql")]
        if not (name := path.relative_to(PACKAGE).as_posix()).startswith("warehouses/")
        if (names := names_in(path))
    }
    assert found.keys() == ALLOWED.keys(), found


def test_each_folder_has_its_line_its_extra_and_its_fixture():
    folders = {path.parent.name for path in PACKAGE.glob("warehouses/*/facts.py")}
    assert folders == {a.name for a in ADAPTERS if a.warehouse or a.local_tables} == set(KINDS)
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    for adapter in ADAPTERS:
        if adapter.warehouse:
            assert adapter.warehouse().adapter is adapter
            assert adapter.name in project["optional-dependencies"]


def test_an_unknown_adapter_has_the_defaults():
    assert adapter_for("trino") == Adapter(name="trino")
    assert adapter_for(None).warehouse is None


def test_the_facts_load_no_library():
    script = """import sys
before = set(sys.modules)
import dbt_obs_dagster.warehouses.adapters
print(*{name.partition(".")[0] for name in sys.modules.keys() - before} - sys.stdlib_module_names)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["dbt_obs_dagster"], done.stderr
