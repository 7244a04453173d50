"""What the marts project holds, read from its files so that no dbt has to start."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

import yaml

from dbt_obs_dagster.warehouses.adapters import ADAPTERS, KEEP_HISTORY_SQL
from dbt_obs_dagster.warehouses.facts import Adapter

PROJECT_DIR = Path(__file__).parent / "project"
PROFILE = "dbt_obs"

_PARENT = re.compile(r"(?:ref\(|source\('dbt_obs', )'(\w+)'\)")


@dataclass(frozen=True)
class Mart:
    name: str
    description: str
    columns: dict[str, str]
    parents: frozenset[str]
    sql: str


def marts() -> list[Mart]:
    """Returns every mart, each after the marts that it reads."""
    from graphlib import TopologicalSorter

    found = {}
    for path in sorted(PROJECT_DIR.glob("models/*.sql")):
        sql = path.read_text(encoding="utf-8")
        [docs] = yaml.load(path.with_suffix(".yml").read_bytes(), yaml.CSafeLoader)["models"]
        columns = {column["name"]: column["description"] for column in docs["columns"]}
        parents = frozenset(_PARENT.findall(sql))
        found[path.stem] = Mart(path.stem, docs["description"], columns, parents, sql)
    order = TopologicalSorter({name: sorted(mart.parents) for name, mart in found.items()})
    return [found[name] for name in order.static_order() if name in found]


def mart_names() -> frozenset[str]:
    return frozenset(path.stem for path in PROJECT_DIR.glob("models/*.sql"))


def vars_for(adapter: Adapter) -> dict[str, str]:
    """The facts with which the same SQL runs on every warehouse."""
    return {
        "float_type": adapter.column_type("DOUBLE"),
        "integer_type": adapter.column_type("BIGINT"),
        "text_type": adapter.column_type("VARCHAR"),
        "utc_now": adapter.utc_now_sql,
        "median": adapter.median_sql,
        "keep_history": KEEP_HISTORY_SQL,
    }


def fingerprint() -> str:
    digest = hashlib.sha256(repr(list(map(vars_for, ADAPTERS))).encode())
    for path in sorted(PROJECT_DIR.rglob("*.sql")):
        digest.update(path.name.encode() + path.read_bytes())
    return digest.hexdigest()[:16]
