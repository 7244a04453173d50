"""Compares a period's cost with that of the period before, and finds what drove the change."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from dbt_obs_dagster.costs.rules.totals import Total
from dbt_obs_dagster.domain.text import amount, span

Key = TypeVar("Key")
# When no rate is set, credits or time still show what changed.
Measure = Literal["cost", "credits", "execution_s"]
_MEASURES: tuple[Measure, ...] = ("cost", "credits", "execution_s")
_MOST_DRIVERS = 5


def percent_change(now: float | None, before: float | None) -> float | None:
    return 100 * (now - before) / before if now is not None and before else None


@dataclass(frozen=True)
class Driver(Generic[Key]):
    key: Key
    now: Total
    before: Total
    change: float


@dataclass(frozen=True)
class Comparison(Generic[Key]):
    measure: Measure
    now: float
    before: float
    # The largest changes either way, largest first.
    drivers: list[Driver[Key]]
    # The other changes together, if there are any. Its key is their number.
    rest: Driver[int] | None

    def size(self, value: float, currency: str) -> str:
        if self.measure == "execution_s":
            return span(value)
        return f"{amount(value)} {currency if self.measure == 'cost' else 'credits'}"

    def signed(self, change: float, currency: str) -> str:
        return "+-"[change < 0] + self.size(abs(change), currency)

    def words(self, currency: str) -> str:
        """Such as "up 12% from 3.10 USD"."""
        before, percent = self.size(self.before, currency), percent_change(self.now, self.before)
        before += " executing" * (self.measure == "execution_s")
        if percent is None:
            return f"up from {before}" if self.now else f"the same {before}"
        if round(percent) == 0:
            return f"about the same as {before}"
        return f"{'up' if percent > 0 else 'down'} {abs(percent):,.0f}% from {before}"


def compare(latest: Mapping[Key, Total], earlier: Mapping[Key, Total]) -> Comparison[Key] | None:
    """Returns None if the two periods have no measure in common, as when one has no records."""
    now, before = Total.of(latest.values()), Total.of(earlier.values())
    known = (m for m in _MEASURES if None not in (getattr(now, m), getattr(before, m)))
    if (measure := next(known, None)) is None:
        return None
    changes, nothing = {}, Total(cost=0, credits=0, execution_s=0)
    for key in {**earlier, **latest}:
        # What sent no statement cost nothing, while a cost that is unknown explains nothing.
        new, old = (getattr(side.get(key, nothing), measure) for side in (latest, earlier))
        if new is not None and old is not None and abs(new - old) > 1e-9 * (new + old):
            changes[key] = new - old
    # Sums differ in their last digits with the order of their parts, which must not decide a tie.
    ranked = sorted(changes, key=lambda key: (-float(f"{abs(changes[key]):.9g}"), str(key)))
    every = [Driver(k, latest.get(k, nothing), earlier.get(k, nothing), changes[k]) for k in ranked]
    drivers, others = every[:_MOST_DRIVERS], every[_MOST_DRIVERS:]
    sides = (Total.of([driver.now for driver in others]), Total.of([d.before for d in others]))
    rest = Driver(len(others), *sides, sum(d.change for d in others)) if others else None
    return Comparison(measure, getattr(now, measure), getattr(before, measure), drivers, rest)
