"""What must hold after the faults, checked against Dagster's runs, the warehouse and Slack."""

import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import groupby, islice
from pathlib import Path

from benchmarks.faults.site import JOB, Site
from dbt_obs_dagster.alerts.stored_state import StoredAlerts
from dbt_obs_dagster.runs.attempts.ids import attempt_ids
from dbt_obs_dagster.store.load import has_pending

_KEYS = {
    "raw_bundles": "bundle_id",
    "fct_invocations": "attempt_id",
    "fct_node_executions": "attempt_id, node_id",
    "fct_queries": "query_id",
    "raw_nodes": "snapshot_id, node_id",
    "fct_alerts": "alert_id",
}
_RUNS = "{ runsOrError { ... on Runs { results { id jobName status } } } }"
_ENDED = ("SUCCESS", "FAILURE", "CANCELED")


@dataclass
class Audit:
    counts: Counter[str] = field(default_factory=Counter)
    violations: list[str] = field(default_factory=list)

    def require_none(self, what: str, found: object) -> None:
        if found:
            self.violations.append(f"{what}: {found}")


def _runs(site: Site) -> list[dict[str, str]]:
    return site.graphql(_RUNS)["runsOrError"]["results"]


def unsettled(site: Site) -> dict[str, object]:
    """What is still under way. The daemon alone has to clear it."""
    archive, services = site.workspace.archive, {p.pid for p in site.services.values()}
    runs = _runs(site)
    recorded = {run for (run,) in site.sql("select dagster_run_id from dbt_obs.fct_invocations")}
    state = {
        "unfinished runs": [run for run in runs if run["status"] not in _ENDED],
        "unrecorded runs": [r for r in runs if r["jobName"] == JOB and r["id"] not in recorded],
        "unsealed attempts": archive.open_ids(),
        "unloaded": has_pending(archive),
        "unread for alerts": archive.to_alert.names(),
        "unsent alerts": [notice.error for notice in StoredAlerts(archive).state.outbox],
        "work folders": list((site.workspace.settings.state_dir / "work").glob("*")),
        "dbt's sessions": site.sql(
            "select query from pg_stat_activity "
            "where application_name = 'dbt' and datname = current_database()"
        ),
        "processes": [
            line
            for process in site.processes()
            if process.pid not in services
            # Python keeps this helper for as long as a code server lives.
            and "resource_tracker" not in (line := " ".join(process.info["cmdline"]))
        ],
    }
    return {what: found for what, found in state.items() if found}


def settle(site: Site, seconds: float) -> dict[str, object]:
    deadline = time.monotonic() + seconds
    while (left := unsettled(site)) and time.monotonic() < deadline:
        site.supervise()
        time.sleep(1)
    return left


def audit(site: Site) -> Audit:
    found = Audit()
    for table, key in _KEYS.items():
        twice = site.sql(f"select {key} from dbt_obs.{table} group by {key} having count(*) > 1")
        found.require_none(f"Duplicates in {table}", twice)
    _audit_attempts(site, found)
    _audit_tables(site, found)
    _audit_alerts(site, found)
    _audit_set_aside(site, found)
    return found


def _audit_set_aside(site: Site, found: Audit) -> None:
    """A damaged file that was written again before anyone read it is rightly not among these."""
    items = site.workspace.archive.set_aside.all()
    found.counts["damaged files set aside"] = len(items)
    found.require_none("Bundles set aside", [item for item in items if item.attempt_id])
    said = "".join(post.words for post in site.slack.posts)
    found.require_none("Set aside, but not told", [i for i in items if i.file not in said])


def _audit_attempts(site: Site, found: Audit) -> None:
    attempts = site.sql(
        "select attempt_id, dagster_run_id, status, has_next_try from dbt_obs.fct_invocations"
    )
    found.counts.update(f"attempts, {status}" for _, _, status, _ in attempts)
    found.counts["attempts that a further try followed"] = sum(row[3] for row in attempts)
    runs = {run["id"]: run["status"] for run in _runs(site) if run["jobName"] == JOB}
    found.counts["Dagster runs of dbt"] = len(runs)
    found.require_none(
        "Interruptions recorded as dbt's own failure",
        site.sql("select 1 from dbt_obs.fct_invocations where error_message ~ 'KeyboardInterrupt'"),
    )
    by_run: dict[str, dict[str, tuple]] = {run: {} for run in runs}
    for attempt_id, run, *ending in attempts:
        by_run.setdefault(run, {})[attempt_id] = tuple(ending)
    for run, own in by_run.items():
        tries = [own.get(attempt_id) for attempt_id in islice(attempt_ids(run), len(own))]
        if not (run in runs and tries and all(tries)):
            found.require_none("A run without exactly one attempt for each try", (run, own))
        elif [has_next for _, has_next in tries] != [True] * (len(tries) - 1) + [False]:
            found.require_none("A run that does not count exactly once", (run, own))
        elif runs[run] == "SUCCESS":
            found.counts["runs that succeeded by a further try"] += len(tries) > 1
            found.require_none(
                "A successful run recorded otherwise", tries[-1][0] != "success" and run
            )

    built = {(Path(folder).name, model) for folder, model in site.sql("table witness")}
    claimed = set(
        site.sql(
            "select attempt_id, name from dbt_obs.fct_node_executions "
            "where resource_type = 'model' and status = 'success'"
        )
    )
    found.counts["models built"] = len(built)
    found.counts["models built, but not recorded as a success"] = len(built - claimed)
    found.require_none("Recorded as built, but not built", claimed - built)
    found.require_none("Attempts with no row", {a for a, _ in built} - {row[0] for row in attempts})


