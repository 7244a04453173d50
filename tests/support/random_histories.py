"""Random histories of a small project: failures, kills, edits, vars, reuse and late ingests."""

import random
from datetime import timedelta

from dbt_obs_dagster.domain.records import NodeResult, Policy, ReuseDecision
from dbt_obs_dagster.domain.timetables import Timetable
from tests.support.artifacts import entry
from tests.support.timeline import Timeline

SOURCE = "source.shop.app.carts"
A, B, C, D, WEEKLY = (f"model.shop.{name}" for name in ("a", "b", "c", "d", "weekly_only"))
TEST_A, TEST_WEEKLY = "test.shop.check_a.1", "test.shop.check_weekly.1"
PARENTS = {A: [SOURCE], TEST_A: [A], B: [A], C: [B], D: [], WEEKLY: [A], TEST_WEEKLY: [WEEKLY]}
TARGETS = ("prod", "ci")
_CRONS = {"hourly": "0 * * * *", "nightly": "30 2 * * *", "weekly": "0 6 * * 1"}
_REUSED = ReuseDecision(True, "unchanged", "nothing had changed", 2.0)


class RandomHistory(Timeline):
    def __init__(self, workspace, seed, steps):
        super().__init__(workspace)
        self._chance = random.Random(seed)
        self._minutes_ago = steps * 100
        self._tags = {A: "hourly", B: "hourly", C: "nightly", D: "hourly", WEEKLY: "nightly"}
        self._edits = dict.fromkeys(self._tags, 0)
        self._absent = set()
        self._crons = dict(_CRONS)

    @property
    def clock(self):
        return self.now - timedelta(minutes=self._minutes_ago - 1)

    def step(self):
        """Seals one attempt, and says what it was."""
        chance = self._chance
        self._minutes_ago -= chance.randint(5, 95)
        if chance.random() < 0.35:
            self._edit()
        kind = chance.choice(["run"] * 6 + ["killed", "canceled", "parse", "freshness", "ingest"])
        job = chance.choice(["hourly", "hourly", "nightly", "weekly", "all", "manual"])
        is_late = kind in ("killed", "ingest") and chance.random() < 0.7
        # The fraction keeps a late attempt from ending at the very moment that another did.
        minutes = self._minutes_ago + is_late * (chance.randint(1, 300) + chance.random())
        enabled = [i for i in PARENTS if self._is_present(i)]
        off = [] if job == "weekly" else [i for i in enabled if i in (WEEKLY, TEST_WEEKLY)]
        enabled = [i for i in enabled if i not in off]
        planned = [i for i in enabled if self._runs_in(i, job)]
        about = {
            "entries": [entry(SOURCE, name="carts", source_name="app"), *map(self._entry, enabled)],
            "disabled": [self._entry(i) for i in off],
            "policy": self._policy(job),
            "target_name": chance.choice([*TARGETS, TARGETS[0]]),
            "arguments": ('--vars={"weekly": true}',) if job == "weekly" else (),
            "planned": tuple(planned),
        }
        if kind == "freshness":
            check = {SOURCE: chance.choice(["pass", "pass", "warn", "error", "runtime error"])}
            about |= {"planned": (SOURCE,), "sources": check}
            self.run(minutes, (), "source_freshness", **about)
        elif kind == "parse":
            self.run(minutes, (), job, error="Parsing Error in model d (models/d.sql)", **about)
        elif kind == "ingest":
            about |= {"ingested": True, "planned": ()}
            self.run(minutes, self._results(minutes, planned), None, **about)
        else:
            results = self._results(minutes, planned)
            if kind != "run":
                results = results[: chance.randint(0, len(results))]
                cut = [NodeResult(node_id=r.node_id, status="interrupted") for r in results[-1:]]
                results, about = results[:-1] + cut, about | {"status": kind, "error": "Stopped."}
            self.run(minutes, results, job, **about)
        return f"{self.count}: {kind} of {job} on {about['target_name']}{', late' * is_late}"

    def _edit(self):
        chance = self._chance
        match chance.choice(["code", "code", "tag", "presence", "presence", "cron"]):
            case "code":
                self._edits[chance.choice(sorted(self._edits))] = self.count
            case "tag":
                self._tags[chance.choice([B, C, D])] = chance.choice(
                    ["hourly", "nightly", "external"]
                )
            case "presence":
                self._absent ^= {chance.choice([C, D, WEEKLY, TEST_A])}
            case "cron":
                self._crons["hourly"] = chance.choice(["0 * * * *", "15 */3 * * *"])

    def _is_present(self, node_id):
        return node_id not in self._absent and self._absent.isdisjoint(PARENTS[node_id])

    def _runs_in(self, node_id, job):
        model = PARENTS[node_id][0] if node_id.startswith("test.") else node_id
        if job == "manual":
            return self._chance.random() < 0.5
        return job in ("all", "weekly" if model == WEEKLY else self._tags[model])

    def _entry(self, node_id):
        if node_id.startswith("test."):
            return entry(node_id, *PARENTS[node_id], attached_node=PARENTS[node_id][0])
        name, text = node_id.rpartition(".")[2], f"{self._edits[node_id]:04}{node_id[11:]}"
        table = {"database": "shop", "schema": "main", "alias": name, "checksum": text}
        return entry(node_id, *PARENTS[node_id], tags=[self._tags[node_id], "finance"], **table)

    def _policy(self, job):
        timetables = {
            name: Timetable(cron, "Europe/Berlin", 30) for name, cron in self._crons.items()
        }
        lanes = {"weekly": (WEEKLY,) if job == "weekly" else ()}
        return Policy(domains=("finance",), timetables=timetables, lanes=lanes)

    def _results(self, minutes_ago, planned):
        """As dbt would give them: what is below a failure is skipped."""
        results, stopped = [], set()
        at = self.now - timedelta(minutes=minutes_ago)
        for node_id in planned:
            is_test, at = node_id.startswith("test."), at + timedelta(seconds=2)
            statuses = ["pass", "pass", "fail", "warn"] if is_test else ["success"] * 3 + ["error"]
            status = self._chance.choice([*statuses, "reused"])
            if not stopped.isdisjoint(PARENTS[node_id]):
                status = "skipped"
            if status in ("skipped", "error", "fail"):
                stopped |= {node_id, *(PARENTS[node_id] if status == "fail" else ())}
            results.append(
                NodeResult(
                    node_id=node_id,
                    status=status,
                    message=f"Broke in {self.count}" if status in ("error", "fail") else None,
                    finished_at=None if status == "skipped" else at,
                    duration_s=None if status in ("skipped", "reused") else 2.0,
                    reuse=_REUSED if status == "reused" else None,
                )
            )
        return results
