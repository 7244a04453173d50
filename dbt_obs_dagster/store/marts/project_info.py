"""What the marts project holds, read from its files so that no dbt has to start."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

import yaml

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


def fingerprint() -> str:
    digest = hashlib.sha256()
    for path in sorted(PROJECT_DIR.rglob("*.sql")):
        digest.update(path.name.encode() + path.read_bytes())
    return digest.hexdigest()[:16]