def _audit_tables(site: Site, found: Audit) -> None:
    """No run appends twice, and none builds from a source that it could see was empty."""
    attempt = "join dbt_obs.fct_invocations as runs on runs.attempt_id = right(folder, 36)"
    twice = f"select dagster_run_id from analytics.ledger {attempt} group by 1 having count(*) > 1"
    found.require_none("Runs that appended twice", site.sql(twice))
    found.counts["rows appended"] = site.sql("select count(*) from analytics.ledger")[0][0]
    # A killed attempt does not say whether it could judge the source.
    unheld = site.sql(
        f"""select runs.attempt_id, nodes.hold_doubt from seen {attempt}
        join emptied on runs.started_at between emptied.since and emptied.until
        join dbt_obs.fct_node_executions as nodes
            on nodes.attempt_id = runs.attempt_id and nodes.name = 'guarded'
        where seen.loads = 0 and nodes.started_at < emptied.until and runs.status != 'killed'"""
    )
    found.counts["builds from an empty source that could not be judged"] = len(unheld)
    found.require_none("Built from an empty source", [i for i, doubt in unheld if not doubt])
    archive = site.workspace.archive
    for record in filter(None, map(archive.record, archive.sealed_ids())):
        for result in record.results:
            if result.fault:
                found.counts[f"nodes: {result.fault.sentence}"] += 1
            elif result.status in ("held", "timed_out"):
                found.counts[f"nodes {result.status}"] += 1


def _series(site: Site) -> dict[str, list[tuple[str, str | None]]]:
    """How the job and each node did in each attempt, with None for well.

    An error that was tried again counts only if no later try reached the node, and then as the last
    try's.
    """
    series: dict[str, list[tuple[str, str | None]]] = defaultdict(list)
    nodes: dict[str, list[tuple[str, str, bool]]] = defaultdict(list)
    for attempt_id, *result in site.sql(
        """select attempt_id, node_id, outcome, is_retried from dbt_obs.fct_node_executions
        where outcome in ('success', 'failure')"""
    ):
        nodes[attempt_id].append(tuple(result))
    waiting: dict[str, set[str]] = defaultdict(set)
    for attempt_id, first, job, status, is_own, has_next_try in site.sql(
        """select attempt_id, first_attempt_id, job_name, status,
            error_message !~ '^(model\\.|test\\.|In try )', has_next_try
        from dbt_obs.fct_invocations order by finished_at"""
    ):
        for node_id, outcome, is_retried in nodes[attempt_id]:
            waiting[first].discard(node_id)
            if is_retried:
                waiting[first].add(node_id)
            else:
                series[node_id].append((attempt_id, None if outcome == "success" else outcome))
        for node_id in () if has_next_try else waiting[first]:
            series[node_id].append((attempt_id, "failure"))
        has_failed = status == "killed" or (status == "failed" and is_own)
        if not (has_failed and has_next_try):
            series[job].append((attempt_id, status if has_failed else None))
    return series


def _audit_alerts(site: Site, found: Audit) -> None:
    """A failure that continues is told once, so each unbroken series needs an alert."""
    series = _series(site)
    alerts = site.sql(
        "select attempt_id, subjects, status, dagster_run_id from dbt_obs.fct_alerts "
        "where kind != 'recovery'"
    )
    # An alert that is withdrawn may leave no row, if its message went on to carry a recovery.
    ended = set(
        site.sql(
            "select attempt_id, node_id from dbt_obs.fct_incidents where resolved_at is not null"
        )
    )
    posts = [post.words for post in site.slack.posts]
    for subject, verdicts in series.items():
        stretches = [list(s) for _, s in groupby(verdicts, key=lambda v: v[1] is not None)]
        for stretch in (stretch for stretch in stretches if stretch[0][1]):
            ids = {attempt_id for attempt_id, _ in stretch}
            ours = [alert for alert in alerts if alert[0] in ids]
            told = [a for a in ours if a[2] == "delivered" and subject in a[1].split(", ")]
            was_read = ours or any((attempt_id, subject) in ended for attempt_id in ids)
            if any(run_id in words for *_, run_id in told for words in posts):
                found.counts["failures told in Slack"] += 1
            elif (
                was_read and stretch is not stretches[-1] and all(v != "killed" for _, v in stretch)
            ):
                found.counts["failures that were over before they could be told"] += 1
            else:
                found.require_none(f"No alert for {subject}", stretch)
    found.counts["Slack messages"] = len(posts)
    delivered = site.sql("select count(*) from dbt_obs.fct_alerts where status = 'delivered'")
    found.counts["Slack messages sent twice"] = len(posts) - delivered[0][0]
    found.require_none("Messages that Slack refused", site.slack.refused)
