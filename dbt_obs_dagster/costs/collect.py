"""Brings the rates and the query history in the store up to date."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.costs.history.sources import Warehouse, has_history
from dbt_obs_dagster.dbt_io.project_files import scrubber_for
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.store.load import STORE
from dbt_obs_dagster.store.store import Store
from dbt_obs_dagster.store.tables.costs import RATES
from dbt_obs_dagster.store.thresholds import store_version

_GAPS = "history_gaps"


@dataclass
class CollectionResult:
    added: Counter[str] = field(default_factory=Counter)
    # Each warning says what is missing from the costs, and how to fix that.
    warnings: list[str] = field(default_factory=list)


def collect_costs(
    settings: Settings,
    archive: Archive,
    store: Store,
    *,
    warehouse: Warehouse | None = None,
    now: datetime | None = None,
) -> CollectionResult:
    """Stores the current rates and copies new query history into the store.

    History is read from the store's own warehouse unless another is given. An error in reading it
    becomes a warning, and the next collection starts from the same place.
    """
    now, warehouse = now or datetime.now(UTC), warehouse or store
    collected = CollectionResult(Counter({RATES.name: _store_rates(settings, archive, store)}))
    if has_history(warehouse):
        from dbt_obs_dagster.costs.history.collect import HistoryCollector

        collector = HistoryCollector(settings, archive, store, warehouse, now)
        try:
            with archive.leases.hold("history", "another collection of query history"):
                collector.collect()
        except Exception as error:
            cause = error if isinstance(error, ObsError) else f"{type(error).__name__}: {error}"
            collector.warnings.append(
                f"Query history could not be collected, so costs are behind: {cause}\n"
                "`dbt-obs doctor` tries each source, and the next `record` catches up."
            )
        collected.added.update(collector.added)
        collected.warnings = list(map(scrubber_for(settings).text, collector.warnings))
    if collected.warnings != history_gaps(archive):
        archive.cursors.put(_GAPS, collected.warnings)
    return collected


def history_gaps(archive: Archive) -> list[str]:
    """The last collection's warnings."""
    return archive.cursors.get(_GAPS, list[str]) or []


def rates_have_changed(settings: Settings, store: Store) -> bool:
    """Whether the settings' rates differ from those that the marts still show."""
    stored = store.query("select rate_name, warehouse_name, rate from cost_rates")[1]
    return set(stored) != set(_rates(settings))


def _rates(settings: Settings) -> list[tuple[str, str | None, float | None]]:
    multipliers = {name.upper(): m for name, m in settings.costs.snowflake.multipliers.items()}
    return [
        *((name, None, price) for name, price in settings.costs.prices.items()),
        *(("multiplier", name, multiplier) for name, multiplier in sorted(multipliers.items())),
    ]


def _store_rates(settings: Settings, archive: Archive, store: Store) -> int:
    """Stores the rates in a table that the marts read, so that a change needs no rebuild."""
    rows = [
        {"rate_name": name, "warehouse_name": warehouse, "rate": rate}
        for name, warehouse, rate in _rates(settings)
    ]
    with archive.leases.hold(STORE, "another load"), store.writer() as writer:
        return store_version(writer, RATES, rows)
