"""Works out the impact of the working tree's changes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import mkdtemp

from msgspec import structs

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.domain.errors import EmptyStoreError, InputError, ObsError
from dbt_obs_dagster.domain.project.graph import Graph
from dbt_obs_dagster.domain.targets import ProjectTarget
from dbt_obs_dagster.lineage.impact.baseline import Baseline, from_state, last_run, version_of
from dbt_obs_dagster.lineage.impact.checkout import checked_out, differ_only_in_nodes
from dbt_obs_dagster.lineage.impact.compiler import Compiler
from dbt_obs_dagster.lineage.impact.files import OnDisk, Restored
from dbt_obs_dagster.lineage.impact.history import read_past_builds
from dbt_obs_dagster.lineage.impact.scratch import scratch_folder
from dbt_obs_dagster.lineage.impact.sides import Pair, Sides
from dbt_obs_dagster.lineage.impact.warehouse import Warehouse
from dbt_obs_dagster.lineage.recorded import recorded_targets
from dbt_obs_dagster.lineage.rules.impact.answer import Hazard, Impact
from dbt_obs_dagster.lineage.rules.impact.comparison import Comparison
from dbt_obs_dagster.lineage.rules.impact.findings import affected_in, changes_in, spared_in
from dbt_obs_dagster.lineage.rules.impact.hazards import hazards_in, not_checked_in, stored_rows
from dbt_obs_dagster.lineage.rules.impact.rebuild import Figures, PastBuilds, rebuild_of, to_build
from dbt_obs_dagster.lineage.rules.impact.versions import Version
from dbt_obs_dagster.lineage.rules.project import WITH_SQL
from dbt_obs_dagster.runs.packages import install_missing_packages
from dbt_obs_dagster.runs.project import PROTECTED
from dbt_obs_dagster.runs.resources import table_resources
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile, scrubber_for
from dbt_obs_dagster.settings.projects import chosen_projects, dbt_name, project_label
from dbt_obs_dagster.staging.drafts import JOB
from dbt_obs_dagster.warehouses.choose import binder

# A project's name under `projects`, or None where there is only one.
Name = str | None
_UNRECORDED_VARS = (
    "The values that vars had then are not recorded, so a var counts as changed only where it "
    "changes SQL that was compiled then. --base compares them."
)


@dataclass(frozen=True)
class Assessment:
    impact: Impact
    comparison: Comparison
    # Each project, of which only those that were compiled have files.
    pairs: Sequence[Pair]
    history: PastBuilds
    domain_of: Callable[[str], str | None]


@contextmanager
def assessed(
    settings: Settings,
    *,
    project: str | None = None,
    target: str | None = None,
    state: Path | None = None,
    base: str | None = None,
) -> Iterator[Assessment]:
    """Projects that are not chosen count as unchanged, and are still followed into.

    The files of both versions last as long as the block.
    """
    with scratch_folder() as scratch:
        yield _assess(settings, scratch, project, target, state, base)


def _assess(
    settings: Settings,
    scratch: Path,
    project: str | None,
    target: str | None,
    state: Path | None,
    base: str | None,
) -> Assessment:
    chosen = [own.project_name for own in chosen_projects(settings, project)]
    baselines, notes = _baselines(settings, chosen, target, state, has_base=base is not None)
    titles = [baseline.title for baseline in baselines.values()]
    job_vars = {v for own in settings.projects for job in own.scheduled for v in own.own_vars(job)}
    with ExitStack() as stack:
        compilers, pairs = {}, {}
        for own in settings.projects:
            name, baseline = own.project_name, baselines.get(own.project_name)
            warehouse = Warehouse(stack.enter_context(binder(own)))
            if (
                name in chosen
                and (base is not None or baseline)
                and not (state and baseline and baseline.policy)
            ):
                compilers[name] = compiler = _working_tree(own, scratch)
                if baseline:
                    pairs[name] = _with_recorded(compiler, baseline, warehouse, job_vars)
                else:
                    pairs[name], title = _with_base(compiler, base or "", scratch, warehouse)
                    titles.insert(0, title)
            elif baseline:
                version = baseline.version(None)[0]
                pairs[name] = Pair(version, version, warehouse)
        sides = Sides(list(pairs.values()), job_vars)
        with holding([settings.project(name) for name in pairs]):
            before, after = sides.settled()
        cache = {key: own for b in baselines.values() for key, own in b.cache.items()}
        comparison = Comparison(before, after, cache, reach=sides.reach)
        stored = stored_rows(comparison).values()
        refreshed = [rows.node for rows in stored if rows.needs_full_refresh]
        is_at_stake = refreshed or any(rows.is_replaced for rows in stored)
        protected = {i for own in compilers.values() if is_at_stake for i in _protected(own)}

    graph, domain_of = comparison.graph, _domains(settings, baselines, pairs)
    changes, affected = list(changes_in(comparison)), affected_in(comparison, domain_of)
    hazards = [*_project_errors(compilers), *hazards_in(comparison, protected, domain_of)]
    adapters = {i: after.graph_of(i).adapter_type for i in graph.nodes}
    nodes = to_build(graph, (one.node_id for one in affected), adapters)
    scopes = [_scope(settings.project(name), baselines.get(name), target) for name in pairs]
    options = {
        node_id: project_label(settings.project(name))
        for name, pair in pairs.items()
        if len(settings.projects) > 1
        for node_id in pair.after.graph.built
        if after.graph_of(node_id) is pair.after.graph
    }
    history = _history(settings, baselines, scopes, notes) if nodes else PastBuilds()
    if any(
        part.kind == "variable" for edit in comparison.edits.values() for part in edit.unrecorded
    ):
        notes.append(_UNRECORDED_VARS)
    not_checked = not_checked_in(comparison)
    bound = {node_id for node_id, own in after.bound.items() if own.is_checked or own.failures}
    models = (i for i in after.sql if graph.node(i).resource_type in WITH_SQL)
    impact = Impact(
        compared_with="; ".join(dict.fromkeys(titles)),
        is_breaking=any(hazard.severity == "breaking" for hazard in hazards),
        changes=changes,
        affected=affected,
        spared=spared_in(comparison, changes, affected),
        warnings=hazards,
        rebuild=rebuild_of(graph, nodes, refreshed, history, options, before.graph),
        unknown={i: why for i in models if (why := comparison.new.of(i).unknown)},
        not_checked=not_checked,
        checked=sum(one.node_id in bound and one.node_id not in not_checked for one in affected),
        notes=notes,
    )
    return Assessment(impact, comparison, list(pairs.values()), history, domain_of)


def _working_tree(settings: Settings, scratch: Path) -> Compiler:
    compiler = Compiler(settings, scratch)
    compiler.profile.require()
    install_missing_packages(compiler.apart, compiler.archive)
    return compiler


def _with_recorded(
    compiler: Compiler, baseline: Baseline, warehouse: Warehouse, job_vars: set[str]
) -> Pair:
    before, macros = baseline.version(compiler.parsed, job_vars)
    old_files = Restored(compiler, before, macros)
    return Pair(before, version_of(compiler.parsed), warehouse, OnDisk(compiler), old_files)


def _with_base(
    compiler: Compiler, ref: str, scratch: Path, warehouse: Warehouse
) -> tuple[Pair, str]:
    checkout = checked_out(compiler.settings, ref, Path(mkdtemp(dir=scratch)))
    title = f"the merge base of {ref}, {checkout.commit[:7]}"
    if checkout.project_dir is None:
        nothing = Version(Graph({}), {})
        return Pair(nothing, version_of(compiler.parsed), warehouse, OnDisk(compiler)), title
    old = compiler.at(checkout.project_dir, is_alike=False)
    with ThreadPoolExecutor(1) as thread:
        # dbt's partial parse misses some edits of macros and of YAML, as to a table's name.
        is_alike = differ_only_in_nodes(old.profile, compiler.profile)
        early = None if is_alike else thread.submit(lambda: old.parsed)
        after = version_of(compiler.parsed)
        old = compiler.at(checkout.project_dir) if is_alike else old
        try:
            before = version_of(early.result() if early else old.parsed)
        except InputError as error:
            raise ObsError(f"There is nothing to compare with at {title}. {error}") from None
    return Pair(before, after, warehouse, OnDisk(compiler), OnDisk(old), is_checked_out=True), title


@contextmanager
def holding(projects: Sequence[Settings]) -> Iterator[None]:
    """Only DuckDB's files have to be held, since even a reader keeps their writer out."""
    resources = frozenset[str]().union(*(table_resources(own, own, ()) for own in projects))
    with ExitStack() as stack:
        if resources and (settings := projects[0].deployment).state_dir.exists():
            with suppress(PermissionError):
                stack.enter_context(Archive(settings).leases.open(JOB)).acquire(resources)
        yield


