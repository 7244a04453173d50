"""Takes a table's present anomalies as its new normal."""

from datetime import UTC, datetime

from dbt_obs_dagster.alerts.rules.problems import Findings
from dbt_obs_dagster.alerts.sweep import raise_findings
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.domain.alerts import Origin
from dbt_obs_dagster.domain.targets import ProjectTarget
from dbt_obs_dagster.monitors import stored
from dbt_obs_dagster.monitors.alerting import recoveries
from dbt_obs_dagster.monitors.rules.results import ACCEPTED, Result, Standing
from dbt_obs_dagster.monitors.rules.tables.accepting import accept
from dbt_obs_dagster.settings import Settings


def accept_anomalies(
    settings: Settings, archive: Archive, scope: ProjectTarget, node_id: str, monitor: str | None
) -> tuple[Standing, list[Result]]:
    """Those of the models below that they explain are accepted with them."""
    with archive.leases.hold(stored.LEASE, "another use of the monitors"):
        standing = stored.standing_of(archive, scope)
        histories = stored.histories_of(archive, scope)
        anomalies, now = standing.anomalies, datetime.now(UTC)
        own = [a for a in anomalies if a.node_id == node_id and monitor in (None, a.monitor)]
        are_schema = {anomaly.kind == "schema" for anomaly in own}
        below = [
            anomaly
            for anomaly in anomalies
            if anomaly.explained_by == node_id
            and (anomaly.kind == "schema") in are_schema
            and anomaly not in own
        ]
        for anomaly in (*own, *below):
            if places := histories.get(anomaly.node_id):
                accept(max(places.values(), key=lambda history: history.read_at), anomaly)
            standing.results[anomaly.node_id].remove(anomaly)
            standing.end(anomaly, now, f"{anomaly.found}, {ACCEPTED}")
        if own:
            stored.save(archive, standing, histories)
    origin = Origin(at=datetime.now(UTC), project=scope[0], target=scope[1])
    raise_findings(settings, archive, Findings(origin, cleared=recoveries(standing)))
    return standing, [*own, *below]
