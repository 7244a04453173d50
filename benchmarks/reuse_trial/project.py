"""A random dbt project made of small graphs that share nothing, and the changes made to them."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import yaml

_KINDS = ("table",) * 4 + ("view",) * 3 + ("ephemeral", "merging", "batched", "appending")
# What a model adds to each value. The last four are inputs that nothing shows.
_TERMS = (
    *("0",) * 16,
    *("{{{{ {g}_outer() }}}}", "{{{{ var('{g}') }}}}", "{{{{ env_var ('TRIAL_{g}') }}}}") * 2,
    *("raw.{g}_function()", "length(cast(enum_first(cast(null as raw.{g}_enum)) as text))") * 2,
    "case when cast('a' as raw.{g}_enum) < cast('bb' as raw.{g}_enum) then 1 else 2 end",
    "extract(day from timestamptz '2026-01-01 20:00+00')",
    *("{{{{ adapter.get_columns_in_relation(source('raw', '{g}_a')) | length }}}}",) * 2,
    *("{{{{ count_of(source('raw', '{g}_a')) }}}}",) * 2,
    "{{{{ 1 if adapter.get_relation(target.database, 'raw', '{g}_optional') else 0 }}}}",
    "raw.{g}_reader()",
    "(select coalesce(sum(v), 0) from raw.{g}_side)",
    "{{{{ run_query('select count(*) from raw.{g}_side')[0][0] if execute }}}}",
    "(select nextval('raw.{g}_{n}_numbers'))",
)
# A model with a trap fails on this value, and a test fails or warns on NULL.
_POISON = 999_999
_MACROS = """
{% macro count_of(table) %}
    {{ run_query('select count(*) from ' ~ table)[0][0] if execute else 0 }}
{% endmacro %}
{% macro reload(table, side) %}
    delete from {{ table }} where id = 77;
    insert into {{ table }} (id, v) select 77, count(*) from {{ side }}
{% endmacro %}
"""
# What a table's hook may be: one that writes to it, to a source, or to a source only sometimes.
_HOOKS = (
    {"post_hook": "update {{ this }} set v = v + 1"},
    {"pre_hook": "{{ reload('raw.@_b', 'raw.@_side') }}"},
    {
        "post_hook": "{% if count_of('raw.@_side') | int % 2 %} "
        "update raw.@_b set v = v + 1 where id = 4 {% endif %}"
    },
)


@dataclass
class Model:
    name: str
    kind: str
    parents: list[str]
    term: str
    constant: int = 0
    selects_all: bool = False
    has_trap: bool = False
    severity: str | None = None
    hooks: dict[str, str] = field(default_factory=dict)

    @property
    def materialized(self) -> str:
        return self.kind if self.kind in ("table", "view", "ephemeral") else "incremental"

    def sql(self) -> str:
        config = {"materialized": self.materialized}
        if self.kind == "merging":
            config |= {"unique_key": "id", "incremental_strategy": "delete+insert"}
        if self.kind == "table":
            config |= self.hooks
        first, *others = (f"{{{{ {parent} }}}}" for parent in self.parents)
        if self.selects_all and self.materialized != "incremental":
            sql = f"select *, {self.constant} as {self.name} from {first}"
            return f"{{{{ config(**{config}) }}}} {sql}"
        value = f"v + {self.constant} + {self.term}"
        value += "".join(f" + (select coalesce(sum(v), 0) % 7 from {other})" for other in others)
        if self.has_trap and self.kind != "view":
            value += f" + cast(case when v >= {_POISON} then 'x' || v else '0' end as integer)"
        rows = f"(select id, max(v) as v from {first} group by id) as own"
        sql = f"select id, cast({value} as bigint) as v from {rows}"
        if self.kind == "batched":
            sql += """ {% if is_incremental() %}
                where id > (select coalesce(max(id), 0) from {{ this }}) {% endif %}
                order by id limit 3"""
        return f"{{{{ config(**{config}) }}}} {sql}"


@dataclass
class Graph:
    name: str
    models: list[Model] = field(default_factory=list)
    numbers: dict[str, int] = field(
        default_factory=lambda: dict.fromkeys(("macro", "seed", "var", "env"), 0)
    )


class Project:
    def __init__(self, folder: Path, graphs: int, chance: random.Random, function: str) -> None:
        """`function` is the statement that defines one in the database."""
        self.folder, self._chance, self._function = folder, chance, function
        self.zone = "UTC"
        self.graphs = [self._graph(f"g{number}") for number in range(graphs)]
        self._serial = 100

    def _graph(self, name: str) -> Graph:
        chance, graph = self._chance, Graph(name)
        inputs = [f"source('raw', '{name}_a')", f"source('raw', '{name}_b')"]
        seed = [f"ref('{name}_seed')", *[f"source('own', '{name}_seed')"] * 2]
        inputs.append(chance.choice([*seed, f"source('raw', '{name}_view')", inputs[0]]))
        for number in range(chance.randint(3, 5)):
            kind, term = chance.choice(_KINDS), chance.choice(_TERMS)
            # Reading a view must not move a sequence, and neither may two readers share one.
            if "nextval" in term and kind in ("view", "ephemeral"):
                term = "0"
            parents = [chance.choice(inputs[-2:] if number else inputs)]
            parents += chance.sample(inputs, chance.randint(0, 1))
            model = Model(f"{name}_m{number}", kind, parents, term.format(g=name, n=number))
            model.selects_all, model.has_trap = chance.random() < 0.2, chance.random() < 0.3
            if chance.random() < 0.12:
                model.hooks = {k: v.replace("@", name) for k, v in chance.choice(_HOOKS).items()}
            if kind != "ephemeral":
                model.severity = chance.choice([None, None, "error", "warn"])
            graph.models.append(model)
            is_source = kind != "ephemeral" and chance.random() < 0.15
            inputs.append(f"source('own', '{model.name}')" if is_source else f"ref('{model.name}')")
        return graph

    def setup(self) -> list[str]:
        statements = ["create schema raw"]
        for g in (graph.name for graph in self.graphs):
            for table in ("a", "b", "side"):
                statements.append(f"create table raw.{g}_{table} (id integer, v bigint)")
                statements.append(
                    f"insert into raw.{g}_{table} values (1, 10), (2, 20), (3, 30), (4, 5)"
                )
            statements.append(f"create view raw.{g}_view as select id, v from raw.{g}_side")
            statements += [f"create sequence raw.{g}_{number}_numbers" for number in range(5)]
            statements += [
                f"create type raw.{g}_enum as enum ('a', 'bb')",
                self._function.format(name=f"raw.{g}_function", value=1),
                self._function.format(
                    name=f"raw.{g}_reader",
                    value=f"(select cast(count(*) as int) from raw.{g}_side)",
                ),
            ]
        return statements

    def environment(self) -> dict[str, str]:
        zones = {"TZ": self.zone, "PGTZ": self.zone}
        return zones | {f"TRIAL_{graph.name}": str(graph.numbers["env"]) for graph in self.graphs}

    def write(self) -> None:
        variables = {graph.name: graph.numbers["var"] for graph in self.graphs}
        project = {"name": "trial", "profile": "trial", "vars": variables}
        hooks = {
            "on-run-start": "update raw.g0_b set v = v + 1 where id = 1",
            "on-run-end": "{{ log(count_of('raw.g0_side') ~ results | length) }}",
        }
        files = {"dbt_project.yml": yaml.safe_dump(project | hooks), "macros/shared.sql": _MACROS}
        tables = [
            {"name": f"{g.name}_{table}"} for g in self.graphs for table in ("a", "b", "view")
        ]
        own = [{"name": f"{g.name}_seed"} for g in self.graphs]
        own += [{"name": model.name} for g in self.graphs for model in g.models]
        sources = [
            {"name": "raw", "tables": tables},
            {"name": "own", "schema": "analytics", "tables": own},
        ]
        files["models/sources.yml"] = yaml.safe_dump({"sources": sources})
        for graph in self.graphs:
            g, numbers = graph.name, graph.numbers
            files[f"macros/{g}.sql"] = (
                f"{{% macro {g}_outer() %}} {{{{ {g}_inner() }}}} {{% endmacro %}}"
            )
            files[f"macros/{g}_inner.sql"] = (
                f"{{% macro {g}_inner() %}} {numbers['macro']} {{% endmacro %}}"
            )
            if any(f"{g}_seed" in parent for model in graph.models for parent in model.parents):
                files[f"seeds/{g}_seed.csv"] = f"id,v\n1,{numbers['seed']}\n2,2\n"
            for model in graph.models:
                files[f"models/{model.name}.sql"] = model.sql()
                if model.severity:
                    files[f"tests/{model.name}_has_values.sql"] = (
                        f"{{{{ config(severity='{model.severity}') }}}} "
                        f"select id from {{{{ ref('{model.name}') }}}} where v is null"
                    )
        for name, text in files.items():
            (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)

    def change(self, graph: Graph, run: Callable[[str], None], *, may_change_var: bool) -> str:
        """Makes one random change to the graph's code or tables, and returns its kind."""
        chance, g = self._chance, graph.name
        self._serial += 1
        model, serial = chance.choice(graph.models), self._serial
        source, built = f"raw.{g}_{chance.choice('ab')}", f"analytics.{model.name}"
        statements = {
            "insert": [
                f"insert into {source} (id, v) values "
                + ", ".join(f"({10 * serial + n}, {n})" for n in range(chance.choice([1, 5])))
            ],
            "update in place": [
                f"update {source} set v = v + 1 where id = (select min(id) from {source})"
            ],
            "swap two values": [f"update {source} set id = 5 - id where id in (2, 3)"],
            "delete": [f"delete from {source} where id = (select max(id) from {source})"],
            "add a column": [f"alter table {source} add column c{serial} integer"],
            "write to a hidden input": [f"insert into raw.{g}_side values ({serial}, 1)"],
            "redefine a function": [self._function.format(name=f"raw.{g}_function", value=serial)],
            "redefine an enum": [
                f"drop type raw.{g}_enum cascade",
                f"create type raw.{g}_enum as enum {tuple(chance.sample(['a', 'bb'], 2))}",
            ],
            "add a table": [f"create table raw.{g}_optional (id integer)"],
            "break a model": [f"insert into {source} (id, v) values ({10 * serial}, {_POISON})"],
            "break a test": [f"insert into {source} (id, v) values ({10 * serial}, null)"],
            "mend the rows": [
                f"delete from raw.{g}_{t} where v is null or v >= {_POISON}" for t in "ab"
            ],
            "drop a model": [f"drop {'view' if model.kind == 'view' else 'table'} {built} cascade"],
            "write to a model": [
                f"update {built} set v = -1 where id = (select min(id) from {built})"
            ],
            "delete from a model": [
                f"delete from {built} where id = (select max(id) from {built})"
            ],
        }
        edits = [
            "edit a model",
            "edit a model",
            "change a materialization",
            "macro",
            "seed",
            "seed",
            "env",
        ]
        kinds = [*statements, "mend the rows", "mend the rows", *edits, *["nothing"] * 4]
        kind = chance.choice(kinds + ["var"] * 6 * may_change_var)
        for statement in statements.get(kind, ()):
            run(statement)
        if kind in graph.numbers:
            graph.numbers[kind] += 1
        elif kind == "edit a model":
            model.constant += 1
        elif kind == "change a materialization" and model.kind in ("table", "view"):
            model.kind = "table" if model.kind == "view" or "nextval" in model.term else "view"
        return kind
