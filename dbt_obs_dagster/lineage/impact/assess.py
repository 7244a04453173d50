"""Works out the impact of the working tree's changes."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.domain.errors import EmptyStoreError, InputError, ObsError
from dbt_obs_dagster.domain.text import counted
from dbt_obs_dagster.lineage.impact.baseline import Baseline, from_state, last_run
from dbt_obs_dagster.lineage.impact.history import read_past_builds
from dbt_obs_dagster.lineage.impact.working_tree import WorkingTree, working_tree
from dbt_obs_dagster.lineage.recorded import recorded_targets
from dbt_obs_dagster.lineage.rules.impact.answer import Hazard, Impact
from dbt_obs_dagster.lineage.rules.impact.comparison import Comparison
from dbt_obs_dagster.lineage.rules.impact.findings import affected_in, changes_in, spared_in
from dbt_obs_dagster.lineage.rules.impact.hazards import hazards_in, needing_full_refresh
from dbt_obs_dagster.lineage.rules.impact.rebuild import Figures, PastBuilds, rebuild_of, to_build
from dbt_obs_dagster.lineage.rules.impact.versions import Version, merged
from dbt_obs_dagster.lineage.rules.project import WITH_SQL
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile, scrubber_for
from dbt_obs_dagster.settings.projects import chosen_projects, dbt_name, project_label


def assess(
    settings: Settings,
    *,
    project: str | None = None,
    target: str | None = None,
    state: Path | None = None,
) -> Impact:
    """Projects that are not chosen count as unchanged, and are still followed into."""
    chosen = [own.project_name for own in chosen_projects(settings, project)]
    baselines, notes = _baselines(settings, chosen, target, state)
    with ExitStack() as stack:
        trees = {
            name: stack.enter_context(working_tree(settings.project(name)))
            for name in baselines
            if name in chosen and not (state and baselines[name].policy)
        }
        before = {name: baseline.version for name, baseline in baselines.items()}
        after = before | {name: tree.compiled(before[name]) for name, tree in trees.items()}
        before = {name: _with_seed_columns(before[name], after[name]) for name in before}
        cache = {key: own for b in baselines.values() for key, own in b.cache.items()}
        job_vars = {
            v for own in settings.projects for job in own.scheduled for v in own.own_vars(job)
        }

        def compare() -> Comparison:
            old, new = (merged(list(side.values())) for side in (before, after))
            return Comparison(old, new, cache, job_vars)

        comparison = compare()
        for name, tree in trees.items():
            if doubtful := comparison.maybe_first_builds() & after[name].graph.nodes.keys():
                after[name] = replace(after[name], first_build_sql=tree.first_build_sql(doubtful))
                cache |= comparison.old.used | comparison.new.used
                comparison = compare()
        refreshed = needing_full_refresh(comparison)
        protected = {i for tree in trees.values() if refreshed for i in tree.protected()}

    graph = comparison.graph
    changes = list(changes_in(comparison))
    affected = affected_in(comparison, _domains(settings, baselines, after))
    hazards = [*_compile_errors(list(trees.values())), *hazards_in(comparison, protected)]
    adapters = {i: comparison.after.graph_of(i).adapter_type for i in graph.nodes}
    nodes = to_build(graph, (one.node_id for one in affected), adapters)
    history = _history(settings, list(baselines.values()), notes) if nodes else PastBuilds()
    options = {
        node_id: project_label(settings.project(name))
        for name, version in after.items()
        if len(settings.projects) > 1
        for node_id in version.graph.built
        if comparison.after.graph_of(node_id).project_name == version.graph.project_name
    }
    models = (node.node_id for node in graph.in_order if node.resource_type in WITH_SQL)
    return Impact(
        compared_with="; ".join(dict.fromkeys(b.title for b in baselines.values())),
        is_breaking=any(hazard.severity == "breaking" for hazard in hazards),
        changes=changes,
        affected=affected,
        spared=spared_in(comparison, changes, affected),
        warnings=hazards,
        rebuild=rebuild_of(graph, nodes, refreshed, history, options),
        unknown={i: why for i in models if (why := comparison.new.of(i).unknown)},
        notes=notes,
    )


def _baselines(
    settings: Settings, chosen: Sequence[str | None], target: str | None, state: Path | None
) -> tuple[dict[str | None, Baseline], list[str]]:
    """Returns each project's baseline by its name under `projects`, and notes on what they lack."""
    found, notes = {}, []
    if state:
        given = from_state(state, scrubber_for(settings), target)
        names = {dbt_name(settings.project(name)): name for name in chosen}
        if (project := given.scope[0]) not in names:
            ours = " or ".join(map(str, names))
            raise InputError(f"--state {state} is of the project {project}, not of {ours}.")
        own_target = target or Profile.of(settings.project(names[project])).target_name
        found[names[project]] = replace(given, scope=(project, own_target))
        models = [n for n in given.version.graph.nodes.values() if n.resource_type in WITH_SQL]
        if bare := sum(node.node_id not in given.version.sql for node in models):
            notes.append(
                f"The state has no compiled SQL for {counted(bare, 'model')}, so more may be named "
                "than is affected. The manifest of a whole `dbt compile` or `dbt build` has it."
            )
    for own in (own for own in settings.projects if own.project_name not in found):
        is_needed = not state and own.project_name in chosen
        try:
            archive = Archive(settings)
            scope = recorded_targets(
                settings, archive, dbt_name(own), target if is_needed else None
            )
            found[own.project_name] = last_run(archive, scope[0])
        except EmptyStoreError:
            if is_needed:
                raise ObsError(
                    "Nothing has been recorded to compare with. Run `dbt-obs run all` first, or "
                    "give the folder of production's manifest.json with --state."
                ) from None
        except (ObsError, OSError):
            if is_needed:
                raise
        if own.project_name not in found:
            notes.append(f"Nothing is known of {project_label(own)}, which may be affected too.")
    return found, notes


def _with_seed_columns(before: Version, after: Version) -> Version:
    """A seed whose file is the same had the columns that it has now."""
    same = {
        node_id: names
        for node_id, names in after.columns.items()
        if node_id.startswith("seed.") and node_id in before.definitions
        if before.definitions[node_id].facts == after.definitions[node_id].facts
    }
    return replace(before, columns={**before.columns, **same})


def _domains(
    settings: Settings, baselines: dict[str | None, Baseline], after: dict[str | None, Version]
) -> Callable[[str], str | None]:
    each = []
    for name, version in after.items():
        recorded, policy = baselines[name].policy, settings.project(name).policy
        policy = structs.replace(policy, translated=recorded.translated) if recorded else policy
        each.append(policy.domains_in(version.graph))
    return lambda node_id: next(filter(None, (domains.of(node_id) for domains in each)), None)


def _compile_errors(trees: list[WorkingTree]) -> list[Hazard]:
    return [
        Hazard(
            node_id=None,
            name=project_label(tree.settings),
            severity="breaking",
            kind="does_not_compile",
            message=f"It does not compile: {' '.join(tree.error.split())}",
        )
        for tree in trees
        if tree.error
    ]


def _history(settings: Settings, baselines: list[Baseline], notes: list[str]) -> PastBuilds:
    from_state = {i: Figures(s) for baseline in baselines for i, s in baseline.seconds.items()}
    try:
        history = read_past_builds(settings, [baseline.scope for baseline in baselines])
    except EmptyStoreError:
        history = PastBuilds()
    except (ObsError, OSError) as error:
        notes.append(f"The store gave no times or costs: {str(error).splitlines()[0]}")
        history = PastBuilds()
    return history._replace(usual=from_state | dict(history.usual))