def _protected(compiler: Compiler) -> set[str]:
    return compiler.selected({PROTECTED: " ".join(compiler.settings.manual.protected)})[PROTECTED]


def _baselines(
    settings: Settings,
    chosen: Sequence[Name],
    target: str | None,
    state: Path | None,
    *,
    has_base: bool,
) -> tuple[dict[Name, Baseline], list[str]]:
    """Returns the recorded baselines, and notes on what they lack."""
    found, notes = {}, []
    if state:
        given = from_state(state, scrubber_for(settings), target)
        names = {dbt_name(settings.project(name)): name for name in chosen}
        if (project := given.scope[0]) not in names:
            ours = " or ".join(map(str, names))
            raise InputError(f"--state {state} is of the project {project}, not of {ours}.")
        own_target = target or Profile.of(settings.project(names[project])).target_name
        found[names[project]] = replace(given, scope=(project, own_target))
    for own in (own for own in settings.projects if own.project_name not in found):
        is_needed = not state and own.project_name in chosen
        if is_needed and has_base:
            continue
        try:
            archive = Archive(settings)
            scope = recorded_targets(
                settings, archive, dbt_name(own), target if is_needed else None
            )
            found[own.project_name] = last_run(archive, scope[0])
        except EmptyStoreError:
            if is_needed:
                raise ObsError(
                    "Nothing has been recorded to compare with. Give a git ref with --base, or the "
                    "folder of production's manifest.json with --state, or run `dbt-obs run all`."
                ) from None
        except (ObsError, OSError):
            if is_needed:
                raise
        if own.project_name not in found:
            notes.append(f"Nothing is known of {project_label(own)}, which may be affected too.")
    return found, notes


