"""A dbt project of any size: layers of tiny models, each with two tests."""

from pathlib import Path

import yaml

_WIDTH = 15
_DOMAINS = ("finance", "growth", "product")


def generate(folder: Path, models: int) -> None:
    (folder / "models").mkdir(parents=True)
    output = {"type": "duckdb", "path": str(folder / "bench.duckdb"), "threads": 3}
    _write(folder / "profiles.yml", {"bench": {"target": "dev", "outputs": {"dev": output}}})
    _write(folder / "dbt_project.yml", {"name": "bench", "profile": "bench"})
    documented = []
    for number in range(models):
        parent = f"{{{{ ref('model_{number - _WIDTH}') }}}}"
        rows = parent if number >= _WIDTH else "(select range as id from range(100))"
        tags = ["hourly" if number < models / 2 else "nightly", _DOMAINS[number % len(_DOMAINS)]]
        sql = f"{{{{ config(materialized='table', tags={tags}) }}}}\nselect id from {rows}\n"
        (folder / "models" / f"model_{number}.sql").write_text(sql)
        columns = [{"name": "id", "data_tests": ["unique", "not_null"]}]
        documented.append({"name": f"model_{number}", "columns": columns})
    _write(folder / "models" / "schema.yml", {"models": documented})


def _write(path: Path, content: object) -> None:
    path.write_text(yaml.safe_dump(content))
