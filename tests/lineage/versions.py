"""Two versions of a project, made from SQL alone, for the rules' tests."""

import re
from dataclasses import replace

from dbt_obs_dagster.dbt_io.manifests.fingerprints import Fingerprints, Surroundings
from dbt_obs_dagster.lineage.impact.baseline import graph_in, version_of
from dbt_obs_dagster.staging.drafts import Parsed

_REF = re.compile(r"\{\{ ref\('(\w+)'\) \}\}")


def version(models, sources=None, *, dialect="duckdb", configs=None, entries=None, macros=None):
    """`sources` has each source's columns, if any are known. SQL names a node as `ref` does."""
    sources, configs, entries = sources or {}, configs or {}, entries or {}
    ids = {name: f"source.p.raw.{name}" for name in sources} | {n: f"model.p.{n}" for n in models}

    def entry(name, kind, config, **more):
        alias = config.get("alias", name)
        table = None if config.get("materialized") == "ephemeral" else f"s.{alias}"
        own = {"name": name, "resource_type": kind, "package_name": "p", "config": config}
        own |= {"schema": "s", "alias": alias, "relation_name": table}
        return own | more | entries.get(name, {})

    nodes = {
        ids[name]: entry(
            name,
            "model",
            {"materialized": "table"} | configs.get(name, {}),
            raw_code=code,
            depends_on={"nodes": [ids[parent] for parent in _REF.findall(code)]},
        )
        for name, code in models.items()
    }
    own = {"is_incremental": "dbt", "run_query": "dbt"} | dict.fromkeys(macros or {}, "p")
    manifest = {
        "metadata": {"project_name": "p", "adapter_type": dialect},
        "nodes": nodes,
        "sources": {ids[name]: entry(name, "source", {}) for name in sources},
        "macros": {
            f"macro.{package}.{name}": {
                "name": name,
                "package_name": package,
                "macro_sql": (macros or {}).get(name, ""),
            }
            for name, package in own.items()
        },
    }
    made = version_of(Parsed(graph_in(manifest), Fingerprints(manifest), Surroundings(), None))
    return replace(
        made,
        sql={ids[name]: compiled(code, configs) for name, code in models.items()},
        columns={ids[name]: tuple(columns) for name, columns in sources.items() if columns},
    )


def compiled(code, configs=None):
    """It leaves out all Jinja but `ref`, and whatever stands in an `if`."""
    sql = _REF.sub(lambda m: "s." + (configs or {}).get(m[1], {}).get("alias", m[1]), code)
    return re.sub(r"\{% if.*endif %\}|\{\{.*?\}\}", "", sql)


def ref(sql):
    """Lets a case write `@orders` for `{{ ref('orders') }}`."""
    return re.sub(r"@(\w+)", r"{{ ref('\1') }}", sql)
