"""Over random histories, every reader of the nodes' state gives the same answer."""

import os
import random
import shutil
from functools import reduce

import pytest
from msgspec import structs

from dbt_obs_dagster.alerts.rules.findings import FAILURE_KINDS
from dbt_obs_dagster.alerts.stored_state import StoredAlerts
from dbt_obs_dagster.alerts.sweep import sweep
from dbt_obs_dagster.answers.health import read_health
from dbt_obs_dagster.answers.status import status_of
from dbt_obs_dagster.answers.why import why
from dbt_obs_dagster.archive.contents.node_states import stored_states
from dbt_obs_dagster.domain.state.target import TargetState, fold, trimmed
from dbt_obs_dagster.runs.rules.attempt_state import state_of_attempt
from dbt_obs_dagster.runs.states import Projects, States
from dbt_obs_dagster.store.load import load_pending
from dbt_obs_dagster.store.marts.build import ensure_marts
from dbt_obs_dagster.store.marts.reading import health_in_marts
from dbt_obs_dagster.store.store import open_store
from tests.support.kept_store import kept_store
from tests.support.random_histories import RandomHistory
from tests.support.timeline import EVERYTHING, Timeline

# More seeds find more: RANDOM_HISTORIES=50 is for a change to the rules.
SEEDS = range(5, 5 + int(os.environ.get("RANDOM_HISTORIES", "2")))
FAILED = ("error", "test", "hook", "stale_source", "unchecked_source")


def comparable(target):
    """The marts also name the cadence that a model in a lane is tagged with."""
    rows = {i: structs.replace(row, cadence=row.job, lane=None) for i, row in target.health.items()}
    return {i: structs.asdict(row) for i, row in rows.items()}


def check_agreement(workspace, monkeypatch, step):
    settings, archive = workspace.settings, workspace.archive
    with kept_store(settings) as store:
        load_pending(archive, store)
    ensure_marts(settings, archive, store := open_store(settings))
    with store.reader() as reader:
        in_marts = {own.scope: own for own in health_in_marts(reader)}
    incidents = StoredAlerts(archive).state.scopes
    everything = read_health(settings, None, None).targets
    assert {own.scope for own in everything} == set(in_marts), step
    for own in everything:
        ours, theirs = comparable(own), comparable(in_marts[own.scope])
        assert (ours.keys(), own.removed) == (theirs.keys(), in_marts[own.scope].removed), step
        for node_id, row in ours.items():
            assert row == theirs[node_id], step
        status = status_of(own)
        assert status == status_of(in_marts[own.scope]), step

        failing = {problem.root for problem in status.problems if problem.cause in FAILED}
        opened = incidents["/".join(own.scope)].problems
        assert {p.subject for p in opened if p.kind in FAILURE_KINDS} == failing, step

        health = read_health(settings, *own.scope)
        answers = [why(settings, health, node_id) for node_id in sorted(own.graph.built)]
        states = [answer.state for answer in answers]
        for state, count in status.domains[0].models.items():
            assert states.count(state) == count, step
        assert {answer.root for answer in answers} - {None} <= {
            *(problem.root for problem in status.problems),
            *(source.node_id for source in own.graph.sources),
        }, step

    stored = {key: trimmed(state) for key, state in States(archive).targets.items()}
    with monkeypatch.context() as patch:
        patch.setattr("dbt_obs_dagster.runs.states.stored_states", lambda _: Lost())
        assert {key: trimmed(state) for key, state in States(archive).targets.items()} == stored


class Lost:
    def get(self):
        return None


@pytest.mark.e2e
@pytest.mark.parametrize(
    "seed", [SEEDS[0], *(pytest.param(seed, marks=pytest.mark.repeat) for seed in SEEDS[1:])]
)
def test_status_why_incidents_marts_and_a_rebuilt_state_agree(workspace, monkeypatch, seed):
    workspace.configure(alerts={"silence": False})
    # Costs and advice are not compared here, and asking for them would take most of the time.
    monkeypatch.setattr("dbt_obs_dagster.answers.figures.lookup.FigureLookup._ask", lambda *_: None)
    history = RandomHistory(workspace, seed, steps := 25)
    for _ in range(steps):
        step = history.step()
        sweep(workspace.settings, workspace.archive, lambda *_: None, now=history.clock)
        check_agreement(workspace, monkeypatch, step)


@pytest.mark.parametrize("seed", range(3))
def test_neither_the_order_of_attempts_nor_a_repeat_changes_the_state(workspace, seed):
    history, archive = RandomHistory(workspace, seed, 30), workspace.archive
    for _ in range(30):
        history.step()
    projects, records = Projects(archive), map(archive.record, archive.sealed_ids())
    alone = [state_of_attempt(record, projects.of(record), {}, (), {}) for record in records]
    alone = [state for state in alone if state.target_name == "prod"]
    nothing, chance = TargetState(project_name="shop", target_name="prod"), random.Random(seed)
    expected = trimmed(reduce(fold, alone, nothing))
    for _ in range(10):
        shuffled = chance.sample(alone * 2, 2 * len(alone))
        assert trimmed(reduce(fold, shuffled, nothing)) == expected


def test_the_state_stops_growing_and_a_run_rewrites_one_month_of_the_index(workspace):
    shop, archive, sizes = Timeline(workspace), workspace.archive, []
    for day in range(130, 0, -1):
        shop.run(day * 24 * 60, EVERYTHING, "all", alert=False)
        if day in (61, 1):
            States(archive, alerted=True).save()
            [state] = stored_states(archive).get().targets
            sizes.append(
                (len(state.attempts), len(state.schedules.recent), len(state.manifest_times))
            )
    assert sizes[0] == sizes[1] == (1, 50, 50)
    assert (archive.to_fold.names(), len(archive.folder("index", ".json.gz").names())) in (
        ([], 5),
        ([], 6),
    )


def test_a_lost_state_is_made_again_a_part_at_a_time(workspace):
    shop, archive = Timeline(workspace), workspace.archive
    for minutes in range(5, 0, -1):
        shop.run(minutes, EVERYTHING, "all")
    sweep(workspace.settings, archive, lambda *_: None)
    before = stored_states(archive).get().targets
    shutil.rmtree(workspace.settings.state_dir / "archive" / "state")
    results = [sweep(workspace.settings, archive, lambda *_: None, reading_s=0) for _ in range(5)]
    assert [result.is_behind for result in results] == [True] * 4 + [False]
    assert stored_states(archive).get().targets == before
