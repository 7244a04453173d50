"""Takes one project's mutations through the judge, then through impact, reuse and the diff."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from benchmarks.mutations.edits.draw import ids
from benchmarks.mutations.edits.subject import Mutation
from benchmarks.mutations.joins import CHANGES_ROWS, DOES_NOT_PARSE, NO_DIFF, WRITES, Joins
from benchmarks.mutations.judge import Judge, Verdict, load, save
from benchmarks.mutations.kills import killed_runs
from benchmarks.mutations.plain import copy_folder, dbt, tables_of
from benchmarks.mutations.product import Product
from benchmarks.mutations.scores import (
    TABLES_DIFFER,
    Score,
    score_impact,
    score_no_edit,
    score_share,
)
from benchmarks.mutations.tables import Tables, difference, noise_between
from dbt_obs_dagster.domain.project.session_states import STAGE_PREFIX


@dataclass(frozen=True)
class Options:
    mutations: int
    patterns: list[str]
    # Of judge, impact, reuse and diff.
    only: str | None
    baselines: list[str]
    resume: bool
    kinds: list[str]
    # For the diff: whether to pass over what changes no row, and how many diffs to kill.
    changing: bool
    kills: int


class Trial:
    def __init__(self, project: Path, work: Path, options: Options) -> None:
        self._work, self._options = work, options
        self._judge = Judge(project, work)
        self._product = Product(self._judge.base, work / "product")
        self._joins = Joins(self._judge.base, work)
        self._kills_left = options.kills

    def run(self) -> Counter[str]:
        counts, options = Counter[str](), self._options
        mutations = list(self._mutations())
        # The diff has a judge of its own.
        verdicts = [self._judge.verdict(m.id) for m in mutations if options.only != "diff"]
        counts.update(f"verdict: {verdict.outcome}" for verdict in verdicts)
        if options.only in (None, "impact"):
            for baseline in options.baselines:
                counts += self._scored(f"no edit, {baseline}", partial(self._no_edit, baseline))
            for verdict in verdicts:
                name = f"{verdict.mutation.id}, {self._baseline(verdict.mutation)}"
                counts += self._scored(name, partial(self._impact, verdict), verdict.mutation)
        if options.only in (None, "reuse"):
            counts += self._scored("no edit, reuse", self._share)
            for verdict in verdicts:
                name = f"{verdict.mutation.id}, reuse"
                counts += self._scored(name, partial(self._reuse, verdict), verdict.mutation)
        if options.only in (None, "diff"):
            for mutation in mutations:
                effect = self._joins.effect(mutation)
                if effect == CHANGES_ROWS or not (options.changing or effect == DOES_NOT_PARSE):
                    name = f"{mutation.id}, diff"
                    counts += self._scored(name, partial(self._diff, mutation), mutation)
        return counts

    def look(self) -> None:
        """Leaves the first chosen mutation in place, with nothing run on it."""
        for mutation in islice(self._mutations(), 1):
            product, is_diff = self._product, self._options.only == "diff"
            did = (
                self._joins.effect(mutation)
                if is_diff
                else self._judge.verdict(mutation.id).outcome
            )
            if self._options.only == "reuse":
                product.prepare(product.settled, mutation)
                command = ["run", "all"]
            else:
                command = product.impact(self._baseline(mutation), mutation) + ["--diff"] * is_diff
            print(mutation.diff, f"With plain dbt: {did}", sep="")
            print(f"cd {product.root} && dbt-obs {' '.join(command)}")

    def _mutations(self) -> Iterator[Mutation]:
        for mutation_id in islice(ids(self._work.name), self._options.mutations):
            if any(fnmatch(mutation_id, pattern) for pattern in self._options.patterns):
                mutation = self._judge.mutation(mutation_id)
                if any(fnmatch(mutation.kind, pattern) for pattern in self._options.kinds):
                    yield mutation

    def _scored(
        self, name: str, work_out: Callable[[], Score], mutation: Mutation | None = None
    ) -> Counter[str]:
        file = self._work / "scores" / f"{name}.json"
        if kept := self._options.resume and load(file, tuple[dict[str, int], list[str]]):
            score = Score(Counter(kept[0]), kept[1])
        else:
            score = work_out()
            save(file, (dict(score.counts), score.misses))
        if score.misses:
            about = f"({mutation.kind})" if mutation else f"of {self._work.name}"
            diff = mutation.diff.splitlines()[:40] if mutation else []
            print("\n".join([f"\n== {name} {about}", *diff, *score.misses]), flush=True)
        return score.counts

    def _baseline(self, mutation: Mutation) -> str:
        number = int(mutation.id.rpartition("-")[2])
        baselines = self._options.baselines
        return baselines[number % len(baselines)]

    def _answer(self, command: list[str]) -> dict[str, Any] | str:
        done = self._product.cli(*command)
        return done.json() if done.code == 0 else done.out + done.err

    def _no_edit(self, baseline: str) -> Score:
        return score_no_edit(self._answer(self._product.impact(baseline, None)))

    def _impact(self, verdict: Verdict) -> Score:
        command = self._product.impact(self._baseline(verdict.mutation), verdict.mutation)
        return score_impact(verdict, self._answer(command))

    def _diff(self, mutation: Mutation) -> Score:
        product = self._product
        command = [*product.impact(self._baseline(mutation), mutation), "--diff"]
        # Only a view on the clock or on chance reads differently with nothing written.
        noise = noise_between(*(tables_of(product.project, {}) for _ in range(2)))
        before = tables_of(product.project, noise)

        def check_production(when: str, *, is_swept: bool) -> None:
            now = tables_of(product.project, noise)
            now = {n: own for n, own in now.items() if is_swept or not n.startswith(STAGE_PREFIX)}
            if found := _unlike(before, now):
                score.miss(WRITES, {f"{name}, {when}": how for name, how in found.items()})

        if (done := product.cli(*command)).code:
            score = Score()
            score.miss(NO_DIFF, {"error": done.err[-600:]})
        else:
            save(self._work / "answers" / f"{mutation.id}.json", done.json())
            score = self._joins.score(mutation, done.json())
        check_production("at the end", is_swept=True)
        # The first diffs that take several waves are also killed at each step.
        if self._kills_left and done.err.count("Running") > 1 and "  before" in done.err:
            self._kills_left -= 1
            for when in killed_runs(product.root, command, done.err):
                score.counts["kills of a diff"] += 1
                check_production(f"killed {when}", is_swept=False)
            product.cli(*command)
            check_production("after the kills and one more diff", is_swept=True)
        return score

    def _share(self) -> Score:
        self._product.prepare(self._product.settled, None)
        self._product.cli("run", "all")
        manifest = json.loads((self._judge.base / "target" / "manifest.json").read_text())
        return score_share(manifest, self._product.statuses())

    def _reuse(self, verdict: Verdict) -> Score:
        product, score = self._product, Score()
        product.prepare(product.settled, verdict.mutation)
        done = product.cli("run", "all")
        found = _unlike(verdict.tables, tables := tables_of(product.project, verdict.noise))
        score.counts.update({"runs under reuse": 1, "tables compared": len(tables)})
        if found and (found := self._confirmed(verdict)):
            said = {f"dbt-obs, with exit code {done.code}": (done.out + done.err)[-400:]}
            score.miss(TABLES_DIFFER, found | verdict.errors | said, len(found))
        return score

    def _confirmed(self, verdict: Verdict) -> dict[str, str]:
        """The judge built at another time, and after fewer runs. So plain dbt now starts from
        the very same database, twice, which also shows what the mutation has made noisy."""
        sites = [self._work / "product" / name for name in ("plain_1", "plain_2")]
        for site in sites:
            copy_folder(self._product.settled / "project", site)
            verdict.mutation.apply(site)
            dbt(site, "build")
        noise = noise_between(*(tables_of(site, {}) for site in sites))
        return _unlike(tables_of(sites[0], noise), tables_of(self._product.project, noise))


def _unlike(plain: Tables, ours: Tables) -> dict[str, str]:
    names = sorted(plain.keys() | ours.keys())
    return {name: how for name in names if (how := difference(plain.get(name), ours.get(name)))}