def _scope(settings: Settings, baseline: Baseline | None, target: str | None) -> ProjectTarget:
    if baseline:
        return baseline.scope
    return dbt_name(settings), target or Profile.of(settings).target_name


def _domains(
    settings: Settings, baselines: Mapping[Name, Baseline], pairs: Mapping[Name, Pair]
) -> Callable[[str], str | None]:
    each = []
    for name, pair in pairs.items():
        recorded, policy = (
            name in baselines and baselines[name].policy,
            settings.project(name).policy,
        )
        policy = structs.replace(policy, translated=recorded.translated) if recorded else policy
        each.append(policy.domains_in(pair.after.graph))
    return lambda node_id: next(filter(None, (domains.of(node_id) for domains in each)), None)


def _project_errors(compilers: Mapping[Name, Compiler]) -> list[Hazard]:
    return [
        Hazard(
            node_id=None,
            name=project_label(compiler.settings),
            severity="breaking",
            kind="does_not_compile",
            message=f"It does not compile: {' '.join(compiler.error.split())}",
        )
        for compiler in compilers.values()
        if compiler.error
    ]


def _history(
    settings: Settings,
    baselines: Mapping[Name, Baseline],
    scopes: list[ProjectTarget],
    notes: list[str],
) -> PastBuilds:
    from_state = {i: Figures(s) for own in baselines.values() for i, s in own.seconds.items()}
    try:
        history = read_past_builds(settings, scopes)
    except EmptyStoreError:
        history = PastBuilds()
    except (ObsError, OSError) as error:
        notes.append(f"The store gave no times or costs: {str(error).splitlines()[0]}")
        history = PastBuilds()
    return history._replace(usual=from_state | dict(history.usual))
