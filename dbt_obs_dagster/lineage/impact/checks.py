"""Asks the warehouse about the SQL that dbt makes from a node's config, beside the node's own."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from dbt_obs_dagster.domain.project.fingerprints import NodeFingerprint
from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.domain.text import listed
from dbt_obs_dagster.lineage.impact.existing_table import ExistingTable
from dbt_obs_dagster.lineage.impact.seeds import SeedFile
from dbt_obs_dagster.lineage.impact.warehouse import Answer, Warehouse
from dbt_obs_dagster.lineage.rules.impact.contracts import constraints_of, contract_of
from dbt_obs_dagster.lineage.rules.impact.hooks import has_writing_hook
from dbt_obs_dagster.lineage.rules.impact.kept_tables import (
    KEEP_THEIR_QUERY,
    keeps_table,
    on_schema_change,
    strategy_of,
    table_after_run,
)
from dbt_obs_dagster.lineage.rules.impact.versions import (
    IN_REFRESH,
    Bound,
    Failure,
    Table,
    types_of,
)
from dbt_obs_dagster.warehouses.facts import Adapter

_OF_OTHER_NODES = ("seed", "snapshot", "test", "unit", "clone", "function")
_PLAIN = ("table", "view", "incremental", "ephemeral", "snapshot", "seed", "test")


def as_dbt_runs_test(sql: str, config: Mapping[str, Any]) -> str:
    count = config.get("fail_calc") or "count(*)"
    limit = "" if config.get("limit") is None else f"limit {config['limit']}"
    warns, fails = (config.get(key) or "!= 0" for key in ("warn_if", "error_if"))
    return (
        f"select {count} as failures, {count} {warns} as should_warn, "
        f"{count} {fails} as should_error from ({sql}\n{limit}) dbt_internal_test"
    )


@dataclass(frozen=True)
class Checks:
    node: Node
    fingerprint: NodeFingerprint
    adapter: Adapter
    warehouse: Warehouse

    @property
    def _config(self) -> Mapping[str, Any]:
        return self.fingerprint.config

    def of_place(self) -> Iterator[Failure]:
        """Whether dbt can make a table there at all."""
        node, binder = self.node, self.warehouse.binder
        if not (binder and self.fingerprint.entry.get("relation_name")):
            return
        if (most := self.adapter.builds.longest_name) and len(node.identifier or "") > most:
            yield Failure("config", f"the name of its table has more than {most} characters")
        if node.database and binder.has_database(node.database) is False:
            yield Failure("config", f"there is no database {node.database}")
        for grantees in (self._config.get("grants") or {}).values():
            for role in _listed(grantees):
                if binder.has_role(role) is False:
                    yield Failure("config", f"its grants name {role}, and there is no such role")

    def of_table(self, columns: Table, found: Table | None, had: Table | None) -> Bound:
        """`found` is the table that the next run finds, and `had` what its old SQL gave."""
        node, made, not_checked = self.node, columns, None
        if node.is_test:
            return Bound(columns)
        kept = found if keeps_table(node) else None
        failures = [*self._of_strategy(), *self._of_columns(columns)]
        if node.materialized not in _PLAIN:
            not_checked = f"dbt-obs does not know the materialization {node.materialized}"
        if promised := self._contract():
            failures += self._of_contract(promised, columns)
            not_checked = not_checked or promised.not_bound
            made = columns if node.materialized == "view" else promised.columns or columns
        is_altered = (
            node.materialized == "table" or on_schema_change(self._config) == "sync_all_columns"
        )
        has_layout = any(map(self._config.get, self.adapter.builds.layout_configs))
        if had and has_layout and is_altered and not set(had) <= set(columns):
            not_checked = (
                not_checked or "only a build shows whether its indexes suit its new columns"
            )
        if kept:
            failures += ExistingTable(
                node, self._config, self.adapter, self.warehouse, kept, made
            ).failures()
        table = table_after_run(node, self._config, found, made, self.adapter)
        failures += self._of_layout(made, is_kept=kept is not None)
        if found and (has_writing_hook(self.fingerprint) or self.fingerprint.names("build_macro")):
            # A hook or a materialization may have added columns, and will do so again.
            known = types_of((*(had or columns), *table))
            table += tuple(column for column in found if column.name.lower() not in known)
        # What another materialization makes of other columns is not known.
        is_guess = node.materialized not in (*_PLAIN, *KEEP_THEIR_QUERY) and columns != (
            had or found
        )
        guess = node.label if is_guess else None
        return Bound(columns, found, table, tuple(failures), not_checked, guess)

    def of_seed(self, seed: SeedFile, found: Table | None) -> tuple[Answer, list[Failure]]:
        """Returns the table that its file makes, and which values that cannot take."""
        if seed.problem or not seed.values:
            return Answer(refusal=seed.problem or "its file is empty"), []
        stored = types_of(found) if keeps_table(self.node) else {}
        given = self._config.get("column_types") or {}
        types = {
            name: stored.get(name.lower())
            or given.get(name)
            or self.adapter.column_type(seed.kind(name))
            for name in seed.values
        }
        answer, errors = self._loaded(seed, types)
        # Only a full refresh gives its table the `column_types`.
        refreshed = {name: given.get(name) or kind for name, kind in types.items()}
        if errors or not answer.columns or refreshed == types:
            return answer, [Failure("seed", error) for error in errors]
        later, errors = self._loaded(seed, refreshed)
        return answer, [Failure(IN_REFRESH, text) for text in (later.refusal, *errors) if text]

    def _loaded(self, seed: SeedFile, types: Mapping[str, str]) -> tuple[Answer, list[str]]:
        is_quoted, binder = self._config.get("quote_columns"), self.warehouse.binder
        is_quoted = self.adapter.builds.quotes_seed_columns if is_quoted is None else is_quoted
        quote = self.warehouse.quote if is_quoted else str
        values = (f"cast(null as {kind}) as {quote(name)}" for name, kind in types.items())
        answer = self.warehouse.ask(f"select {', '.join(values)}")
        # dbt's own reader forgives more than the warehouse's, which gets the file as it is.
        is_copied = self.adapter.builds.loads_seeds_by_position and self._config.get("fast", True)
        if is_copied and binder and answer.columns:
            error = binder.load_error(seed.path.absolute(), seed.delimiter, answer.columns)
            return answer, [error] if error else []
        unfit = (name for name, kind in types.items() if not seed.fits(name, kind))
        return answer, [f"{name} has a value that is no {types[name]}" for name in unfit]

    def _of_strategy(self) -> Iterator[Failure]:
        kind, macros = self.node.materialized, self.fingerprint.names("build_macro")
        is_wrong = (
            kind in (*_OF_OTHER_NODES, *self.adapter.builds.lacks)
            and "strategy" not in self._config
        )
        is_overridden = any(f".materialization_{kind}_" in name for name in macros)
        if self.node.resource_type == "model" and is_wrong and not is_overridden:
            yield Failure("config", f"no model can be materialized as {kind} here")
        strategy, known = self._config.get("incremental_strategy"), self.adapter.builds.strategies
        is_own = any("get_incremental_" in name for name in macros)
        if kind != "incremental" or not (strategy and known) or is_own:
            return
        if strategy not in (*known, "default"):
            yield Failure("config", f"this adapter has no incremental_strategy {strategy}")

    def _of_columns(self, columns: Table) -> Iterator[Failure]:
        for column in columns if self.node.materialized not in ("view", "ephemeral") else ():
            if column.name in self.adapter.builds.system_columns:
                yield Failure("invalid_sql", f"no table can have a column named {column.name}")
        yield from self._not_given("config", self._expressions(), columns)

    def _of_layout(self, columns: Table, *, is_kept: bool) -> Iterator[Failure]:
        """dbt lays a table out when it makes it, and no full refresh makes a snapshot's anew."""
        kind, keys = self.node.materialized, self.adapter.builds.layout_configs
        if kind == "seed":
            # Its table is made from a list of columns, with no clause for a layout.
            keys = tuple(key for key in keys if key == "indexes")
        elif kind == "snapshot" and not is_kept:
            columns = table_after_run(self.node, self._config, None, columns, self.adapter)
        elif kind not in ("table", "incremental", *KEEP_THEIR_QUERY):
            return
        is_later = is_kept and kind not in KEEP_THEIR_QUERY
        yield from self._not_given(IN_REFRESH if is_later else "config", self._named(keys), columns)

    def _not_given(
        self, kind: str, expressions: Iterable[tuple[str, str]], columns: Table
    ) -> Iterator[Failure]:
        table = f"({self.warehouse.empty(columns)}) as own"
        for key, expression in expressions:
            if self.warehouse.ask(f"select {expression} from {table}").refusal:
                yield Failure(kind, f"its {key} has {expression}, which its columns do not give")

    def _named(self, keys: Iterable[str]) -> Iterator[tuple[str, str]]:
        for key in keys:
            for given in _listed(self._config.get(key)):
                inner = (
                    given.get("columns", given.get("field")) if isinstance(given, dict) else given
                )
                yield from ((key, str(expression)) for expression in _listed(inner))

    def _expressions(self) -> Iterator[tuple[str, str]]:
        config, keys = self._config, []
        if self.node.resource_type == "snapshot":
            checks = config.get("strategy") == "check" and config.get("check_cols") != "all"
            keys += ["unique_key", "updated_at", *["check_cols"] * checks]
        elif self.node.materialized == "incremental" and not self.node.full_refresh:
            strategy = strategy_of(config, self.adapter.builds)
            keys += ["unique_key"] if strategy in ("merge", "delete+insert") else []
            keys += ["merge_update_columns"] if strategy == "merge" else []
            keys += ["event_time"] if strategy == "microbatch" else []
        yield from self._named(keys)
        for _, constraint in (
            constraints_of(self.fingerprint) if self.node.materialized != "view" else ()
        ):
            if constraint.get("type") in self.adapter.builds.enforces:
                expressions = constraint.get("columns") or []
                if constraint["type"] == "check" and constraint.get("expression"):
                    expressions = [f"({constraint['expression']})"]
                yield from (("constraint", expression) for expression in expressions)

    def _contract(self) -> Answer | None:
        """The table that its contract describes, or None if it has none to enforce."""
        contract = contract_of(self.fingerprint)
        if contract is None or self.node.is_ephemeral:
            return None
        if bare := [name for name, column in contract.items() if not column.get("data_type")]:
            return Answer(refusal=f"no data_type is given for {listed(bare)}")
        if not contract:
            return Answer(refusal="it has no columns")
        if any("." in name for name in contract):
            return Answer(not_bound="its contract has nested columns")
        is_aliased = (self._config.get("contract") or {}).get("alias_types", True)
        aliases = self.adapter.builds.type_aliases if is_aliased else {}
        values = (
            f"cast(null as {aliases.get(column['data_type'].lower(), column['data_type'])}) as "
            + (self.warehouse.quote(name) if column.get("quote") else name)
            for name, column in contract.items()
        )
        answer = self.warehouse.ask(f"select {', '.join(values)}")
        # A keyword can follow `as`, and cannot name a column of a table without quotes.
        bare = [name for name, column in contract.items() if not column.get("quote")]
        if answer.columns and bare and self.node.materialized != "view":
            named = f"select {', '.join(bare)} from ({self.warehouse.empty(answer.columns)}) as own"
            return refused if (refused := self.warehouse.ask(named)).refusal else answer
        return answer

    def _of_contract(self, promised: Answer, columns: Table) -> Iterator[Failure]:
        if promised.refusal:
            yield Failure("contract", f"its contract is wrong: {promised.refusal}")
        if not (promised.columns and (binder := self.warehouse.binder)):
            return
        was, now = ({c.name: c.data_type or "" for c in own} for own in (promised.columns, columns))
        if missing := [name for name in was if name not in now]:
            yield Failure("contract", f"its contract has {listed(missing)}, and its SQL does not")
        if extra := [name for name in now if name not in was]:
            yield Failure("contract", f"its SQL has {listed(extra)}, and its contract does not")
        for name in (name for name in was if name in now):
            if not binder.same_contract_type(was[name], now[name]):
                text = f"{name} is {now[name]} in its SQL, and {was[name]} in its contract"
                yield Failure("contract", text)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []
