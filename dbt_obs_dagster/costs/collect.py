"""Brings the rates and the query history in the store up to date."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.costs.pricing.ledger import Ledger, OvertakenError
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import scrubber_for
from dbt_obs_dagster.store.load import write_in_turn
from dbt_obs_dagster.store.store import ReadOnlyStore, Store, Writer
from dbt_obs_dagster.store.tables.costs import RATES
from dbt_obs_dagster.store.thresholds import store_version
from dbt_obs_dagster.warehouses.facts import Adapter
from dbt_obs_dagster.warehouses.history import Notes, QueryHistory, Source

_GAPS = "history_gaps"
_RACES = 3


@dataclass
class CollectionResult:
    added: Counter[str] = field(default_factory=Counter)
    # Each warning says what is missing from the costs, and how to fix that.
    warnings: list[str] = field(default_factory=list)
    # Whether the collection stopped early, as opposed to doing without a source.
    has_failed: bool = False


def collect_costs(
    settings: Settings,
    archive: Archive,
    store: Store,
    *,
    warehouse: Source | None = None,
    now: datetime | None = None,
) -> CollectionResult:
    """Stores the current rates, copies new query history to the archive and store, and prices it.

    History is read from the store's own warehouse unless another is given. An error in reading it
    becomes a warning, and the next collection starts from the same place.
    """
    now, warehouse = now or datetime.now(UTC), warehouse or store
    collected = CollectionResult()
    rates = [
        {"rate_name": name, "warehouse_name": named, "rate": rate}
        for name, named, rate in _rates(settings)
    ]

    def store_rates(writer: Writer) -> Ledger:
        # The marts read the rates from a table, so that a change needs no rebuild.
        collected.added[RATES.name] = store_version(settings, archive, writer, RATES, rates)
        return Ledger(settings, archive, store, writer)

    ledger = write_in_turn(archive, store, store_rates)
    if reader := warehouse.adapter.history:
        read = partial(reader(), settings, warehouse)
        with archive.leases.hold("history", "another collection of query history"):
            _collect_history(settings, archive, store, read, now, collected)
    else:
        collected.added.update(price_history(settings, archive, store, ledger))
    if collected.warnings != history_gaps(archive):
        archive.cursor(_GAPS, list[str]).put(collected.warnings)
    return collected


def price_history(
    settings: Settings, archive: Archive, store: Store, ledger: Ledger | None = None
) -> Counter[str]:
    """Prices what the store has and has not priced, without reading any history."""
    for _ in range(_RACES):
        ledger = ledger or _ledger(settings, archive, store)
        with suppress(OvertakenError):
            ledger.catch_up()
            return ledger.added
        ledger = None
    raise OvertakenError


def _collect_history(
    settings: Settings,
    archive: Archive,
    store: Store,
    reader: Callable[[Notes], QueryHistory],
    now: datetime,
    collected: CollectionResult,
) -> None:
    from dbt_obs_dagster.costs.history import HistoryCollector

    for tries_left in reversed(range(_RACES)):
        ledger = _ledger(settings, archive, store)
        history = reader(ledger.progress)
        try:
            HistoryCollector(settings, ledger, history, now).collect()
            ledger.catch_up()
        except Exception as error:
            if isinstance(error, OvertakenError) and tries_left:
                continue
            cause = error if isinstance(error, ObsError) else f"{type(error).__name__}: {error}"
            history.warnings.append(
                f"Query history could not be collected, so costs are behind: {cause}\n"
                "`dbt-obs doctor` tries each source, and the next `record` catches up."
            )
            collected.has_failed = True
            # What dbt itself reported can still be priced.
            with suppress(ObsError):
                collected.added.update(price_history(settings, archive, store))
        finally:
            collected.added.update(ledger.added)
        break
    collected.warnings = list(map(scrubber_for(settings).text, history.warnings))


def collect_newest(settings: Settings, archive: Archive, store: Store, since: datetime) -> None:
    """Collects the queries that are too new to be in the usual source of history."""
    from dbt_obs_dagster.costs.history import HistoryCollector

    if reader := store.adapter.history:
        ledger = _ledger(settings, archive, store)
        history = reader()(settings, store, ledger.progress)
        HistoryCollector(settings, ledger, history, datetime.now(UTC)).newest(since)


def _ledger(settings: Settings, archive: Archive, store: Store) -> Ledger:
    return write_in_turn(archive, store, partial(Ledger, settings, archive, store))


def history_gaps(archive: Archive) -> list[str]:
    """The last collection's warnings."""
    return archive.cursor(_GAPS, list[str]).get() or []


def rates_have_changed(settings: Settings, store: ReadOnlyStore) -> bool:
    """Whether the settings' rates differ from those that the marts still show."""
    stored = store.query("select rate_name, warehouse_name, rate from cost_rates")[1]
    return set(stored) != set(_rates(settings))


def rate_setting(adapter: Adapter) -> tuple[str, str]:
    """The adapter's main rate: its name in `Costs.prices`, and its setting."""
    if adapter.rate:
        return adapter.rate, f"costs.{adapter.name}.{adapter.rate}"
    return "hourly_rate", "costs.hourly_rate"


def _rates(settings: Settings) -> list[tuple[str, str | None, float | None]]:
    multipliers = {name.upper(): m for name, m in settings.costs.snowflake.multipliers.items()}
    return [
        *((name, None, price) for name, price in settings.costs.prices.items()),
        *(("multiplier", name, multiplier) for name, multiplier in sorted(multipliers.items())),
    ]
