"""Random edits, checked against what the database really builds."""

import os

import duckdb
import pytest

from dbt_obs_dagster.lineage.rules.impact.comparison import Comparison
from dbt_obs_dagster.settings.installation import BUNDLED_DBT_VARIABLE
from tests.lineage.versions import version
from tests.support.random_models import RandomGraph, contents, try_with_dbt
from tests.support.workspace import Workspace


def built_directly(graph, models, macro_adds):
    """Each model's contents, or None where it or a parent failed."""
    found = {}
    with duckdb.connect(config={"threads": 1}) as db:
        db.execute("create schema s")
        for name, model in models.items():
            try:
                db.execute(f"create table s.{name} as {graph.plain(model.code, macro_adds)}")
            except duckdb.Error:
                found[name] = None
            else:
                found[name] = contents(db, f"s.{name}")
    return found


def as_version(graph, models, macro_adds):
    codes = {name: model.code for name, model in models.items()}
    made = version(codes, macros={f"{graph.prefix}_bump": str(macro_adds)})
    made.sql.update({f"model.p.{n}": graph.plain(code, macro_adds) for n, code in codes.items()})
    return made


def check_rules(seed):
    graph = RandomGraph(seed)
    sides = ((graph.models, graph.macro_adds), graph.edited)
    before, after = (built_directly(graph, *side) for side in sides)
    comparison = Comparison(*(as_version(graph, *side) for side in sides))
    assert not any(comparison.new.of(i).unknown for i in comparison.graph.nodes)
    assert bool(comparison.failures) == (None in after.values()), seed
    for name in (name for name in before if before[name] != after[name]):
        effect = comparison.effects.get(f"model.p.{name}")
        assert effect, (seed, name)
        if not effect.rows:
            # The columns that are not named must hold the same rows as before.
            kept = [c for c in before[name][0] if not effect.touches(c)]
            assert only(kept, before[name]) == only(kept, after[name]), (seed, name)
    if graph.edit == "layout":
        assert not comparison.effects, seed


def only(columns, table):
    places = [table[0].index(column) for column in columns]
    return sorted((tuple(row[place] for place in places) for row in table[1]), key=repr)


@pytest.mark.parametrize(
    "seeds", [range(15), pytest.param(range(15, 400), marks=pytest.mark.repeat)]
)
def test_the_rules_name_every_column_that_changes(seeds):
    for seed in seeds:
        check_rules(seed)


@pytest.mark.e2e
@pytest.mark.repeat
def test_every_table_that_plain_dbt_changes_is_named(tmp_path):
    graphs = [RandomGraph(seed, size=6) for seed in range(1000, 1010)]
    workspace = Workspace(tmp_path)

    trial = try_with_dbt(
        tmp_path, graphs, os.environ[BUNDLED_DBT_VARIABLE], lambda *a: workspace.cli(*a).json()
    )

    assert trial.changed and trial.changed <= trial.named
    assert trial.named < trial.state_modified
    assert bool(trial.failed) == bool(trial.called_breaking)
    assert not workspace.settings.state_dir.exists()
